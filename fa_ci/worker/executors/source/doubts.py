"""Operations that Triton's front end accepts, and that its compiler refuses on some targets or in some releases.

The executor could compute them all. But only the compiler knows, so it is asked about a kernel that has one. That
takes seconds, so no operation is listed here that it always accepts.
"""

from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.numbers import FP8

_ARITHMETIC = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.remf", "arith.cmpf", "math.fma")
_EXTREMES = ("arith.minnumf", "arith.maxnumf", "arith.minimumf", "arith.maximumf", "tt.clampf")
_CONVERSIONS = ("tt.fp_to_fp", "arith.truncf", "arith.extf")
_OF_NEWER_GPUS = ("e2m1", "e4m3", "e5m2", "bf16", "f32x2", "tf32", "ue8m0")  # types of PTX


def is_doubtful(operation: ir.Operation, vendor: str, release: tuple[int, int]) -> bool:
    name, types = operation.name, {each.type.element for each in (*operation.operands, *operation.results)}
    if types & FP8:
        if name in _CONVERSIONS:
            source = operation.operands[0].source
            folds_to_a_constant = name == "arith.truncf" and source is not None and source.name == "arith.constant"
            return types <= FP8 | {"f64"} or folds_to_a_constant
        return name in _ARITHMETIC or name in _EXTREMES or name == "arith.constant"
    if name == "tt.elementwise_inline_asm":
        return vendor != "cuda" or any(each in operation.text("asm_string") for each in _OF_NEWER_GPUS)
    if name == "arith.divf":
        return bool(types & {"f16", "bf16"})
    if name == "tt.clampf":
        return "f64" in types
    if release <= (3, 2) and name == "tt.dot":
        return operation.integer("inputPrecision") == 1  # tf32x3
    if release <= (3, 2) and types == {"f64", "bf16"}:
        return True
    return release <= (3, 1) and "bf16" in types and name in ("arith.uitofp", "arith.cmpf", "math.fma")
