"""Downloads, pulls and pushes that fail, for a while or for good, against servers on the loopback."""

import contextlib
import functools
import socket
import threading
import uuid

import pytest

from fa_ci.engines.docker.client import transfer
from fa_ci.errors import InfrastructureError
from fa_ci.execution.log import Log
from fa_ci.records.secrets import Redactor
from tests.support.engine import LOCAL, in_docker
from tests.support.helpers import make_wheel
from tests.support.network import serving


@contextlib.contextmanager
def gate(address):
    """A port that answers 503 until `is_open`, and then leads to `address`."""

    def relay(source, sink):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                sink.sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while client := listener.accept()[0]:
                if is_open.is_set():
                    behind = socket.create_connection(address)
                    for ends in ((client, behind), (behind, client)):
                        threading.Thread(target=relay, args=ends, daemon=True).start()
                else:
                    with client:
                        client.recv(1 << 16)
                        client.sendall(b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        is_open = threading.Event()
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", is_open


@pytest.mark.slow
@pytest.mark.parametrize(("failures", "exists", "code"), [pytest.param(2, True, 0), (99, True, 3), (0, False, 1)])
def test_an_index_that_fails_is_asked_again_and_never_blamed_on_the_package(
    project, engine, tmp_path, failures, exists, code
):
    name = f"needed{uuid.uuid4().hex}"
    if exists:
        (tmp_path / name).mkdir()
        make_wheel(tmp_path / name, name, "1.0", {f"{name}.py": ""})
    assert project.configure({"local": LOCAL}).run(f"--engine {engine} --stage image", "local").code == 0
    with serving(tmp_path, failures) as index:
        settings = {"PIP_INDEX_URL": index.url, "PIP_EXTRA_INDEX_URL": index.url, "PIP_RETRIES": "0"}
        project.configure({"local": LOCAL}, requires=[name])
        done = project.run(f"--engine {engine} --stage install", "local", FA_CI_RETRY_SECONDS="0,0", **settings)
    assert done.code == code, done.output
    assert ("a download failed" in done.last_line) == (code == 3)


@pytest.mark.slow
@in_docker
def test_a_push_and_a_pull_outlast_a_registry_that_is_down(api, registry, monkeypatch, tiny_image):
    monkeypatch.setenv("FA_CI_RETRY_SECONDS", "0")
    with gate(registry.address) as (address, is_open):
        name = f"{address}/tiny:latest"
        tiny_image(name)
        for action in (api.push, api.pull):
            is_open.clear()
            log = Log(None, Redactor(), lambda text: "Trying again" in text and is_open.set())
            transfer(functools.partial(action, name), log, "move it")
            assert is_open.is_set()
            api.remove_image(name)
        is_open.clear()
        with pytest.raises(InfrastructureError, match="could not pull"):
            transfer(functools.partial(api.pull, name), Log(None, Redactor()), "pull")
