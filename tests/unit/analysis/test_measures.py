import pytest

from fa_ci.analysis import measures

ONE_ELEMENT = {"elements": 1000, "wrong": 1, "not_finite": 0, "largest_error": 0.01, "rms_error": 0.0003}


@pytest.mark.parametrize(
    ("change", "worse"),
    [
        ({"largest_error": 0.02, "wrong": 3}, []),
        ({"largest_error": 0.0001, "wrong": 900}, []),
        ({"largest_error": 0.05}, ["largest_error"]),
        ({"wrong": 20}, ["wrong"]),
        ({"not_finite": 1}, ["not_finite"]),
        ({"elements": 100_000, "wrong": 100}, []),
    ],
)
def test_errors_of_tensors(change, worse):
    assert measures.worse(ONE_ELEMENT, ONE_ELEMENT | change) == worse


@pytest.mark.parametrize(
    ("seen", "now", "is_worse"),
    [
        pytest.param((0.01, 0.001), (0.02, 0.002), False, id="an error against twice a reference's"),
        pytest.param((0.01, 0.001), (0.05, 0.001), True, id="an error"),
        pytest.param((0.99, 0.98), (0.99, 0.96), False, id="a similarity by chance"),
        pytest.param((0.99, 0.98), (0.99, 0.5), True, id="a similarity"),
        pytest.param((0.99, 0.3), (0.99, -0.3), True, id="its sign"),
        pytest.param((40, 35), (40, 15), True, id="decibels"),
        pytest.param((1.1, 1.05), (2.5, 1.05), True, id="a ratio"),
    ],
)
def test_both_sides_of_a_comparison(seen, now, is_worse):
    sides = [dict(zip(("too_high", "too_low"), each, strict=True)) for each in (seen, now)]
    assert bool(measures.worse(*sides)) == is_worse


@pytest.mark.parametrize(
    ("now", "worse"),
    [
        ({"bytes_past_the_end": 100}, []),
        ({"bytes_past_the_end": 4096}, ["bytes_past_the_end"]),
        ({"bytes_before_the_start": 4}, ["bytes_before_the_start"]),
        ({"bytes_past_the_end": 64, "places": 2}, ["places"]),
    ],
)
def test_findings(now, worse):
    assert measures.worse({"bytes_past_the_end": 64}, now) == worse
