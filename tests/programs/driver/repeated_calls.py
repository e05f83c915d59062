"""Holds that a repeated call of the bundled kernels gives the driver just what a plain call gives it."""

import contextlib
import ctypes
import functools
import gc
import random
import re
import threading
import weakref
from unittest import mock

import pytest
import silent_h100
import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode

from fa_ci.worker.compilers.triton import launched
from fa_kernels import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache, replay

LIBCUDA = silent_h100.install()
KERNELS = {}  # by the driver's handle
_init_handles = triton.compiler.CompiledKernel._init_handles


def _noting_handles(kernel):
    _init_handles(kernel)
    KERNELS[kernel.function] = kernel


triton.compiler.CompiledKernel._init_handles = _noting_handles


class Config(ctypes.Structure):
    _fields_ = (
        ("sizes", ctypes.c_uint * 7),  # the grid, the block and the shared memory
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.c_void_p),
        ("attribute_count", ctypes.c_uint),
    )


class Address(int):
    pass


class Watch(TorchDispatchMode):
    """Lists a call's launches and its allocations."""

    def __init__(self, given):
        super().__init__()
        self.tensors = {each.data_ptr(): (f"argument {at}", each) for at, each in enumerate(given)}
        self.launches, self.results = [], []

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        result = function(*arguments, **named or {})
        if isinstance(result, torch.Tensor):
            self.tensors.setdefault(result.data_ptr(), (function.__name__, result))  # kept, so no address is used twice
        return result

    def launch(self, config, function, parameters):
        kernel, values = KERNELS[function], []
        for at, declared in enumerate(re.findall(r"^\s*\.param (.*)_param_\d+", kernel.asm["ptx"], re.MULTILINE)):
            if ".b8" in declared:
                address, layout = (ctypes.c_uint64 * 2).from_address(parameters[at])
                values += [Address(address), layout]
            elif ".ptr" in declared:
                values.append(Address(ctypes.c_uint64.from_address(parameters[at]).value))
            else:
                values.append(ctypes.string_at(parameters[at], int(re.search(r"\d+", declared)[0]) // 8))
        config = config.contents
        self.launches.append([kernel.name, function, *config.sizes, config.stream, config.attribute_count, *values])

    def values(self):
        return [value for each in (*self.launches, *self.results) for value in each]

    def origins(self):
        return {origin for origin, _ in self.tensors.values()}

    def place(self, address, others):
        """Where an address came from, and the bytes from there to the next of `others` or its tensor's end."""
        start = max(each for each in self.tensors if each <= address)
        origin, tensor = self.tensors[start]
        return origin, min([start + tensor.nbytes, *(each for each in others if each > address)]) - address


def watch(call, given):
    kind = ctypes.CFUNCTYPE(None, ctypes.POINTER(Config), ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p))
    watcher = ctypes.c_void_p.in_dll(LIBCUDA, "watcher")
    with Watch(given) as watching:
        callback = kind(watching.launch)
        watcher.value = ctypes.cast(callback, ctypes.c_void_p).value
        try:
            results = call(*given)
        finally:
            watcher.value = None
    assert watching.launches
    watching.results = [[Address(each.data_ptr()), each.shape, each.stride(), each.dtype] for each in results]
    return watching


def watch_plainly(call, given):
    unread = []
    with (
        mock.patch.object(replay, "call", lambda function, arguments: function(*arguments)),
        mock.patch.object(replay, "unread", unread.append),
    ):
        watching = watch(call, given)
    watching.unread = {each.data_ptr() for each in unread}
    return watching


def assert_same(found, plain):
    """Each call has its own addresses. They must pair off, with the same argument or with as much room at each."""
    pairs = set()
    for ours, theirs in zip(found.values(), plain.values(), strict=True):
        if not isinstance(theirs, Address) or theirs == 0:
            assert ours == theirs
        elif theirs not in plain.unread:
            pairs.add((ours, theirs))
    all_ours, all_theirs = map(set, zip(*pairs, strict=True))
    assert len(all_ours) == len(all_theirs) == len(pairs)
    for ours, theirs in pairs:
        (origin, room), (plain_origin, needed) = found.place(ours, all_ours), plain.place(theirs, all_theirs)
        assert room >= needed
        assert origin == plain_origin or "argument" not in origin + plain_origin


@contextlib.contextmanager
def only_repeats():
    with mock.patch.object(replay, "made", side_effect=AssertionError("the call was worked out again")):
        yield


def half(*shape, offset=0):
    return torch.empty(torch.Size(shape).numel() + offset, dtype=torch.bfloat16)[offset:].view(shape)


def whole(*values):
    return torch.tensor(values, dtype=torch.int32)


def both_passes(function, *numbers, **options):
    def call(d_out, q, k, v, *others):
        leaves = [each.detach().requires_grad_() for each in (q, k, v)]
        out = function(*leaves, *others, *numbers, **options)
        return out, *torch.autograd.grad(out, leaves, d_out)

    return call


def decode(q, k_cache, v_cache, k, v, cos, sin, filled, table):
    cache = {"cache_seqlens": filled, "block_table": table, "return_softmax_lse": True}
    return flash_attn_with_kvcache(q, k_cache, v_cache, k, v, cos, sin, **cache)


def forward(q, k, v, **options):
    return [flash_attn_func(q, k, v, **options)]


CALLS = {
    "hopper": (
        both_passes(flash_attn_func, causal=True),
        lambda: [half(2, 640, heads, 64) for heads in (32, 32, 32, 32)],
        ["_hopper_forward", "_prepare", "_hopper_backward", "_finish"],
    ),
    "head dim 256, with a group shared out": (
        both_passes(flash_attn_func, causal=True),
        lambda: [half(1, 640, heads, 256) for heads in (8, 8, 1, 1)],
        ["_wide_forward", "_prepare", "_wide_key_gradients", "_add_shares", "_wide_query_gradient"],
    ),
    "varied lengths, deterministic": (
        both_passes(flash_attn_varlen_func, 200, 200, deterministic=True),
        lambda: [*(half(300, 2, 64) for _ in range(4)), whole(0, 100, 300), whole(0, 200, 300)],
        ["_rank", "_hopper_forward", "_spoil", "_query_gradient", "_rank", "_prepare", "_hopper_backward"]
        + ["_spoil"] * 3,
    ),
    "portable": (
        both_passes(flash_attn_func, 0.1),
        lambda: [half(1, 20, 2, 16) for _ in range(4)],
        ["_forward", "_query_gradient", "_key_gradients"],
    ),
    "decoding": (
        decode,
        lambda: [
            *(half(1, 1, 4, 16), half(8, 256, 2, 16), half(8, 256, 2, 16), half(1, 1, 2, 16), half(1, 1, 2, 16)),
            *(half(2048, 8), half(2048, 8), whole(9), whole(list(range(8)))),
        ],
        ["_place", "_place", "_place", "_forward", "_merge"],
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_repeat_makes_the_same_launches(name):
    call, inputs, kernels = CALLS[name]
    plain = watch_plainly(call, inputs())
    assert [launch[0] for launch in plain.launches] == kernels
    assert_same(watch(call, inputs()), plain)
    with only_repeats():
        assert_same(watch(call, inputs()), plain)


def test_calls_that_differ_in_anything_are_not_taken_for_each_other():
    rng = random.Random(0)
    for _ in range(150):
        length, offset = rng.choice([640, 641]), rng.choice([0, 0, 1])
        q = half(1, length, 32, 64, offset=offset)
        k = half(1, length, 8, 64) if rng.random() < 0.5 else half(1, 8, length, 64).transpose(1, 2)
        call = functools.partial(forward, causal=rng.random() < 0.5, softmax_scale=rng.choice([None, 0.3]))
        given = [q, k, half(1, length, 8, 64)]
        assert_same(watch(call, given), watch_plainly(call, given))


def test_one_tensor_in_several_places_does_not_shape_later_calls():
    forward(*[half(1, 700, 32, 64)] * 3)
    given = [half(1, 700, 32, 64) for _ in range(3)]
    plain = watch_plainly(forward, given)
    with only_repeats():
        assert_same(watch(forward, given), plain)


def test_a_call_that_copies_a_tensor_is_worked_out_each_time():
    call, inputs, _ = CALLS["hopper"]
    given = [half(2, 640, 32, 64, offset=1), *inputs()[1:]]
    plain = watch_plainly(call, given)
    for _ in range(2):
        found = watch(call, given)
        assert "clone.default" in found.origins()
        assert_same(found, plain)


def test_torchs_deterministic_switch_is_followed():
    call, inputs, _ = CALLS["hopper"]
    call(*inputs())
    torch.use_deterministic_algorithms(True)
    try:
        assert "_query_gradient" in [launch[0] for launch in watch(call, inputs()).launches]
    finally:
        torch.use_deterministic_algorithms(False)


def clears_a_counter(*shape):
    return any("zeros" in each for each in watch(forward, [half(*shape) for _ in range(3)]).origins())


def test_a_counter_that_is_read_is_cleared_for_each_call():
    assert clears_a_counter(8, 1024, 32, 64)
    with only_repeats():
        assert clears_a_counter(8, 1024, 32, 64)


def test_only_the_first_call_of_a_thread_clears_a_counter_that_nothing_reads():
    found = []

    def twice():
        found.extend(clears_a_counter(1, 128, 1, 64) for _ in range(2))

    twice()
    thread = threading.Thread(target=twice)
    thread.start()
    thread.join()
    assert found == [True, False, True, False]


def test_the_benchmark_learns_the_kernels_of_a_call_that_would_be_repeated():
    call, make, kernels = CALLS["hopper"]
    given = make()
    for _ in range(2):
        call(*given)
    with launched.names() as found:
        call(*given)
    assert found == kernels
    with only_repeats():
        call(*given)


def test_a_recording_keeps_no_tensor_alive():
    given = [half(1, 900, 32, 64) for _ in range(3)]
    storages = [weakref.ref(each.untyped_storage()) for each in (*given, *forward(*given))]
    del given
    gc.collect()
    assert [each() for each in storages] == [None] * 4
