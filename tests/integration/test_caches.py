"""A run that uses the cache gives the verdict of one that does not."""

import os
import random
import subprocess
import venv

import pytest

from tests.support.engine import LOCAL
from tests.support.helpers import Project, buildable, make_wheel, wait_for
from tests.support.network import serving

EXPECTS_42 = "import mine\ndef test_answer(): assert mine.ANSWER == 42\n"


def run_in(project, engine, options="", **env):
    return project.run(f"--engine {engine} {options}", "local", **env)


def test_what_a_suite_installs_lasts_for_that_run(project, engine):
    make_wheel(project.root, "helper", "1.0", {"helper.py": ""})
    project.write({"test_it.py": "def test_it(): import helper\n"})
    project.configure({"local": LOCAL}, tests={"unit": "pip install --no-index helper-*.whl && pytest"})
    assert run_in(project, engine).code == 0
    project.configure({"local": LOCAL})
    assert run_in(project, engine).statuses == {"test_it": "failed"}


@pytest.mark.slow
def test_a_suite_that_moves_triton_fails_and_leaves_the_pin(project, engine):
    make_wheel(project.root, "triton", "9.9", {"triton/__init__.py": "__version__ = '9.9'"})
    project.write({"test_it.py": "import triton\ndef test_it(): assert triton.__version__ != '9.9'\n"})
    project.configure({"local": LOCAL}, tests={"unit": "pytest && pip install --no-index triton-*.whl"})
    moved = run_in(project, engine)
    assert moved.code == 1
    assert "a command installed triton 9.9" in moved.last_line
    assert run_in(project.configure({"local": LOCAL}), engine).code == 0


@pytest.mark.slow
def test_a_test_that_writes_into_the_installed_package_does_not_reach_the_next_run(project, engine):
    test = """
        import pathlib, mine
        def test_answer():
            pathlib.Path(mine.__file__).write_text("ANSWER = 0")
            assert mine.ANSWER == 42
    """
    project.write(buildable() | {"tests/test_it.py": test})
    project.configure({"local": LOCAL}, source=".", module="mine", tests={"unit": "pytest tests"})
    assert [run_in(project, engine).statuses for _ in range(2)] == [{"test_answer": "passed"}] * 2


@pytest.mark.slow
def test_a_variable_that_the_build_reads_is_part_of_its_key(project):
    writes = "import os; open('mine.py', 'w').write('ANSWER = ' + os.environ['MY_ANSWER'])\n"
    files = buildable()
    project.write(files | {"setup.py": writes + files["setup.py"], "tests/test_it.py": EXPECTS_42})
    project.configure(source=".", module="mine", tests={"unit": "pytest tests"})
    assert project.run(MY_ANSWER="42").code == 0
    assert project.run(MY_ANSWER="41").code == 1
    assert "cached" in project.run(MY_ANSWER="42", UNRELATED="1").stage("install")["reason"]


@pytest.mark.slow
def test_a_run_sees_the_pythonpath_that_it_was_started_with(project, tmp_path):
    right, wrong = tmp_path / "right", tmp_path / "wrong"
    project.write({"test_it.py": EXPECTS_42})
    project.configure()
    assert "No module named" in project.run(PYTHONPATH=str(right)).result["tests"][0]["message"]
    for folder, answer in ((right, 42), (wrong, 41)):
        folder.mkdir()
        (folder / "mine.py").write_text(f"ANSWER = {answer}\n")
    assert project.run(PYTHONPATH=str(right)).code == 0
    assert "41 == 42" in project.run(PYTHONPATH=str(wrong)).result["tests"][0]["message"]
    assert "No module named" in project.run().result["tests"][0]["message"]


@pytest.mark.slow
def test_a_tag_is_part_of_the_key(project):
    writes = "import os; os.system('git describe --tags --always > described.txt')\n"
    files = buildable()
    test = "def test_it(): assert open('described.txt').read() == 'v1\\n'\n"
    project.configure(source=".").commit(files | {"setup.py": writes + files["setup.py"], "test_it.py": test})
    assert project.run().statuses == {"test_it": "failed"}
    project.git("tag", "v1")
    assert project.run().code == 0


@pytest.mark.slow
def test_a_requirement_that_names_a_branch_follows_it(project, tmp_path):
    other = Project(tmp_path / "other")
    other.commit(buildable())
    project.write({"test_it.py": EXPECTS_42}).configure(requires=[f"mine @ git+file://localhost{other.root}@main"])
    assert project.run().code == 0
    other.commit({"mine.py": "ANSWER = 41\n"})
    assert "41 == 42" in project.run().result["tests"][0]["message"]


@pytest.mark.slow
def test_an_edit_during_the_install_does_not_poison_the_entry(project, tmp_path):
    wheel = make_wheel(tmp_path, "helper", "1.0", {"helper.py": ""})
    wrong = {"mine.py": f"ANSWER = 41  # {tmp_path}\n"}
    project.write(buildable() | wrong | {"tests/test_it.py": EXPECTS_42})
    project.configure(source=".", requires=[f"helper @ {wheel.as_uri()}"], tests={"unit": "pytest tests"})
    process = project.start("run --platform rocm6.0 --out {out}")
    log = project.out / "install.log"
    wait_for(lambda: log.exists() and "pip install" in log.read_text())
    project.write({"mine.py": "ANSWER = 42\n"}).finish(process)
    assert "41 == 42" in project.write(wrong).run().result["tests"][0]["message"]


@pytest.mark.parametrize("hook", ["{root}", "import sys; sys.path.append({root!r})"])
def test_an_editable_install_of_the_checkout_supplies_nothing(torch_python, tmp_path, hook):
    venv.create(tmp_path / "own")
    (site,) = (tmp_path / "own").glob("lib/*/site-packages")
    below = subprocess.check_output([torch_python, "-c", "import site; print(site.getsitepackages()[0])"], text=True)
    (site / "below.pth").write_text(f"import site; site.addsitedir({below.strip()!r})\n")
    project = Project(tmp_path / "checkout")
    (site / "editable.pth").write_text(hook.format(root=str(project.root)) + "\n")
    project.configure(source={"path": "."}).commit({"test_it.py": "def test_it(): import forgotten\n"})
    project.write({"forgotten.py": ""})
    done = project.run("--ref main", "cpu", FA_CI_PYTHON=str(tmp_path / "own/bin/python"))
    assert done.statuses == {"test_it": "failed"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_warm_run_gives_the_verdict_of_a_cold_one_after_any_edits(project, tmp_path, seed):
    """The build sums a file, an optional file, a variable and the tags. A cold run's sum follows from those alone."""
    setup = """
        import os, pathlib, subprocess
        from setuptools import setup
        parts = [int(each.read_text()) for each in pathlib.Path().glob("*.part")]
        tags = subprocess.check_output(["git", "tag", "--points-at", "HEAD"]).split()
        pathlib.Path("mine.py").write_text(f"SUM = {sum(parts) + int(os.environ['MY_PART']) + 1000 * len(tags)}")
        setup(name="mine", version="1", py_modules=["mine"])
    """
    test = """
        import os, pathlib, mine
        def test_sum():
            if os.environ["EDIT"] == "installed file":
                pathlib.Path(mine.__file__).write_text("SUM = -1")
            assert mine.SUM == int(os.environ["EXPECTED"])
    """
    project.configure(source=".", module="mine", tests={"unit": "pytest tests"})
    project.commit({"setup.py": setup, "tests/test_it.py": test, "first.part": "1", "unique.txt": str(tmp_path)})
    chance, variable = random.Random(seed), 0
    edits = ["file", "optional file", "variable", "tag", "commit", "undo", "installed file", "nothing"]
    for step, edit in enumerate(chance.sample(edits, len(edits))):
        if edit == "file":
            project.write({"first.part": str(chance.randrange(1, 4))})
        elif edit == "optional file":
            project.write({"second.part": "10"})
        elif edit == "variable":
            variable = 100 - variable
        elif edit == "tag":
            project.git("tag", f"v{step}")
        elif edit == "commit":
            project.commit({})
        elif edit == "undo":
            project.git("stash", "--include-untracked")
        parts = [int(each.read_text()) for each in project.root.glob("*.part")]
        cold = sum(parts) + variable + 1000 * len(project.git("tag", "--points-at", "HEAD").split())
        done = project.run(MY_PART=str(variable), EXPECTED=str(cold), EDIT=edit)
        assert done.code == 0, (step, edit, done.output)


@pytest.mark.parametrize("how", [{"requires": ["wrapper==1"]}, {"install": "pip install wrapper==1", "source": "."}])
def test_a_new_release_is_taken_at_once_and_the_cache_serves_offline(project, tmp_path, how):
    """The requirement is exact, and what it needs is not."""
    assert project.write({"test_it.py": "def test_it(): pass"}).configure().run().code == 0
    helper = f"helper{random.getrandbits(40)}"
    make_wheel(tmp_path, "wrapper", "1", {"wrapper.py": ""}, requires=[helper])
    make_wheel(tmp_path, helper, "1", {"mine.py": "ANSWER = 42"})
    project.write({"test_it.py": EXPECTS_42}).configure(**how | {"env": {"UNIQUE": helper}})
    if "requires" in how:
        project.configure(requires=[*how["requires"], f"wrapper!=0+{helper}"])
    index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    assert project.run(**index).code == 0
    with serving(tmp_path, failures=1000) as broken:
        offline = project.run(PIP_CONFIG_FILE=os.devnull, PIP_INDEX_URL=broken.url, PIP_EXTRA_INDEX_URL="")
    assert offline.code == 0
    assert "those in the cache were used" in offline.stdout
    make_wheel(tmp_path, helper, "2", {"mine.py": "ANSWER = 0"})
    assert project.run(**index).statuses == {"test_answer": "failed"}
