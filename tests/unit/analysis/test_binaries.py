import pytest

from fa_ci.analysis import binaries
from fa_ci.config.load import load


@pytest.mark.parametrize(
    ("held", "arch", "as_code", "as_ptx"),
    [
        ("sm_80", "sm_86", True, True),
        ("sm_86", "sm_80", False, False),
        ("sm_80", "sm_90", False, True),
        ("sm_90a", "sm_90", True, True),
        ("sm_90a", "sm_100", False, False),
        ("sm_100a", "sm_103", False, False),
        ("sm_100f", "sm_103", True, True),
        ("sm_100f", "sm_120", False, False),
        ("gfx942", "gfx942", True, False),
        ("gfx942", "gfx950", False, False),
        ("gfx9-4-generic", "gfx950", True, False),
        ("gfx12-generic", "gfx1250", False, False),
        ("sm_80", "gfx942", False, False),
    ],
)
def test_which_code_a_gpu_can_use(held, arch, as_code, as_ptx):
    target = load().target(arch)
    assert bool(binaries.machine_code_for(target, [held])) == as_code
    assert bool(binaries.ptx_for(target, [held])) == as_ptx


def test_the_nearest_code_is_chosen():
    assert binaries.machine_code_for(load().target("sm_89"), ["sm_80", "sm_86", "sm_90"]) == "sm_86"
