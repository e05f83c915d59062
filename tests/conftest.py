"""Tests run the real program in real environments, which they share through one cache."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.engine import api, engine, image, registry, small_wheels, tiny_image  # noqa: F401
from tests.support.github_server import GitHub
from tests.support.helpers import ROOT, Project
from tests.support.machine import nvidia  # noqa: F401

# A pytest in a container would take the folders that are mounted from its usual place for old ones, and delete them.
_TEMPORARY = Path(tempfile.gettempdir(), f"fa-ci-{os.getuid()}")
_TEMPORARY.mkdir(exist_ok=True)
os.environ["PYTEST_DEBUG_TEMPROOT"] = str(_TEMPORARY)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def surroundings(tmp_path_factory):
    """No test sees a GPU, GitHub, or any Docker engine but the private one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FA_CI_CACHE", os.environ.get("FA_CI_TEST_CACHE") or str(ROOT / ".cache/fa-ci"))
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path_factory.mktemp('docker')}/none.sock")
        patch.setenv("FA_CI_PYTHON", sys.executable)
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setenv("FA_CI_GPU_LOCKS", str(tmp_path_factory.mktemp("locks")))
        patch.setenv("FA_CI_RETRY_SECONDS", "")
        for name in ("HIP_VISIBLE_DEVICES", "DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "FORCE_COLOR"):
            patch.delenv(name, raising=False)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # with it, each command compiles fa-ci anew
        for name in [name for name in os.environ if name.startswith(("GITHUB_", "GH_", "ACTIONS_", "FA_CI_RUNNERS"))]:
            patch.delenv(name)
        yield


@pytest.fixture
def github(monkeypatch):
    with GitHub() as server:
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        monkeypatch.setenv("GITHUB_TOKEN", "a-test-token")
        yield server
        server.shutdown()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project é")


@pytest.fixture(scope="session")
def torch_python(tmp_path_factory):
    """A Python with torch and Triton 3.6, standing for a user's own. `make test-newest` names another."""
    if named := os.environ.get("FA_CI_TEST_PYTHON"):
        return Path(named)
    done = Project(tmp_path_factory.mktemp("python")).fa_ci("shell --platform rocm7.2 -- sh -c 'command -v python'")
    assert done.code == 0, done.output
    return Path(done.stdout.strip())


@pytest.fixture
def own_python(torch_python, monkeypatch):
    monkeypatch.setenv("FA_CI_PYTHON", str(torch_python))
    return torch_python
