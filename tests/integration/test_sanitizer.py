"""The sanitizer's findings in runs, reports and verdicts."""

import json

import pytest

from tests.support.check import check
from tests.support.sanitizer import TWINS, check_twins, kinds_by_test, with_kernels

STRAY = """
import pytest
from bounds import rand, tail_read
@pytest.mark.parametrize("n", [70, 80, 90])
def test_it(n):
    tail_read[(2,)](rand(n), rand(n), n, n + 1)
"""


@pytest.fixture
def stray(project):
    with_kernels(project).write({"test_stray.py": STRAY})
    return lambda **package: project.configure(tests={"unit": "pytest test_stray.py"}, **package)


@pytest.mark.parametrize("triton", ["3.1.0", *(pytest.param(each, marks=pytest.mark.slow) for each in ("3.2", "3.9"))])
def test_other_releases_of_triton_give_the_same_findings(project, triton):
    with_kernels(project).configure(tests={"unit": TWINS})
    check_twins(project.run(f"--arch sm_90 --triton {triton}", "cuda13.0"))


def test_a_finding_fails_a_run_whose_tests_pass_and_appears_once_in_every_report(stray, tmp_path):
    project = stray()
    done = project.run(GITHUB_ACTIONS="true")
    (finding,) = done.result["findings"]
    assert done.code == 1
    assert set(done.statuses.values()) == {"passed"}
    assert finding["count"] == 3
    assert finding["test"] == "test_stray.py::test_it[70]"
    assert "Program (1, 0, 0) reads X[70] of shape [70]" in finding["message"]
    for name in ("summary.md", "report.html"):
        assert (done.folder / name).read_text().count("reads X[70]") == 1
    assert '<failure type="failed" message="Program (1, 0, 0) reads X[70]' in (done.folder / "junit.xml").read_text()
    file, line = finding["source"].split(":")
    assert (project.root / file).read_text().splitlines()[int(line) - 1].strip() == finding["statement"]
    assert (
        len([each for each in done.stdout.splitlines() if each.startswith("::error") and f"line={line}" in each]) == 1
    )


def test_a_package_can_turn_it_off_and_the_report_says_so(stray):
    done = stray(sanitize=False).run()
    assert done.code == 0
    assert done.result["findings"] == []
    assert any("sanitize: false" in note for note in done.result["left_out"])


def test_an_accepted_finding_survives_a_move_of_its_line_and_hides_no_other(stray):
    project = stray(known_failures="known.yaml")
    project.fa_ci(f"accept {project.run().folder}")
    project.write({"bounds.py": "# One more line.\n" + (project.root / "bounds.py").read_text()})
    accepted = project.run()
    assert accepted.code == 0
    assert "1 known failure" in accepted.last_line
    assert project.write({"test_stray.py": STRAY.replace("n, n + 1", "n + 1, n + 1")}).run().code == 1
    mended = project.write({"test_stray.py": STRAY.replace("n + 1", "n")}).run()
    assert len(mended.result["now_passing"]) == 1


@pytest.mark.slow
def test_a_baseline_excuses_only_the_findings_that_it_has(stray):
    project = stray()
    base = project.run()
    assert project.run(f"--baseline {base.folder}").code == 0
    assert project.run(f"--baseline {base.folder} --strict").code == 1
    head = project.write({"test_stray.py": STRAY.replace("n, n + 1", "n + 1, n + 1")}).run(f"--baseline {base.folder}")
    assert head.code == 1
    compared = project.fa_ci(f"compare {base.folder} {head.folder}")
    assert compared.code == 1
    assert "writes OUT[70]" in compared.stdout


def test_shards_add_up_their_counts(stray):
    project = stray()
    folders = [str(project.run(f"--shard {index}/2").folder) for index in (1, 2)]
    (merged,) = json.loads(project.fa_ci(f"report {' '.join(folders)} --format json").stdout)
    assert [finding["count"] for finding in merged["findings"]] == [3]


@pytest.mark.slow
@pytest.mark.parametrize(("tier", "steps", "checked"), [("quick", 1, 6), ("quick", 40_000, 4), ("full", 40_000, 6)])
def test_coverage_says_how_far_each_kernel_got(project, tier, steps, checked):
    kernels = """
        import triton, triton.language as tl
        @triton.jit
        def helper(X): tl.store(X, 1.0)
        @triton.autotune([triton.Config({"N": 1 << n}) for n in range(6)], key=[])
        @triton.jit
        def tested(X, steps, N: tl.constexpr): helper(X); work(X, steps)
        @triton.jit
        def only_compiled(X, steps): helper(X)
        @triton.jit
        def forgotten(X): helper(X)
        @triton.jit
        def work(X, steps):
            tile = tl.arange(0, 8192).to(tl.float32)
            for _ in range(steps): tile = tl.abs(tile - 1.0)
            tl.store(X, tl.max(tile))
    """
    launch = f"import torch, kernels; kernels.%s[(1,)](torch.ones(1, device='cuda'), {steps})"
    project.write({"kernels.py": kernels, "test_it.py": f"def test_it(): {launch % 'tested'}"})
    project.configure(compile=f'python -c "{launch % "only_compiled"}"')
    done = project.run(f"--tier {tier} --arch gfx942")
    summary = (done.folder / "summary.md").read_text().replace("\\", "")
    assert f"| tested | kernels.py:5 | run for values | {checked} of 6 |" in summary
    assert "| only_compiled | kernels.py:8 | compiled | - |" in summary
    assert "| forgotten | kernels.py:10 | never reached | - |" in summary
    assert len(done.result["coverage"]) == 3


@pytest.mark.parametrize(("arch", "refused"), [("h100", 2), ("mi300x", 0)])
def test_check_sees_refused_launches_and_recompiles(project, own_python, arch, refused):
    done = check(with_kernels(project), "", f"--arch {arch}", "pytest faults.py -k 'refused or recompiles'")
    assert done.code == (1 if refused else 0)
    assert [each["kind"] for each in done.result["findings"]] == ["refused-launch"] * refused + ["recompiles"]
    assert all(each["test"].endswith("[faulty]") for each in done.result["findings"])


@pytest.mark.parametrize(
    ("program", "code", "words"),
    [
        ("tail_write[(2,)](rand(100), 100)", 0, "no error in 1 kernel"),
        ("tail_write[(2,)](rand(100), 101)", 1, "tail_write reaches outside"),
        ("through_table[(1,)](torch.zeros(1, device='cuda').long(), rand(1), 4)", 1, "through_table reaches outside"),
        ("rows[(2,)](torch.empty(2, 16, device='cuda'), rand(2), 16)", 1, "unwritten memory"),
        ("pass", 1, "launched no Triton kernel"),
        ("tail_write[(2,)](rand(100), 100); 1 / 0", 1, "ZeroDivisionError"),
        ("tail_write[(2,)](rand(100), 100); torch.cuda.CUDAGraph().capture_begin()", 1, "cannot emulate"),
    ],
)
def test_any_program_can_be_sanitized(project, own_python, program, code, words):
    done = (
        with_kernels(project)
        .write({"main.py": f"from bounds import *\n{program}\n"})
        .fa_ci("sanitize -- python main.py")
    )
    assert done.code == code
    assert words in done.last_line


def test_the_gpu_is_never_replaced_by_emulation(project, own_python):
    done = project.fa_ci("sanitize --device gpu -- python -c pass")
    assert done.code == 3
    assert "needs an NVIDIA GPU" in done.last_line


def test_a_huge_tensor_is_poisoned_without_taking_its_memory(project, own_python):
    test = """
        import resource, torch
        from bounds import rand, rows
        def test_it():
            huge = torch.empty(3, 2**30, dtype=torch.float16, device="cuda")
            huge[:2, :16] = 1
            rows[(3,)](huge, rand(3), 2**30)
            assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 << 20  # in KiB: a third of the tensor
    """
    done = with_kernels(project).write({"test_it.py": test}).fa_ci("sanitize --out {out} -- pytest test_it.py")
    assert done.statuses == {"test_it": "passed"}
    assert kinds_by_test(done) == {"test_it.py::test_it": ["uninitialized"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "platform", "lines"),
    [
        ("2.7.2", "rocm6.0", [f"bwd_prefill.py:{line}" for line in (156, 157, 228, 229)]),
        ("2.8.3", "rocm6.4", ["fwd_decode.py:279", "fwd_decode.py:280"]),
    ],
)
def test_the_stray_accesses_of_published_releases_are_found(project, release, platform, lines):
    done = project.run(f"--package flash-attn-{release}-conformance", platform)
    strays = [each["source"] for each in done.result["findings"] if each["kind"] == "out-of-bounds"]
    assert set(lines) <= {source.rpartition("/")[2] for source in strays}
