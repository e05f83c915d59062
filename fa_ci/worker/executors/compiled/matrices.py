"""Stand-ins for matrix instructions. `native/dots.c` says how they lay out their operands."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import astuple, dataclass, replace

from fa_ci.worker.executors.compiled.bodies import AMD, Effect, StandIn, UnknownOperationError, lines, literal
from fa_ci.worker.executors.compiled.elements import Element
from fa_ci.worker.executors.compiled.syntax import (
    VALUE,
    Function,
    Instruction,
    Operand,
    Operation,
    bytes_of,
    elements_of,
)

_MOST_DEPTH, _ROOM_FOR_SUMS = 256, 128  # as in `native/dots.c`
_MFMA = re.compile(AMD + r"mfma\.[fi]\d+\.(\d+)x\1x\d+\.?(f16|bf16|f32|xf32|f64|i8|fp8|bf8)(?:\.(fp8|bf8)|\.1k)?")
_SCALED_MFMA = re.compile(AMD + r"mfma\.scale\.f32\.(\d+)x\1x\d+\.f8f6f4\.v8i32\.v8i32")
_WMMA = re.compile(AMD + r"wmma\.(?:f32|f16|i32)\.16x16x16\.(f16|bf16|iu8|fp8|bf8)(?:\.(fp8|bf8))?(?:\.v\w+)*")
_NO_SCALE = (0, 0x7F)  # with 0, LLVM chooses the instruction that has none. The other is 1 in the format E8M0


@dataclass(frozen=True)
class Layout:
    """`Product` of `native/dots.c`."""

    side: int
    blocks: int
    run: int
    values: int
    a: Element
    b: Element
    has_two_copies: bool = False
    sharing: int = 0
    shared_block: int = 0


@dataclass
class Product(Operation):
    """Its operands are the sums to start from, then one or more of A, then as many of B."""

    layout: Layout


def recognise(operation: Operation, instruction_set: str) -> Operation:
    """Return a `Product` if it is a matrix instruction of which all is known."""
    try:
        if name := _MFMA.fullmatch(operation.name):
            return _mfma(
                operation, int(name[1]), *(Element.named(name[at] or name[2], instruction_set) for at in (2, 3))
            )
        if name := _SCALED_MFMA.fullmatch(operation.name):
            return _scaled_mfma(operation, int(name[1]))
        if name := _WMMA.fullmatch(operation.name):
            return _wmma(operation, name[1], name[2] or name[1], instruction_set)
    except UnknownOperationError:
        pass
    return operation


def _mfma(operation: Operation, side: int, a: Element, b: Element) -> Product:
    first, second, sums, *_ = operation.operands
    blocks = elements_of(operation.result)[0] * 64 // side**2
    sharing, shared_block, permutes_b = (literal(operation, position) for position in (3, 4, 5))
    if permutes_b or (a is Element.F64 and side != 16) or (sharing and blocks == 1):
        raise UnknownOperationError
    run, values = 1 if a is Element.F64 else 4, bytes_of(first.type) // a.bytes
    layout = Layout(side, blocks, run, values, a, b, sharing=sharing, shared_block=shared_block)
    return Product(operation.name, operation.result, [sums, first, second], layout)


def _scaled_mfma(operation: Operation, side: int) -> Product:
    """Triton also takes it for plain products in fp8. Only those are known here."""
    first, second, sums, *_ = operation.operands
    formats = [literal(operation, position) for position in (3, 4)]
    if max(formats) > 1 or any(literal(operation, position) not in _NO_SCALE for position in (6, 8)):
        raise UnknownOperationError
    a, b = (Element.E5M2 if each else Element.E4M3 for each in formats)
    return Product(operation.name, operation.result, [sums, first, second], Layout(side, 1, 4, 32, a, b))


def _wmma(operation: Operation, of_a: str, of_b: str, instruction_set: str) -> Product:
    """The last operand, if it has a flag, asks to saturate or for the upper halves of the registers."""
    if operation.operands[-1].type == "i1" and literal(operation, -1):
        raise UnknownOperationError
    first, second, sums = (each for each in operation.operands if each.type != "i1")
    if of_a == "iu8":
        a, b = (Element.I8 if literal(operation, position) else Element.U8 for position in (0, 2))
    else:
        a, b = (Element.named(each, instruction_set) for each in (of_a, of_b))
    is_rdna3 = instruction_set == "rdna3"
    layout = Layout(16, 1, 1 if is_rdna3 else 8, bytes_of(first.type) // a.bytes, a, b, has_two_copies=is_rdna3)
    return Product(operation.name, operation.result, [sums, first, second], layout)


def join_chains(function: Function) -> None:
    """Where a product's only use is as the start of the next, make one deeper product of the two.

    The lanes of a wave then meet once for a whole chain, which is what most of the time goes into.
    """
    uses = Counter(name for block in function.blocks.values() for each in block for name in VALUE.findall(each.text))
    for block in function.blocks.values():
        products: dict[str | None, Instruction] = {}
        for instruction in block:
            product = instruction.operation
            if isinstance(product, Product):
                start = product.operands[0].value
                if uses[start] == 1 and start in products and (joined := _joined(products[start].operation, product)):
                    instruction.operation = joined
                    products[start].opcode = "joined"
                products[instruction.assigns] = instruction
        block[:] = [each for each in block if each.opcode != "joined"]


def _joined(earlier: Operation | None, later: Product) -> Product | None:
    assert isinstance(earlier, Product)
    layout = replace(later.layout, values=earlier.layout.values + later.layout.values)
    is_alike = earlier.name == later.name and replace(earlier.layout, values=layout.values) == layout
    if not is_alike or layout.values * 64 // layout.side > _MOST_DEPTH or "half" in later.result:
        return None
    sums, *factors = earlier.operands
    half = len(factors) // 2
    operands = [sums, *factors[:half], later.operands[1], *factors[half:], later.operands[2]]
    return Product(later.name, later.result, operands, layout)


def stand_in(product: Product) -> StandIn:
    factors = product.operands[1:]
    size = bytes_of(factors[0].type)
    stores = (
        f"%place{at} = getelementptr i8, ptr %data, i32 {_ROOM_FOR_SUMS + at * size}\n"
        f"store {each.type} %a{at + 1}, ptr %place{at}, align 1"
        for at, each in enumerate(factors)
    )
    layout = astuple(product.layout)
    before, after = _passing_of_sums(product.operands[0])
    return lines(
        f"%data = alloca [{_ROOM_FOR_SUMS + len(factors) * size} x i8], align 16",
        f"%layout = alloca <{len(layout)} x i32>, align 4",
        f"store <{len(layout)} x i32> <{', '.join(f'i32 {each:d}' for each in layout)}>, ptr %layout, align 4",
        before,
        *stores,
        "call void @gpu_multiply(i32 %site, ptr %layout, ptr %data)",
        after,
        f"ret {product.result} %sums",
        effect=Effect.MEETS_ITS_WAVE,
    )


def _passing_of_sums(sums: Operand) -> tuple[str, str]:
    """The runtime has no sums in fp16. RDNA 3 keeps each of those in the lower half of a register of its own."""
    count, element = elements_of(sums.type)
    if element != "half":
        return f"store {sums.type} %a0, ptr %data, align 16", f"%sums = load {sums.type}, ptr %data, align 16"
    apart = count // 8
    taken, spread = ([at * apart for at in range(8)], [at // apart for at in range(count)])
    return (
        f"%narrow = shufflevector {sums.type} %a0, {sums.type} poison, {_positions(taken)}\n"
        "%wide = fpext <8 x half> %narrow to <8 x float>\nstore <8 x float> %wide, ptr %data, align 16",
        "%new = load <8 x float>, ptr %data, align 16\n%rounded = fptrunc <8 x float> %new to <8 x half>\n"
        f"%sums = shufflevector <8 x half> %rounded, <8 x half> poison, {_positions(spread)}",
    )


def _positions(numbers: list[int]) -> str:
    return f"<{len(numbers)} x i32> <{', '.join(f'i32 {each}' for each in numbers)}>"
