"""How much of the code that Triton generates has run, in words."""

from collections import defaultdict

from fa_ci.records.result import CodeCheck, CodeOutcome, Result
from fa_ci.reports.phrases import plural, some

_REASONS: dict[CodeOutcome, str] = {
    "no-time": "the budget left no time",
    "gap": "fa-ci cannot run {subject}",
    "unfit": "it does not compile or fit",
    "too-large": "its launches have too much memory to copy",
    "idle": "its launches changed no memory",
    "undefined": "its launches stray, or depend on the order of threads",
}
_MOST_REASONS = 8


def notes(result: Result) -> list[str]:
    """A configuration counts once, by the furthest that any process got with it."""
    by_configuration: dict[str, CodeCheck] = {}
    for check in sorted(result.code_checks, key=lambda each: (each.outcome != "ran", each.outcome == "no-time")):
        by_configuration.setdefault(check.digest, check)
    if not by_configuration:
        return []
    kernels_by_reason = defaultdict(list)
    for check in by_configuration.values():
        if check.outcome != "ran":
            kernels_by_reason[_REASONS[check.outcome].format(subject=check.subject)].append(check.kernel)
    compared = len(by_configuration) - sum(map(len, kernels_by_reason.values()))
    return [
        f"Triton's LLVM IR was compared with the source for {compared:,} of "
        f"{plural(len(by_configuration), 'configuration')}. LLVM's back end and the hardware were not checked.",
        *(
            f"The compiled code of {plural(len(kernels), 'configuration')} was not checked, because {reason}: "
            f"{some(list(dict.fromkeys(kernels)))}."
            for reason, kernels in list(kernels_by_reason.items())[:_MOST_REASONS]
        ),
    ]
