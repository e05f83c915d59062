"""Phrases that every report uses, so that all of them say the same."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from fa_ci.analysis import features, known
from fa_ci.records.result import BROKEN, CHECK_STAGES, Case, CaseStatus, Clocks, Result, Stage
from fa_ci.reports import partial
from fa_ci.reports.phrases import plural, some

MAX_FEATURES = 8  # that a verdict names
MAX_NOTES = 20  # of one kind

_UNPRINTABLE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Remove terminal escapes, and what XML forbids."""
    return _UNPRINTABLE.sub("", text)


def first_line(text: str, limit: int = 300) -> str:
    line = printable(text).strip().partition("\n")[0]
    return line if len(line) <= limit else line[: limit - 1] + "…"


def with_note(text: str, note: str) -> str:
    """Add the note in brackets, if there is one."""
    return f"{text} ({note})" if note else text


def counts(by_status: Mapping[Any, int]) -> str:
    return ", ".join(f"{by_status[status]:,} {status}" for status in get_args(CaseStatus) if by_status.get(status))


def labels(cases: Sequence[Case]) -> str:
    """Count the labels of triage, in words that follow a count of failures."""
    found = Counter(case.triage for case in cases if case.triage)
    return f" ({', '.join(f'{count:,} {label}' for label, count in found.items())})" if found else ""


def excuses(cases: Sequence[Case]) -> str:
    excused = [case for case in cases if case.excused and not case.known]
    return f", {len(excused):,} excused{labels(excused)}" if excused else ""


def known_count(results: Sequence[Result]) -> str:
    """Count the known failures, to follow an outcome."""
    found = sum(len(_known(result)) for result in results)
    passing = sum(len(result.now_passing) for result in results)
    text = f"; {plural(found, 'known failure')}" if found else ""
    if thin := sum(len(set(result.too_little_evidence)) for result in results):
        text += f" ({thin:,} with too little evidence)"
    return f"{text}; {plural(passing, 'known failure')} now passing" if passing else text


def _known(result: Result) -> list[str]:
    """Return the reason of each known failure that the run met."""
    return [each.known for each in known.failures(result) if each.known]


def known_failures(result: Result) -> list[str]:
    reasons = Counter(_known(result))
    lines = [f"{plural(count, 'known failure')}: {reason}" for reason, count in reasons.most_common(MAX_NOTES)]
    if len(reasons) > MAX_NOTES:
        lines.append(f"And those of {plural(len(reasons) - MAX_NOTES, 'more reason')}.")
    if names := list(dict.fromkeys(result.too_little_evidence)):
        lines.append(
            f"With too little evidence to tell if they get worse, which `fa-ci accept` completes: {some(names)}."
        )
    if result.now_passing:
        lines.append(f"Now passing, which `fa-ci accept` takes off the list: {some(result.now_passing)}.")
    return lines


def failure(case: Case) -> str:
    """Return a failed test's status, with what triage made of it."""
    if case.known:
        return f"{case.status} (known)"
    notes: list[str] = [case.triage] if case.triage else []
    if case.excused:
        notes.append("excused")
    return with_note(case.status, ", ".join(notes))


def device(result: Result) -> str:
    if result.device == "emulated":
        return "emulated (no GPU)"
    return f"gpu ({result.environment.gpu})" if result.environment.gpu else result.device


def title(result: Result) -> str:
    details = ", ".join(filter(None, [result.variant, result.shard and f"shard {result.shard}"]))
    return with_note(f"{result.package} on {result.platform}", details)


def subject(result: Result) -> str:
    return f"{title(result)}, {result.engine} engine, {device(result)}" if result.engine else title(result)


def outcome(result: Result) -> str:
    """Return what follows the verdict and the subject on the last line."""
    if result.verdict != "passed":
        parts = [first_line(result.reason, 600), *partial.of_the_change(result), *partial.in_brief(result.cuts)]
        return "; ".join(parts) + known_count([result])
    parts = partial.of_the_change(result)
    parts += [stage.reason for stage in result.stages if stage.name == "compile" and stage.status == "passed"]
    if result.command in ("sanitize", "explore") or (result.cuts and not result.tests):
        parts += [stage.reason for stage in result.stages if stage.name == "test"]
    if result.tests:
        parts.append(f"tests: {counts(Counter(case.status for case in result.tests))}{excuses(result.tests)}")
    parts += partial.in_brief(result.cuts) + _features(result)
    parts += [f"bench: {stage.reason}" for stage in result.stages if stage.name == "bench" and stage.status == "passed"]
    if warnings := sum(each.severity == "warning" and not each.known for each in result.findings):
        parts.append(plural(warnings, "warning"))
    if excused := sum(each.severity == "error" and each.excused for each in result.findings):
        parts.append(f"{plural(excused, 'finding')} excused")
    if skipped := [stage.name for stage in result.stages if stage.status == "skipped" and stage.name in CHECK_STAGES]:
        parts.append(f"skipped: {', '.join(skipped)}")
    return ("; ".join(dict.fromkeys(parts)) or "nothing was skipped") + known_count([result])


def _features(result: Result) -> list[str]:
    """Count the features that the conformance suite checked, and name them if they are few."""
    found = features.by_feature([case for case in result.tests if case.features])
    checked = [each.name for each in found if each.was_checked]
    if not found or result.shard:
        return []
    text = f"{len(checked)} of {plural(len(found), 'feature')} checked"
    if result.precision:
        text += f" as {result.precision}"
    if len(checked) <= MAX_FEATURES:
        return [with_note(text, ", ".join(checked))]
    others = [each.name for each in found if each.name not in checked]
    return [with_note(text, f"not {some(others)}" if others else "")]


def broken(result: Result) -> list[Case]:
    """Return the tests that broke, with those that block first."""
    return sorted((case for case in result.tests if case.status in BROKEN), key=lambda case: case.excused)


def unexplained(result: Result) -> list[Stage]:
    """Return the stages that did not pass, and for which only the log says why."""
    explained = {
        "test": any(case.blocks for case in result.tests),
        "compile": any(kernel.blocks for kernel in result.kernels)
        or any(stop.blocks and not stop.is_a_command for stop in result.incomplete),
    }
    if any(finding.blocks for finding in result.findings):
        explained["compile"] = explained["test"] = True
    explained["bench"] = any(each.verdict == "slower" for each in result.changes) or any(
        g.status == "wrong" for g in result.gaps
    )
    return [
        each for each in result.stages if each.log_tail and not (each.status == "failed" and explained.get(each.name))
    ]


def environment(result: Result) -> dict[str, str]:
    found = result.environment
    triton = found.triton
    if triton and found.triton_commit:
        triton += f" (commit {found.triton_commit})"
    if triton and found.triton_stands_in_for:
        triton += f" (a stand-in for {found.triton_stands_in_for})"
    commit = found.package_commit and f"{found.package_commit}{' with edits' if found.package_edited else ''}"
    rows = {
        "Python": found.python,
        "torch": found.torch,
        "Triton": triton,
        "numpy": found.numpy,
        "GPU": gpu(result),
        "Clocks while timing": clocks(found.clocks) if found.clocks else None,
        "CPU": found.cpu,
        "Driver": found.driver,
        "Image": found.image_id,
        "Package version": found.package_version,
        "Package commit": commit,
        "FLOPs": result.flop_rule,
    }
    return {name: value for name, value in rows.items() if value}


def clocks(found: Clocks) -> str:
    causes = ", ".join(f"{cause} in {share:.0%} of readings" for cause, share in (found.throttled or {}).items())
    throttling = "throttling unknown" if found.throttled is None else causes or "not throttled"
    return f"{found.median} MHz ({found.lowest} to {found.highest}), memory {found.memory} MHz; {throttling}"


def gpu(result: Result) -> str | None:
    found = result.environment
    return f"{found.gpu}, {found.power_limit_watts:g} W" if found.gpu and found.power_limit_watts else found.gpu
