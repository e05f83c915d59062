"""How each operation of Triton's IR is translated. One that has no row here is a gap, by its name."""

from fa_ci.worker.executors.source.operations import (
    arithmetic,
    assembly,
    control,
    conversions,
    debugging,
    dots,
    functions,
    memory,
    reductions,
    shapes,
    windows,
)

_MODULES = (arithmetic, assembly, control, conversions, debugging, dots, functions, memory, reductions, shapes, windows)
RULES = {name: rule for module in _MODULES for name, rule in module.RULES.items()}
