"""One verdict from a run's stages."""

from collections.abc import Sequence

from fa_ci.records.result import CHECK_STAGES, Stage, StageName, Verdict

EXIT_CODES: dict[Verdict, int] = {"passed": 0, "failed": 1, "error": 3}


def judge(stages: Sequence[Stage], asked: Sequence[StageName]) -> tuple[Verdict, str]:
    """Return the verdict, and the reason for one that is not `passed`."""
    for status in ("error", "failed"):
        if stage := next((stage for stage in stages if stage.status == status), None):
            return ("error" if status == "error" else "failed"), f"{stage.name}: {stage.reason}"
    checks = [stage for stage in stages if stage.name in CHECK_STAGES and stage.name in asked]
    if checks and all(stage.status == "skipped" for stage in checks):
        return "failed", "nothing was checked (" + "; ".join(f"{stage.name}: {stage.reason}" for stage in checks) + ")"
    return "passed", ""
