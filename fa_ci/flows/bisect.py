"""`fa-ci bisect`: finds the first Triton release or commit on which a package fails."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from fa_ci.analysis.bisect import Finding, first_bad
from fa_ci.config.model import Config
from fa_ci.config.platforms import TritonPin
from fa_ci.environments import triton_history
from fa_ci.errors import InfrastructureError, UnusableTritonError, UsageError
from fa_ci.execution.log import Log
from fa_ci.flows import run as run_flow
from fa_ci.planning.job import Job, parse_pin, resolve
from fa_ci.records.result import StageName
from fa_ci.reports import wording
from fa_ci.reports.progress import Progress
from fa_ci.runs.opening import blank_result, redactor
from fa_ci.runs.placement import place
from fa_ci.sources import git, packages
from fa_ci.store import files
from fa_ci.store.cache import Cache, digest


@dataclass(frozen=True)
class Step:
    finding: Finding
    reason: str
    failed_stages: list[StageName]
    results: str
    tests: list[str] = field(default_factory=list)  # those that showed a fault, if the run had no time for all


@dataclass(frozen=True)
class Culprit:
    suspects: list[str]  # more than one where skipped candidates hide which
    kind: str
    title: str  # a commit's subject
    evidence: Step


class Bisection:
    """Each judged step is written down at once, so the same command goes on after an interruption."""

    def __init__(self, config: Config, job: Job, out: Path | None, progress: Progress) -> None:
        self._config = config
        self._job = job
        self._out = out
        self._progress = progress
        self._cache = Cache()
        self._log = Log(None, redactor(job), progress.echo)
        self._stages = job.request.stages or ("compile", "test")
        self._steps: dict[str, Step] = {}
        self._only: tuple[str, ...] | None = None
        self._notes = Path()
        self._good = ""  # what benchmarks are timed against
        self.subject = wording.subject(blank_result(job, place(config, job)))

    def run(self, good_ref: str, bad_ref: str) -> Culprit:
        url = self._job.platform.triton.repository
        pins = parse_pin(good_ref, url), parse_pin(bad_ref, url)
        if any(pin.is_images_own for pin in pins):
            raise UsageError("--good and --bad are releases or commits.")
        repository = git.Repository(url, self._cache, self._log) if any(pin.commit for pin in pins) else None
        good, bad = (_commit(repository, pin) if repository else str(pin.release) for pin in pins)
        if good == bad:
            raise UsageError("--good and --bad are the same Triton.")
        self._progress.note(f"fa-ci: bisecting {self.subject}")
        self._good = good
        self._resume(good, bad)
        self._check_ends(good, bad)
        if repository:
            with self._cache.scratch() as scratch:
                suspects = triton_history.first_bad_commit(repository, good, bad, self._judge, scratch, self._log)
        else:
            suspects = first_bad(triton_history.releases(good, bad), self._judge)
        self._notes.unlink()
        known = next(each for each in suspects if self._steps[each].finding == "bad")
        title = git.ask(repository.folder, "log", "-1", "--format=%s", known) if repository else None
        return Culprit(
            suspects=suspects,
            kind="commit" if repository else "release",
            title=title or "",
            evidence=self._steps[known],
        )

    def _resume(self, good: str, bad: str) -> None:
        job = self._job
        source = job.package.source
        contents = source.pypi or packages.from_folder_or_git(source, self._cache, self._log).key
        key = digest(
            self.subject, job.platform, job.package, job.request.tier, job.targets, job.variant, contents, good, bad
        )
        self._notes = self._cache.hold("bisections", f"{key}.json")
        if self._notes.exists():
            self._steps = {ref: Step(**step) for ref, step in json.loads(self._notes.read_text()).items()}

    def _check_ends(self, good: str, bad: str) -> None:
        for option, ref in (("bad", bad), ("good", good)):
            finding = self._judge(ref)
            step = self._steps[ref]
            if finding != option or (option == "bad" and not step.failed_stages):
                self._notes.unlink()
            if finding == "skip":
                raise InfrastructureError(f"--{option} {ref} cannot be judged: {step.reason}")
            if finding != option:
                state = f"fails too ({step.reason})" if option == "good" else "passes"
                raise UsageError(f"--{option} {ref} {state}, so there is nothing to bisect. Results: {step.results}")
            if option == "bad" and not step.failed_stages:
                raise UsageError(f"there is nothing to bisect: {step.reason}")
            if option == "bad":
                self._stages = tuple(step.failed_stages)  # the others cost time, and could fail for other reasons
                self._only = tuple(step.tests) or None  # else a later run might not get to them

    def _judge(self, ref: str) -> Finding:
        remembered = ref in self._steps
        if not remembered:
            self._steps[ref] = self._try(ref)
            files.write(self._notes, json.dumps({name: asdict(step) for name, step in self._steps.items()}))
        step = self._steps[ref]
        reason = f": {wording.first_line(step.reason)}" if step.reason else ""
        origin = " (from the interrupted run)" if remembered else ""
        self._progress.note(f"Triton {ref[:12]}: {step.finding}{origin}{reason}")
        return step.finding

    def _try(self, ref: str) -> Step:
        job = replace(self._on(ref), only=self._only, against=self._on(self._good) if ref != self._good else None)
        run = run_flow.execute(self._config, job, self._out and self._out / ref[:12], self._progress)
        if run.stopped_by and not isinstance(run.stopped_by, UnusableTritonError):
            raise run.stopped_by
        failed = [stage.name for stage in run.result.stages if stage.status == "failed"]
        finding: Finding = "good"
        if failed or run.result.verdict == "failed":
            finding = "bad"
        elif run.stopped_by:
            finding = "skip"
        result = run.result
        tests = [each.id for each in result.tests if each.blocks] + [
            each.what for each in result.incomplete if each.blocks
        ]
        tests += [each.test for each in result.kernels if each.blocks]
        tests += [each.test for each in result.findings if each.blocks]
        return Step(
            finding, result.reason, failed, str(run.folder.path), tests if result.is_partial and all(tests) else []
        )

    def _on(self, ref: str) -> Job:
        job = resolve(self._config, replace(self._job.request, triton=ref, stages=self._stages))
        # A stand-in is the same for every commit, so each has to be built.
        pin = job.platform.triton.model_copy(update={"stand_in": None})
        return replace(job, platform=job.platform.model_copy(update={"triton": pin}))


def _commit(repository: git.Repository, pin: TritonPin) -> str:
    return repository.resolve(pin.commit or f"v{pin.release}")
