import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis import causes, excuses
from fa_ci.records.result import Evidence


def described(message):
    return causes.describe("failed", message)


@pytest.mark.parametrize(
    ("first", "second", "is_no_worse"),
    [
        ("off by 0.001", "off by 0.002", True),
        ("off by 0.001", "off by 0.1", False),
        ("off by 0.001", "off by nan", False),
        ("off by 9e-4", "off by 0.0011", True),
        ("off by 0.1", "off by 0.001", True),
        ("cosine similarity 0.9", "cosine similarity 0.4", False),
        ("cosine similarity 0.9", "cosine similarity 0.88", True),
        ("got 0.98, wanted 0.99", "got 0.5, wanted 0.99", False),
        ("got 0.3", "got -0.3", False),
        ("an illegal access, at k.py:12", "an illegal access, at k.py:14", True),
        ("needs 98304 bytes", "needs 131072 bytes", False),
        ("no /tmp/a/x.py at 0x7f00", "no /var/b/x.py at 0x7e11", True),
        ("KeyError\nat a.py:3: f()", "KeyError\nat a.py:9: f()", True),
        ("KeyError\nat a.py:3: f()", "KeyError\nat a.py:3: g()", False),
    ],
)
def test_a_failure_is_no_worse_with_the_same_words_and_size(first, second, is_no_worse):
    assert causes.is_no_worse(described(first), described(second)) == is_no_worse


@given(st.text())
def test_any_failure_is_one_line_and_equals_itself(message):
    line = described(message)
    assert line.splitlines() == [line]
    assert causes.is_no_worse(line, line)


@pytest.mark.parametrize(
    "suggestion",
    [
        ". Did you mean: 'memory'?",
        ". Did you forget to import 'memo'",
        ". Did you mean: 'a'? Or did you forget to import 'b'?",
    ],
)
def test_a_cause_is_the_same_with_the_suggestion_of_a_newer_python(suggestion):
    plain, suggesting = (
        f"failed: NameError: name 'memo' is not defined{each} at a.py: memo" for each in ("", suggestion)
    )
    assert causes.is_no_worse(plain, suggesting)
    assert causes.is_no_worse(suggesting, plain)
    assert not causes.is_no_worse(suggesting, plain.replace("'memo'", "'other'"))


def test_a_failure_in_a_comprehension_is_the_same_on_every_python():
    inlined, framed, other = (
        Evidence(cause="failed: KeyError", statement=each)
        for each in (
            "[f(x) for x in y] > g()",
            "[f(x) for x in y] > [f(x) for x in y] > g()",
            "[f(x) for x in y] > h()",
        )
    )
    assert excuses.excuses(inlined, framed)
    assert not excuses.excuses(framed, other)
