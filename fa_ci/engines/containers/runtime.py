"""What the shared code needs of Docker or Podman."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from fa_ci.config.platforms import Platform
from fa_ci.execution.commands import Session
from fa_ci.execution.log import Log
from fa_ci.machine.gpus import Gpu

LABEL = "fa-ci"
CACHE_LABEL = "fa-ci.cache"
OWNER_LABEL = "fa-ci.owner"  # a scratch entry, which is held for as long as the container is wanted
# `cat` ends when its input closes, which it does however fa-ci ends. Then the container's other processes go (this
# shell or its init is 1 only if it has process ids of its own), and all files pass to their folder's owner: the caller.
MAIN = (
    "echo ready; cat; if [ $$ = 1 ] || [ $PPID = 1 ]; then kill -9 -1; fi; "
    'for folder; do chown -hR --reference="$folder" "$folder"; done'
)
HAND_BACK_SECONDS = 300


@dataclass(frozen=True)
class ContainerSpec:
    image: str
    user: str
    options: Any  # in the runtime's own terms
    writable: Mapping[str, Path] = field(default_factory=dict)  # by their path in the container
    readable: Mapping[str, Path] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)  # given to each command, so `inspect` shows none


@dataclass(frozen=True, kw_only=True)
class Build:
    """A build of an image, which needs no network."""

    context: Path
    dockerfile: str
    tag: str
    arguments: Mapping[str, str]
    labels: Mapping[str, str]


class Runtime(Protocol):
    offline: Any  # the options of a container that needs nothing

    def options(self, platform: Platform, gpus: Sequence[Gpu], groups: Sequence[str] = ()) -> Any:
        """Return a container's options. With no `gpus`, all that exists to reach a GPU is left out."""
        ...

    def container(self, spec: ContainerSpec) -> AbstractContextManager[Session]: ...

    def image_id(self, name: str) -> str | None: ...

    def labels(self, image: str) -> Mapping[str, str]: ...

    def pull(self, name: str, log: Log) -> None: ...

    def build(self, build: Build, log: Log) -> str:
        """Return the new image's id."""
        ...

    def push(self, image: str, repository: str, tag: str, log: Log) -> str:
        """Return the image's name by digest."""
        ...

    def remote_digest(self, name: str) -> str | None:
        """Return the digest that the registry has. If it will not say, the pull or push that follows tells why."""
        ...
