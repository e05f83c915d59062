"""Which calls the Hopper kernels take, and what only large inputs or a real GPU can show of them."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from fa_kernels import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache, hopper, tiles
from fa_kernels.hopper import workspace
from fa_kernels.problem import TENSOR_FIELDS, UNBOUNDED, Problem

on_hopper = pytest.mark.skipif(
    not (torch.cuda.is_available() and hopper.is_here(torch.device("cuda", 0))), reason="needs the Hopper path on a GPU"
)
DIMS = pytest.mark.parametrize("dim", [64, 128, 256])


def problem(length=100, **changes):
    return Problem(*[None] * TENSOR_FIELDS, length, length, 0.1, UNBOUNDED, UNBOUNDED, 0.0, 0.0)._replace(**changes)


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.float16)


@pytest.mark.parametrize(
    ("q", "changes", "expected"),
    [
        (zeros(2, 8, 2, 64), {}, True),
        (zeros(2, 2, 8, 96).transpose(1, 2), {"softcap": 30.0, "left": 3}, True),
        (zeros(2, 8, 3, 2, 128)[:, :, 1], {}, True),
        (zeros(2, 8, 2, 32), {}, False),
        (zeros(2, 8, 2, 256), {}, True),
        (zeros(2, 8, 2, 64)[..., :59], {}, False),
        (zeros(2, 8, 2, 72)[..., 4:68], {}, False),
        (zeros(2, 8, 2, 68)[..., :64], {}, False),
        (zeros(1, 8, 2, 64).expand(2, -1, -1, -1), {}, False),
        (zeros(0, 8, 2, 64), {}, False),
        (zeros(2, 8, 2, 64), {"len_q": 64, "len_k": 64}, False),
        (zeros(2, 8, 2, 64), {"dropout": 0.1}, False),
        (zeros(2, 8, 2, 64), {"scale": -0.1}, False),
    ],
)
def test_what_suits(q, changes, expected):
    assert hopper.suits(q, q, q, problem(**changes)) is expected


def shares(batch, length, heads, kv_heads, **changes):
    return hopper.shares(heads // kv_heads, batch * kv_heads * length // 128, 128, problem(length, **changes), 132)


def test_heads_are_shared_out_where_processors_would_idle():
    assert shares(1, 2048, 32, 8, right=0) == 2
    assert shares(1, 2048, 28, 4, right=0) == 4
    assert shares(1, 2048, 32, 8) == 1  # with no mask, its 128 tiles are equally long
    assert shares(4, 4096, 32, 8, right=0) == 1
    assert shares(1, 128, 4, 4) == 1


def test_a_large_group_is_shared_out_under_a_long_causal_mask():
    assert shares(4, 4096, 28, 4, right=0) == 2
    assert shares(16, 1024, 64, 8, right=0) == 2
    assert shares(16, 4096, 32, 1, right=0) == 8
    assert shares(4, 4096, 28, 4) == 1  # with no mask, the programs stay in step
    assert shares(256, 256, 28, 4, right=0) == 1
    assert shares(4, 32768, 28, 4, right=0, len_q=1024) == 1  # the shares would be far larger than q


def test_an_unchecked_triton_takes_the_portable_path_and_says_so_once(monkeypatch, caplog):
    monkeypatch.setattr(hopper.device, "EMULATED", False)
    monkeypatch.setattr(hopper.device, "gpu_of", lambda where: tiles.Gpu("cuda", "sm_90", 132))
    monkeypatch.setattr(hopper.triton, "__version__", "3.99.0")
    monkeypatch.delenv("FA_KERNELS_HOPPER", raising=False)
    hopper._say_that_it_is_off.cache_clear()
    assert not any(hopper.is_here.__wrapped__(where) for where in ("one GPU", "another"))
    assert caplog.text.count("this is 3.99.0") == 1
    monkeypatch.setenv("FA_KERNELS_HOPPER", "try")
    assert hopper.is_here.__wrapped__("one GPU")


def test_a_wrong_switch_is_refused(monkeypatch):
    monkeypatch.setenv("FA_KERNELS_HOPPER", "off")
    with pytest.raises(ValueError, match="FA_KERNELS_HOPPER must be 0, 1 or try"):
        hopper.is_here.__wrapped__(torch.device("cpu"))


@pytest.mark.parametrize("dim", [40, 128])
def test_the_workspace_holds_each_query_once(device, dim):
    """Its kernels are plain Triton, so this runs under emulation too."""
    assert 40 <= dim <= 128  # others have no sums
    lengths, block = [0, 130, 0, 0, 64, 5, 128], 8192 // tiles.padded(dim)
    starts = [0, *itertools.accumulate(lengths)]
    asked = problem(130, cu_q=torch.tensor(starts, dtype=torch.int32, device=device), scale=1.0)
    out, d_out = torch.randn(2, starts[-1], 2, dim, device=device).half()
    counter = torch.ones(1, dtype=torch.int32, device=device)
    space = workspace.prepare(out, d_out, *torch.zeros(2, 2, starts[-1], device=device), asked, counter, with_sums=True)
    assert counter.item() == 0
    lse, delta = space.rows.view(2, -1, 2, 64).movedim(2, 0).reshape(2, 2, -1)
    held = [(start // block + at) * block + row for at, start in enumerate(starts[:-1]) for row in range(lengths[at])]
    assert lse[0].isfinite().nonzero().flatten().tolist() == held
    torch.testing.assert_close(delta[:, held].T, (out.float() * d_out.float()).sum(-1))
    assert not space.sums.any()
    space.sums.view(-1, 8192).add_(torch.arange(2 * space.head_blocks, device=device)[:, None])
    workspace.finish(space, out, asked)
    assert out[:, 1, -1].tolist() == [space.head_blocks + row // block for row in held]


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


def exact(q, k, v, d_out, window=(-1, -1)):
    """One sequence, a head at a time: the output, dq, dk and dv."""
    q, k, v = (each.detach().float().requires_grad_() for each in (q, k, v))
    behind = torch.arange(len(k) - len(q), len(k), device="cuda")[:, None] - torch.arange(len(k), device="cuda")
    left, right = (side if side >= 0 else UNBOUNDED for side in window)
    seen = (behind <= left) & (-behind <= right)
    outs = []
    for head in range(q.shape[1]):
        own = head // (q.shape[1] // k.shape[1])
        scores = (q[:, head] @ k[:, own].T * q.shape[-1] ** -0.5).masked_fill(~seen, -1e30)
        outs.append((scores.softmax(-1) * seen) @ v[:, own])
        outs[-1].backward(d_out[:, head].float())
    return torch.stack(outs, 1).detach(), q.grad, k.grad, v.grad


def run(function, q, k, v, d_out, *arguments, **options):
    leaves = [each.detach().requires_grad_() for each in (q, k, v)]
    out = function(*leaves, *arguments, **options)
    return out.detach(), *torch.autograd.grad(out, leaves, d_out)


def assert_near(actual, expected):
    """Row by row, so that one wrong tile cannot hide among many."""
    for name, ours, theirs in zip(("out", "dq", "dk", "dv"), actual, expected, strict=False):
        bound = 4 * torch.finfo(ours.dtype).eps * (theirs.norm(dim=-1) + 2)
        assert ((ours.float() - theirs).norm(dim=-1) <= bound).all(), name


@on_hopper
@DIMS
@pytest.mark.parametrize("deterministic", [False, True])
def test_programs_take_many_tiles(dim, deterministic):
    rng = random.Random(dim)
    for _ in range(8):
        batch, len_q, len_k = rng.randint(3, 9), rng.randint(1, 1500), rng.randint(1, 1500)
        window = rng.choice([(-1, -1), (-1, 0), (rng.randint(0, 400), rng.randint(0, 200))])
        (q, d_out), (k, v) = randn(2, batch, len_q, 12, dim), randn(2, batch, len_k, rng.choice([4, 12]), dim)
        actual = run(flash_attn_func, q, k, v, d_out, window_size=window, deterministic=deterministic)
        for at in range(batch):
            assert_near([each[at] for each in actual], exact(q[at], k[at], v[at], d_out[at], window))


@on_hopper
@DIMS
@pytest.mark.parametrize("window", [(-1, -1), (-1, 0)], ids=["full", "causal"])
def test_a_sequence_of_nan_spoils_no_other(dim, window):
    rng = random.Random(dim)
    lengths = [[rng.choice([0, 1, 128, rng.randint(2, 1200)]) for _ in range(40)] for _ in "qk"]
    starts = [[0, *itertools.accumulate(each)] for each in lengths]
    (q, d_out), (k, v) = randn(2, starts[0][-1], 8, dim), randn(2, starts[1][-1], 4, dim)
    spans = [[slice(*pair) for pair in itertools.pairwise(each)] for each in starts]
    for queries, keys in list(zip(*spans, strict=True))[1::2]:
        q[queries] = d_out[queries] = k[keys] = v[keys] = float("nan")
    offsets = [torch.tensor(each, dtype=torch.int32, device="cuda") for each in starts]
    out, dq, dk, dv = run(flash_attn_varlen_func, q, k, v, d_out, *offsets, *map(max, lengths), window_size=window)
    for queries, keys in list(zip(*spans, strict=True))[::2]:
        expected = exact(q[queries], k[keys], v[keys], d_out[queries], window)
        assert_near((out[queries], dq[queries], dk[keys], dv[keys]), expected)


@on_hopper
@pytest.mark.parametrize("dim", [64, 104, 192])
@pytest.mark.parametrize("varied", [False, True], ids=["dense", "varied"])
def test_uneven_shares_of_a_group_add_up_and_repeat(dim, varied):
    (q, d_out), (k, v) = randn(2, 2, 700, 7, dim), randn(2, 2, 700, 1, dim)
    assert hopper.shares(7, 24, 64, problem(700, right=0), 132) > 1
    offsets = torch.tensor([0, 700, 1400], dtype=torch.int32, device="cuda")

    def results():
        if not varied:
            return run(flash_attn_func, q, k, v, d_out, causal=True)
        flat = [each.flatten(0, 1) for each in (q, k, v, d_out)]
        found = run(flash_attn_varlen_func, *flat, offsets, offsets, 700, 700, causal=True)
        return [each.unflatten(0, (2, 700)) for each in found]

    first, second = results(), results()
    for at in range(2):
        assert_near([each[at] for each in first], exact(q[at], k[at], v[at], d_out[at], (-1, 0)))
    assert all(map(torch.equal, first[2:], second[2:]))


@on_hopper
@DIMS
def test_the_shares_of_a_large_group_add_up_in_a_large_batch(dim):
    (q, d_out), (k, v) = randn(2, 40, 1100, 18, dim), randn(2, 40, 1100, 2, dim)
    found = run(flash_attn_func, q, k, v, d_out, causal=True)
    for at in (0, 39):
        assert_near([each[at] for each in found], exact(q[at], k[at], v[at], d_out[at], (-1, 0)))


@on_hopper
@pytest.mark.parametrize(("dim", "v_dim"), [(192, 128), (136, 72), (256, 128), (256, 192), (192, 192)])
@pytest.mark.parametrize(("batch", "kv_heads"), [(1, 1), (6, 8)], ids=["shared-out", "whole"])
def test_values_that_are_narrower_than_the_keys(dim, v_dim, batch, kv_heads):
    q, d_out = randn(batch, 700, 8, dim), randn(batch, 700, 8, v_dim)
    k, v = randn(batch, 900, kv_heads, dim), randn(batch, 900, kv_heads, v_dim)
    assert hopper.suits(q, k, v, problem(700))
    found = run(flash_attn_func, q, k, v, d_out, causal=True)
    for at in {0, batch - 1}:
        assert_near([each[at] for each in found], exact(q[at], k[at], v[at], d_out[at], (-1, 0)))


@on_hopper
@DIMS
def test_sinks_are_as_on_the_portable_path(dim, monkeypatch):
    q, k, v, d_out = randn(4, 3, 600, 4, dim)
    sinks = torch.tensor([-50, 0, 6, 50.0], device="cuda", requires_grad=True)

    def results():
        leaves = [each.detach().requires_grad_() for each in (q, k[:, :400], v[:, :400])]
        out = flash_attn_func(*leaves, causal=True, sinks=sinks)
        return out, *torch.autograd.grad(out, [*leaves, sinks], d_out)

    ours = results()
    monkeypatch.setattr(hopper, "is_here", lambda where: False)
    portable = results()
    assert_near(ours, [each.float() for each in portable])
    torch.testing.assert_close(ours[4], portable[4], atol=0.1, rtol=0.01)


@on_hopper
def test_thousands_of_sequences_are_all_scheduled():
    lengths = torch.randint(0, 4, (5000,), device="cuda")
    offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()
    v = randn(len(lengths), 2, 64).repeat_interleave(lengths, 0)  # a sequence's values are all the same
    out = flash_attn_varlen_func(torch.randn_like(v), torch.randn_like(v), v, offsets, offsets, 100, 100)
    assert_near([out], [v.float()])


@on_hopper
@DIMS
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["fp16", "bf16"])
@pytest.mark.parametrize("jump", [0.5, 1, 2, 11, 46, 200])
def test_scores_outgrow_the_first_maximum(dim, dtype, jump):
    """Keys are taken last to first. The jumps lie on both sides of the slack that head dim 256 allows."""
    q, k, v = randn(3, 1, 700, 2, dim, dtype=dtype)
    q[..., 0] = dim**0.5 * (torch.arange(700, device="cuda") % 3 == 0)[:, None]
    k[..., 0] = 0
    k[:, 300:310, :, 0], k[:, 0, :, 0] = jump, 2 * jump
    assert_near([flash_attn_func(q, k, v)[0]], exact(q[0], k[0], v[0], q[0]))


@on_hopper
@DIMS
@pytest.mark.parametrize(("width", "first"), [(1, 0), (2, 0), (3, 0), (6, 0), (1, 6), (1, 9), (0.1, 8)])
def test_peaked_scores_are_as_exact_as_with_the_usual_softmax(dim, width, first, monkeypatch):
    """`first` is the score of the first key. The portable kernels find each row's maximum in every step."""
    q, k, v, d_out = randn(4, 1, 2048, 4, dim)
    q *= width
    if first:
        q[..., 0], k[..., 0], k[:, 0] = 1, 0, 0
        k[:, 0, :, 0] = first * dim**0.5
    expected = exact(q[0], k[0], v[0], d_out[0], (-1, 0))

    def errors():
        found = run(flash_attn_func, q, k, v, d_out, causal=True)
        return torch.stack([(ours[0] - theirs).norm() for ours, theirs in zip(found, expected, strict=True)])

    ours = errors()
    monkeypatch.setattr(hopper, "is_here", lambda where: False)
    assert (ours / errors()).max() <= 1.1


@on_hopper
@pytest.mark.parametrize("through_torch", [False, True])
def test_deterministic_gradients_repeat(through_torch):
    inputs = randn(4, 2, 2048, 8, 128)
    torch.use_deterministic_algorithms(through_torch)
    try:
        first, *others = (run(flash_attn_func, *inputs, deterministic=not through_torch) for _ in range(5))
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))


@on_hopper
def test_graphs_and_streams_have_their_own_counters():
    q, k, v = randn(3, 4, 1024, 16, 64)
    expected = flash_attn_func(q, k, v, causal=True)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = flash_attn_func(q, k, v, causal=True)
    for _ in range(3):
        replayed.zero_()
        torch.cuda.synchronize()
        graph.replay()
        with torch.cuda.stream(torch.cuda.Stream()):
            beside = flash_attn_func(q, k, v, causal=True)
        torch.cuda.synchronize()
        assert torch.equal(replayed, expected)
        assert torch.equal(beside, expected)


@on_hopper
def test_it_can_be_a_thread_s_first_call():
    q = randn(1, 100, 1, 64)
    flash_attn_func(q, q, q)  # leaves memory in the cache, so that the thread allocates none
    with ThreadPoolExecutor(1) as pool:
        out = pool.submit(flash_attn_func, q, q, q).result()
    assert torch.equal(out, flash_attn_func(q, q, q))


@on_hopper
def test_the_merge_waits_for_its_splits():
    k, v = randn(2, 1, 32768, 2, 128)
    queries = randn(20, 1, 1, 8, 128)
    outs = [flash_attn_with_kvcache(q, k, v) for q in queries[:10]]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outs += [flash_attn_with_kvcache(q, k, v) for q in queries[10:]]
    graph.replay()
    assert_near([torch.cat(outs)[:, 0]], exact(queries[:, 0, 0], k[0], v[0], queries[:, 0, 0]))
