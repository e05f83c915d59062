"""Fixtures for the private Docker engine of `scripts/test-engine.sh`, and a registry on the loopback."""

import contextlib
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import uuid

import docker
import pytest

from tests.support.helpers import Project, make_wheel, wait_for

HOST = os.environ.get("FA_CI_TEST_DOCKER_HOST")
BASE = "fa-ci-test-base:bookworm"
LOCAL = {"extends": "rocm6.0", "image": BASE, "network": "host", "triton": "3.1.0"}
IN_DOCKER = [
    pytest.mark.skipif(not HOST, reason="no private Docker engine: start scripts/test-engine.sh, as .ci/run does"),
    pytest.mark.xdist_group("docker"),
]


def in_docker(test):
    return IN_DOCKER[0](IN_DOCKER[1](test))


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", HOST)
    with contextlib.closing(docker.APIClient(HOST)) as client:
        yield client


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """An image with torch and Triton, as a vendor's has."""
    project = Project(tmp_path_factory.mktemp("build")).configure({"local": LOCAL})
    done = project.fa_ci("build --platform local", DOCKER_HOST=HOST)
    assert done.code == 0, done.output
    return done.stdout.strip()


@pytest.fixture(params=["host", pytest.param("docker", marks=IN_DOCKER)])
def engine(request):
    """Each engine in turn. The platform `local` suits both."""
    if request.param == "docker":
        request.getfixturevalue("api")
        request.getfixturevalue("image")
    return request.param


@pytest.fixture
def small_wheels(tmp_path, monkeypatch):
    """A torch and a Triton that hold only their versions, so that an image is built in seconds."""
    for name, version in (("torch", "2.13.0"), ("triton", "3.1.0")):
        make_wheel(tmp_path, name, f"{version}+small", {f"{name}/__init__.py": f"__version__ = '{version}'"})
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))


@pytest.fixture
def registry(tmp_path, small_wheels):
    """A registry on loopback."""
    if not shutil.which("docker-registry"):
        pytest.skip("docker-registry is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path)}},
        "http": {"addr": "{}:{}".format(*address)},
    }
    (tmp_path / "registry.yaml").write_text(json.dumps(settings))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["docker-registry", "serve", tmp_path / "registry.yaml"], **quiet) as server:
        try:
            with socket.socket() as probe:
                wait_for(lambda: probe.connect_ex(address) == 0, 30)
            server.address = address
            yield server
        finally:
            server.kill()


@pytest.fixture
def tiny_image(api):
    def make(name):
        stream, file = io.BytesIO(), tarfile.TarInfo(uuid.uuid4().hex)
        file.size = 1 << 20
        with tarfile.open(fileobj=stream, mode="w") as archive:
            archive.addfile(file, io.BytesIO(bytes(file.size)))
        api.import_image_from_data(stream.getvalue(), *name.rsplit(":", 1))

    return make
