"""One of the package's own benchmark commands: run, repeated, and parsed."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, replace

from fa_ci.analysis import speed
from fa_ci.analysis.parsers import flash_attn, records, triton
from fa_ci.config.packages import Bench
from fa_ci.errors import PackageError
from fa_ci.execution import failures
from fa_ci.execution.commands import shell
from fa_ci.execution.log import Log
from fa_ci.records.events import Event, LaunchedOnTheCpu, TableDeclared, of_kind
from fa_ci.records.problems import TABLES_VARIABLE
from fa_ci.records.result import Benchmark, BenchOutput, Gap
from fa_ci.reports import wording
from fa_ci.runs.context import VerifiedRun
from fa_ci.stages.bench.timer import EmulatedKernelError

LEAST_TURNS = 5  # against a base
# The two orders alternate, which cancels a steady drift.
_HEAD_FIRST = ("head", "base")
_BASE_FIRST = ("base", "head")
_PARSED_BYTES = 16 << 20

Rows = dict[Hashable, Benchmark]


@dataclass
class BenchCommand:
    run: VerifiedRun
    base: VerifiedRun | None
    name: str
    bench: Bench

    def measure(self, only: Collection[str] | None = None) -> Iterator[Benchmark | Gap]:
        """Run the command, and yield its rows.

        A command cannot be asked for some cases, so `only` runs all again, twice as often.
        """
        base = self.base if self.bench.parser else None
        repeat = max(self.bench.repeat, LEAST_TURNS if base else 1) * (2 if only else 1)
        heads: list[Rows] = []
        bases: list[Rows] = []
        for turn in range(repeat):
            self.run.progress.update(f"{self.name}: {turn + 1} of {repeat}")
            for side in _HEAD_FIRST if turn % 2 == 0 else _BASE_FIRST:
                if side == "head":
                    heads.append(self._once(self.run, keep=not heads and not only))
                elif base and len(bases) == turn:
                    try:
                        bases.append(self._once(base, keep=False))
                    except PackageError as error:
                        self.run.result.leave_out("base-untimed", why=str(error).rstrip("."))
        measured = {key: row for rows in heads for key, row in rows.items()}
        for key, row in measured.items():
            if not all(key in rows and _is_a_measurement(rows[key]) for rows in heads):
                if not row.derived:
                    yield _gap(row, "a value is missing, zero or not a number, so its measurement failed")
                continue
            samples = [statistics.median(rows[key].samples) for rows in heads] if repeat > 1 else row.samples
            yield replace(row, samples=samples, base_samples=_by_process(bases, row))
        of_base = {key: row for rows in bases for key, row in rows.items() if _is_a_measurement(row)}
        for row, reason in speed.not_comparable(list(of_base.values()), list(measured.values())):
            yield _gap(row, reason)

    def measures(self, case: str) -> bool:
        return case.startswith(f"{self.name}: ")

    def _once(self, run: VerifiedRun, *, keep: bool) -> Rows:
        events: list[Event] = []
        log = Log(run.launcher.new_file(".log"), self.run.log.redact, self.run.log.write)
        variables = {TABLES_VARIABLE: "1"} if self.bench.parser == "triton" else {}
        try:
            outcome = run.launcher.run(
                shell(self.bench.run), run.placement.emulation("time"), log, events.append, variables
            )
        finally:
            log.close()
        if of_kind(LaunchedOnTheCpu, events):
            raise EmulatedKernelError
        if keep:
            run.result.bench_outputs.append(BenchOutput(self.name, outcome.tail))
        if outcome.code or not outcome.tail.strip():
            raise PackageError(f"{self.name}: {failures.last_error(outcome) if outcome.code else 'it printed nothing'}")
        try:
            parsed = self._parse(
                wording.printable(log.end(_PARSED_BYTES).replace("\r", "\n").replace("\n\n", "\n")), events
            )
        except ValueError as error:
            raise PackageError(f"{self.name}: {error}") from None
        if self.bench.parser and not parsed:
            raise PackageError(f"{self.name}: its output has no row that the {self.bench.parser} parser knows")
        rows: Rows = {}
        seen: dict[Hashable, int] = defaultdict(int)
        for row in map(self._as_stated, parsed):
            seen[key := speed.case_of(row)] += 1
            if seen[key] > 1:  # a table can leave out what tells two rows apart
                row.id += f" #{seen[key]}"
            rows[speed.case_of(row)] = row
        return rows

    def _parse(self, text: str, events: list[Event]) -> list[Benchmark]:
        hints = {table.title: triton.Hint(table.keys, table.label) for table in of_kind(TableDeclared, events)}
        if self.bench.parser == "triton":
            return list(triton.parse(text, hints))
        if self.bench.parser == "json":
            return list(records.parse(text, self.bench.unit))
        return list(flash_attn.parse(text)) if self.bench.parser else []

    def _as_stated(self, row: Benchmark) -> Benchmark:
        row = replace(row, id=f"{self.name}: {row.id}", backend=row.backend or self.run.job.package_name)
        row.peer |= row.backend in self.bench.peers
        if self.bench.unit and not row.derived:
            row.unit, row.higher_is_better = self.bench.unit, self.bench.is_higher_better
        return row


def _is_a_measurement(row: Benchmark) -> bool:
    return all(math.isfinite(sample) and (sample > 0 or row.derived) for sample in row.samples)


def _gap(row: Benchmark, message: str) -> Gap:
    return Gap(id=row.id, backend=row.backend, status="error", message=message, peer=row.peer)


def _by_process(runs: list[Rows], like: Benchmark) -> list[float]:
    """Return one sample for each process, because processes differ more than the samples within one."""
    rows = [row for rows in runs if (row := rows.get(speed.case_of(like))) and _is_a_measurement(row)]
    return [statistics.median(samples) for row in rows if (samples := speed.in_unit_of(like, row))]
