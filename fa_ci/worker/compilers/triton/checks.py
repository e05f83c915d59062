"""Those of the sanitizer's checks that need no values, for a launch that is only compiled."""

import operator
from collections.abc import Mapping
from typing import Any

from fa_ci.records import findings
from fa_ci.records.targets import Target
from fa_ci.worker.sanitizer import launch_limits, recompiles, reporting
from fa_ci.worker.skipping import unwritten
from fa_ci.worker.tracebacks import places


def check_launch(target: Target, function: Any, compiled: Any, given: Mapping[str, Any], grid: Any) -> None:
    defaults = {each.name: each.default for each in function.params if each.has_default}
    arguments = defaults | dict(given)
    recompiles.note(function, arguments)
    sizes = [operator.index(size) for size in (grid(dict(arguments)) if callable(grid) else grid or ())]
    name, place = function.__name__, places.of_caller()
    if refusal := launch_limits.refusal_of_grid(target, sizes, compiled.metadata.num_warps):
        if unwritten.may_have_been_read():
            doubt = "No kernel ran here, so the grid may come from a value that none has written."
            reporting.report(findings.REFUSED_LAUNCH, name, place, f"{refusal} {doubt}", severity="warning")
        else:
            reporting.report(findings.REFUSED_LAUNCH, name, place, refusal)
    needs_memory = getattr(compiled.metadata, "global_scratch_size", 0) and min(sizes, default=0) > 0
    if needs_memory and launch_limits.has_no_allocator():
        reporting.report(findings.REFUSED_LAUNCH, name, place, launch_limits.NO_ALLOCATOR)
