"""Tensors in fp8. They reach the kernels as bytes, since many GPUs and Tritons have no such type.

Products are made in fp16, which holds every e4m3 number exactly.
"""

import torch
import triton
import triton.language as tl

from fa_kernels.tiles import Gpu

# The number of each format. AMD's has a bias of 8 in place of 7.
FORMATS = {
    getattr(torch, name): at for at, name in enumerate(("float8_e4m3fn", "float8_e4m3fnuz"), 1) if hasattr(torch, name)
}
_E4M3, _BY_THE_HARDWARE = 1, 3

# fmt: off


def way_to_widen(number: int, gpu: Gpu) -> int:
    has_an_instruction = gpu.vendor == "cuda" and int(gpu.arch[3:]) >= 89
    return _BY_THE_HARDWARE if number == _E4M3 and has_an_instruction else number


@triton.jit
def widened(tile: tl.tensor, FP8: tl.constexpr) -> tl.tensor:
    """Turn bytes into fp16, and leave other types as they are. `FP8` comes from `way_to_widen`."""
    if tile.dtype == tl.uint8:
        if FP8 == 3:
            tile = tile.to(tl.float8e4nv, bitcast=True).to(tl.float16)
        else:
            bits = tile.to(tl.uint16)
            is_nan = bits == 0x80 if FP8 == 2 else (bits & 0x7F) == 0x7F
            moved = tl.where(is_nan, 0x7E00, (bits & 0x80) << 8 | (bits & 0x7F) << 7).to(tl.uint16)
            tile = (moved.to(tl.float16, bitcast=True) * (128.0 if FP8 == 2 else 256.0)).to(tl.float16)
    return tile


@triton.jit
def widened_pairs(pairs: tl.tensor, FP8: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Widen the even and the odd columns of a tile that was loaded as 16-bit pairs.

    Values must be transposed on their way into a product, and Hopper can do that quickly only for 16 bits.
    """
    if FP8 == 3:
        even, odd = tl.inline_asm_elementwise(
            """{ .reg .b32 sorted; .reg .b16 even, odd; prmt.b32 sorted, $2, 0, 0x3120; mov.b32 {even, odd}, sorted;
            cvt.rn.f16x2.e4m3x2 $0, even; cvt.rn.f16x2.e4m3x2 $1, odd; }""",
            "=r,=r,r", [pairs], (tl.float16, tl.float16), is_pure=True, pack=2,
        )
    else:
        even, odd = widened(pairs.to(tl.uint8), FP8), widened((pairs >> 8).to(tl.uint8), FP8)
    return even, odd


@triton.jit
def row_sizes(q: tl.tensor) -> tl.tensor:
    """Give each row of queries a power of two. Divided by that, a row of bf16 is in the range of fp16."""
    largest = tl.maximum(tl.max(tl.abs(q.to(tl.float32)), 1), 1e-30)
    return (largest.to(tl.int32, bitcast=True) & 0x7F800000).to(tl.float32, bitcast=True) * (1.0 / 16384)


@triton.jit
def descale(
    Scales: tl.tensor, by_batch: tl.tensor, by_head: tl.tensor, batch: tl.tensor, kv_head: tl.tensor
) -> tl.tensor:
    scale = 1.0
    if Scales is not None:
        scale = tl.load(Scales + batch * by_batch + kv_head * by_head)
    return scale


# fmt: on
