import itertools

import pytest

from fa_ci.analysis import accepting, known
from fa_ci.records.result import Case, Coverage, Evidence, Finding, Result


def run(*errors, **fields):
    """A run of one test, which has a subtest for each error. With none it passes."""
    evidence = [
        Evidence(part=f"{at}", statement="check()", measures={"largest_error": e}) for at, e in enumerate(errors)
    ]
    case = Case("t", "failed" if errors else "passed", "unit", message="assert False", evidence=evidence)
    return Result(1, "failed", "cpu", "mine", "host", "cpu", tests=[case], **fields)


def accept(entries, *results):
    changes = accepting.changes(entries, results, lambda result: "Old.")
    kept = [changes.changed.get(at, entry) for at, entry in enumerate(entries) if at not in changes.removed]
    return kept + changes.added


def is_green(entries, result):
    listed = known.KnownFailures(entries, result)
    for failure in known.failures(result):
        listed.mark(failure)
    return all(failure.known for failure in known.failures(result))


MATRIX = [run(), run(0.1, tier="full"), run(5.0, other_triton="3.7.1"), run(0.001, 0.2, variant="only test")]


@pytest.mark.parametrize("order", list(itertools.permutations(MATRIX)))
def test_every_job_of_a_matrix_is_green_afterwards_and_a_second_accept_changes_nothing(order):
    entries = accept([], *order)
    assert all(is_green(entries, result) for result in MATRIX)
    assert accept(entries, *reversed(order)) == entries


@pytest.mark.parametrize("job", [run(0.1, tier="full"), run(0.1, other_triton="3.7.1")])
def test_another_jobs_pass_removes_no_entry(job):
    assert is_green(accept(accept([], job), run()), job)


def test_an_entry_of_another_triton_excuses_nothing_on_the_platforms():
    assert not is_green(accept([], run(0.1, other_triton="3.7.1")), run(0.1))


def test_an_entry_is_narrowed_when_its_failure_has_shrunk_and_goes_when_its_part_passes():
    entries = accept(accept([], run(1.0, 1.0)), run(0.01))
    assert [entry.evidence for entry in entries] == [{"largest_error": 0.01}]


def test_a_new_finding_does_not_take_over_the_reason_of_another():
    def meeting(function):
        evidence = [Evidence(function=function, statement="tl.load(X)")]
        found = Finding("out-of-bounds", "error", "k", "k.py:3", "", evidence=evidence)
        return run(findings=[found], coverage=[Coverage("k", "k.py:1", ran=True)])

    old = [entry.model_copy(update={"reason": "Harmless."}) for entry in accept([], meeting("first"))]
    assert [(entry.function, entry.reason) for entry in accept(old, meeting("second"))] == [("second", "Old.")]
