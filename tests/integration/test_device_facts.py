"""The emulated GPU says of itself what the real one does, and refuses the same launches."""

import json

import pytest

from tests.support.check import check
from tests.support.helpers import PROGRAMS, ROOT, buildable


def properties(project, platform):
    done = project.configure().fa_ci(f"shell --platform {platform} -- python {PROGRAMS}/device_properties.py")
    assert done.code == 0, done.output
    return json.loads(done.stdout)


def test_sm_90_answers_as_a_real_h100_does(project):
    real = json.loads((ROOT / "tests/outputs/h100-properties.json").read_text())
    emulated = properties(project, "cuda13.0 --arch sm_90")
    assert emulated["torch"].pop("total_memory") == pytest.approx(real["torch"].pop("total_memory"), rel=0.02)
    for name in ("name", "gcnArchName"):
        assert emulated["torch"].pop(name).split()[:2] == real["torch"].pop(name).split()[:2]
    assert emulated == real


def test_an_amd_gpu_has_no_opt_in_limit_and_names_its_features(project):
    emulated = properties(project, "rocm7.2 --arch gfx950")
    assert "shared_memory_per_block_optin" not in emulated["torch"]
    assert emulated["torch"]["shared_memory_per_block"] == emulated["triton"]["max_shared_mem"] == 163840
    assert emulated["torch"]["gcnArchName"] == emulated["triton"]["arch"] == "gfx950:sramecc+:xnack-"


def test_hip_refuses_a_long_second_axis_of_a_grid(project, own_python):
    launch = (
        "from small_kernels import _double\nx = torch.ones(16, device='cuda')\n_double[(1, 70000)](x, x.clone(), 16)"
    )
    done = check(project, launch, "--arch gfx942")
    assert done.code == 1
    assert "past HIP's limit of 65,536" in done.output


@pytest.mark.parametrize(
    "how", [{}, pytest.param({"install": "pip install --no-build-isolation ."}, marks=pytest.mark.slow)]
)
def test_an_install_sees_the_platforms_vendor_and_version(project, how):
    files = buildable()
    files["setup.py"] = "import torch\nassert torch.version.hip.startswith('7.2.')\n" + files["setup.py"]
    done = project.write(files).configure(source=".", module="mine", **how).run("--stage install", "rocm7.2")
    assert done.code == 0, done.output
