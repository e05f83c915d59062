"""New, flaky and already broken; and the causes that logs give away."""

import pytest

from tests.support.helpers import PASSING

FLAKY = """
import os
def test_flaky():
    seen = os.path.exists("seen")
    open("seen", "w").close()
    assert seen
"""
OLD = "def test_old(): assert object() is None\n"


def labels(done):
    return {case["id"].rpartition("::")[2]: (case["triage"], case["excused"]) for case in done.result["tests"]}


@pytest.mark.slow
def test_only_a_failure_that_the_base_has_in_the_same_way_is_excused(project):
    base = project.write({"test_a.py": PASSING + OLD + "def test_changed(): assert 1 == 2"}).configure().run()
    changed = "def test_changed(): raise KeyError\ndef test_new(): assert False\n"
    done = project.write({"test_a.py": PASSING + OLD + FLAKY + changed}).run(f"--baseline {base.folder}")
    assert done.code == 1
    assert labels(done) == (
        {
            "test_passes": (None, False),
            "test_old": ("already-broken", True),
            "test_flaky": ("flaky", False),
            "test_changed": ("new", False),
            "test_new": ("new", False),
        }
    )
    same = project.write({"test_a.py": PASSING + OLD}).run(f"--baseline {base.folder}")
    assert same.code == 0
    assert "1 excused (1 already-broken)" in same.last_line
    assert project.run(f"--baseline {base.folder} --strict").code == 1
    assert project.run(f"--baseline {base.folder} --arch gfx942").code == 1


@pytest.mark.slow
def test_an_excused_failure_hides_nothing(project):
    project.write({"test_a.py": FLAKY + PASSING, "test_b.py": "def test_behind(): assert False"})
    assert project.configure(flaky="allow", tests={"unit": "pytest -x test_a.py"}).run().code == 0
    behind = project.configure(flaky="allow", tests={"unit": "pytest test_a.py && pytest test_b.py"}).run()
    assert behind.code == 1
    assert behind.statuses["test_behind"] == "failed"
    assert project.configure(flaky="allow", tests={"unit": "pytest test_a.py; false"}).run().code == 1


@pytest.mark.slow
def test_a_conformance_case_is_never_excused(project):
    wrong = "def scaled_dot_product_attention(q, *rest, **options):\n    raise KeyError('always')"
    project.write({"mine.py": wrong}).configure(tests={}, module="mine", api="sdpa", flaky="allow")
    base = project.run("--stage test --shard 1/20", "cpu")
    done = project.run(f"--stage test --shard 1/20 --baseline {base.folder}", "cpu")
    assert done.code == 1
    assert set(labels(done).values()) == {("already-broken", False)}


def test_a_cause_far_up_in_the_log_is_found(project):
    install = "echo 'fatal error: aotriton/dtypes.h: No such file'; seq 50000; false"
    done = project.configure(install=install).run()
    assert done.code == 1
    assert "AOTriton" in done.stdout
    assert "AOTriton" in (done.folder / "summary.md").read_text()
