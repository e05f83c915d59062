import pytest

from fa_ci.environments import requirements


@pytest.mark.parametrize(
    ("torch", "expected"),
    [("2.1.2", ["numpy<2", "setuptools<70"]), ("2.2.0a0+81ea7a4", ["numpy<2"]), ("2.13.0+cpu", []), (None, [])],
)
def test_numpy_stays_at_what_torch_accepts(torch, expected):
    assert requirements.limits(torch) == expected
