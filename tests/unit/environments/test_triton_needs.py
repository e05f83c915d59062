import pytest

from fa_ci.environments import triton_needs
from fa_ci.errors import UsageError

UNKNOWN = dict.fromkeys(("python", "rocm", "driver"))


@pytest.mark.parametrize(
    ("release", "platform", "said"),
    [
        ("3.6.0", {"rocm": "6.1.3"}, "needs ROCm 6.2, and it has 6.1.3. The newest that it can load is 3.4.0"),
        (
            "3.9.0",
            {"python": "3.10", "rocm": "6.4"},
            "no wheel for its Python 3.10. The newest that it can load is 3.8",
        ),
        (
            "3.9.0",
            {"driver": "570.86.15"},
            "driver 580, and this machine has 570.86.15. The newest that it can load is 3.8",
        ),
    ],
)
def test_a_release_that_cannot_be_loaded_is_refused_with_the_newest_that_can(release, platform, said):
    with pytest.raises(UsageError, match=said):
        triton_needs.require(release, "mine", **UNKNOWN | platform)


def test_a_stand_in_moves_to_the_nearest_release_with_wheels():
    found = [triton_needs.nearest_with_wheels("3.1.0", each) for each in ("3.12.1", "3.13.0", "3.14.2", "3.15.1")]
    assert found == ["3.1.0", "3.2.0", "3.5.1", "3.9.0"]
