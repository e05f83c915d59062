"""The list named "Left out": all that a run did not check, in words."""

from collections import Counter, defaultdict

from fa_ci.analysis import features
from fa_ci.records.result import Coverage, Omission, OmissionKind, Result
from fa_ci.records.suites import CANNOT_EMULATE
from fa_ci.reports import compiled_code, partial
from fa_ci.reports.phrases import plural, some
from fa_ci.reports.wording import MAX_NOTES, first_line

MAX_CONFIGURATIONS = 12  # of one kernel

SENTENCES: dict[OmissionKind, str] = {
    "image-unused": "The image {image} was not used: this ran on the host's Python.",
    "settings-unapplied": "The {engine} engine has your own limits, rights and network, so it did not apply: {names}.",
    "stand-in": "Triton {triton} stood in for the platform's pin, {pin}.",
    "other-vendor": "{mismatch}. It would not run on that GPU.",
    "other-arch": "No test ran on an architecture that was named: {mismatch}.",
    "releases-from-cache": "pip could not look for newer releases, so those in the cache were used: {names}.",
    "commit-from-cache": "{name} could not be fetched, so the commit in the cache was used: {commit}.",
    "only-compiled": "Kernels were compiled and not run, so no value was checked.",
    "no-triton": "The commands under `compile` did not run: there is no Triton here.",
    "skipped-compiling": "{tests} skipped while compiling for {arch}. Their launches were not seen.",
    "extension-fit": "An extension's dynamic shared memory is unknown until a launch, so its fit was not checked.",
    "only-ptx": "For {arch}, {library} has only the PTX of {ptx}, whose registers are unknown.",
    "library-lacks-code": "Warning: no code for {arch} is in {libraries}. Other libraries have it.",
    "emulated": "No test ran on a GPU: {arch} was emulated, and its kernels ran on the CPU.",
    "suite-in-full-tier": "The suite {suite} is left out: it is in the full tier.",
    "suite-needs-gpu": "The suite {suite} is left out: it needs a GPU.",
    "suite-cut-down": "The suite {suite} is cut down to its selection for emulation.",
    "empty-call": "In the suite {suite}, call {call} of pytest found no test.",
    "exit-code-excused": "The exit code of the suite {suite} was put down to its tests that are excused or "
    "unsupported.",
    "not-retried": "Only {count} failures of the suite {suite} were tried again.",
    "process-unseen": "No kernel of {what} was run: {why}.",
    "sanitizer-off": "Memory, launches and other autotune configurations were not checked: the package has "
    "`sanitize: false`.",
    "tools-unused": "compute-sanitizer's {tools} did not run. --tool names them.",
    "only-emulation-checks": "Races between programs, unwritten memory, autotuners and 32-bit offsets were "
    "not checked. `--device emulate` checks them.",
    "no-baseline": "The baseline holds no run like this one, so every failure counts as new.",
    "thin-baseline": "The baseline has too little evidence to tell if its failures get worse. Make it again.",
    "bench-emulated": "The benchmark {name} was skipped: it would have timed an emulated kernel.",
    "peer-missing": "{peer} was not timed: this machine does not have it.",
    "base-untimed": "The base could not be timed on every case: {why}.",
    "base-has-none": "No time was compared: the base has none of these benchmarks.",
    "not-compared": "{case}, {metric}, was not compared: {why}.",
    "no-history": "This run is not in the history: {why}",
    "files-ignored": "The suite {suite} ignores {files}.",
    "disturbed": "In the suite {suite}, these failed out of their order or beside others, and count as passed because "
    "they pass otherwise: {tests}.",
    "base-unusable": "No failure was tried on the base, {base}, which cannot be installed: {why}",
    "base-unknown": "The run was not cut down to the change: the checkout lacks its base, {base}.",
    "not-compiled-ahead": "The job that was to compile the kernels has left none, so they were compiled here.",
    "values-of-compiled-code": "Kernels got their values from the LLVM IR that Triton generates for {arch}.",
    "compiled-code-unknown": "Triton's compiler was not checked: fa-ci cannot run its code for {arch} with {triton}.",
}


def sentence(omission: Omission) -> str:
    return SENTENCES[omission.kind].format_map(defaultdict(lambda: "?", omission.facts))


def omissions(result: Result) -> list[str]:
    """A stored result has these sentences already, and one of an early release has nothing else."""
    by_kind = defaultdict(list)
    for omission in result.omissions:
        by_kind[omission.kind].append(sentence(omission))
    return list(dict.fromkeys([*result.left_out, *(line for lines in by_kind.values() for line in _at_most(lines))]))


def notes(result: Result) -> list[str]:
    skipped = [stage for stage in result.stages if stage.status == "skipped"]
    reasons = {stage.reason: [each.name for each in skipped if each.reason == stage.reason] for stage in skipped}
    others = [f"This is shard {result.shard}. `fa-ci report` joins it with the others."] if result.shard else []
    return (
        others
        + omissions(result)
        + list(partial.notes(result))
        + _lost(result)
        + _unsupported_features(result)
        + _uncovered(result)
        + compiled_code.notes(result)
        + _not_emulated(result)
        + _stopped_early(result)
        + _gave_no_kernel(result)
        + _retried(result)
        + _only_compiled(result)
        + _gaps(result)
        + [f"Skipped {', '.join(names)}: {reason}." for reason, names in reasons.items()]
    )


def _unsupported_features(result: Result) -> list[str]:
    lines = []
    found = [] if result.shard else features.by_feature([case for case in result.tests if case.features])
    if names := [each.name for each in found if each.status == "unsupported"]:
        lines.append(f"No form of these features ran: {', '.join(names)}.")
    if substituted := sum(bool(case.tried_as) for case in result.tests):
        lines.append(
            f"{plural(substituted, 'conformance case')} refused, and tried in a form that the package accepts."
        )
    if result.precision:
        lines.append(f"The conformance suite's bounds allow for {result.precision} arithmetic.")
    return lines


def _lost(result: Result) -> list[str]:
    if not result.lost:
        return []
    return [f"{plural(len(result.lost), 'test')} passed in the baseline and did not run now: {some(result.lost)}."]


def _uncovered(result: Result) -> list[str]:
    if result.shard:
        return []  # other shards run other kernels
    own = [each for each in result.coverage if each.ran or each.compiled or not each.is_foreign]
    lines, total = [], plural(len(own), "kernel")
    namesakes = Counter(each.kernel for each in result.coverage)

    def name(each: Coverage) -> str:
        return f"{each.kernel} at {each.source}" if namesakes[each.kernel] > 1 else each.kernel

    if only_compiled := [name(each) for each in result.coverage if each.compiled and not each.ran]:
        lines.append(f"{len(only_compiled):,} of {total} compiled, and never run for values: {some(only_compiled)}.")
    if unreached := [name(each) for each in own if not each.compiled and not each.ran]:
        how = "not reached by this part of the suite" if result.is_partial else "never reached"
        lines.append(f"{len(unreached):,} of {total} {how}: {some(unreached)}.")
    checked = sum(len(each.checked) for each in result.coverage)
    if checked < (tuned := sum(each.configurations for each in result.coverage)):
        more = " The full tier tries all that the autotuners keep." if result.tier == "quick" else ""
        lines.append(f"{checked:,} of {tuned:,} autotune configurations had their values checked.{more}")
    untried = [f"Not tried for {name(each)}: {_configurations(each)}." for each in result.coverage if each.unchecked]
    return lines + _at_most(untried)


def _configurations(kernel: Coverage) -> str:
    shown, more = kernel.unchecked[:MAX_CONFIGURATIONS], len(kernel.unchecked) - MAX_CONFIGURATIONS
    return "; ".join(shown) + (f"; and {more:,} more in result.json" if more > 0 else "")


def _not_emulated(result: Result) -> list[str]:
    tests_by_gap = defaultdict(list)
    for case in result.tests:
        if case.needs_gpu:
            tests_by_gap[case.needs_gpu].append(case.id)
    return _at_most(
        [
            f"{plural(len(tests), 'test')} unsupported, because {CANNOT_EMULATE} {gap}: {some(tests)}."
            for gap, tests in tests_by_gap.items()
        ]
        + [
            f"A part of the program did not run, because {CANNOT_EMULATE} {gap}."
            for gap in result.not_emulated
            if gap not in tests_by_gap and not any(gap in stop.message for stop in result.incomplete)
        ]
    )


def _stopped_early(result: Result) -> list[str]:
    names_by_cause: dict[str, dict[str, None]] = defaultdict(dict)
    for stop in result.incomplete:
        if stop.tolerated and not stop.unseen:
            names_by_cause[" ".join(stop.message.partition("\n\n")[0].split())][stop.what] = None
    return _at_most(
        [
            f"Warning: while compiling, {some(list(names))} stopped early: {cause}. Later launches were not seen."
            for cause, names in names_by_cause.items()
        ]
    )


def _gave_no_kernel(result: Result) -> list[str]:
    parts = (each for each in result.incomplete if each.tolerated and each.unseen)
    return _at_most(list(dict.fromkeys(f"Not checked: {each.what}, because {each.message}." for each in parts)))


def _retried(result: Result) -> list[str]:
    lines = (
        f"Warning: {each.name} at {each.source} {first_line(each.message)} on {each.arch}. "
        "Inductor then retries it with one stage, which fits and is likely to be slower."
        for each in result.kernels
        if each.retried
    )
    return _at_most(list(dict.fromkeys(lines)))


def _at_most(lines: list[str]) -> list[str]:
    if len(lines) <= MAX_NOTES:
        return lines
    return [*lines[:MAX_NOTES], f"And {len(lines) - MAX_NOTES:,} more of that kind in result.json."]


def _only_compiled(result: Result) -> list[str]:
    on_gpu = result.environment.gpu_arch if result.device == "gpu" else None
    unrun = [kernel for kernel in result.kernels if kernel.gluon and kernel.arch != on_gpu]
    names, archs = (", ".join(dict.fromkeys(getattr(each, field) for each in unrun)) for field in ("name", "arch"))
    note = f"The values of {names} were not checked for {archs}: Gluon kernels run only on their GPU."
    return [note] if unrun else []


def _gaps(result: Result) -> list[str]:
    found = Counter((gap.backend, gap.status, gap.message) for gap in result.gaps if not gap.blocks)
    return [
        f"{backend} was not timed on {plural(count, 'case')} ({status}): {message.rstrip('.')}."
        for (backend, status, message), count in found.items()
    ]
