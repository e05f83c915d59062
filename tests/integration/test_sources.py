"""What of a checkout reaches the run."""

import os
import sys

import pytest

from tests.support.helpers import PASSING, Project, buildable


def test_tracked_files_are_copied_from_a_folder_that_looks_like_a_result(project):
    look_alike = {"perf/result.json": "{}", "perf/report.html": "", "perf/pyvenv.cfg": ""}
    project.configure(tests={"unit": "pytest perf/test_b.py"})
    project.commit(look_alike | {"perf/test_b.py": "def test_b(): open('perf/result.json')\n"})
    assert project.run().statuses == {"test_b": "passed"}


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--ref main"])
def test_a_package_in_a_subfolder_gets_its_history_and_counts_as_clean(project, options):
    inner = Project(project.root / "inner").write(buildable())
    inner.configure(
        source=".", install="test $(git describe --tags --dirty) = v1 && pip install --no-deps --no-build-isolation ."
    )
    project.commit({"inner/test_it.py": PASSING, "elsewhere.txt": ""})
    project.git("tag", "v1")
    done = inner.fa_ci(f"run --platform rocm6.0 {options}")
    assert done.code == 0, done.output


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_checkout_that_git_refuses_is_an_error(project):
    project.configure().commit({"test_it.py": PASSING})
    os.chown(project.root, 4321, 4321)
    done = project.run()
    assert done.code == 3
    assert "git refuses the checkout" in done.last_line


def test_a_missing_git_is_named(project):
    project.configure().commit({"test_it.py": PASSING})
    assert project.run().code == 0
    done = project.run("--ref main", PATH=os.path.dirname(sys.executable))
    assert done.code == 3
    assert "git is not installed" in done.last_line
