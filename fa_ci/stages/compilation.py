"""The compile stage: the package's launches, compiled for each architecture and never run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from fa_ci.analysis import excuses, known
from fa_ci.environments import triton_needs
from fa_ci.errors import Skip, UsageError
from fa_ci.execution.commands import shell
from fa_ci.planning.job import Job
from fa_ci.records.result import BROKEN, NEVER_HAD_A_TURN, Cut, Incomplete, Kernel, Result
from fa_ci.records.selection import Focus
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Target
from fa_ci.reports import wording
from fa_ci.runs import covering
from fa_ci.runs.context import VerifiedRun
from fa_ci.runs.placement import Placement
from fa_ci.stages import extensions, test
from fa_ci.stages.compiling import TEST_SECONDS, Compilation, Program


def run(run: VerifiedRun) -> str:
    texts, libraries = commands(run.job), extensions.find(run)
    if not texts and not libraries:
        raise Skip("the package names nothing under `compile`")
    if not run.placement.targets:
        raise Skip("there is no GPU architecture to compile for")
    triton = run.result.environment.triton
    if texts and triton:
        refuse_unknown(run.placement.targets, triton)
    elif texts and libraries:
        run.result.leave_out("no-triton")
    elif texts:
        raise Skip("there is no Triton here")
    targets = run.job.shard.deal(run.placement.targets)
    if not targets:
        raise Skip("other shards have all the architectures")
    if run.guide.has_nothing_to_check:
        run.result.cuts += [Cut("compile", target.arch, "unchanged", 0) for target in targets]
        return test.NOTHING_TO_CHECK
    if run.guide.budget.is_nearly_over and _is_red_anyway(run):
        run.result.cuts += [Cut("compile", target.arch, "budget", 0) for target in targets]
        raise Skip("the failed tests have used up the budget")
    vendor_version, sanitize = run.placement.vendor_version, run.job.package.sanitize
    compilation = Compilation(run.result, run.log, run.progress, vendor_version, sanitize, run.known, run.jobs)
    if libraries:
        run.result.kernels += [replace(each, triton=triton or "") for each in extensions.check(run, libraries, targets)]
    programs = [each for suite, text in texts if triton and (each := _program(run, suite, text, targets))]
    if programs:
        compilation.run(run.launcher, str(triton), targets, programs, for_gpus=list(filter(None, [run.placement.gpu])))
    for kernel in run.result.kernels:
        if kernel.blocks:
            run.known.mark(kernel)
    run.excuse(run.result.findings)
    if not compilation.has_held_back:
        _tolerate_stops_of_passing_tests(run)
    _try_on_the_base(run, compilation, targets, programs)
    if run.result.coverage or run.guide.focus:
        covering.complete(run)
    return compilation.conclude()


def describe(job: Job, placement: Placement) -> Iterator[str]:
    if placement.targets:
        for _, command in commands(job):
            yield f"$ {wording.first_line(command)}"


def commands(job: Job) -> list[tuple[str, str]]:
    """Return the commands to compile, each after the name of its suite, if it is one.

    Tests run on the CPU here too, so their selection for emulation applies.
    """
    tests, _ = test.select(job, "emulated")
    return [each for text in job.package.compile for each in (tests.items() if text == "tests" else [("", text)])]


def refuse_unknown(targets: Sequence[Target], triton: str) -> None:
    if Version(triton).major < 3:
        raise UsageError(f"Triton {triton} is too old: fa-ci needs 3.0 or later. Pass --triton.")
    for target in targets:
        if not triton_needs.knows(triton, target):
            is_too_old = Version(triton).release < Version(target.first_triton).release
            known = f"{target.first_triton} or later" if is_too_old else f"{target.last_triton} or earlier"
            raise UsageError(
                f"Triton {triton} does not know {target.arch}, and would abort or give another GPU's figures. "
                f"Use Triton {known}, or choose the other architectures with --arch."
            )


def _program(run: VerifiedRun, suite: str, text: str, targets: Sequence[Target]) -> Program | None:
    """If the tests have gone first and lacked time, only those are compiled that they saw launch a kernel."""
    guide, result = run.guide, run.result
    selection = guide.selection(suite, text, guide.budget.stage_ends_at, result.reach or guide.record)
    orders = SuiteOrders("", TEST_SECONDS, known=run.known.names, only=run.job.only)
    orders = replace(orders, selection=selection and replace(selection, has_a_base=bool(run.base)))
    if suite:
        orders = replace(orders, ignored=list(run.job.package.tests[suite].ignore))
    focus = guide.focus if guide.focus and guide.focus.leaves_out_the_rest and guide.focus.is_in_kernels_only else None
    if focus:
        result.cuts += [Cut("compile", target.arch, "unchanged", 0) for target in targets]
    whys = {each.why for each in result.cuts if (each.stage, each.where) == ("test", suite)}
    if why := next((each for each in NEVER_HAD_A_TURN if each in whys), None):
        result.cuts += [Cut("compile", target.arch, why, 0) for target in targets]
        launching = [case for case in result.tests if case.suite == suite and case.kernels]
        only = [case.id for case in launching if not (focus and set(focus.kernels).isdisjoint(case.kernels))]
        return Program(shell(text), replace(orders, only=only, collects_all=False)) if only else None
    if focus and whys <= {"unchanged"} and (worth_it := _worth_compiling(result, suite, focus)):
        orders = replace(orders, only=worth_it, collects_all=False)
    return Program(shell(text), orders)


def _worth_compiling(result: Result, suite: str, focus: Focus) -> list[str] | None:
    """Return None unless the tests have gone first, and have shown which of them launch each changed kernel.

    One that was skipped or unsupported may still launch it for another architecture.
    """
    cases, changed = [case for case in result.tests if case.suite == suite], set(focus.kernels) - set(focus.helpers)
    if result.shard or not changed or not changed <= {name for case in cases for name in case.kernels}:
        return None
    return [
        case.id
        for case in cases
        if not set(focus.kernels).isdisjoint(case.kernels) or case.status not in ("passed", *BROKEN)
    ]


def _tolerate_stops_of_passing_tests(run: VerifiedRun) -> None:
    """A test that has passed on real values stops here only because compiled kernels write nothing."""
    emulation, result = run.placement.emulation(), run.result
    if emulation is None or emulation.target is None:
        return
    passed = {case.id for case in result.tests if case.status == "passed"}
    harmless = {
        (each.what, wording.first_line(each.message))
        for each in result.incomplete
        if each.arch == emulation.target.arch and each.what in passed and not each.unseen
    }
    for each in result.incomplete:
        each.tolerated = each.tolerated or (each.what, wording.first_line(each.message)) in harmless


def _try_on_the_base(
    run: VerifiedRun, compilation: Compilation, targets: Sequence[Target], programs: Sequence[Program]
) -> None:
    """Excuse the faults that the base of the change has too. A partial run can be the first to meet an old one."""
    result = run.result
    faults: list[Kernel | Incomplete] = [each for each in result.kernels if each.blocks]
    faults += [each for each in result.incomplete if each.blocks and not compilation.has_held_back]
    findings = [each for each in compilation.findings if each.blocks]
    is_red_anyway = _is_red_anyway(run)
    has_time = not (is_red_anyway and run.guide.budget.is_nearly_over)
    base = run.base.install(run) if run.base and programs and (faults or findings) and has_time else None
    if base is None:
        return
    tests = [each.what if isinstance(each, Incomplete) else each.test for each in (*faults, *findings)]
    tests += compilation.neighbours
    again, ends_at = [], run.guide.budget.ends_at if is_red_anyway else run.guide.budget.end_on_the_base()
    for program in programs:
        selection = program.orders.selection and replace(
            program.orders.selection, ends_at=ends_at, has_a_base=False, focus=None
        )
        again.append(
            replace(program, orders=replace(program.orders, only=tests, collects_all=False, selection=selection))
        )
    on_base = replace(result, kernels=[], incomplete=[], findings=[], coverage=[], omissions=[], cuts=[])
    archs = {each.arch for each in faults}
    work = Compilation(on_base, run.log, run.progress, compilation.vendor_version, compilation.sanitize, jobs=run.jobs)
    triton = base.platform_env.survey.triton
    work.run(
        base.launcher,
        triton.version if triton else "",
        [each for each in targets if findings or each.arch in archs],
        again,
    )
    for fault in faults:
        fault.excused = _is_no_worse(fault, on_base)
    run.findings_on_base.extend(on_base.findings)
    run.excuse(findings)


def _is_red_anyway(run: VerifiedRun) -> bool:
    return any(stage.status == "failed" for stage in run.result.stages)


def _is_no_worse(fault: Kernel | Incomplete, on_base: Result) -> bool:
    alike: list[Kernel | Incomplete]
    if isinstance(fault, Kernel):
        alike = [*_counterparts(fault, on_base)]
    else:
        alike = [each for each in on_base.incomplete if (each.what, each.arch) == (fault.what, fault.arch)]
    seen = [evidence for each in alike if each.blocks for evidence in known.evidence_of(each)]
    return None not in excuses.match(seen, known.evidence_of(fault))


def _counterparts(kernel: Kernel, on_base: Result) -> list[Kernel]:
    """A package's own tuner can remember its choice, and so try other settings on the base than it has here.

    An error is then compared with that of any settings. An overflow depends on them too much.
    """
    namesakes = [each for each in on_base.kernels if (each.name, each.arch) == (kernel.name, kernel.arch)]
    same = [each for each in namesakes if each.settings == kernel.settings]
    return namesakes if kernel.status == "error" and not same else same
