"""Facts about the outside world that the bundled entries must agree with."""

import pytest

from fa_ci.config.grids import peak_of
from fa_ci.config.load import load


@pytest.mark.parametrize(("processors", "tflops"), [(104, 181), (110, 191.5), (None, 191.5)])
def test_an_mi250_and_an_mi250x_share_a_name_and_not_a_peak(processors, tflops):
    assert peak_of(load().peaks, "AMD Instinct MI250X/MI250", processors).tflops == tflops


@pytest.mark.parametrize(
    ("name", "arch"), [("mi308x", "gfx942"), *((each, each) for each in ("gfx1102", "gfx1150", "sm_107", "sm_110"))]
)
def test_todays_targets_are_known(name, arch):
    assert load().target(name).arch == arch


def test_main_perf_is_built_for_rocm_and_runs_both_of_its_workflows_steps():
    package = load().packages["rocm-flash-attention-main"]
    assert package.env["BUILD_TARGET"] == "rocm"
    assert set(package.tests) == {"api", "kernels"}


def test_the_microbenchmarks_pytorch_must_have_cudnn():
    assert "cudnn" in load().packages["pytorch-attention"].flags["USE_CUDNN"].probe
