"""What emulation cannot do is `unsupported`: never a failure, and never a pass."""

import pytest

from tests.support.gaps import GRAPH
from tests.support.helpers import PASSING

ASSEMBLY = "the instruction shfl.sync.bfly.b32 in inline assembly"


def test_each_gap_is_named_with_the_packages_line(project):
    project.add("small_kernels.py", "needs_a_gpu.py").write({"test_a.py": PASSING})
    done = project.configure(tests={"unit": "pytest -x needs_a_gpu.py test_a.py"}).run(platform="cuda13.0")
    assert done.code == 0, done.output
    gaps = {case["id"].rpartition("::")[2]: case["needs_gpu"] for case in done.result["tests"]}
    assert {name: gap.partition(" at ")[0] for name, gap in gaps.items()} == {
        "test_inline_assembly": ASSEMBLY,
        "test_a_gap_that_the_package_catches": ASSEMBLY,
        "test_a_gap_in_a_child": "a CUDA graph",
        "test_a_cuda_graph": "a CUDA graph",
        "test_gluon": "the Gluon kernel nothing",
        "test_an_extension_that_is_built_at_run_time": "the extension mine, which is compiled for the GPU",
        "test_a_compiled_kernels_registers": "`n_regs` of a compiled kernel",
        "test_programs_that_wait_for_each_other": "a program that waits for a later one",
        "test_passes": "",
    }
    line = int(gaps["test_inline_assembly"].removeprefix(f"{ASSEMBLY} at needs_a_gpu.py:"))
    assert "inline_asm" in (project.root / "needs_a_gpu.py").read_text().splitlines()[line - 1]
    assert "1 passed, 8 unsupported" in done.last_line
    left_out = (done.folder / "summary.md").read_text().partition("### Left out")[2]
    assert f"2 tests unsupported, because fa-ci cannot emulate {ASSEMBLY}" in left_out


def test_a_run_of_nothing_but_gaps_is_not_green(project):
    project.add("small_kernels.py").write({"test_a.py": GRAPH})
    done = project.configure(compile="python -c 'import small_kernels; small_kernels.double()'").run(
        platform="cuda13.0"
    )
    assert done.stage("compile")["status"] == "passed"
    assert done.code == 1
    assert "nothing was checked" in done.last_line
    assert done.statuses == {"test_graph": "unsupported"}


GOING_ON = """
import contextlib, os, pytest, subprocess, sys, torch, small_kernels, needs_a_gpu
from unittest import mock

def test_an_error_on_every_device():
    torch.ones(4, device="cuda") & torch.ones(4, device="cuda")

@pytest.mark.parametrize("expected", [2, 3])
def test_after_a_question(expected):
    x = torch.ones(16, device="cuda")
    with contextlib.suppress(Exception):
        print(small_kernels._double[(1,)](x, x, 16).n_regs)
    assert x[0].item() == expected

@pytest.mark.parametrize("falls_back", [True, False])
def test_after_a_launch(falls_back):
    x = torch.ones(16, device="cuda")
    try:
        needs_a_gpu._assembly[(1,)](x)
    except Exception:
        x = small_kernels.double() if falls_back else x
    assert x[0].item() == 3

def test_with_no_environment():
    with mock.patch.dict(os.environ, clear=True):
        subprocess.run([sys.executable, "-c", "import torch; assert torch.cuda.is_available()"], check=True)
        with contextlib.suppress(Exception):
            torch.cuda.CUDAGraph()

def test_a_child_with_no_environment():
    subprocess.run(["env", "-i", sys.executable, "-c", "import torch, time; time.sleep(1)"], check=True)
"""


def test_a_real_failure_is_no_gap_and_what_did_not_run_is_named(project):
    project.add("small_kernels.py", "needs_a_gpu.py").write({"test_a.py": GOING_ON})
    done = project.configure().run(platform="cuda13.0")
    assert done.statuses == {
        "test_an_error_on_every_device": "failed",
        "test_after_a_question[2]": "passed",
        "test_after_a_question[3]": "failed",
        "test_after_a_launch[True]": "failed",
        "test_after_a_launch[False]": "unsupported",
        "test_with_no_environment": "unsupported",
        "test_a_child_with_no_environment": "passed",
    }
    assert "cannot emulate `n_regs`" in done.stdout
    assert "it ran without the stand-in GPU" in done.stdout


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        ("pytest needs_a_gpu.py -k assembly", 1, "nothing was checked"),
        (
            "python -c 'import needs_a_gpu as n; n.test_a_gap_that_the_package_catches(); n.small_kernels.double()'",
            0,
            ASSEMBLY,
        ),
    ],
)
def test_sanitize_reports_its_gaps(project, own_python, command, code, said):
    done = project.add("small_kernels.py", "needs_a_gpu.py").fa_ci(f"sanitize --out {{out}} -- {command}")
    assert done.code == code
    assert said in done.stdout
