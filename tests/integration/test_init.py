"""`fa-ci init` on projects that say what they need."""

import pytest
import yaml

from tests.support.helpers import PASSING, buildable


def initialised(project, *requirements):
    project.write({"pyproject.toml": f"[project]\nname = 'mine'\nversion = '1'\ndependencies = {list(requirements)}\n"})
    done = project.fa_ci("init --no-collect")
    assert done.code == 0, done.output
    return done, yaml.safe_load((project.root / "fa-ci.yaml").read_text())


@pytest.mark.slow
def test_the_suggested_run_compiles_and_tests(project):
    test = "import mine, small_kernels\ndef test_doubles():\n    assert small_kernels.double().sum() == 32\n"
    project.add("small_kernels.py").write(buildable() | {"test_a.py": test})
    suggested = project.fa_ci("init").last_line.partition("try: fa-ci ")[2]
    done = project.fa_ci(f"{suggested} --out {{out}}")
    assert done.code == 0, done.output
    assert done.stage("verify")["reason"].endswith("mine")
    assert done.stage("compile")["status"] == "passed"
    assert done.statuses == {"test_doubles": "passed"}


def test_a_second_init_changes_nothing(project):
    project.write(buildable()).fa_ci("init --no-collect")
    before = project.snapshot()
    assert project.fa_ci("init").code == 2
    assert project.snapshot() == before
    assert "my-project-é" in project.fa_ci("list packages").stdout


@pytest.mark.parametrize(
    ("requirements", "platforms"),
    [
        (["triton>=3.3", "torch>=2.7"], ["rocm10.0", "rocm7.2", "cuda13.2", "cuda13.0", "cuda12.8"]),
        (["triton>=3.2,<3.6"], ["rocm6.4", "cuda12.8"]),
        (["torch>=2.10"], ["rocm10.0", "rocm7.2", "cuda13.2", "cuda13.0"]),
        (["torch>=2.10", "triton<3; sys_platform == 'win32'"], ["rocm10.0", "rocm7.2", "cuda13.2", "cuda13.0"]),
    ],
)
def test_the_platforms_meet_the_requirements(project, requirements, platforms):
    _, config = initialised(project, *requirements)
    assert config["matrices"]["nightly"][0]["platform"] == platforms


def test_a_triton_that_no_platform_has_is_pinned(project):
    initialised(project, "triton==3.8.0")
    assert "3.8.0" in project.run("--dry-run", "cuda13.2").stdout


def test_a_torch_that_no_platform_has_is_pointed_out(project):
    done, _ = initialised(project, "torch>=9")
    assert "No rocm platform has torch>=9" in done.stdout


@pytest.mark.parametrize(
    ("settings", "command"),
    [
        ({"pyproject.toml": "[tool.pytest.ini_options]\ntestpaths = ['tests', 'more']\n"}, "pytest"),
        ({"setup.cfg": "[tool:pytest]\ntestpaths = tests more\n"}, "pytest"),
        ({}, "pytest tests"),
    ],
)
def test_no_folder_of_tests_is_dropped_without_a_word(project, settings, command):
    done = project.write(settings | {"tests/test_a.py": "", "more/test_b.py": ""}).fa_ci("init --no-collect")
    (package,) = yaml.safe_load((project.root / "fa-ci.yaml").read_text())["packages"].values()
    assert package["tests"]["unit"]["run"] == command
    assert ("should have too: more" in done.stdout) == (not settings)


@pytest.mark.parametrize("content", [b"[project\n", "[project]\n".encode("utf-16")])
def test_a_pyproject_that_cannot_be_read_is_named(project, content):
    (project.root / "pyproject.toml").write_bytes(content)
    done = project.fa_ci("init --no-collect")
    assert done.code == 2
    assert "pyproject.toml" in done.stderr
    assert not (project.root / "fa-ci.yaml").exists()


def test_it_finds_what_the_tests_need_and_leaves_out_what_cannot_be_collected(project):
    extras = "from setuptools import setup\nsetup(name='mine', py_modules=['mine'], extras_require=dict(dev=['six']))\n"
    project.write(buildable() | {"setup.py": extras, "tests/conftest.py": "import six", "tools.py": ""})
    tests = {"a": f"import tools\n{PASSING}", "b": "import nobody_has_this", "long/test_c": "raise SystemExit"}
    project.write({f"tests/test_{name}.py": text for name, text in tests.items()})
    done = project.write({"Makefile": "test:\n\tpytest \\\n\t--ignore=tests/test_long tests\n"}).fa_ci("init")
    assert "Collected 1 test" in done.stdout, done.output
    text = (project.root / "fa-ci.yaml").read_text()
    (package,) = yaml.safe_load(text)["packages"].values()
    assert (package["requires"], package["budget"]) == (["six"], "5m")
    assert package["tests"]["unit"] == {
        "run": "python -m pytest tests",
        "ignore": ["tests/test_long", "tests/test_b.py"],
    }
    assert "No module named 'nobody_has_this'" in text


@pytest.mark.slow
def test_init_names_a_module_that_every_file_lacks_and_ignores_none(project):
    done = project.write({"tests/test_a.py": "import nobody_has_this"}).fa_ci("init")
    assert "there is no module nobody_has_this. Add what provides it to `requires`" in done.stdout
    assert "ignore:" not in (project.root / "fa-ci.yaml").read_text()


def test_the_verdict_names_a_missing_module(project):
    done = project.write({"conftest.py": "import nobody_has_this", "test_a.py": PASSING}).configure().run()
    assert "there is no module nobody_has_this" in done.last_line
