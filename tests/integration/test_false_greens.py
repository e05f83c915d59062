"""Ways in which a suite could pass without having earned it."""

import pytest

from tests.support.helpers import PASSING

FAILING = "def test_fails(): assert 1 == 2\n"


def junit(*cases):
    return f"echo '<testsuite>{''.join(cases)}</testsuite>' > out.xml"


PASS = '<testcase name="good"/>'
FAIL = '<testcase name="bad"><failure message="wrong"/></testcase>'


@pytest.mark.parametrize(
    ("suite", "reason"),
    [
        ("pytest broken | cat; pytest test_good.py", "call 1 of pytest broke off"),
        ("pytest missing.py || true\npytest test_good.py", "call 1 of pytest broke off"),
        ("PYTEST_PLUGINS= pytest test_bad.py; pytest test_good.py", "1 failed"),
        ({"run": f"{junit(FAIL)}; pytest test_good.py", "junit": "out.xml"}, "1 failed"),
        ({"run": "pytest test_good.py", "junit": "out.xml"}, "did not write out.xml"),
        ({"run": junit(PASS, '<error message="the fixture broke"/>'), "junit": "out.xml"}, "1 failed"),
    ],
)
def test_a_failure_whose_exit_code_is_lost_still_counts(project, suite, reason):
    files = {"broken/conftest.py": "import no_such_module", "test_good.py": PASSING, "test_bad.py": FAILING}
    done = project.write(files).configure(tests={"unit": suite}).run()
    assert done.code == 1
    assert reason in done.result["reason"]


def test_a_call_that_found_no_test_is_named(project):
    done = project.write({"test_good.py": PASSING}).configure(tests={"unit": "pytest -k typo || pytest"}).run()
    assert "In the suite unit, call 1 of pytest found no test." in done.result["left_out"]


def test_a_junit_file_of_an_earlier_run_proves_nothing(project, tmp_path):
    (tmp_path / "out.xml").write_text(f"<testsuite>{PASS}</testsuite>")
    done = project.configure(tests={"unit": {"run": "true", "junit": str(tmp_path / "out.xml")}}).run()
    assert "did not write" in done.result["reason"]


def test_every_kind_of_command_stops_at_its_first_line_that_fails(project):
    project.write({"test_good.py": PASSING})
    done = project.configure(tests={"unit": "false\npytest"}, benches={"b": "false\necho 1"}).run(platform="cpu")
    assert [done.stage(name)["status"] for name in ("test", "bench")] == ["failed", "failed"]
    assert project.configure(install="false\ntrue").run(platform="cpu").stage("install")["status"] == "failed"


def test_an_accepted_import_error_is_no_check(project):
    red = project.write({"test_it.py": "import no_such_module\n"}).configure(known_failures="known.yaml").run()
    assert "None of its tests checked a value" in project.fa_ci(f"accept {red.folder}").stdout
    assert project.run().code == 1


def test_the_callers_optimisation_does_not_switch_assertions_off(project):
    project.write(
        {"helper.py": "def check(): assert 1 == 2\n", "test_it.py": "import helper\ndef test_it(): helper.check()"}
    )
    assert project.configure().run(PYTHONOPTIMIZE="1").statuses == {"test_it": "failed"}


@pytest.mark.slow
def test_a_rerun_by_a_plugin_is_flaky(project):
    project.write({"test_it.py": "tries = []\ndef test_race(): tries.append(1); assert len(tries) > 1\n"})
    done = project.configure(requires=["pytest-rerunfailures"], tests={"unit": "pytest --reruns 2"}).run()
    assert done.code == 1
    assert [case["triage"] for case in done.result["tests"]] == ["flaky"]


def test_an_excuse_in_one_call_of_pytest_does_not_cover_another(project):
    test = "import os\ndef test_it():\n    if os.environ['MODE'] in %r:\n        raise KeyError\n"
    project.configure(tests={"unit": "MODE=a pytest; MODE=b pytest"})
    base = project.write({"test_it.py": test % "a"}).run()
    assert project.run(f"--baseline {base.folder}").code == 0
    head = project.write({"test_it.py": test % "ab"}).run(f"--baseline {base.folder}")
    assert head.code == 1
    assert head.statuses["test_it (call 2)"] == "failed"


@pytest.mark.parametrize(("ending", "code"), [("exit 1", 0), ("kill -SEGV $$", 1)])
def test_an_excuse_in_a_junit_file_does_not_cover_a_crash(project, ending, code):
    project.configure(tests={"unit": {"run": "sh run.sh", "junit": "out.xml"}})
    base = project.write({"run.sh": f"{junit(PASS, FAIL)}; exit 1"}).run()
    assert project.write({"run.sh": f"{junit(PASS, FAIL)}; {ending}"}).run(f"--baseline {base.folder}").code == code


def test_tests_that_no_longer_run_are_reported_and_block_when_strict(project):
    project.write({"test_a.py": PASSING, "test_b.py": PASSING, "test_c.py": PASSING}).configure()
    base = project.run()
    (project.root / "test_b.py").unlink()
    project.write({"test_c.py": "import pytest\ndef test_passes(): pytest.skip()\n"})
    head = project.run(f"--baseline {base.folder}")
    assert head.code == 0
    assert head.result["lost"] == ["test_b.py::test_passes", "test_c.py::test_passes"]
    assert "test_b.py" in (head.folder / "summary.md").read_text().replace("\\", "")
    assert project.run(f"--baseline {base.folder} --strict").code == 1
