"""Says which of a library's code a GPU would run."""

import re
from collections.abc import Sequence

from fa_ci.records.targets import Target

# LLVM's generic targets, each of which runs on a whole family.
_AMD_FAMILIES = {
    "gfx9-4-generic": r"gfx9(4[0-2]|50)",
    "gfx10-3-generic": r"gfx103\w",
    "gfx11-generic": r"gfx11[05]\w",
    "gfx12-generic": r"gfx120\w",
    "amdgcnspirv": r"gfx\w+",
}
_NVIDIA = re.compile(r"sm_(\d+)(\d)([af]?)")


def machine_code_for(target: Target, held: Sequence[str]) -> str | None:
    """Return the code that the driver would choose. NVIDIA's also runs on the later minor versions of its major."""
    if target.vendor == "rocm":
        return next((arch for arch in held if re.fullmatch(_AMD_FAMILIES.get(arch, arch), target.arch)), None)
    return _newest(target, held, spans_majors=False)


def ptx_for(target: Target, held: Sequence[str]) -> str | None:
    """Return the PTX that the driver would compile. It suits later majors too, unless its name ends in a or f."""
    return _newest(target, held, spans_majors=True) if target.vendor == "cuda" else None


def _newest(target: Target, held: Sequence[str], *, spans_majors: bool) -> str | None:
    usable = {}
    for found in filter(None, map(_NVIDIA.fullmatch, held)):
        capability, suffix = (int(found[1]), int(found[2])), found[3]
        if suffix == "a":
            runs = capability == target.capability
        elif spans_majors and not suffix:
            runs = capability <= target.capability
        else:
            runs = capability[0] == target.capability[0] and capability <= target.capability
        if runs:
            usable[capability, suffix] = found[0]
    return usable[max(usable)] if usable else None
