from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis.bisect import first_bad


@given(st.data(), st.integers(2, 20))
def test_the_first_bad_one_is_always_among_the_suspects(data, count):
    culprit = data.draw(st.integers(1, count - 1))
    skipped = data.draw(st.sets(st.integers(0, count))) - {0, count - 1}
    suspects = first_bad(range(count), lambda at: "skip" if at in skipped else "bad" if at >= culprit else "good")
    assert culprit in suspects
    assert set(suspects[:-1]) <= skipped
    assert suspects[-1] not in skipped
