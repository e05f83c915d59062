"""The pool of workers: it changes nothing that a suite can see, and tells a slow test from a hang."""

import pytest

SIDE_BY_SIDE = """
import os, pathlib, time, pytest

with open(os.environ["NOTES"] + "/imports", "a") as notes:
    notes.write("x")

@pytest.fixture(scope="module")
def shared():
    yield
    pathlib.Path(os.environ["NOTES"], f"torn-down-{os.getpid()}").touch()

@pytest.mark.parametrize(("own", "other"), ["ab", "ba"])
def test_meets(own, other, shared, capsys):
    pathlib.Path(os.environ["NOTES"], own).touch()
    while not os.path.exists(f"{os.environ['NOTES']}/{other}"):
        print(own, end="")
        time.sleep(0.05)
    assert other not in capsys.readouterr().out

def test_crashes(): os.abort()
def test_fails(): assert 1 == 2
"""
IN_ORDER = """
import socket, time, pytest
seen = []

def test_starts():
    time.sleep(2)
    seen.append(1)

def test_goes_on(): assert seen

@pytest.mark.parametrize("turn", range(2))
def test_listens(turn):
    with socket.socket(socket.AF_UNIX) as own:
        own.bind("the-one-socket")
        time.sleep(1.5)
        __import__("os").unlink("the-one-socket")
"""
SLOW_AND_HUNG = """
import time, torch, scaling

def test_quick(): assert scaling.call(scaling.double) == 2
def test_slow(): scaling.grind[(1000,)](torch.zeros(1000, device="cuda"), 1_000_000)
def test_spins(): scaling.spin[(1,)](torch.zeros(1, device="cuda"), 1)
def test_sleeps(): time.sleep(1000)
"""


def test_tests_run_side_by_side_and_are_imported_once(project, tmp_path):
    project.write({"test_a.py": SIDE_BY_SIDE}).configure(tests={"unit": {"run": "pytest", "timeout": 20}})
    done = project.run("--jobs 2", NOTES=str(tmp_path))
    assert list(done.statuses.values()) == ["passed", "passed", "crashed", "failed"], done.output
    assert [case["retry"] for case in done.result["tests"]][2:] == ["crashed", "failed"]
    assert (tmp_path / "imports").read_text() == "x"
    assert list(tmp_path.glob("torn-down-*"))


def test_a_suite_that_needs_its_order_or_one_socket_still_passes(project):
    done = project.write({"test_a.py": IN_ORDER}).configure().run("--jobs 4")
    assert done.code == 0, done.output
    assert "test_a.py::test_goes_on" in done.stdout.partition("count as passed")[2]


@pytest.mark.parametrize(("scope", "blamed"), [("module", "test_it[1]"), ("session", "test_last")])
def test_a_fixture_that_fails_as_it_is_torn_down_fails_the_test_that_pytest_would(project, scope, blamed):
    tests = f"""
        import pytest

        @pytest.fixture(scope="{scope}")
        def late():
            yield
            1 / 0

        @pytest.mark.parametrize("size", [4096, 2**30, 1])
        def test_it(late, size): pass
    """
    done = project.write({"test_a.py": tests, "test_b.py": "def test_last(): pass"}).configure().run("--budget 60s")
    assert (done.code, [name for name, status in done.statuses.items() if status != "passed"]) == (1, [blamed])


@pytest.mark.parametrize(("timeout", "options"), [pytest.param(8, "", marks=pytest.mark.slow), (600, "--budget 25s")])
def test_a_slow_test_is_left_out_and_a_hang_fails(project, timeout, options):
    project.add("suites/scaling.py").write({"test_a.py": SLOW_AND_HUNG})
    done = project.configure(tests={"unit": {"run": "pytest", "timeout": timeout}}).run(f"--jobs 2 {options}")
    assert done.statuses == {"test_quick": "passed", "test_spins": "timeout", "test_sleeps": "timeout"}, done.output
    assert [(each["why"], each["names"]) for each in done.result["cuts"]] == [("slow", ["test_a.py::test_slow"])]


def test_what_one_test_leaves_for_another_fails_in_any_order(project):
    leaking = """
        import pytest
        cache = {}

        @pytest.mark.parametrize("size", [64, 8, 512, 1, 4096])
        def test_cached(size): assert cache.setdefault("key", size) == size
    """
    done = project.write({"test_a.py": leaking}).configure().run("--budget 60s --jobs 1")
    assert done.code == 1, done.output
