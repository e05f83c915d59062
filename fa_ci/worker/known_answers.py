"""A known-answer test of Triton, whose interpreter is silently wrong with some versions of numpy."""

import torch
import triton
import triton.language as tl

SIZE = 16


@triton.jit
def _attend(
    q_ptr: tl.tensor,
    k_ptr: tl.tensor,
    v_ptr: tl.tensor,
    out_ptr: tl.tensor,
    length: tl.tensor,
    scale: tl.tensor,
    SIZE: tl.constexpr,
) -> None:
    """Causal attention with an online softmax: loops, masks, pointer steps, dots, reductions and casts."""
    rows = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    columns = tl.arange(0, SIZE)
    q = tl.load(q_ptr + rows[:, None] * SIZE + columns[None, :], mask=rows[:, None] < length, other=0.0)
    top = tl.full([SIZE], float("-inf"), tl.float32)
    total = tl.zeros([SIZE], tl.float32)
    acc = tl.zeros([SIZE, SIZE], tl.float32)
    at = columns[:, None] * SIZE + columns[None, :]
    for start in range(0, length, SIZE):
        keys = start + columns
        k = tl.load(k_ptr + at, mask=keys[:, None] < length, other=0.0)
        v = tl.load(v_ptr + at, mask=keys[:, None] < length, other=0.0)
        scores = tl.where(keys[None, :] <= rows[:, None], tl.dot(q, tl.trans(k + k)) * scale, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights = tl.exp(scores - new_top[:, None])
        total = total * tl.exp(top - new_top) + tl.sum(weights, 1)
        acc = acc * tl.exp(top - new_top)[:, None] + tl.dot(weights.to(q.dtype), v)
        top = new_top
        k_ptr += SIZE * SIZE
        v_ptr += SIZE * SIZE
    tl.store(out_ptr + rows[:, None] * SIZE + columns[None, :], acc / total[:, None], mask=rows[:, None] < length)


def first_wrong_answer(device: str = "cpu") -> str | None:
    length = 2 * SIZE + 5
    generator = torch.Generator().manual_seed(0)
    tolerances = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
    for dtype in tolerances if device == "cpu" else [torch.float16]:  # the type that every GPU multiplies as it is
        q, k, v = (each.to(device, dtype) for each in torch.randn(3, length, SIZE, generator=generator))
        out = torch.full_like(q, float("nan"))
        try:
            _attend[(3,)](q, k, v, out, length, 0.125, SIZE)
        except Exception as error:
            return f"attention in {dtype} raises {error!r}"
        future = torch.ones(length, length, dtype=torch.bool, device=device).triu(1)
        expected = (q.double() @ k.double().T / 4).masked_fill(future, float("-inf")).softmax(-1) @ v.double()
        distance = float((out.double() - expected).abs().max())
        if not distance <= tolerances[dtype]:
            return f"attention in {dtype} is off by {distance:.3g}"
    return None
