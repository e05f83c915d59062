"""What the tests of parsers share."""

import math

import pytest

PREFILL = "benchmark-prefill-d128-layoutbhsd"


def check_tables(rows):
    assert rows[f"{PREFILL} BATCH=8 N_CTX_Q=2048", "Time"] == ("ms", pytest.approx(8 * 2048 / 31_999, abs=1e-6))
    assert rows["mislabelled N_CTX=512 CAUSAL=True DROPOUT=0.1", "TFLOPS"] == ("TFLOPS", pytest.approx(512 / 7 + 1))
    assert rows["two lines size=10", "My Kernel [FP16]"][1] == pytest.approx(10 / 3)
    assert not rows.get(("two lines size=11", "Torch"), ("", math.nan))[1] > 0
