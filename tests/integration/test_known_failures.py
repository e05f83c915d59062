"""`fa-ci accept`, and the runs that read what it wrote."""

import pytest
import yaml

from tests.support.helpers import PASSING
from tests.support.known_failures import FILE


def off_by(error):
    return {
        "test_a.py": f"{PASSING}def test_old():\n    error = {error}\n    raise ValueError('off by ' + str(error))\n"
    }


def entries(project):
    return yaml.safe_load((project.root / FILE).read_text())["failures"]


def test_an_accepted_failure_blocks_only_when_it_changes(project):
    red = project.write(off_by(0.001)).configure(known_failures=FILE).run()
    assert red.code == 1
    assert project.fa_ci(f"accept {red.folder} --reason 'Rounding in the old path.'").code == 0
    (entry,) = entries(project)
    assert entry["platform"] == "rocm6.0"
    assert entry["test"] == "test_a.py::test_old"

    green = project.write(off_by(0.0012)).run()
    assert green.code == 0
    assert green.statuses["test_old"] == "failed"
    for report in ("summary.md", "report.html", "junit.xml"):
        assert "1 known failure" in (green.folder / report).read_text()
    assert "1 known failure" in green.last_line
    assert "Rounding in the old path." in green.stdout

    worse = project.write(off_by("float('nan')")).run()
    assert worse.code == 1
    assert "It fails differently from its known failure" in worse.stdout
    assert project.write(off_by(0.001)).run(platform="rocm7.2").code == 1


def test_an_entry_that_now_passes_is_reported_and_then_removed(project):
    other = "def test_other():\n    assert 1 == 2\n"
    red = project.write(off_by(0.5) | {"test_b.py": other}).configure(known_failures=FILE).run()
    project.fa_ci(f"accept {red.folder}")
    file = project.root / FILE
    file.write_text("# My comment.\n" + file.read_text().replace("It already failed", "My reason. It failed"))

    mended = project.write({"test_a.py": PASSING + "def test_old():\n    pass\n"}).run()
    assert mended.code == 0
    assert mended.result["now_passing"] == ["test_a.py::test_old"]
    assert "1 known failure now passing" in mended.last_line

    assert "1 kept, 1 removed as passing" in project.fa_ci(f"accept {mended.folder}").stdout
    (kept,) = entries(project)
    assert kept["reason"].startswith("My reason.")
    assert file.read_text().startswith("# My comment.")


def test_an_accepted_failure_hides_no_later_test(project):
    project.write(off_by(0.5) | {"test_b.py": "def test_behind():\n    assert 1 == 2\n"})
    first = project.configure(known_failures=FILE, tests={"unit": "pytest -x"}).run()
    assert "1 test did not run" in project.fa_ci(f"accept {first.folder}").stdout
    second = project.run()
    assert second.code == 1
    assert second.statuses["test_behind"] == "failed"


@pytest.mark.slow
def test_an_overflow_can_be_accepted_and_a_larger_one_blocks(project):
    launch = "import small_kernels\nsmall_kernels.attend(dim={}, BLOCK_M=128, BLOCK_N=64, num_warps=8, num_stages=3)\n"
    project.add("small_kernels.py").write({"launch.py": launch.format(128)})
    project.configure(known_failures=FILE, compile="python launch.py", tests={})
    options = "--arch gfx942 --stage compile"
    project.fa_ci(f"accept {project.run(options, 'rocm7.2').folder}")
    assert [entry["kernel"] for entry in entries(project)] == ["attention"]
    assert project.run(options, "rocm7.2").code == 0
    assert project.write({"launch.py": launch.format(256)}).run(options, "rocm7.2").code == 1


def test_accept_says_which_key_is_missing_and_writes_nothing(project):
    red = project.write(off_by(0.5)).configure().run()
    before = project.snapshot()
    done = project.fa_ci(f"accept {red.folder}")
    assert done.code == 2
    assert "known_failures: known-failures.yaml" in done.stderr
    assert project.snapshot() == before


@pytest.mark.slow
def test_a_published_package_with_old_faults_gates_on_a_new_one(project):
    name = "flash-attn-2.8.3-conformance"
    package = {"known_failures": FILE}
    project.write({"fa-ci.yaml": yaml.safe_dump({"packages": {name: package}})})
    red = project.run(f"--package {name}", "rocm6.4")
    assert red.code == 1
    project.fa_ci(f"accept {red.folder}")
    green = project.run(f"--package {name}", "rocm6.4")
    assert green.code == 0, green.output

    forward = "flash_attn/flash_attn_triton_amd/fwd_prefill.py"
    plant = f"sed -i 's/l_recip = 1 \\//l_recip = 1.01 \\//' {forward}"
    package["install"] = f"{plant} && pip install --no-build-isolation --no-deps ."
    project.write({"fa-ci.yaml": yaml.safe_dump({"packages": {name: package}})})
    planted = project.run(f"--package {name}", "rocm6.4")
    assert (planted.code, planted.stage("test")["status"]) == (1, "failed")
