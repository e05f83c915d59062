from dataclasses import replace

import pytest

from fa_ci.config.load import load
from fa_ci.errors import PackageError, UsageError
from fa_ci.execution.log import Log
from fa_ci.records.result import Incomplete, Kernel, Result
from fa_ci.records.secrets import Redactor
from fa_ci.reports.progress import Progress
from fa_ci.stages.compilation import Compilation, _is_no_worse, refuse_unknown

FITS = Kernel("k", "gfx942", "3.6.0", 1024, 65536, "fits")


def conclude(**found):
    result = Result(1, "error", "p", "mine", "host", "emulated", **found)
    return Compilation(result, Log(None, Redactor()), Progress()).conclude()


def test_an_overflow_fails_unless_an_autotuner_has_another_choice():
    overflow = Kernel("k", "gfx942", "3.6.0", 98304, 65536, "overflows", message="needs more")
    with pytest.raises(PackageError, match="needs more"):
        conclude(kernels=[FITS, overflow])
    overflow.tolerated = True
    assert "warning: 1 more do not" in conclude(kernels=[FITS, overflow])


def test_an_early_stop_fails_unless_skipping_the_launches_caused_it():
    stop = Incomplete("test_a", "gfx942", "3.6.0", "KeyError")
    with pytest.raises(PackageError, match="test_a stopped early"):
        conclude(kernels=[FITS], incomplete=[stop])
    stop.tolerated = True
    assert "warning: 1 stopped early" in conclude(kernels=[FITS], incomplete=[stop])


@pytest.mark.parametrize(
    ("arch", "triton", "advice"), [("b200", "3.2.0", "or later"), ("gfx1030", "3.9.0", "or earlier")]
)
def test_a_triton_that_does_not_know_the_gpu_is_refused(arch, triton, advice):
    with pytest.raises(UsageError, match=advice):
        refuse_unknown([load().target(arch)], triton)


@pytest.mark.parametrize(
    ("status", "on_the_base", "is_excused"),
    [
        ("error", [("16", "error", "no tf32x3")], True),
        ("error", [("16", "error", "another cause")], False),
        ("error", [("16", "error", "no tf32x3"), ("32", "fits", "")], False),
        ("overflows", [("16", "overflows", "no tf32x3")], False),
        ("overflows", [("32", "overflows", "no tf32x3")], True),
    ],
)
def test_the_base_excuses_an_error_with_settings_that_it_has_not_tried(status, on_the_base, is_excused):
    def kernel(block, status, message):
        return replace(FITS, settings={"BLOCK": block}, status=status, message=message)

    base = Result(1, "error", "p", "mine", "host", "emulated", kernels=[kernel(*each) for each in on_the_base])
    assert _is_no_worse(kernel("32", status, "no tf32x3"), base) == is_excused
