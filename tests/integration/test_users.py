"""Several users on one machine."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.engine import BASE, in_docker

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("setpriv"), reason="only root, with setpriv, can act as other users"
)


@pytest.fixture
def root(tmp_path, monkeypatch):
    tmp_path.chmod(0o777)
    monkeypatch.setenv("FA_CI_CACHE", str(tmp_path))
    return tmp_path


def as_user(number, *arguments):
    """The user may read everything, because Python can be in root's home, and is in the private engine's group."""
    may_read = ["--inh-caps", "+dac_read_search", "--ambient-caps", "+dac_read_search"]
    user = ["setpriv", "--reuid", str(number), "--regid", "0", "--clear-groups", *may_read]
    return subprocess.check_output([*user, sys.executable, *arguments], text=True).strip()


BUILD = "from fa_ci.store.cache import Cache; print(Cache().ensure('envs', 'key', lambda at: None))"


def test_each_user_of_one_cache_gets_entries_of_their_own(root):
    assert as_user(4321, "-c", BUILD) == f"{root}/envs/key"
    assert as_user(4322, "-c", BUILD) == f"{root}/user-4322/envs/key"


@in_docker
def test_prune_recovers_the_files_that_a_stopped_engine_left_to_root(root, api):
    name = "fa-ci:for-handing-back"
    api.tag(BASE, *name.split(":"))
    as_user(4321, "-c", f"{BUILD}; Cache().hold('images', 'key').write_text('{name}')")
    (root / "envs/key/made").mkdir()
    (root / "envs/key/made/by-root").touch()
    as_user(4321, "-m", "fa_ci", "prune", "--older-than", "0m")
    assert not (root / "envs/key").exists()
