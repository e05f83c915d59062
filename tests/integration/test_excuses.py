"""A known failure or a baseline excuses what was seen, and nothing worse or further on."""

import pytest
import yaml

from tests.support.helpers import PASSING
from tests.support.known_failures import FILE


def accepted(project, options="", platform="cpu", **env):
    red = project.run(options, platform, **env)
    assert red.code == 1, red.output
    assert project.fa_ci(f"accept {red.folder}").code == 0
    return red


def excused(done):
    return [case["id"] for case in done.result["tests"] if case["excused"]]


def blocking(done):
    return [case["id"] for case in done.result["tests"] if case["status"] == "failed" and not case["excused"]]


@pytest.mark.slow
def test_whatever_is_worse_blocks_and_other_seeds_and_threads_never_do(project):
    project.add("worsening.py").configure(known_failures=FILE, tests={"unit": "pytest --tb=line worsening.py"})
    red = accepted(project)
    assert len(blocking(red)) == 11 * 23
    assert blocking(project.run(platform="cpu", SEED="1", THREADS="3")) == []
    worse = project.run(platform="cpu", SEED="2", WORSE="1")
    assert excused(worse) == []
    assert "It is worse than its excuse" in worse.stdout


LATER = """
import os, pytest, torch, unittest

def close(out, ref):
    assert torch.allclose(out, ref), "they differ"

def off(name):
    return torch.ones(8) + (0.1 if name in os.environ.get("WRONG", "") + "old" else 0)

def test_subtests(subtests):
    for name in ("old", "new"):
        with subtests.test(name):
            close(off(name), torch.ones(8))

class TestCase(unittest.TestCase):
    def test_unittest(self):
        for name in ("old", "new"):
            with self.subTest(name=name):
                self.assertTrue(torch.equal(off(name), torch.ones(8)))

def test_an_earlier_check_in_the_same_helper():
    close(off("new"), torch.ones(8))
    close(off("old"), torch.ones(8))

def test_an_earlier_turn_of_a_loop():
    for name in ("new", "old"):
        close(off(name), torch.ones(8))

@pytest.fixture
def checked_afterwards():
    yield
    close(off("new"), torch.ones(8))

def test_teardown(checked_afterwards):
    close(off("old"), torch.ones(8))
"""


def test_a_failure_excuses_no_other_part_of_its_test_and_may_move(project):
    project.write({"test_a.py": LATER}).configure(known_failures=FILE)
    red = accepted(project)
    assert len(blocking(red)) == 5
    moved = "\n\n" + LATER.replace("close(out, ref), ", "close(\n        out, ref\n    ), ")
    assert project.write({"test_a.py": moved}).run(platform="cpu").code == 0
    assert blocking(project.run(platform="cpu", WRONG="new")) == blocking(red)
    against_the_base = project.configure().run(f"--baseline {red.folder}", "cpu", WRONG="new")
    assert blocking(against_the_base) == blocking(red)
    assert project.fa_ci(f"compare {red.folder} {against_the_base.folder}").code == 1


@pytest.mark.slow
def test_an_entry_of_the_last_release_still_excuses_says_so_and_is_completed(project):
    statement = "assert torch.allclose(out, ref)"
    test = f"""
        import os, torch
        def test_old():
            out, ref = torch.ones(9) * float(os.environ["BY"]), torch.ones(9)
            {statement}
    """
    entry = {
        "test": "test_a.py::test_old",
        "fails": f"failed: assert False at test_a.py: {statement}",
        "reason": "Old.",
    }
    project.write({"test_a.py": test, FILE: yaml.safe_dump({"failures": [entry]})}).configure(known_failures=FILE)
    green = project.run(platform="cpu", BY="1.01")
    assert green.code == 0
    assert "1 with too little evidence" in green.last_line
    assert project.run(platform="cpu", BY="nan").code == 1
    assert "0 added, 1 changed" in project.fa_ci(f"accept {green.folder}").stdout
    assert project.run(platform="cpu", BY="2").code == 1


STRAY = """
import os, torch, triton, triton.language as tl

@triton.jit
def first(X, at):
    return tl.load(X + at)

@triton.jit
def second(X, at):
    return tl.load(X + at)

@triton.jit
def kernel(X, Y, one, other):
    tl.store(Y, first(X, one) + second(X, other))

def test_it():
    x, y = torch.zeros(8, device="cuda"), torch.zeros(1, device="cuda")
    kernel[(1,)](x, y, *eval(os.environ["AT"]))
"""


@pytest.mark.slow
def test_a_finding_is_excused_only_in_its_function_and_at_its_distance(project):
    project.write({"test_a.py": STRAY}).configure(known_failures=FILE)
    accepted(project, platform="rocm7.2", AT="8, 2")
    project.write({"test_a.py": f"\n\n{STRAY}"})
    assert project.run(platform="rocm7.2", AT="9, 2").code == 0
    farther = project.run(platform="rocm7.2", AT="500, 8")
    assert [finding["known"] for finding in farther.result["findings"]] == ["", ""]
    assert "bytes_past_the_end is 1,972, and was 4" in farther.stdout


LAUNCH = """
import torch, triton, triton.language as tl

@triton.jit
def {0}(X):
    tl.store(X + tl.arange(0, {1}), 1.0)

def test_{0}():
    {0}[(1,)](torch.zeros(4, device="cuda"))
    {2}

if __name__ == "__main__":
    test_{0}()
"""


@pytest.mark.parametrize("command", ["pytest -x test_a.py test_b.py", "python test_a.py\npython test_b.py"])
def test_what_a_known_stop_holds_back_is_still_compiled(project, command):
    project.write({"test_a.py": LAUNCH.format("old", 4, "raise NotImplementedError"), "test_c.py": PASSING})
    project.write({"test_b.py": LAUNCH.format("new", 3, "")}).configure(known_failures=FILE, compile=command)
    options = "--arch gfx942 --stage compile"
    accepted(project, options, "rocm7.2")
    done = project.run(options, "rocm7.2")
    assert done.code == 1
    assert {kernel["name"]: kernel["status"] for kernel in done.result["kernels"]} == {"old": "fits", "new": "error"}
