"""Tests that a user could have written for a GPU. fa-ci's tests run them under emulation."""

import os
import subprocess
import sys
import threading

import pytest
import small_kernels
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

BACKEND, ARCH = os.environ["EXPECTED"].split()


def test_the_vendor_is_the_platforms():
    target = triton.runtime.driver.active.get_current_target()
    assert target.backend == BACKEND
    assert str(target.arch) == ARCH
    assert torch.cuda.is_available()
    assert bool(torch.version.hip) == (BACKEND == "hip")
    assert bool(torch.version.cuda) == (BACKEND == "cuda")
    assert torch.cuda.get_device_properties("cuda").major == torch.cuda.get_device_capability()[0]


def test_every_way_to_say_cuda():
    generator = torch.Generator(device="cuda").manual_seed(0)
    made = [
        torch.ones(2, device="cuda:0"),
        torch.ones(2, device=torch.device("cuda")),
        torch.ones(2, device=torch.cuda.current_device()),
        torch.ones(2).cuda(),
        torch.ones(2).to("cuda", torch.float16),
        torch.tensor([1.0, 1.0]).pin_memory().to(device="cuda", non_blocking=True),
        torch.rand(2, device="cuda", generator=generator).ceil(),
        torch.nn.LayerNorm(2).to("cuda").weight,
        torch.nn.LayerNorm(2).cuda().weight,
    ]
    with torch.cuda.device(made[0].device), torch.cuda.stream(torch.cuda.Stream()), torch.device("cuda"):
        made += [torch.ones(2), torch.ones(2, device=made[0].device)]
    torch.cuda.synchronize()
    assert all(each.is_cuda and each.device.type == "cuda" and each.tolist() == [1, 1] for each in made)
    assert "1." in repr(made[0])


def test_backward_passes_threads_and_children_are_emulated_too():
    class Ones(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return small_kernels.double(torch.ones(16, device="cuda"))

    x = torch.zeros(16, device="cuda", requires_grad=True)
    Ones.apply(x).sum().backward()
    assert x.grad.tolist() == [2] * 16
    made = []
    thread = threading.Thread(target=lambda: made.append(torch.ones(1, device="cuda")))
    thread.start()
    thread.join()
    assert made
    subprocess.run([sys.executable, "-c", "import torch; torch.ones(1, device='cuda')"], check=True)


@pytest.mark.skipif(not hasattr(torch.library, "custom_op"), reason="needs torch 2.4")
def test_an_operator_for_cuda_alone():
    @torch.library.custom_op("emulated::double", mutates_args=(), device_types="cuda")
    def double(x: torch.Tensor) -> torch.Tensor:
        return small_kernels.double(x)

    assert double(torch.ones(16, device="cuda")).tolist() == [2] * 16


def test_half_precision_and_autocast():
    x = torch.ones(4, 4, device="cuda")
    assert (x.half() @ x.half()).softmax(-1).tolist() == [[0.25] * 4] * 4
    with torch.autocast("cuda", torch.bfloat16):
        assert (x @ x).dtype == torch.bfloat16
    assert (x @ x).dtype == torch.float32


@triton.jit
def _bf16(x_ptr, y_ptr, wide_ptr, out_ptr):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    x, y = tl.load(x_ptr + at), tl.load(y_ptr + at)
    tl.store(out_ptr + at, tl.dot(x, y))
    tl.store(out_ptr + 256 + at, x * y)
    tl.store(out_ptr + 512 + at, tl.where(x.to(tl.float32) > y, x, -y))  # Triton 3.1 compares no bf16 on AMD
    tl.store(out_ptr + 768 + at, tl.load(wide_ptr + at).to(tl.bfloat16))
    tl.store(out_ptr + 1024 + at, x.to(tl.float16))


def test_bf16_is_computed_and_rounded_as_on_a_gpu():
    wide = torch.randn(16, 16, device="cuda")
    x, y = torch.randn(2, 16, 16, device="cuda").bfloat16()
    out = torch.empty(5, 16, 16, device="cuda")
    _bf16[(1,)](x, y, wide, out)
    expected = [x.float() @ y.float(), x * y, torch.where(x > y, x, -y), wide.bfloat16(), x.half()]
    torch.testing.assert_close(out, torch.stack([each.float() for each in expected]), atol=1e-5, rtol=1e-5)


@triton.jit
def _guarded(out_ptr, limit):
    at = tl.arange(0, 16)
    tl.store(out_ptr + at, 1.0, mask=(at < 8) & (tl.program_id(0) < limit))


def test_a_scalar_condition_joins_a_mask():
    out = torch.zeros(16, device="cuda")
    _guarded[(1,)](out, 5)
    assert out.sum() == 8


@triton.jit
def _widened(out_ptr, ALL: tl.constexpr):
    at = tl.arange(0, 16)
    tl.store(out_ptr + at, 1.0, mask=((at < 8) | ALL) & tl.full([16], 1, tl.int1))


def test_a_constant_joins_a_mask():
    out = torch.zeros(2, 16, device="cuda")
    _widened[(1,)](out[0], False)
    _widened[(1,)](out[1], True)
    assert out.sum(1).tolist() == [8, 16]


@triton.jit
def _scalars(out_ptr, scale):
    offset = 0.5
    tl.store(out_ptr, offset.to(tl.float16) + scale.to(tl.float16))


def test_scalars_are_tensors():
    out = torch.zeros(1, device="cuda")
    _scalars[(1,)](out, 2.0)
    assert out.item() == 2.5


def test_autotuning_works_and_no_time_is_a_number():
    configs = [triton.Config({"BLOCK": 16}, num_warps=warps) for warps in (2, 4)]
    tuned = triton.autotune(configs, key=[], reset_to_zero=["out_ptr"])(small_kernels._double)
    x, out = torch.ones(2, 16, device="cuda")
    tuned[(1,)](x, out)
    assert out.tolist() == [2] * 16
    milliseconds = triton.testing.do_bench(small_kernels.double)
    assert milliseconds != milliseconds


def test_an_option_of_amds_works_on_amd_alone():
    if BACKEND == "hip":
        assert small_kernels.double(waves_per_eu=2).tolist() == [2] * 16
    else:
        with pytest.raises(KeyError, match="waves_per_eu"):
            small_kernels.double(waves_per_eu=2)


def test_a_tensor_of_the_hosts_stays_there_and_no_kernel_takes_it():
    on_host = [torch.ones(16), torch.ones(16, device="cuda").cpu(), torch.ones(16) + 1]
    assert [each.device.type for each in on_host] == ["cpu"] * 3
    with pytest.raises(ValueError, match="cpu tensor"):
        small_kernels.double(on_host[0])


@pytest.mark.skipif(not hasattr(torch.library, "custom_op"), reason="needs torch 2.4")
def test_an_operator_runs_the_kernel_for_its_tensors_device():
    @torch.library.custom_op("emulated::either", mutates_args=(), device_types="cuda")
    def either(x: torch.Tensor) -> torch.Tensor:
        return small_kernels.double(x)

    either.register_kernel("cpu")(lambda x: x * 3)
    assert either(torch.ones(16, device="cuda")).tolist() == [2] * 16
    assert either(torch.ones(16)).tolist() == [3] * 16


def test_the_version_and_the_memory_are_the_platforms():
    gibibytes = {"gfx90a": 64, "gfx942": 192, "90": 80}[ARCH]
    assert (torch.version.hip or torch.version.cuda).startswith(os.environ["PLATFORM"][len("rocm") :])
    assert torch.cuda.get_device_properties(0).total_memory == gibibytes << 30


@triton.jit
def _through(x_ptr, narrow_ptr):
    at = tl.arange(0, 16)
    tl.store(narrow_ptr + at, tl.load(x_ptr + at).to(narrow_ptr.dtype.element_ty))


def test_the_targets_own_fp8_rounds_and_saturates():
    dtype, largest = {"gfx942": (torch.float8_e4m3fnuz, 240), "90": (torch.float8_e4m3fn, 448)}.get(
        ARCH, (torch.float8_e5m2, 57344)
    )
    narrow = torch.zeros(16, device="cuda").to(dtype)
    _through[(1,)](torch.tensor([1.99, -1e6] * 8, device="cuda"), narrow)
    assert narrow.float().tolist() == [2, -largest] * 8


@triton.jit
def _softcap(x_ptr):
    tl.store(x_ptr, libdevice.tanh(tl.load(x_ptr)))


def test_the_vendors_libdevice_computes():
    x = torch.full([1], 0.5, device="cuda")
    _softcap[(1,)](x)
    assert x.item() == pytest.approx(0.4621172)


@triton.jit
def _copy(from_ptr, to_ptr, read_at, write_at):
    at = tl.arange(0, 16)
    tl.store(to_ptr + write_at + at, tl.load(from_ptr + read_at + at))


@pytest.mark.parametrize(("read_at", "write_at"), [(0, 2), (0, -2), (2**30, 0), (-(2**31), 0), (0, 2**55)])
def test_a_stray_access_raises_and_the_process_survives(read_at, write_at):
    with pytest.raises(RuntimeError, match="an illegal memory access"):
        _copy[(1,)](torch.ones(16, device="cuda"), torch.ones(16, device="cuda"), read_at, write_at)


def test_a_read_just_past_the_end_is_let_through_as_on_a_gpu():
    out = torch.zeros(16, device="cuda")
    _copy[(1,)](torch.ones(16, device="cuda"), out, 8, 0)
    assert out[:8].tolist() == [1] * 8
    assert out[8:].unique().isfinite().tolist() == [True]


def test_a_view_can_reach_the_rest_of_its_allocation():
    whole = torch.arange(64.0, device="cuda")
    _copy[(1,)](whole[32:33], whole[48:], -32, 0)
    assert whole[48:].tolist() == list(range(16))
