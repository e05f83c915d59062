"""Joins the shards of each run, and fails a run of which a part is missing."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from fa_ci.analysis import checks, coverage, features, findings, reach
from fa_ci.analysis.verdict import judge
from fa_ci.errors import UsageError
from fa_ci.records.conformance import SUITE
from fa_ci.records.result import BROKEN, CHECK_STAGES, IN_TURNS, SAME_IN_ALL_SHARDS, STAGES, Case, Result, Stage
from fa_ci.records.shards import Shard

_WORST_FIRST = ("error", "failed", "passed", "skipped")


def identity(result: Result) -> Hashable:
    """Return what the shards of one run have in common."""
    return result.command, result.package, result.platform, result.variant, result.tier, result.device


def merge(results: Sequence[Result]) -> list[Result]:
    groups: dict[Hashable, list[Result]] = defaultdict(list)
    for number, result in enumerate(results):
        groups[(identity(result), Shard.parse(result.shard).count) if result.shard else number].append(result)
    return [_join(group) if group[0].shard else group[0] for group in groups.values()]


def _join(shards: list[Result]) -> Result:
    shards = sorted(shards, key=lambda each: Shard.parse(each.shard).index)
    first = max(shards, key=lambda each: bool(each.environment.torch))  # one that got as far as measuring
    count, here = Shard.parse(first.shard).count, {each.shard for each in shards}
    if len(here) < len(shards):
        raise UsageError(f"a shard of {first.package} on {first.platform} is here twice. Name one run's folders.")

    first = _with_the_lists_of(first, shards)
    whole = replace(
        first,
        shard="",
        shards=count,
        missing_shards=[name for index in range(count) if (name := f"{index + 1}/{count}") not in here],
        repeat=first.repeat.replace(f" --shard {first.shard}", ""),
        started=min(each.started for each in shards),
        seconds=max(each.seconds for each in shards),
        left_out=list(dict.fromkeys(first.left_out)),
        omissions=list({repr(each): each for each in first.omissions}.values()),
        lost=list(dict.fromkeys(first.lost)),
        not_emulated=list(dict.fromkeys(first.not_emulated)),
        findings=findings.joined(first.findings),
        coverage=coverage.joined(first.coverage),
        reach=reach.joined(first.reach),
        gpu_seconds=sum(each.gpu_seconds for each in shards),
        tests=_tests(first.tests),
    )
    whole.stages = [_stage(name, shards, whole) for name in STAGES if any(s.name == name for s in first.stages)]
    # A shard that had nothing to do failed for that alone, which holds for the run only if none had anything.
    idle = any(each.verdict == "failed" for each in shards)
    tests_went_first = bool(whole.budget) and whole.device == "emulated"
    in_their_order = sorted(whole.stages, key=lambda each: tests_went_first and each.name == "compile")
    whole.verdict, whole.reason = judge(in_their_order, CHECK_STAGES if idle else ())
    if stopped := next((each for each in shards if each.verdict == "error"), None):
        whole.verdict, whole.reason = "error", f"shard {stopped.shard}: {stopped.reason}"
    problems = [*_gaps(whole, shards), *(_unproven(whole, shards) if whole.verdict == "passed" else ())]
    if problems:
        whole.verdict = "error" if stopped else "failed"
        whole.reason = "; ".join(filter(None, [*problems, whole.reason]))
    return whole


def _with_the_lists_of(result: Result, shards: list[Result]) -> Result:
    """Join every list, unless its field says that all shards have the same. So a new list is never lost."""
    joined: dict[str, Any] = {
        field.name: [item for shard in shards for item in getattr(shard, field.name)]
        for field in fields(Result)
        if isinstance(getattr(result, field.name), list) and field.metadata != SAME_IN_ALL_SHARDS
    }
    return replace(result, **joined)


def _tests(cases: list[Case]) -> list[Case]:
    """Keep the worst outcome of each test. A file that cannot be collected shows in every shard."""
    found: dict[tuple[str, str], Case] = {}
    for case in cases:
        known = found.setdefault((case.suite, case.id), case)
        if case.blocks or (case.status in BROKEN and not known.blocks):
            found[case.suite, case.id] = case
    return list(found.values())


def _stage(name: str, shards: list[Result], whole: Result) -> Stage:
    stages = {each.shard: stage for each in shards for stage in each.stages if stage.name == name}
    worst = min(stages.values(), key=lambda stage: _WORST_FIRST.index(stage.status))
    reasons = {stage.reason: shard for shard, stage in stages.items() if stage.status == worst.status}
    if worst.status in ("error", "failed"):
        reason = "; ".join(f"{text} (shard {shard})" for text, shard in reasons.items())
    else:
        ran_tests = name == "test" and worst.status == "passed"
        reason = f"{len(whole.tests):,} tests in {len(stages)} shards" if ran_tests else "; ".join(reasons)
    return replace(worst, seconds=max(stage.seconds for stage in stages.values()), reason=reason)


def _gaps(whole: Result, shards: list[Result]) -> Iterator[str]:
    if whole.missing_shards:
        yield f"no result of shard {', '.join(whole.missing_shards)}"
    for part, name in (("package_commit", "commits"), ("source_digest", "files"), ("triton", "Tritons")):
        if len({getattr(each.environment, part) for each in shards} - {None}) > 1:
            yield f"the shards ran different {name}"
    if len({each.settings_digest for each in shards} - {""}) > 1:
        yield "the shards ran different configurations"


def _unproven(whole: Result, shards: list[Result]) -> Iterator[str]:
    """Yield what no shard can judge alone."""
    accounted_for = {case.suite for case in whole.tests if case.was_checked or case.needs_gpu}
    accounted_for |= {each.where for each in whole.cuts}
    for suite in dict.fromkeys(name for each in shards for name in each.splits):
        if len({tuple(each.splits.get(suite, ())) for each in shards}) > 1:
            yield f"{suite}: the shards split it differently. Give all the same durations, and the tests stable ids"
        elif suite not in accounted_for:
            yield f"{suite}: no test ran in any shard"
    if (whole.tests or (whole.splits and whole.cuts)) and (nothing := checks.nothing_checked(whole)):
        yield nothing
    if cut_off := checks.cut_off(whole):
        yield cut_off
    if any(each.compared_with.endswith(IN_TURNS) for each in shards) and not whole.changes:
        yield "no time was compared with the base's"
    has_timed_a_case = any(each.labels and not each.peer for each in whole.benchmarks)  # of the microbenchmark
    if any(not gap.peer for gap in whole.gaps) and not has_timed_a_case:
        yield "microbenchmark: the package supports none of its cases"
    if lacking := features.missing(
        [case for case in whole.tests if case.features],
        whole.required,
        is_partial=any(each.where == SUITE for each in whole.cuts),
    ):
        yield f"required, but unsupported or never run: {', '.join(lacking)}"
