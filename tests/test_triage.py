"""New, flaky and already broken; and the causes that logs give away."""

import pytest

from fa_ci.analysis import diagnose, triage
from fa_ci.records.result import Case
from tests.helpers import PASSING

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


def test_only_a_failure_that_the_base_has_in_the_same_way_is_excused(project):
    base = project.write({"test_a.py": PASSING + OLD + "def test_changed(): assert 1 == 2"}).configure().run()
    changed = "def test_changed(): raise KeyError\ndef test_new(): assert False\n"
    done = project.write({"test_a.py": PASSING + OLD + FLAKY + changed}).run(f"--baseline {base.folder}")
    assert (done.code, labels(done)) == (
        1,
        {
            "test_passes": (None, False),
            "test_old": ("already-broken", True),
            "test_flaky": ("flaky", False),
            "test_changed": ("new", False),
            "test_new": ("new", False),
        },
    )
    same = project.write({"test_a.py": PASSING + OLD}).run(f"--baseline {base.folder}")
    assert (same.code, "1 excused (1 already-broken)" in same.last_line) == (0, True)
    assert project.run(f"--baseline {base.folder} --strict").code == 1
    assert project.run(f"--baseline {base.folder} --arch gfx942").code == 1


@pytest.mark.slow
def test_an_excused_failure_hides_nothing(project):
    project.write({"test_a.py": FLAKY + PASSING, "test_b.py": "def test_behind(): assert False"})
    assert project.configure(flaky="allow", tests={"unit": "pytest -x test_a.py"}).run().code == 0
    behind = project.configure(flaky="allow", tests={"unit": "pytest test_a.py && pytest test_b.py"}).run()
    assert (behind.code, behind.statuses["test_behind"]) == (1, "failed")
    assert project.configure(flaky="allow", tests={"unit": "pytest test_a.py; false"}).run().code == 1


@pytest.mark.slow
def test_a_conformance_case_is_never_excused(project):
    wrong = "def scaled_dot_product_attention(q, *rest, **options):\n    raise KeyError('always')"
    project.write({"mine.py": wrong}).configure(tests={}, module="mine", api="sdpa", flaky="allow")
    base = project.run("--stage test --shard 1/20", "cpu")
    done = project.run(f"--stage test --shard 1/20 --baseline {base.folder}", "cpu")
    assert (done.code, set(labels(done).values())) == (1, {("already-broken", False)})


@pytest.mark.parametrize(
    ("before", "after", "label"),
    [
        ("off by 0.0123 in <T at 0x7f01>", "off by 0.0345 in <T at 0x7fe2>", "already-broken"),
        ("no file /tmp/a1/x.bin", "no file /tmp/b2/x.bin", "already-broken"),
        ("off by 0.0123", "off by 12.3", "new"),
        ("off by 0.0123", "off by nan", "new"),
        ("assert False\n\n>   assert ok(out)", "assert False\n\n>   assert ok(dq)", "new"),
    ],
)
def test_the_same_way(before, after, label):
    base, head = (Case("t", "failed", message=text, retry="failed") for text in (before, after))
    assert triage.label(head, base, has_base=True) == label


def test_a_test_that_was_flaky_on_the_base_is_not_broken_there():
    assert triage.label(Case("t", "failed"), Case("t", "failed", retry="passed"), has_base=True) == "new"


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("out of resource: shared memory, Required: 81920, Hardware limit: 65536.", "num_stages"),
        ("fatal error: aotriton/dtypes.h: No such file or directory", "AOTriton"),
        ("fatal error: 'aotriton/dtypes.h' file not found", "AOTriton"),
        ("ImportError: x.so: undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs", "another torch"),
        ("downloading https://host/llvm-builds/llvm-1.tar.gz ...\nerror: HTTP Error 409: Conflict", "withdrawn"),
        ("torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2 GiB", "GPU ran out"),
        ("c++: fatal error: Killed signal terminated program cc1plus", "MAX_JOBS"),
        ("CUDA error: an illegal memory access was encountered", "out of bounds"),
        ("Memory access fault by GPU node-2 on address 0x7f", "out of bounds"),
        ("CUDA error: uncorrectable ECC error encountered", "out of service"),
    ],
)
def test_known_signatures(log, words):
    assert words in diagnose.advice(f"before\n{log}\nafter")
    assert diagnose.advice("undefined symbol: my_function\nHTTP Error 404") == ""


def test_a_cause_far_up_in_the_log_is_found(project):
    install = "echo 'fatal error: aotriton/dtypes.h: No such file'; seq 50000; false"
    done = project.configure(install=install).run()
    assert (done.code, "AOTriton" in done.stdout, "AOTriton" in (done.folder / "summary.md").read_text()) == (
        1,
        True,
        True,
    )
