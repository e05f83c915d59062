import pytest

from tests.support.check import check, rows

pytestmark = pytest.mark.usefixtures("own_python")


def test_each_architecture_is_judged_by_its_own_limit(project):
    done = check(
        project, "attend(BLOCK_M=128, BLOCK_N=64, num_warps=8, num_stages=4)", "--arch a100 --arch a10g --arch b200"
    )
    assert rows(done, "arch", "status")[:2] == [("sm_80", "fits"), ("sm_86", "overflows")]
    assert [columns is not None and columns > 0 for (columns,) in rows(done, "tensor_memory_columns")] == [
        False,
        False,
        True,
    ]


def test_a_test_goes_on_past_its_comparisons_of_values(project):
    program = """
import numpy, pytest
def assert_near(found, expected):
    error = (found - expected).abs().max().item()
    assert error < 1e-3, error
def test_with_libraries():
    out = double()
    torch.testing.assert_close(out, out + 1)
    numpy.testing.assert_allclose(out.cpu().numpy(), -7)
    assert torch.allclose(out, out + 1)
    double(block=32)
def test_written_out():
    assert (double().fill_(0) - 2).abs().max() < 1e-3
    assert_near(double().fill_(0), 2)
    double(block=64)
def test_skips():
    pytest.skip()
"""
    done = check(project, program, "--arch h100", "pytest program.py")
    assert done.code == 0, done.output
    assert sorted(settings["BLOCK"] for (settings,) in rows(done, "settings")) == ["16", "32", "64"]
    assert done.result["incomplete"] == []
    assert "1 test skipped" in done.last_line


def test_no_branch_and_no_index_depends_on_what_lay_in_memory(project):
    project.write({"mine.py": "import torch\ndef is_one(x): return torch.equal(x, torch.ones_like(x))"})
    program = """
import mine
for _ in range(50):
    torch.full((64,), 10**9, device="cuda")  # the next tensor gets its memory
    chosen = torch.empty(64, dtype=torch.int64, device="cuda")
    torch.ones(4, device="cuda")[chosen]
1 / double().sum().item()
if not mine.is_one(torch.full((1,), 2.0, device="cuda")):
    double(block=32)
"""
    done = check(project, program, "--arch h100")
    assert done.code == 0, done.output
    assert sorted(settings["BLOCK"] for (settings,) in rows(done, "settings")) == ["16", "32"]
