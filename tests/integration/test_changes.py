"""`--changed` and `--budget`: what runs, what the verdict says, and what a partial run must not claim."""

import json
import shlex

import pytest

TESTS = """
import scaling

def test_twice(): assert scaling.call(scaling.double) == 2
def test_thrice(): assert scaling.call(scaling.triple) == 3
"""
MANY = """
import time, pytest

@pytest.mark.parametrize("number", range(200))
def test_many(number):
    time.sleep(0.3)
    assert number % 3
"""
MANY_OF_A_KERNEL = """
import time, pytest, scaling

@pytest.mark.parametrize("number", range(60))
def test_many(number):
    time.sleep(0.3)
    assert scaling.call(scaling.triple) == 3
    assert number % 2
"""


@pytest.fixture
def toy(project):
    project.add("suites/scaling.py").configure(module="scaling", compile="tests").commit({"test_a.py": TESTS})
    return project


def edit(project, old, new):
    file = project.root / "scaling.py"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    return project


def changed_kernels(done):
    return sorted(each["kernel"] for each in done.result["coverage"] if each["changed"])


def test_a_wrong_edit_runs_its_own_test_and_names_its_kernel(toy):
    done = edit(toy, "* 3)", "* 7)").run("--changed HEAD --arch gfx942")
    assert (done.code, done.statuses) == (1, {"test_thrice": "failed"})
    assert (done.result["tests"][0]["kernels"], done.result["tests"][0]["triage"]) == (["triple"], "new")
    assert {each["name"] for each in done.result["kernels"]} == {"triple"} == set(changed_kernels(done))
    assert "It launched: triple (changed)" in done.stdout
    assert "changed: triple; a partial run, which left out tests: 1 beyond the change" in done.last_line


def test_an_edit_of_a_helper_changes_its_kernels_and_lines_that_no_test_ran_are_named(toy):
    edit(toy, "* 16 + tl", "* 16 + 0 + tl")
    done = edit(toy, "values * -1", "values * -2").run("--stage test")
    assert (done.code, changed_kernels(done)) == (0, ["double", "triple"])
    assert "changed double, triple: checked by 2 tests; changed lines that no test ran: scaling.py:15" in done.last_line
    assert {tuple(each["helpers"]) for each in done.result["reach"]} == {("at_its_place",)}


def test_a_changed_kernel_that_nothing_ran_is_never_a_quiet_pass(toy):
    unreachable = edit(toy, "5.0", "6.0").run("--stage test --changed HEAD")
    assert unreachable.code == 0, unreachable.output
    assert "NOT checked, because no test reaches it on this platform: unused" in unreachable.last_line
    toy.configure(tests={"unit": {"run": "pytest", "emulate": "pytest -k twice"}})
    deselected = edit(toy, "* 3)", "* 7)").run("--stage test")
    assert deselected.code == 1
    assert "changed and NOT checked: triple." in deselected.last_line
    merged = toy.fa_ci(f"report {shlex.quote(str(unreachable.folder))} {shlex.quote(str(deselected.folder))}")
    assert set(merged.last_line.partition("NOT checked by any job: ")[2].split(", ")) == {"unused", "triple"}


@pytest.mark.slow
def test_a_kernel_whose_only_test_stops_early_is_not_called_checked(toy):
    stops = TESTS.replace("assert scaling.call(scaling.triple) == 3", "scaling.call(scaling.triple); import absent")
    toy.commit({"test_a.py": stops})
    done = edit(edit(toy, "* 3)", "* 7)"), "* 2\n", "* 2.0\n").run("--stage test --changed HEAD")
    assert done.code == 0, done.output
    assert "changed double: checked by 1 test; changed and NOT checked, because its tests stop" in done.last_line
    assert "before they compare values: triple;" in done.last_line


@pytest.mark.slow
@pytest.mark.parametrize("launch", ["def test_stops(): scaling.call(scaling.triple); import absent", "import warm_up"])
def test_a_launch_that_nothing_compares_does_not_stand_in_for_a_test_that_had_no_time(toy, launch):
    slow = "def test_slow():\n    while True: scaling.call(scaling.double)\n    assert scaling.call(scaling.triple)\n"
    toy.write({"warm_up.py": "import scaling; scaling.call(scaling.triple)"})
    toy.commit({"test_a.py": f"import scaling\n{launch}\n{slow}def test_fine(): assert scaling.triple\n"})
    done = edit(toy, "* 3)", "* 7)").run("--stage test --changed HEAD --budget 20s")
    assert done.code == 1, done.output
    assert "changed and NOT checked: triple. A test that was left out may reach it" in done.last_line


def test_a_change_for_people_runs_nothing_and_passes(toy):
    done = toy.write({"README.md": "Words."}).run("--changed HEAD")
    assert (done.code, done.result["tests"]) == (0, [])
    assert "the changes reach no test" in done.last_line


def test_a_revision_that_does_not_exist_is_refused(toy):
    done = toy.run("--changed nowhere")
    assert done.code == 2
    assert "no commit, branch or tag 'nowhere'" in done.output


@pytest.mark.slow
def test_the_record_knows_better_than_the_names(toy):
    by_name = "import pytest, scaling\n@pytest.mark.parametrize('name', ['double', 'triple'])\n"
    toy.commit({"test_a.py": f"{by_name}def test_it(name): assert scaling.call(getattr(scaling, name))\n"})
    first = toy.run("--stage test")
    done = edit(toy, "* 3)", "* 3.0)").run(f"--stage test --changed HEAD --durations {shlex.quote(str(first.folder))}")
    assert done.statuses == {"test_it[triple]": "passed"}
    assert sum(len(each["seconds"]) for each in done.result["reach"]) == 2


def test_a_budget_moves_on_and_old_faults_that_it_meets_later_stay_accepted(project):
    project.configure(budget="8s", known_failures="known.yaml").commit({"test_a.py": MANY})
    first = project.run("--jobs 2")
    assert first.code == 1
    (cut,) = first.result["cuts"]
    assert (cut["why"], cut["count"] + len(first.statuses)) == ("budget", 200)
    assert project.fa_ci(f"accept {shlex.quote(str(first.folder))}").code == 0
    second = project.run(f"--jobs 2 --budget 15s --baseline {shlex.quote(str(first.folder))}")
    assert second.code == 0, second.output
    assert any(case["triage"] == "already-broken" and not case["known"] for case in second.result["tests"])
    assert (second.result["lost"], second.result["now_passing"]) == ([], [])
    project.commit({"test_a.py": MANY.replace("number % 3", "number < 0")})
    assert project.run("--jobs 2").code == 1


@pytest.mark.slow
def test_a_change_that_fails_tests_ends_its_run_early(toy):
    toy.commit({"test_a.py": MANY_OF_A_KERNEL})
    done = edit(toy, "* 3)", "* 7)").run("--changed HEAD --budget 60s --arch gfx942 --jobs 2")
    (cut,) = [each for each in done.result["cuts"] if each["stage"] == "test"]
    assert (done.code, cut["why"], cut["count"] + len(done.statuses)) == (1, "failing", 60)
    assert f"changed: triple; a partial run, which left out tests: {cut['count']} after the first" in done.last_line
    assert {each["name"] for each in done.result["kernels"]} == {"triple"}


def test_old_failures_end_no_run_early(toy):
    toy.commit({"test_a.py": MANY_OF_A_KERNEL})
    done = edit(toy, "* 3)", "* 3.0)").run("--changed HEAD --budget 90s --stage test --jobs 2")
    assert (done.code, done.result["cuts"], len(done.statuses)) == (0, [], 60), done.output
    assert sum(case["excused"] for case in done.result["tests"]) == 30


@pytest.mark.slow
def test_an_old_fault_at_the_end_of_a_fixture_is_excused_although_its_last_test_skips(toy):
    tests = """
import pytest, scaling

@pytest.fixture(scope="module", autouse=True)
def shared():
    yield
    raise RuntimeError("it cannot end")

def test_first(): assert scaling.call(scaling.triple) == 3

@pytest.mark.skip
def test_last(): assert scaling.call(scaling.triple) == 3
"""
    toy.commit({"test_a.py": tests})
    done = edit(toy, "* 3)", "* 3.0)").run("--changed HEAD --arch gfx942")
    assert (done.code, done.statuses) == (0, {"test_first": "passed", "test_last": "failed"}), done.output


def test_a_known_failure_that_differs_from_its_entry_blocks_only_if_the_change_is_the_cause(project):
    tests = "def test_fine(): assert {}\ndef test_old(): raise OSError({!r})\n"
    project.configure(known_failures="known.yaml").commit({"test_a.py": tests.format(1, "first")})
    assert project.fa_ci(f"accept {shlex.quote(str(project.run('--stage test').folder))}").code == 0
    project.commit({"test_a.py": f"pytestmark = []\n{tests.format(1, 'second')}"})
    for words, code in (("second", 0), ("third", 1)):
        done = project.write({"test_a.py": tests.format(2, words)}).run("--changed HEAD --stage test")
        assert (done.code, done.statuses["test_old"]) == (code, "failed"), done.output


def test_a_pull_request_gets_its_base(toy):
    base = toy.git("rev-parse", "HEAD")
    pull_request = {"base": {"sha": base}, "head": {"repo": {"full_name": "acme/toy"}}}
    event = toy.root.parent / "event.json"
    event.write_text(json.dumps({"pull_request": pull_request}))
    plan = json.loads(toy.fa_ci(f"plan --repository acme/toy --event {event} --format json").stdout)
    assert all(f"--changed {base}" in job["command"] and job["needs_history"] for job in plan["jobs"])


def test_a_finding_shows_again_in_a_shell(toy):
    done = edit(toy, "kernel[(4,)](x, y)", "kernel[(4,)](x[:60].clone(), y)").run("--stage test")
    again = toy.fa_ci(shlex.join(shlex.split(done.result["findings"][0]["repeat"])[1:]))
    assert "1 passed" in again.stdout
    assert (again.code, "reaches outside its tensor's memory" in again.stderr) == (1, True)


@pytest.mark.slow
@pytest.mark.slow
def test_after_the_tests_only_those_are_compiled_that_can_launch_the_change(toy):
    tests = """
import pytest, scaling, torch

def test_launches(): assert scaling.call(scaling.triple) == 3
def test_only_names_it(): assert scaling.triple; import absent

@pytest.mark.skipif("gfx90a" not in torch.cuda.get_device_properties(0).gcnArchName, reason="for another GPU")
def test_elsewhere(): scaling.triple[(4,)](*torch.zeros(2, 64, dtype=torch.half, device="cuda"))
"""
    toy.commit({"test_a.py": tests})
    done = edit(toy, "* 3)", "* 3.0)").run("--changed HEAD --budget 3m --arch gfx942 --arch gfx90a")
    assert done.code == 0, done.output
    assert not [each for each in done.result["incomplete"] if "names_it" in each["what"]]
    assert [each["arch"] for each in done.result["kernels"]] == ["gfx942", "gfx90a", "gfx90a"]


def test_an_architecture_that_triton_does_not_know_is_refused_before_the_tests_use_the_budget(toy):
    done = toy.run("--budget 3m --arch gfx942 --arch gfx950")
    assert (done.code, done.statuses) == (2, {})
    assert "does not know gfx950" in done.last_line


def test_an_old_stop_does_not_hide_what_is_to_be_compiled_after_it(toy):
    toy.configure(module="scaling", compile="python -c 'import absent' && pytest").commit({})
    assert edit(toy, "* 3)", "* 3.0)").run("--changed HEAD --stage compile --arch gfx942").code == 1
