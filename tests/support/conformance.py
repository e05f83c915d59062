"""What the tests of conformance share."""

import os
import subprocess

from tests.support.helpers import ROOT


def in_torch(python, *arguments, **env):
    return subprocess.check_output(
        [python, *arguments], env=os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"} | env
    )
