"""The parser, on what compute-sanitizer 2025.3.1 wrote on an H100."""

import re

from fa_ci.analysis.parsers import compute_sanitizer
from fa_ci.records.events import LaunchedOnGpu
from fa_ci.records.findings import Layout
from tests.support.helpers import ROOT

LOG = (ROOT / "tests/outputs/compute-sanitizer.txt").read_text()


def test_each_kind_of_report_gives_one_finding():
    found = [(each.kind, each.kernel, each.source) for each in compute_sanitizer.parse(LOG, [])]
    assert found == [
        ("out-of-bounds", "whole_tile", "bounds.py:50"),
        ("out-of-bounds", "histogram", "bounds.py:107"),
        ("gpu-fault", "_attn_fwd", "attn_qk_int8_per_block_causal.py:25"),
        ("shared-memory-race", "_hopper_forward", "schedule.py:111"),
    ]


def test_the_last_launch_before_a_report_names_its_argument_and_test():
    start = int(re.search(r"allocation at (0x\w+)", LOG)[1], 16)
    tensor = Layout(name="X", start=start, size=1024, address=start, shape=[2, 128], strides=[128, 1], itemsize=4)
    launches = [
        LaunchedOnGpu("whole_tile", "tests/bounds.py", test, size, [tensor])
        for test, size in (("earlier", 0), ("faulty", 0), ("later", len(LOG)))
    ]
    first = next(compute_sanitizer.parse(LOG, launches))
    assert first.test == "faulty"
    assert first.source == "tests/bounds.py:50"
    assert first.message.startswith("Program (2, 0, 0) reads X[2, 0] of shape [2, 128]")
