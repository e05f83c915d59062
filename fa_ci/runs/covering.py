"""Completes a run's coverage: with the kernels that did not run, and with what the change means for each."""

from collections.abc import Iterable

from fa_ci.analysis import coverage
from fa_ci.records.conformance import SUITE
from fa_ci.records.result import Coverage
from fa_ci.records.selection import distance_in, function_of
from fa_ci.runs.context import VerifiedRun
from fa_ci.runs.suites import Tracker
from fa_ci.sources import kernels


def complete(run: VerifiedRun) -> None:
    result, placement = run.result, run.placement
    compiled = [Coverage(each.name, each.source, compiled=True) for each in result.kernels if not each.is_prebuilt]
    defined = kernels.defined_in(run.installed.copy, run.job.package.module)
    vendor = next((target.vendor for target in placement.targets), None)
    for each in defined:
        is_only_for_a_gpu = each.is_foreign and placement.device != "gpu"
        each.is_foreign = is_only_for_a_gpu or coverage.is_of_another_vendor(each.source, vendor)
    result.coverage = coverage.joined([*result.coverage, *(each for each in compiled if each.source), *defined])
    if not run.guide.focus:
        return
    impact = run.guide.impact
    for jit in impact.changed_jits:
        for each in result.coverage:
            if coverage.are_one_kernel(each, Coverage(jit.name, jit.source)):
                each.changed, each.changed_lines = True, impact.lines_within(jit)
    changed = {each.kernel for each in result.coverage if each.changed}
    for case in result.tests:
        case.kernels.sort(key=lambda name: name not in changed)


def note_what_was_cut_off(run: VerifiedRun, trackers: Iterable[Tracker]) -> None:
    """Mark each changed kernel that a test which did not run could have reached."""
    result, guide = run.result, run.guide
    cut = {test: each.suite for each in trackers for test, why in each.left_out.items() if why != "unchanged"}
    functions = {function_of(test) for test, suite in cut.items() if suite != SUITE}
    is_cut_whole = any(each.stage == "test" and each.why == "budget" and not each.count for each in result.cuts)
    kinds = {each.kind for each in result.omissions}
    have_run = {function_of(case.id) for case in result.tests}
    for kernel in (each for each in result.coverage if each.changed):
        distances = guide.impact.distances_to(kernel.kernel, kernel.source)
        reaching = {
            f"{file}::{name}"
            for file, names in distances.items()
            for name, distance in names.items()
            if distance is not None and name.rpartition("::")[2].startswith("test")
        }
        kernel.was_cut_off = (
            is_cut_whole
            or SUITE in cut.values()
            or any(distance_in(distances, each) is not None for each in functions)
            or any(kernel.kernel in each.kernels and not cut.keys().isdisjoint(each.seconds) for each in result.reach)
            or ("suite-cut-down" in kinds and bool(reaching))
            or ("suite-in-full-tier" in kinds and bool(reaching - have_run))
        )
