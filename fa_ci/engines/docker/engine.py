"""The Docker engine: the platform's image, and containers of it."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fa_ci.config.fields import in_bytes
from fa_ci.engines.base import Engine, Purpose
from fa_ci.engines.docker import client, options
from fa_ci.engines.docker.container import Container, ContainerSpec, remove_orphans
from fa_ci.engines.docker.images import Images
from fa_ci.engines.docker.stored_images import DockerImages
from fa_ci.environments import pip_settings
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.execution.log import Log
from fa_ci.machine import devices
from fa_ci.machine.devices import Diagnosis
from fa_ci.machine.gpus import Gpu
from fa_ci.store.cache import IMAGES, Cache

_COMFORTABLE_BYTES = 80 << 30  # a vendor's image takes tens of gigabytes


class DockerEngine(Engine):
    images_kind = IMAGES

    def __init__(self, name: str, purpose: Purpose) -> None:
        super().__init__(name, purpose)
        self._api = client.connect()
        self._platform = purpose.platform
        self._worker = purpose.worker
        self._images = Images(self._api, purpose.platform_name, purpose.platform, purpose.cache, purpose.worker)

    def prepare(self, log: Log) -> PlatformEnv:
        if self.purpose.image:
            return self._images.adopt(self.purpose.image, log)
        return self._images.ensure(log)

    def session(
        self, platform_env: PlatformEnv, folders: Sequence[Path], gpus: Sequence[Gpu] = (), *, downloads: bool = False
    ) -> Container:
        return Container(self._api, self._spec(platform_env, folders, gpus, downloads=downloads), self.purpose.cache)

    def describe(self) -> Iterator[str]:
        yield f"base image: {self._platform.image}"
        yield f"Triton: {self._platform.triton.in_full}"

    def version(self) -> str:
        with client.asking("give its version"):
            return f"Docker {self._api.version()['Version']}"

    def needs_a_pull(self) -> bool:
        return client.image_id(self._api, str(self._platform.image)) is None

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

    def examine_gpu_runtime(self, gpus: Sequence[Gpu]) -> Diagnosis:
        if not gpus or not self._platform.container.gpus:
            return super().examine_gpu_runtime(gpus)
        # `--gpus` needs only one of the toolkit's hooks, and no registered runtime.
        has_hook = shutil.which("nvidia-container-runtime-hook") or shutil.which("nvidia-cdi-hook")
        if has_hook or "nvidia" in (self._info().get("Runtimes") or {}):
            return Diagnosis("ok", "the NVIDIA Container Toolkit is here")
        advice = "Install nvidia-container-toolkit, and restart Docker"
        return Diagnosis("failed", f"Docker cannot hand out NVIDIA GPUs. {advice}")

    def disks(self) -> dict[Path, int]:
        store = Path(self._info().get("DockerRootDir") or "/")
        nearest_visible = next(each for each in (store, *store.parents) if os.path.exists(each))
        return {nearest_visible: _COMFORTABLE_BYTES}

    def publish(self, repository: str, log: Log) -> str:
        return self._images.publish(repository, log)

    @classmethod
    def remove_leftovers(cls, cache: Cache) -> None:
        remove_orphans(client.connect(), cache)

    @classmethod
    def hand_back(cls, folder: Path, cache: Cache) -> None:
        """Any container does that as it ends, so one is started in one of this cache's images."""
        api = client.connect()
        for record in (cache.root / IMAGES).glob("*"):
            if image := record.suffix != ".lock" and client.image_id(api, record.read_text()):
                spec = ContainerSpec(
                    image=image, user="0", options={"network_mode": "none"}, writable={"/folder": folder}
                )
                with Container(api, spec, cache):
                    return

    @classmethod
    def stored_images(cls) -> DockerImages:
        return DockerImages(client.connect())

    def _info(self) -> dict[str, Any]:
        with client.asking("describe itself"):
            return self._api.info()

    def _spec(
        self, platform_env: PlatformEnv, folders: Sequence[Path], gpus: Sequence[Gpu], *, downloads: bool
    ) -> ContainerSpec:
        assert platform_env.image_id
        readable = {str(self._worker): self._worker}
        variables = options.variables(self._platform, gpus)
        host_options = options.host_options(self._platform, gpus)
        if self._platform.container.user not in ("root", "0"):
            # The folders stay the caller's, and the container's user reaches them as a member of their group.
            groups = {str(_open_to_its_group(folder)) for folder in (*folders, self._worker)}
            host_options["group_add"] = sorted({*host_options.get("group_add", ()), *groups})
            variables |= {"HOME": "/tmp", "USER": "fa-ci"}  # a bare id has no home and no name
        if downloads:
            settings = pip_settings.for_container()
            readable |= settings.mounts
            variables |= settings.variables
        # The checkouts belong to the caller, not to the container's user.
        variables |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
        return ContainerSpec(
            image=platform_env.image_id,  # by id, because two builds can race for one tag
            user=self._platform.container.user,
            options=host_options,
            writable={str(folder): folder for folder in folders},
            readable=readable,
            variables=variables,
        )


def _open_to_its_group(folder: Path) -> int:
    """Give the folder's group what its owner may do in it, and return that group."""
    for parent, _, files in os.walk(folder):
        for path in (parent, *(os.path.join(parent, name) for name in files)):
            with suppress(OSError):  # another run's container is using it
                mode = os.lstat(path).st_mode
                if not stat.S_ISLNK(mode):
                    os.chmod(path, stat.S_IMODE(mode) | (mode & stat.S_IRWXU) >> 3)
    return folder.stat().st_gid
