"""Math functions, Triton's own and those of the vendors' libraries. A fast variant is computed as the exact one."""

from fa_ci.worker.executors.source import ir, libdevice
from fa_ci.worker.executors.source.numbers import FLOATS, Numbers
from fa_ci.worker.executors.source.operations.arithmetic import floats
from fa_ci.worker.executors.source.programs import Errand, HostCall
from fa_ci.worker.executors.source.tiles import Tile, is_wide
from fa_ci.worker.executors.source.walker import GapError, Rule, Walker

_OF_TRITON = ("exp", "exp2", "log", "log2", "sin", "cos", "erf", "sqrt", "rsqrt", "floor", "ceil")
# The machine computes these itself. Python computes the rarer ones, which costs some microseconds for each call.
_IN_THE_MACHINE = {
    **{
        name: name for name in (*_OF_TRITON, "tanh", "log1p", "expm1", "pow", "trunc", "rint", "round", "add", "divide")
    },
    "abs": "absolute",
    "nearbyint": "rint",
    "fmod": "remainder",
    "fma": "multiply_add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
}


def _external(walker: Walker, operation: ir.Operation, *operands: Tile) -> Tile:
    code, symbol, element = walker.code, operation.text("symbol"), operation.type.element
    full_name = walker.settings.library_function(symbol)
    if full_name is None:
        raise GapError(f"the external function {symbol}")
    name, rounding = libdevice.parse(full_name)
    elements = [each.type.element for each in operation.operands]
    if name in _IN_THE_MACHINE and rounding == "nearest" and element in FLOATS and set(elements) == {element}:
        return walker.numbers.rounded(code.compute(_IN_THE_MACHINE[name], *operands), element)
    if name == "isnan":
        return code.compare("unequal", operands[0], operands[0])
    if not libdevice.can_compute(full_name, gives_fp64=element == "f64"):
        raise GapError(f"libdevice.{full_name}")
    plain = Numbers(code)
    tiles = [
        plain.rounded(tile, each) if each in FLOATS else tile for tile, each in zip(operands, elements, strict=True)
    ]
    kinds, is_unsigned = [plain.kind_of(element), *(each.kind for each in tiles)], symbol.startswith("__nv_u")
    types = tuple(f"{'u' if is_unsigned and kind[0] == 'i' else kind[0]}{8 if is_wide(kind) else 4}" for kind in kinds)
    call = code.add_host_call(HostCall(Errand.CALL_LIBDEVICE, full_name, types))
    result = code.apply_to_all_lanes("host_call", kinds[0], *tiles, options=[call])
    return walker.numbers.rounded(result, element) if element in FLOATS else result


def _exp2(walker: Walker, operation: ir.Operation, tile: Tile) -> Tile:
    """In fp32, both vendors' instruction gives 0 in place of a subnormal number."""
    name = "flushed_exp2" if tile.kind == "f32" else "exp2"
    return walker.numbers.rounded(walker.code.compute(name, tile), operation.type.element)


RULES: dict[str, Rule] = {
    **{f"math.{name}": floats(name) for name in _OF_TRITON},
    "math.exp2": _exp2,
    "tt.precise_sqrt": floats("sqrt"),
    "tt.extern_elementwise": _external,
}
