import re

from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis.accepting import Changes
from fa_ci.config import known_failures
from fa_ci.config.known_failures import KnownFailure
from fa_ci.records.result import Evidence
from fa_ci.store import known_failures_file

FORMS = [
    "# above {0}\n# still above {0}\n- test: t{0}  # beside {0}\n  fails: x\n  reason: r\n",
    "\n# above {0}\n- test: t{0}\n  # within {0}\n  fails: x\n  reason: |\n    é\n    # no comment\n",
    "# above {0}\n- {{test: t{0}, fails: x, reason: r}}  # beside {0}\n",
    "# above {0}\n-\n  test: t{0}\n  reason: r\n  fails: x\n  evidence: {{wrong: 1}}\n  # below {0}\n",
    "- test: t{0}\n  fails: x\n  evidence: {{wrong: 1}}  # beside {0}\n  # within {0}\n  reason: r\n",
    "- test: t{0}\n  fails: 'x'\n  reason: r\n",
]
NEW = Evidence('failed: "a": #1', "a part", "", "check(x)", {"largest_error": 1e-7, "wrong": 3})


@given(st.lists(st.tuples(st.sampled_from(FORMS), st.sampled_from("kcr")), min_size=1), st.sampled_from(["", "  "]))
def test_each_comment_stays_with_its_entry_and_goes_with_it(tmp_path_factory, plan, indentation):
    file = tmp_path_factory.mktemp("known") / "known.yaml"
    listed = "".join(form.format(at) for at, (form, _) in enumerate(plan))
    before = f"# Top.\nversion: 1\nfailures:\n{re.sub(r'(?m)^(?=.)', indentation, listed)}# End.\n"
    file.write_text(before)
    entries = known_failures.read(file)
    changed = {at: entries[at].with_evidence(NEW) for at, (_, fate) in enumerate(plan) if fate == "c"}
    removed = {at for at, (_, fate) in enumerate(plan) if fate == "r"}
    added = [KnownFailure(test="new", fails="x", reason="r").with_evidence(NEW)]

    known_failures_file.write(file, Changes(changed=changed, removed=removed, added=added))

    stay = [at for at in range(len(plan)) if at not in removed]
    assert known_failures.read(file) == [changed.get(at, entries[at]) for at in stay] + added
    marks = r"# Top|# End|(?:above|beside|within|below) (?:\d+)|test: t\d+"
    expected = [
        each for each in re.findall(marks, before) if not each[-1].isdigit() or int(re.sub(r"\D", "", each)) in stay
    ]
    assert re.findall(marks, file.read_text()) == expected


def test_a_heading_outlasts_the_entry_below_it(tmp_path):
    file = tmp_path / "known.yaml"
    file.write_text(
        "failures:\n  # ROCm\n\n  # Mine.\n  - {test: a, fails: x, reason: r}\n  - {test: b, fails: x, reason: r}\n"
    )
    known_failures_file.write(file, Changes(removed={0}))
    assert file.read_text() == "failures:\n  # ROCm\n\n  - {test: b, fails: x, reason: r}\n"


def test_a_file_can_lose_all_its_entries_and_get_new_ones(tmp_path):
    file, entry = tmp_path / "known.yaml", KnownFailure(test="a", fails="x", reason="r")
    for changes, entries in (
        (Changes(added=[entry]), [entry]),
        (Changes(removed={0}), []),
        (Changes(added=[entry]), [entry]),
    ):
        known_failures_file.write(file, changes)
        assert known_failures.read(file) == entries
