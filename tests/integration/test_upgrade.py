"""The compile stage, `upgrade` and `bisect`."""

import signal
import uuid

import pytest
import yaml

from tests.support.helpers import ROOT, Project, assert_prints, make_wheel, tiny_triton, wait_for


@pytest.fixture
def three_stages(project):
    test = """
        from small_kernels import *
        def test_zeros():
            out = attend(BLOCK_M=128, BLOCK_N=64, num_warps=8, num_stages=3)
            torch.testing.assert_close(out, torch.zeros_like(out))
    """
    platform = {"extends": "rocm7.2", "archs": ["gfx90a"], "triton": "3.1.0"}
    return project.add("small_kernels.py").write({"test_a.py": test}).configure({"mine": platform}, compile="tests")


def test_upgrade_fails_when_the_pin_moves_onto_an_overflow(three_stages):
    done = three_stages.fa_ci("upgrade --platform mine --triton 3.2 --out {out}")
    assert done.code == 1
    assert "fits -> overflows, shared 32,768 -> 98,304, registers" in done.stdout
    assert "Fits with num_stages=2: 65,536 bytes" in done.stdout
    assert "Tests: unchanged" in done.stdout
    line = (three_stages.root / "fa-ci.yaml").read_text().splitlines().index("    triton: 3.1.0") + 1
    assert done.last_line.endswith(f"change fa-ci.yaml:{line} to `triton: 3.2.0`")
    assert three_stages.fa_ci(f"compare {done.folder}/current {done.folder}/new --format markdown").code == 1


def test_bisect_finds_the_release_and_checks_both_ends(three_stages):
    done = three_stages.fa_ci("bisect --platform mine --good 3.1 --bad 3.2")
    assert done.code == 0
    assert done.last_line.endswith("the first bad Triton release is 3.2.0")
    for ends, message in (
        ("--good 3.2 --bad 3.1", "--bad 3.1.0 passes"),
        ("--good 3.2 --bad 3.6", "--good 3.2.0 fails too"),
    ):
        wrong = three_stages.fa_ci(f"bisect --platform mine --stage compile {ends}")
        assert wrong.code == 2
        assert message in wrong.stderr


@pytest.mark.slow
def test_bisect_over_commits_skips_the_unbuildable_and_resumes(project, tmp_path):
    triton = Project(tmp_path / "triton")
    mark = f"# {uuid.uuid4()}\n"
    good = triton.commit(tiny_triton("python", mark + "WORKS = True"))
    triton.commit({"python/setup.py": "raise SystemExit('does not build')"})
    triton.git("rm", "-r", "--quiet", "python")
    triton.commit(tiny_triton(".", "WORKS = True"), "move setup.py")
    culprit = triton.commit(tiny_triton(".", "WORKS = False"), "break it")
    triton.commit({"setup.py": "raise SystemExit('does not build')"})
    bad = triton.commit(tiny_triton(".", "WORKS = False"))
    pin = {"commit": good, "repository": str(triton.root), "stand_in": "3.1.0"}
    project.write({"test_a.py": "import triton\ndef test_works(): assert triton.WORKS"})
    project.configure({"rocm6.0": {"triton": pin}})
    line = f"bisect --platform rocm6.0 --good {good} --bad {bad} --out {tmp_path}/steps"

    process = project.start(line)
    wait_for((tmp_path / "steps" / good[:12]).exists)
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130

    done = project.fa_ci(line)
    assert f"Triton {bad[:12]}: bad (from the interrupted run)" in done.stdout
    assert ": skip: image: cannot build Triton" in done.stdout
    assert done.code == 0
    assert done.last_line.endswith(f"{culprit} (break it)")


def test_latest_is_the_newest_release_that_pip_sees(project, tmp_path):
    for version in ("3.9.0", "3.10.0"):
        make_wheel(tmp_path, "triton", version, {})
    project.configure({"cpu": {"triton": "3.10.0"}})
    done = project.fa_ci("upgrade --platform cpu --triton latest", PIP_NO_INDEX="1", PIP_FIND_LINKS=str(tmp_path))
    assert done.code == 0, done.output
    assert "pinned to the newest Triton, 3.10.0" in done.stdout


@pytest.mark.slow
def test_the_published_flash_attn_overflows_from_triton_3_2(project):
    """Its tests have old faults of their own, so only the first of the entry's commands is compiled."""
    calls = yaml.safe_load((ROOT / "matrices/packages.yaml").read_text())["packages"]["rocm-flash-attention"][
        "compile"
    ][0]
    project.write({"fa-ci.yaml": yaml.safe_dump({"packages": {"flash-attn-2.7.2": {"compile": [calls]}}})})
    job = "--platform rocm6.0 --package flash-attn-2.7.2 --stage compile"
    assert project.fa_ci(f"run {job}").code == 0
    shown = ["New: _bwd_kernel on gfx90a with Triton 3.2.0 needs 98,304 of 65,536", "FAILED: ... brings 2 new failures"]
    assert_prints(project.fa_ci(f"upgrade {job} --triton 3.2.0").stdout, shown)
    assert project.fa_ci(f"bisect {job} --good 3.0.0 --bad 3.2.0").last_line.endswith("is 3.2.0")
