import pytest

from fa_ci.environments import requirements
from fa_ci.errors import InfrastructureError


@pytest.mark.parametrize(
    ("torch", "expected"),
    [("2.1.2", ["numpy<2", "setuptools<70"]), ("2.2.0a0+81ea7a4", ["numpy<2"]), ("2.13.0+cpu", []), (None, [])],
)
def test_numpy_stays_at_what_torch_accepts(torch, expected):
    assert requirements.limits(torch) == expected


def test_each_python_gets_a_torch_that_has_wheels_for_it_or_a_clear_error():
    assert [requirements.require_torch_for(each) for each in ("3.10.4", "3.15.1")] == ["2.13.0", "2.16.0"]
    with pytest.raises(InfrastructureError, match=r"no torch with wheels for Python 3\.19"):
        requirements.require_torch_for("3.19.0")
