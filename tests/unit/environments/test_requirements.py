import pytest

from fa_ci.environments import requirements


@pytest.mark.parametrize(
    ("torch", "triton", "expected"),
    [
        ("2.1.2", "3.6.0", ["numpy<2", "setuptools<70"]),
        ("2.13.0+cpu", "3.1.0", ["numpy<2"]),
        ("2.8.0a0+5228986c39.nv25.6", "3.3.0+git96316ce52.nvinternal", ["numpy<2.4"]),
        ("2.13.0", "3.9.0", []),
    ],
)
def test_numpy_stays_at_what_torch_and_triton_accept(torch, triton, expected):
    assert requirements.limits(torch, triton) == expected
