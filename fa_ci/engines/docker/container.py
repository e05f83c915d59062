"""One container as a session. It lives only as long as fa-ci holds its standard input."""

import codecs
import contextlib
import functools
import signal
import time
from collections.abc import Callable, Mapping
from typing import Any

import docker
import requests
from docker.types import Mount

from fa_ci.engines.containers.runtime import CACHE_LABEL, HAND_BACK_SECONDS, LABEL, MAIN, OWNER_LABEL, ContainerSpec
from fa_ci.engines.docker import terminal
from fa_ci.engines.docker.client import asking
from fa_ci.errors import InfrastructureError
from fa_ci.execution.commands import Command, Outcome
from fa_ci.store import clean_up_process
from fa_ci.store.cache import SCRATCH, Cache
from fa_ci.store.leases import Stamp


def create(api: Any, spec: ContainerSpec, labels: Mapping[str, str] = {}) -> str:
    mounts = [
        Mount(inside, str(folder), type="bind", read_only=inside not in spec.writable)
        for inside, folder in {**spec.readable, **spec.writable}.items()
    ]
    with asking("create a container"):
        options = dict(spec.options)
        variables = options.pop("environment", None)
        if "name=selinux" in _security_options(api):  # it would deny the mounts
            options["security_opt"] = [*options.get("security_opt", ()), "label=disable"]
        host = api.create_host_config(auto_remove=True, init=True, mounts=mounts, **options)
        return api.create_container(
            spec.image,
            entrypoint=["sh", "-c", MAIN, "sh"],
            command=list(spec.writable),
            environment=variables,
            stdin_open=True,
            detach=False,
            user="0",
            host_config=host,
            labels={LABEL: "container", **labels},
            use_config_proxy=False,
        )["Id"]


@functools.cache
def _security_options(api: Any) -> list[str]:
    return api.info().get("SecurityOptions") or []


def remove_orphans(api: Any, cache: Cache) -> None:
    """Remove the containers of killed runs.

    A fa-ci that is killed between creating a container and starting it leaves one that never ends by itself.
    """
    with asking("remove the containers of killed runs"):
        for each in api.containers(all=True, filters={"label": f"{CACHE_LABEL}={cache.identity}"}):
            owner = Stamp(cache.root, SCRATCH, each["Labels"].get(OWNER_LABEL, ""))
            with owner.alone() as is_free, contextlib.suppress(docker.errors.APIError):  # it was going already
                if is_free or not owner.file.exists():
                    if each["State"] == "running":
                        with contextlib.suppress(requests.RequestException):
                            api.wait(each["Id"], timeout=10)
                    api.remove_container(each["Id"], force=True)


class Container:
    def __init__(self, api: Any, spec: ContainerSpec, cache: Cache) -> None:
        self._api = api
        self._spec = spec
        self._cache = cache
        self._id = ""
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Container":
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._remove_strays)
            owner = cleanup.enter_context(self._cache.scratch())
            clean_up_process.include_engine(self._cache.root, "docker")
            self._id = create(self._api, self._spec, {CACHE_LABEL: self._cache.identity, OWNER_LABEL: owner.name})
            cleanup.callback(self._remove)
            with asking("start a container"):
                lifeline = self._api.attach_socket(self._id, params={"stdin": 1, "stream": 1})
                cleanup.callback(terminal.close, lifeline)
                self._api.start(self._id)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run(self, command: Command, output: Callable[[str], None]) -> Outcome:
        decoder, start = codecs.getincrementaldecoder("utf-8")("replace"), time.time()
        with asking("run a command"):
            execution = self._create_exec(command)
            with contextlib.closing(self._api.exec_start(execution, stream=True)) as stream:
                for chunk in stream:
                    output(decoder.decode(chunk))
            output(decoder.decode(b"", final=True))
            code = self._exit_code(execution)
            return Outcome(code, out_of_memory=bool(code) and self._ran_out_of_memory(start, code))

    def interact(self, command: Command) -> int:
        with asking("open a shell"):
            execution = self._create_exec(command, stdin=True, tty=terminal.is_interactive())
            terminal.attach(self._api, execution)
            return self._exit_code(execution)

    def _create_exec(self, command: Command, **options: Any) -> str:
        variables = {**self._spec.variables, **command.env}
        created = self._api.exec_create(
            self._id,
            list(command.argv),
            environment=variables,
            user=self._spec.user,
            workdir=str(command.cwd),
            **options,
        )
        return created["Id"]

    def _exit_code(self, execution: str) -> int:
        """Ask how a command ended. When the engine or the container stops, its output ends as if all were well."""
        for _ in range(200):
            state = self._api.exec_inspect(execution)
            if not state["Running"]:
                break
            time.sleep(0.025)
        code = state["ExitCode"]
        if code is None or (code and not self._is_running()):
            raise InfrastructureError("the container stopped in mid-run. Was Docker restarted?")
        return code

    def _is_running(self) -> bool:
        return bool(self._api.containers(filters={"id": self._id, "status": "running"}, quiet=True))

    def _ran_out_of_memory(self, since: float, code: int) -> bool:
        """Say whether the kernel killed a process for lack of memory.

        `OOMKilled` stays false while the container runs. Only an event tells, and it can come late.
        """
        until = time.time()
        if code == 128 + signal.SIGKILL:
            until += 0.5
        filters = {"container": self._id, "event": "oom"}
        with contextlib.closing(self._api.events(f"{since:.6f}", f"{until:.6f}", filters, decode=True)) as events:
            return any(events)

    def _remove(self) -> None:
        with contextlib.suppress(InfrastructureError), asking("wait for a container"):
            self._api.wait(self._id, timeout=HAND_BACK_SECONDS)
        with contextlib.suppress(InfrastructureError), asking("remove a container"):
            self._api.remove_container(self._id, force=True)

    def _remove_strays(self) -> None:
        """Remove the containers that nobody holds. That includes this one, if a signal came before its id did."""
        with contextlib.suppress(InfrastructureError):
            remove_orphans(self._api, self._cache)
