"""Every way to launch a kernel and to pass it something. These tests pass on an H100 too."""

import collections
import gc
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.multiprocessing.reductions import StorageWeakRef

RELEASE = tuple(map(int, triton.__version__.split(".")[:2]))
IS_EMULATED = os.environ.get("FA_CI_EMULATED") == "1"
BACKEND = triton.runtime.driver.active.get_current_target().backend
Pair = collections.namedtuple("Pair", "tensor factor")


def since(*release):
    return pytest.mark.skipif(release > RELEASE, reason="this Triton is too old")


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device="cuda")


@triton.jit
def add(X, amount):
    tl.atomic_add(X + tl.arange(0, 16), amount)


@triton.jit
def positive(X):
    tl.device_assert(tl.load(X) > 0, "not positive")


def test_an_assertion_is_ignored_outside_debug_mode():
    x = zeros(1)
    positive[(1,)](x)
    assert x.item() == 0


def test_an_assertion_fails_in_debug_mode():
    program = "from launching import *; positive[(1,)](zeros(1)); torch.cuda.synchronize()"
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"TRITON_DEBUG": "1"}, capture_output=True, text=True
    )
    assert "device-side assert triggered" in done.stderr
    assert "not positive" in done.stderr


@triton.jit
def show(X):
    tl.device_print("x", tl.load(X + tl.arange(0, 2)))


def test_a_print_names_the_program_and_the_element():
    program = "from launching import *; show[(2,)](zeros(2) + 1.5, num_warps=1); torch.cuda.synchronize()"
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert set(lines) == {f"pid ({program}, 0, 0) idx ({at}) x: 1.500000" for program in (0, 1) for at in (0, 1)}


def test_a_hook_runs_before_each_launch():
    kernel, x, seen = triton.jit(add.fn), zeros(16), []
    kernel.add_pre_run_hook(lambda tensor, amount, **options: seen.append((tensor.is_cuda, tensor[0].item(), amount)))
    kernel[(1,)](x, 2.0)
    kernel[(1,)](x, 3.0)
    assert seen == [(True, 0, 2), (True, 2, 3)]


def test_a_grid_can_be_empty_or_a_function_and_a_warm_up_runs_nothing():
    x = zeros(16)
    add[(0,)](x, 100.0)
    add.warmup(x, 100.0, grid=(1,))
    add[lambda arguments: (int(arguments["amount"]), 3)](x, 2.0)
    assert x.tolist() == [12] * 16


def test_edited_source_is_what_runs():
    kernel, x = triton.jit(add.fn), zeros(16)
    source = kernel.src.replace(", amount)\n", ", -amount)\n")
    if hasattr(kernel, "_unsafe_update_src"):
        kernel._unsafe_update_src(source)
    else:
        kernel.src = source
    kernel[(1,)](x, 2.0)
    assert x.tolist() == [-2] * 16


@triton.jit
def widths(OUT, small, large, one, flag):
    tl.store(OUT, small * small)
    tl.store(OUT + 1, large * 2)
    tl.store(OUT + 2, one + flag)


def test_an_integer_is_as_wide_as_its_value_needs():
    out = zeros(3, dtype=torch.int64)
    widths[(1,)](out, 65_537, 2**31, 1, True)
    assert out.tolist() == [131_073, 2**32, 2]


@triton.jit
def of_tuples(pair, sizes):
    at = tl.arange(0, 16)
    tl.store(pair.tensor + at, pair.factor * sizes[1], at < sizes[0])


@since(3, 3)
def test_tuples_are_passed_element_by_element():
    x = zeros(16)
    of_tuples[(1,)](Pair(x, 0.5), (3, 6))
    assert x.tolist() == [3] * 3 + [0] * 13


def test_a_reinterpreted_tensor_is_read_as_its_new_type():
    bits = zeros(16, dtype=torch.int32)
    add[(1,)](triton.reinterpret(bits, tl.float32), 1.0)
    assert bits.tolist() == [0x3F800000] * 16


@triton.jit
def product_plus(X, OUT):
    tl.store(OUT, tl.load(X) * tl.load(X + 1) + tl.load(X + 2))


@pytest.mark.parametrize(("fuses", "expected"), [(True, 2.0**-24), (False, 0)])
def test_a_product_is_fused_with_a_sum_unless_an_option_forbids_it(fuses, expected):
    x, out = torch.tensor([1 + 2**-12, 1 + 2**-12, -1 - 2**-11], device="cuda"), zeros(1)
    product_plus[(1,)](x, out, enable_fp_fusion=fuses)
    assert out.item() == expected


@triton.jit
def through_descriptors(source, target, ADDS: tl.constexpr):
    tile = source.load([8, 0])
    if ADDS:
        target.atomic_add([4, 0], tile)
    else:
        target.store([4, 0], tile)


@since(3, 4)
@pytest.mark.parametrize("adds", [False, True])
def test_descriptors_from_the_host_pad_their_loads_and_cut_their_stores(adds):
    from triton.tools.tensor_descriptor import TensorDescriptor

    if adds and BACKEND == "hip":
        pytest.skip("only NVIDIA's descriptors reduce")
    x, whole = torch.randn(12, 16, device="cuda"), zeros(20, 16) + 1
    through_descriptors[(1,)](*(TensorDescriptor.from_tensor(each, [8, 16]) for each in (x, whole[:10])), adds)
    expected = torch.ones_like(whole)
    expected[4:8], expected[8:10] = x[8:] + adds, adds
    assert torch.equal(whole, expected)


@triton.jit
def move_rows(source, target, ROWS):
    rows = tl.load(ROWS + tl.arange(0, 8))
    target.scatter(source.gather(rows, 0), 7 - tl.arange(0, 8), 0)


@since(3, 4)
@pytest.mark.skipif(not IS_EMULATED, reason="of real GPUs, only a Blackwell can")
def test_descriptors_gather_and_scatter_rows():
    from triton.tools.tensor_descriptor import TensorDescriptor

    x, out = torch.randn(12, 16, device="cuda"), zeros(8, 16)
    rows = torch.tensor([3, 3, 11, 0, 12, 5, 1, 2], dtype=torch.int32, device="cuda")
    move_rows[(1,)](*(TensorDescriptor.from_tensor(each, [1, 16]) for each in (x, out)), rows)
    assert torch.equal(out, torch.cat([x, zeros(1, 16)])[rows].flip(0))


@pytest.mark.skipif(BACKEND != "hip", reason="the limit is AMD's")
def test_a_grid_of_too_many_threads_is_refused():
    with pytest.raises(RuntimeError, match="invalid argument"):
        add[(2**24,)](zeros(16), 1.0, num_warps=4)


def _count_to(total):
    x = zeros(16)
    for _ in range(total):
        add[(1,)](x, 1.0)
    return x[0].item()


def test_threads_launch_at_the_same_time():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(_count_to, range(200, 208))) == list(range(200, 208))


@pytest.mark.parametrize("method", ["spawn", "fork"] if IS_EMULATED else ["spawn"])
def test_children_launch(method):
    assert _count_to(1) == 1
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(_count_to, [3]) == 3


def test_a_default_device_and_arrays_of_numpy():
    torch.set_default_device("cuda")
    try:
        made, shared = torch.zeros(16), torch.from_numpy(np.zeros(16, np.float32))
    finally:
        torch.set_default_device(None if torch.__version__ >= "2.3" else "cpu")
    add[(1,)](made, 1.0)
    assert made.tolist() == [1] * 16
    assert not torch.zeros(1).is_cuda
    with pytest.raises(ValueError, match="cpu tensor"):
        add[(1,)](shared, 1.0)


@pytest.mark.skipif(not hasattr(torch, "accelerator"), reason="this torch is too old")
def test_the_accelerator_is_the_gpu():
    assert torch.accelerator.is_available()
    assert torch.accelerator.device_count() == 1
    assert torch.zeros(1, device=torch.accelerator.current_accelerator()).is_cuda
    torch.accelerator.synchronize()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_torch_sums_products_of_halves_in_fp32(dtype):
    ones = torch.ones(8, 4096, dtype=dtype, device="cuda", requires_grad=True)
    products = [ones @ ones.T, torch.einsum("ik,jk->ij", ones, ones), torch.nn.functional.linear(ones, ones)]
    products.append(torch.mm(ones.detach(), ones.detach().T, out=ones.new_empty(8, 8)))
    products.append(ones.new_zeros(8, 8).addmm_(ones, ones.T))
    assert [(each.dtype, each.unique().tolist()) for each in products] == [(dtype, [4096])] * 5
    assert torch.autograd.grad(products[0].sum(), ones)[0].unique().tolist() == [16]


@pytest.mark.skipif(torch.__version__ < "2.5", reason="this torch is too old")
def test_a_tuner_can_borrow_the_timer_of_inductor():
    from torch._inductor.runtime.benchmarking import benchmarker

    x = zeros(16)
    torch.cuda._sleep(1000)
    x.record_stream(torch.cuda.Stream())
    assert benchmarker.benchmark_gpu(lambda: add[(1,)](x, 1.0)) > 0
    assert x[0] >= 1


@pytest.mark.skipif(torch.__version__ < "2.9", reason="this torch is too old")
def test_a_recorder_of_operations_sees_a_product_as_it_was_called():
    seen = []

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            seen.append(str(function))
            return function(*arguments, **keywords or {})

    x, narrow, wide = zeros(16, 16).bfloat16() + 1, zeros(16, 16).bfloat16(), zeros(16, 16) + 2**-10
    with Recorder():
        torch.mm(x, x, out=narrow)
        torch.addmm(wide, x, x, out_dtype=torch.float32, out=wide)
    assert seen == ["aten.mm.out", "aten.addmm.dtype_out"]
    assert (narrow.unique().item(), wide.unique().item()) == (16, 16 + 2**-10)


@pytest.mark.skipif(torch.__version__ < "2.5", reason="this torch is too old")
def test_compiled_code_can_ask_for_the_properties_of_the_gpu():
    def scaled(x):
        return x * torch.cuda.get_device_properties(x.device).multi_processor_count

    x = zeros(16) + 1
    assert torch.equal(torch.compile(scaled, fullgraph=True)(x), scaled(x))


def test_a_launch_keeps_no_tensor_alive():
    tuned = triton.autotune([triton.Config({}, num_warps=each) for each in (2, 4)], [], reset_to_zero=["X"])(add)
    gc.disable()
    try:
        for kernel in (triton.jit(add.fn), add, tuned):
            x = torch.empty(32, device="cuda")
            x[:16] = 0
            kernel[(1,)](x, 1.0)
            (x * 2).sum()
            storage = StorageWeakRef(x.untyped_storage())
            del x
            assert storage.expired()
    finally:
        gc.enable()


def test_the_generator_can_be_forked():
    with torch.random.fork_rng(devices=[0]):
        inside = torch.rand(4, device="cuda")
    assert torch.equal(torch.rand(4, device="cuda"), inside)


def test_fake_tensors_are_where_they_were_put():
    with torch._subclasses.FakeTensorMode():
        made = [torch.empty(4, 4, device="cuda")[:2], torch.empty(4)]
        assert [each.device.type for each in made] == ["cuda", "cpu"]


def test_a_program_can_forbid_itself_numpy():
    program = """if True:
        import builtins
        def without_numpy(name, globals=None, locals=None, fromlist=(), level=0, real=__import__):
            if level == 0 and name.partition(".")[0] == "numpy":
                raise ModuleNotFoundError(name)
            return real(name, globals, locals, fromlist, level)
        builtins.__import__ = without_numpy
        import torch, triton
        print(torch.ones(1, device="cuda").item())
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1.0\n"
