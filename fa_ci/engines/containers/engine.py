"""An engine that builds the platform's image, and runs containers of it."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from fa_ci.config.fields import in_bytes
from fa_ci.engines import in_images
from fa_ci.engines.base import Engine, Purpose
from fa_ci.engines.containers.images import Images
from fa_ci.engines.containers.runtime import ContainerSpec, Runtime
from fa_ci.environments import pip_settings
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.errors import UsageError
from fa_ci.execution.commands import Session
from fa_ci.execution.log import Log
from fa_ci.machine import devices
from fa_ci.machine.devices import Diagnosis
from fa_ci.machine.gpus import Gpu
from fa_ci.store.cache import Cache


class ContainerEngine(Engine):
    def __init__(self, name: str, purpose: Purpose, runtime: Runtime) -> None:
        super().__init__(name, purpose)
        if purpose.platform.has_an_image_file:
            raise UsageError(f"{purpose.platform.image} is a file, which only `--engine apptainer` can run.")
        self._runtime = runtime
        self._platform = purpose.platform
        self._images = Images(runtime, str(self.images_kind), purpose)

    def prepare(self, log: Log) -> PlatformEnv:
        if self.purpose.image:
            return self._images.adopt(self.purpose.image, log)
        return self._images.ensure(log)

    @contextmanager
    def session(
        self, platform_env: PlatformEnv, folders: Sequence[Path], gpus: Sequence[Gpu] = (), *, downloads: bool = False
    ) -> Iterator[Session]:
        with self._runtime.container(self._spec(platform_env, folders, gpus, downloads=downloads)) as container:
            in_images.start_as_its_entry_point_would(container, gpus)
            yield container

    def describe(self) -> Iterator[str]:
        return in_images.describe(self._platform)

    def needs_a_pull(self) -> bool:
        return self._runtime.image_id(str(self._platform.image)) is None

    def memory_limit(self) -> int | None:
        limit = self._platform.container.memory
        return in_bytes(limit) if limit else None

    def require_devices(self) -> None:
        devices.require(self._platform.container.devices)

    def examine_devices(self, gpus: Sequence[Gpu]) -> Diagnosis:
        """Check only that they exist, because the container is given their groups."""
        self.require_devices()
        if paths := self._platform.container.devices:
            return Diagnosis("ok", ", ".join(paths))
        return Diagnosis("skipped", "the platform names none")

    def publish(self, repository: str, log: Log) -> str:
        return self._images.publish(repository, log)

    def _spec(
        self, platform_env: PlatformEnv, folders: Sequence[Path], gpus: Sequence[Gpu], *, downloads: bool
    ) -> ContainerSpec:
        assert platform_env.image_id
        worker = self.purpose.worker
        readable = {str(worker): worker}
        variables, groups = in_images.variables(self._platform, gpus), set()
        if self._platform.container.user not in ("root", "0"):
            # The folders stay the caller's, and the container's user reaches them as a member of their group.
            groups = {str(_open_to_its_group(folder)) for folder in (*folders, worker)}
            variables |= {"HOME": "/tmp", "USER": "fa-ci"}  # a bare id has no home and no name
        if downloads:
            settings = pip_settings.for_container()
            readable |= settings.mounts
            variables |= settings.variables
        return ContainerSpec(
            image=platform_env.image_id,  # by id, because two builds can race for one tag
            user=self._platform.container.user,
            options=self._runtime.options(self._platform, gpus, sorted(groups)),
            writable={str(folder): folder for folder in folders},
            readable=readable,
            variables=variables,
        )


def container_that_hands_back(
    runtime: Runtime, kind: str, folder: Path, cache: Cache
) -> AbstractContextManager[object]:
    """Any container gives the caller its files as it ends, so any of this cache's images will do."""
    for record in (cache.root / kind).glob("*"):
        if image := record.suffix != ".lock" and runtime.image_id(record.read_text()):
            spec = ContainerSpec(image=image, user="0", options=runtime.offline, writable={"/folder": folder})
            return runtime.container(spec)
    return nullcontext()


def _open_to_its_group(folder: Path) -> int:
    """Give the folder's group what its owner may do in it, and return that group."""
    for parent, _, files in os.walk(folder):
        for path in (parent, *(os.path.join(parent, name) for name in files)):
            with suppress(OSError):  # another run's container is using it
                mode = os.lstat(path).st_mode
                if not stat.S_ISLNK(mode):
                    os.chmod(path, stat.S_IMODE(mode) | (mode & stat.S_IRWXU) >> 3)
    return folder.stat().st_gid
