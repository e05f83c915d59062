"""Instructions that Gluon has no word for."""

from typing import Any

from triton._C.libtriton import ir
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language._core import builtin

# The first consumer's named barriers. Triton numbers its own from 0: one for each partition and two more.
_TURN, _ORDERING = gl.constexpr(8), gl.constexpr(12)
_COMPARE = gl.constexpr("setp.gt.f32 BALLOT, $2, $4; setp.gt.or.f32 BALLOT, $3, $5, BALLOT;")
# After a vote, ptxas knows that a branch on the result keeps the warp together.
_VOTE = gl.constexpr("vote.sync.any.pred BALLOT, BALLOT, -1; selp.b32 $0, 1, 0, BALLOT;")


@gluon.constexpr_function
def _for(consumer: int, text: str) -> str:
    """Give PTX the consumer's own register and named barriers."""
    named = text.replace("BALLOT", f"ballot{consumer}").replace("TURN", str(_TURN.value + consumer))
    return named.replace("BARRIER", str(_ORDERING.value + consumer))


@gluon.jit
def await_turn(CONSUMER: gl.constexpr) -> None:
    gl.inline_asm_elementwise(_for(CONSUMER, "bar.sync TURN, 256;"), "=r,~{memory}", [], gl.int32, False, 1)


@gluon.jit
def give_turn(CONSUMER: gl.constexpr, after: gl.tensor) -> None:
    """To that consumer. ptxas would do so at once, so the barrier's number is made to depend on two values a thread."""
    ZERO: gl.constexpr = "{ .reg .b32 id; max.f32 id, $3, 0f00000000; shr.u32 id, id, 31; "
    TEXT: gl.constexpr = _for(CONSUMER, ZERO + "add.u32 id, id, TURN; bar.arrive id, 256; }")
    gl.inline_asm_elementwise(TEXT, "=r,=r,f,f", [after], gl.int32, is_pure=False, pack=2)


@gluon.jit
def signal(barrier: gl.tensor) -> None:
    """To the other consumer, through a hardware barrier. Every thread takes part, and none waits."""
    number = gl.to_tensor(barrier)
    gl.inline_asm_elementwise("bar.arrive $1, 256;", "=r,r,~{memory}", [number], gl.int32, is_pure=False, pack=1)


@gluon.jit
def await_signal(barrier: gl.tensor) -> None:
    """It waits for this consumer's own threads too."""
    number = gl.to_tensor(barrier)
    gl.inline_asm_elementwise("bar.sync $1, 256;", "=r,r,~{memory}", [number], gl.int32, is_pure=False, pack=1)


@gluon.jit
def finish_first(values: gl.tensor, CONSUMER: gl.constexpr) -> None:
    """Keeps ptxas from waiting for a product before it has computed these two values a thread. It blocks nobody."""
    ZERO: gl.constexpr = "{ .reg .b32 id; max.f32 id, $3, $2; max.f32 id, id, 0f00000000; shr.u32 id, id, 31; "
    TEXT: gl.constexpr = _for(CONSUMER, ZERO + "add.u32 id, id, BARRIER; bar.arrive id, 128; }")
    gl.inline_asm_elementwise(TEXT, "=r,=r,f,f", [values], gl.int32, is_pure=False, pack=2)


@gluon.jit
def not_sooner(x: gl.tensor) -> gl.tensor:
    """The same values, but LLVM cannot move what depends on them to the end of a loop's round before."""
    return gl.inline_asm_elementwise("mov.b32 $0, $1;", "=f,f", [x], gl.float32, is_pure=False, pack=1)


@gluon.jit
def open_ballot(CONSUMER: gl.constexpr) -> None:
    """Declares the register through which `any_in_warp` gets from a tensor to a scalar. Once for each consumer."""
    gl.inline_asm_elementwise(_for(CONSUMER, ".reg .pred BALLOT;"), "=r", [], gl.int32, is_pure=False, pack=1)


@gluon.jit
def any_in_warp(values: gl.tensor, limit: gl.tensor, CONSUMER: gl.constexpr) -> gl.tensor:
    """Whether any of two values a thread is above its limit. Each warp gets its own answer, and can go its own way."""
    COMPARE: gl.constexpr = _for(CONSUMER, _COMPARE)
    VOTE: gl.constexpr = _for(CONSUMER, _VOTE)
    gl.inline_asm_elementwise(COMPARE, "=r,=r,f,f,f,f", [values, limit], gl.int32, is_pure=False, pack=2)
    return gl.inline_asm_elementwise(VOTE, "=r,~{memory}", [], gl.int32, is_pure=False, pack=1) != 0


@gluon.jit
def tanh(x: gl.tensor) -> gl.tensor:
    return gl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [x], gl.float32, is_pure=True, pack=1)


@gluon.jit
def log2(x: gl.tensor) -> gl.tensor:
    return gl.inline_asm_elementwise("lg2.approx.ftz.f32 $0, $1;", "=f,f", [x], gl.float32, is_pure=True, pack=1)


@gluon.jit
def zero_from(count: gl.tensor) -> gl.tensor:
    """Zero, but the compiler cannot tell. What depends on it is computed in the loop, and takes no register outside."""
    return gl.inline_asm_elementwise("shr.u32 $0, $1, 31;", "=r,r", [count], gl.int32, is_pure=True, pack=1)


@gluon.jit
def ones_from(bit: gl.tensor) -> gl.tensor:
    """-1 << bit, which is 0 from 32 on. Gluon's own shift leaves that undefined."""
    return gl.inline_asm_elementwise("shl.b32 $0, -1, $1;", "=r,r", [bit], gl.int32, is_pure=True, pack=1)


@builtin
def add_to_global(descriptor: Any, coordinates: Any, source: Any, _semantic: Any = None) -> None:
    """As `tma.async_copy_shared_to_global`, but it adds."""
    at = _semantic._convert_to_ir_values(coordinates, require_i64=False)
    _semantic.builder.create_async_tma_reduce(ir.DESCRIPTOR_REDUCE_KIND.ADD, descriptor.handle, at, source.handle)
