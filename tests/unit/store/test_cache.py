import os
import subprocess
import sys

from fa_ci.store.cache import Cache
from fa_ci.store.leases import Stamp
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


def test_a_layer_that_another_run_has_changed_and_still_uses_is_not_shared(tmp_path, monkeypatch):
    def build(folder):
        (folder / "env").mkdir()
        (folder / "env/a.py").write_text("as built")

    monkeypatch.setenv("FA_CI_CACHE", str(tmp_path))
    (Cache().ensure("envs", "key", build) / "env/a.py").write_text("changed")
    monkeypatch.setattr(Stamp, "is_held_by_others", lambda stamp: stamp.key == "key")
    assert (Cache().ensure("envs", "key", build) / "env/a.py").read_text() == "as built"
    assert (tmp_path / "envs/key/env/a.py").read_text() == "changed"


def test_an_environment_is_built_again_in_a_cache_that_was_moved(tmp_path, monkeypatch):
    built = []
    monkeypatch.setenv("FA_CI_CACHE", str(tmp_path / "old"))
    Cache().ensure("envs", "key", built.append)
    (tmp_path / "old").rename(tmp_path / "new")
    monkeypatch.setenv("FA_CI_CACHE", str(tmp_path / "new"))
    for _ in range(2):
        Cache().ensure("envs", "key", built.append)
    assert built == [tmp_path / "old/envs/key", tmp_path / "new/envs/key"]
