"""One container as a session. It lives only as long as fa-ci holds its standard input."""

import codecs
import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docker.types import Mount

from fa_ci.engines.base import Command, Outcome
from fa_ci.engines.docker import terminal
from fa_ci.engines.docker.client import asking
from fa_ci.errors import InfrastructureError

LABEL = "fa-ci"


@dataclass(frozen=True)
class ContainerSpec:
    image: str
    user: str
    options: Mapping[str, Any]
    writable: Mapping[str, Path] = field(default_factory=dict)  # by their path in the container
    readable: Mapping[str, Path] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)  # given to each command, so `inspect` shows none


def create(api: Any, spec: ContainerSpec) -> str:
    mounts = [
        Mount(inside, str(folder), type="bind", read_only=inside not in spec.writable)
        for inside, folder in {**spec.readable, **spec.writable}.items()
    ]
    with asking("create a container"):
        host = api.create_host_config(auto_remove=True, init=True, mounts=mounts, **spec.options)
        # `cat` ends when its input closes, which it does however fa-ci ends.
        return api.create_container(
            spec.image,
            entrypoint=["cat"],
            command=[],
            stdin_open=True,
            detach=False,
            user=spec.user,
            host_config=host,
            labels={LABEL: "container"},
            use_config_proxy=False,
        )["Id"]


class Container:
    def __init__(self, api: Any, spec: ContainerSpec) -> None:
        self._api = api
        self._spec = spec
        self._id = ""
        self._lifeline: Any = None

    def __enter__(self) -> "Container":
        self._id = create(self._api, self._spec)
        try:
            with asking("start a container"):
                self._lifeline = self._api.attach_socket(self._id, params={"stdin": 1, "stream": 1})
                self._api.start(self._id)
        except BaseException:
            self._remove()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with contextlib.suppress(InfrastructureError):
                self._hand_back(list(self._spec.writable))
        finally:
            self._remove()

    def run(self, command: Command, output: Callable[[str], None]) -> Outcome:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with asking("run a command"):
            execution = self._create_exec(command)
            with contextlib.closing(self._api.exec_start(execution, stream=True)) as stream:
                for chunk in stream:
                    output(decoder.decode(chunk))
            output(decoder.decode(b"", final=True))
            return Outcome(self._exit_code(execution))

    def interact(self, command: Command) -> int:
        with asking("open a shell"):
            execution = self._create_exec(command, stdin=True, tty=terminal.is_interactive())
            terminal.attach(self._api, execution)
            return self._exit_code(execution)

    def _create_exec(self, command: Command, **options: Any) -> str:
        variables = {**self._spec.variables, **command.env}
        created = self._api.exec_create(
            self._id, list(command.argv), environment=variables, workdir=str(command.cwd), **options
        )
        return created["Id"]

    def _exit_code(self, execution: str) -> int:
        """When the engine or the container stops, the stream ends as if all were well. So ask."""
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

    def _hand_back(self, folders: Sequence[str]) -> None:
        """Gives all files to their folder's owner: the caller, under whichever id the container sees."""
        script = 'for folder; do chown -hR --reference="$folder" "$folder"; done'
        with asking("hand files back"):
            self._api.exec_start(self._create_exec(Command(["sh", "-c", script, "sh", *folders], Path("/")), user="0"))

    def _remove(self) -> None:
        with contextlib.suppress(InfrastructureError), asking("remove a container"):
            self._api.remove_container(self._id, force=True)
        if self._lifeline:
            terminal.close(self._lifeline)
