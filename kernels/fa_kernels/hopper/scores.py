"""What happens to a consumer's 64 rows of scores, in the registers where a matrix product leaves them.

A thread holds two rows, and of every eight columns two neighbours. So a column is a part that is known when
compiling plus a part that is the same for the whole thread. Keeping the two apart saves a register for each.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import warpgroup_mma

from fa_kernels.hopper import ptx, releases

ROWS = gl.constexpr(64)


@gluon.constexpr_function
def product_layout(columns: int) -> gl.NVMMADistributedLayout:
    return gl.NVMMADistributedLayout([3, 0], [4, 1], [16, columns, 16])


@gluon.jit
def zeros(COLUMNS: gl.constexpr) -> gl.tensor:
    return gl.zeros([ROWS, COLUMNS], gl.float32, product_layout(COLUMNS))


@gluon.jit
def multiply(left: gl.base_value, right: gl.shared_memory_descriptor) -> gl.base_value:
    """Starts left @ right.T."""
    return warpgroup_mma(left, right.permute((1, 0)), zeros(right.shape[0]), use_acc=False, is_async=True)


@gluon.jit
def as_operand(values: gl.tensor, DTYPE: gl.constexpr, COLUMNS: gl.constexpr) -> gl.tensor:
    """The left side of a product with that many columns."""
    return gl.convert_layout(values.to(DTYPE), gl.DotOperandLayout(0, product_layout(COLUMNS), 2), assert_trivial=True)


@gluon.jit
def load_operand(tile: gl.shared_memory_descriptor, COLUMNS: gl.constexpr) -> gl.tensor:
    """The same from shared memory, which is free again afterwards."""
    values = tile.load(gl.DotOperandLayout(0, product_layout(COLUMNS), 2))
    releases.barrier()
    return values


@gluon.jit
def beside(by_row: gl.tensor, matrix: gl.tensor) -> gl.tensor:
    return gl.convert_layout(by_row, gl.SliceLayout(1, matrix.type.layout), assert_trivial=True)[:, None]


@gluon.jit
def rows(scores: gl.tensor) -> gl.tensor:
    return gl.arange(0, ROWS, gl.SliceLayout(1, scores.type.layout))


@gluon.jit
def _columns(scores: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    columns = gl.arange(0, scores.shape[1], gl.SliceLayout(0, scores.type.layout))[None, :]
    return columns & ~6, columns & 6


@gluon.jit
def _bits_from(column: gl.tensor) -> gl.tensor:
    """A bit for each of a thread's columns, set from this one on."""
    return ptx.ones_from(gl.maximum((column >> 3) * 2 + gl.minimum(column & 7, 2), 0))


@gluon.jit
def keep(scores: gl.tensor, lo: gl.tensor, hi: gl.tensor) -> gl.tensor:
    """Hides all but the columns [lo, hi) of each row. Testing a bit is one instruction, and two bounds are two."""
    gl.static_assert(scores.shape[1] <= 128)
    fixed, own = _columns(scores)
    bits = _bits_from(lo[:, None] - own) & ~_bits_from(hi[:, None] - own)
    return gl.where(bits & (1 << ((fixed >> 2) + (fixed & 1))) != 0, scores, float("-inf"))


@gluon.jit
def tilt(scores: gl.tensor, centre: gl.tensor, slope: gl.tensor) -> gl.tensor:
    """ALiBi, around the column `centre` of each row."""
    fixed, own = _columns(scores)
    return scores - slope * gl.abs((centre[:, None] - own).to(gl.float32) - fixed.to(gl.float32))


@gluon.jit
def thread_sums(weights: gl.tensor) -> gl.tensor:
    """Four parts of each row's sum. Adding those up crosses threads, and can wait."""
    return gl.sum(gl.sum(weights.reshape(ROWS, weights.shape[1] // 8, 4, 2), 1), 2)
