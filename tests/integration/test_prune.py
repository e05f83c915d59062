"""`fa-ci prune`."""

import os
import subprocess
import sys
import time

import pytest

from fa_ci.store import leases
from fa_ci.store.cache import Cache, digest
from tests.support.engine import in_docker
from tests.support.helpers import Project, tiny_triton


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("FA_CI_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def earlier(code):
    """In a process that has ended since."""
    return subprocess.run([sys.executable, "-c", f"from fa_ci.store.cache import *\n{code}"])


def entries(root, **days):
    for name, age in days.items():
        earlier(f"Cache().ensure('envs', '{name}', lambda at: (at / 'data').write_bytes(os.urandom(1 << 20)))")
        os.utime(leases.Stamp(root, "envs", name).file, (0, time.time() - age * 86400))


def left(root):
    return sorted(path.name for path in (root / "envs").iterdir() if path.is_dir())


def test_by_age_and_by_size_and_only_its_own(project, root):
    entries(root, new=0, recent=3, old=20, ancient=40)
    (root / "envs/yours").mkdir()
    (root / "history.jsonl").touch()
    assert project.fa_ci("prune --older-than 0 --dry-run").last_line.startswith("Would remove 4.0 MiB")
    assert project.fa_ci("prune").code == 0
    assert left(root) == ["new", "old", "recent", "yours"]
    assert project.fa_ci("prune --older-than 2w").code == 0
    assert left(root) == ["new", "recent", "yours"]
    assert project.fa_ci("prune --max-size 1.5MB").code == 0
    assert left(root) == ["new", "yours"]
    project.fa_ci("prune --max-size 0")
    assert sorted(path.name for path in root.rglob("*")) == [
        ".stamps",
        "CACHEDIR.TAG",
        "envs",
        "history.jsonl",
        "machines",
        "yours",
    ]


def test_never_what_is_in_use(project, root):
    entries(root, used=9, idle=9)
    assert Cache().has("envs", "used")
    with Cache().scratch() as scratch:
        done = project.fa_ci("prune --max-size 0")
        assert left(root) == ["used"]
        assert scratch.exists()
        assert "in use" in done.stdout


@pytest.mark.parametrize("option", ["--older-than 5", "--older-than soon", "--max-size -1g", "--max-size 5d"])
def test_an_amount_needs_its_unit(project, root, option):
    done = project.fa_ci(f"prune {option}")
    assert (done.code, option.split()[0] in done.stderr) == (2, True)


@pytest.mark.slow
def test_an_environment_outlives_the_pruning_of_its_triton(project, root, own_python, tmp_path):
    (triton := Project(tmp_path / "triton")).commit(tiny_triton("."))
    project.configure({"p": {"vendor": "native", "triton": {"commit": "main", "repository": str(triton.root)}}})
    assert project.run("--stage image", "p").code == 0
    (stamp,) = (each for each in leases.stamps(root) if each.kind == "triton")
    os.utime(stamp.file, (0, 0))
    assert project.fa_ci("prune").code == 0
    assert not stamp.entry.exists()
    assert "triton 3.0.0" in project.run("--stage image", "p").stage("image")["reason"]


@in_docker
def test_images_go_unless_they_are_anothers_or_have_a_container(project, root, api, tiny_image):
    names = ["fa-ci:idle", "fa-ci:busy", "fa-ci:anothers"]
    for name in names:
        tiny_image(name)
    for name in names[:2]:
        earlier(f"Cache().hold('images', '{digest(name)}').write_text('{name}')")
    busy = api.create_container("fa-ci:busy", ["none"])
    try:
        assert project.fa_ci("prune --older-than 0 --dry-run").last_line.startswith("Would remove 1.0 MiB")
        assert all(api.images(name) for name in names)
        assert project.fa_ci("prune --older-than 0").code == 0
        assert [bool(api.images(name)) for name in names] == [False, True, True]
    finally:
        api.remove_container(busy)
        for name in filter(api.images, names):
            api.remove_image(name)
