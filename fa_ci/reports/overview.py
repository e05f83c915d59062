"""Several runs as one: what every report is rendered from."""

from collections import Counter
from dataclasses import dataclass, field

from fa_ci.analysis import coverage
from fa_ci.records.result import STAGES, Result, Verdict
from fa_ci.reports import partial, phrases, wording
from fa_ci.reports.table import Table


@dataclass(frozen=True)
class Overview:
    results: list[Result]
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        verdicts = {result.verdict for result in self.results}
        if "error" in verdicts:
            return "error"
        return "passed" if verdicts == {"passed"} else "failed"

    @property
    def only(self) -> Result | None:
        return self.results[0] if len(self.results) == 1 else None

    @property
    def worst_first(self) -> list[Result]:
        return sorted(self.results, key=lambda result: result.verdict == "passed")

    @property
    def subject(self) -> str:
        if self.only:
            return wording.subject(self.only)
        words = {"gpu": "on a GPU", "cpu": "on the CPU", "emulated": "emulated (no GPU)"}
        devices = Counter(words[each.device] if each.engine else "missing" for each in self.results)
        return ", ".join([phrases.plural(len(self.results), "run"), *(f"{n} {how}" for how, n in devices.items())])

    @property
    def outcome(self) -> str:
        if not self.results:
            return "nothing was checked"
        if self.only:
            return wording.outcome(self.only)
        bad = [result for result in self.results if result.verdict != "passed"]
        if bad:
            more = f"; and {len(bad) - 1} more" if len(bad) > 1 else ""
            return f"{wording.title(bad[0])}: {wording.outcome(bad[0])}{more}{self._unchecked_changes}"
        tests = [case for result in self.results for case in result.tests]
        counted = f"; tests: {wording.counts(Counter(case.status for case in tests))}{wording.excuses(tests)}"
        left_out = "".join(f"; {each}" for each in partial.in_brief([cut for run in self.results for cut in run.cuts]))
        details = f"{counted if tests else ''}{left_out}{wording.known_count(self.results)}"
        return f"all passed{self._unchecked_changes}{details}"

    @property
    def _unchecked_changes(self) -> str:
        kernels = coverage.unchecked_by_all(self.results)
        return f"; changed and NOT checked by any job: {partial.names_of(kernels)}" if kernels else ""

    @property
    def grid(self) -> Table:
        rows = []
        for result in self.results:
            statuses: dict[str, str] = {stage.name: stage.status for stage in result.stages}
            device = wording.device(result) if result.engine else "missing"
            rows.append([wording.title(result), device, *(statuses.get(name, "-") for name in STAGES), result.verdict])
        return Table("Runs by stage", ["run", "device", *STAGES, "verdict"], rows)
