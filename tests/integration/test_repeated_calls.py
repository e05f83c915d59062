"""The bundled kernels' repeated calls, through Triton's real launcher. No emulated run takes that way."""

import os
import subprocess

import pytest

from fa_ci.resources import bundled
from tests.support.helpers import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("triton", ["3.6.0", "3.7.1", "3.8.0", "3.9.0"])
def test_the_driver_gets_the_same_launches_from_a_repeat(project, triton):
    python = project.fa_ci(f"shell --platform rocm7.2 --triton {triton} -- sh -c 'command -v python'").stdout.strip()
    checks = [python, "-m", "pytest", "--noconftest", ROOT / "tests/programs/driver/repeated_calls.py"]
    variables = {"PYTHONPATH": f"{bundled('kernels')}:{ROOT}"}
    variables["TRITON_CACHE_DIR"] = str(ROOT / ".cache/repeated-calls")
    done = subprocess.run(checks, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
