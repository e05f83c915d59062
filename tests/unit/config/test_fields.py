import pytest

from fa_ci.config.fields import in_bytes


@pytest.mark.parametrize(
    ("text", "size"),
    [("512", 512), ("512b", 512), ("64K", 65536), ("4g", 4 << 30), ("1.5 MB", 3 << 19), ("2TiB", 2 << 40)],
)
def test_every_unit_is_a_power_of_1024(text, size):
    assert in_bytes(text) == size


@pytest.mark.parametrize("text", ["", "big", "-1g", "5d", "4g and more", "1,5g", "8 bit"])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(ValueError, match="a size such as 4g"):
        in_bytes(text)
