import os
import subprocess
import sys

from tests.support.helpers import wait_for


def test_a_scratch_folder_goes_even_if_ctrl_c_stops_its_removal(tmp_path):
    program = """
from fa_ci.store import cache
def interrupted(path):
    raise KeyboardInterrupt
cache.remove = interrupted
with cache.Cache().scratch() as folder:
    print(folder.name)
"""
    env = os.environ | {"FA_CI_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert "KeyboardInterrupt" in done.stderr
    wait_for(lambda: not (tmp_path / "scratch" / done.stdout.strip()).exists(), seconds=60)
