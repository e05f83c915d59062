"""What emulation cannot do is `unsupported`: never a failure, and never a pass."""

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
    done = project.write({"test_a.py": GRAPH}).configure().run(platform="cuda13.0")
    assert done.code == 1
    assert "nothing was checked" in done.last_line
    assert done.statuses == {"test_graph": "unsupported"}
