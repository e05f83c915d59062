import json

from tests.support.conformance import in_torch
from tests.support.helpers import PROGRAMS


def first_finds(python, *arguments, **env):
    return json.loads(in_torch(python, PROGRAMS / "planted_bugs.py", *arguments, **env))


def test_the_quick_tier_finds_every_planted_bug_and_no_other(torch_python):
    found = first_finds(torch_python, "plain_attention", "flash-attn", "plain_attention")
    assert len(found) > 30
    assert [bug for bug, case in found.items() if case is None] == [""]


def test_it_finds_the_bugs_of_sinks_fp8_value_dims_and_pages(torch_python):
    found = first_finds(torch_python, "like_flash_attn_4", "flash-attn-4", "serving_core")
    assert len(found) > 25
    only_in_int8 = ["dequantised-too-large", "four-bits"]
    assert [bug for bug, case in found.items() if case is None] == ["", *only_in_int8]


def test_the_bounds_of_int8_pass_it_and_find_the_bugs_that_exceed_its_rounding(torch_python):
    found = first_finds(torch_python, "like_flash_attn_4", "flash-attn-4", "serving_core", "int8", PRECISION="int8")
    too_small = ["dsinks-off-by-3-percent", "small-weights-skipped"]
    assert [bug for bug, case in found.items() if case is None] == ["", *too_small]
