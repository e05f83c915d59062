"""The options of Triton's AMD back end that change how a kernel is compiled, and not what it computes."""

from collections.abc import Mapping
from typing import Any

_DEFAULTS = {"kpack": 1, "matrix_instr_nonkdim": 0, "schedule_hint": "none", "instruction_sched_variant": "none"}


def back_to_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the default of each that has another value."""
    return {name: usual for name, usual in _DEFAULTS.items() if options.get(name) not in (usual, "default", "", None)}


def worth_naming(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in ("num_warps", "num_stages", *back_to_defaults(options))}
