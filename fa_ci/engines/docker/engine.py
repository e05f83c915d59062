"""The Docker engine."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fa_ci.engines.base import Purpose
from fa_ci.engines.containers.engine import ContainerEngine, container_that_hands_back
from fa_ci.engines.docker import client, sharing
from fa_ci.engines.docker.container import remove_orphans
from fa_ci.engines.docker.runtime import DockerRuntime
from fa_ci.engines.docker.stored_images import DockerImages
from fa_ci.engines.in_images import ROOM_FOR_IMAGES
from fa_ci.errors import InfrastructureError
from fa_ci.machine.devices import Diagnosis
from fa_ci.machine.gpus import Gpu
from fa_ci.store.cache import IMAGES, Cache


class DockerEngine(ContainerEngine):
    images_kind = IMAGES

    def __init__(self, name: str, purpose: Purpose) -> None:
        self._api = client.connect()
        super().__init__(name, purpose, DockerRuntime(self._api, purpose.cache))

    @classmethod
    def choose_cache(cls, cache: Cache) -> Path:
        return sharing.choose_cache(client.connect(), cache)

    def version(self) -> str:
        return f"Docker {self._version()['Version']}"

    def require_devices(self) -> None:
        parts = [each["Name"] for each in self._version().get("Components") or ()]
        if self._platform.container.gpus and any("Podman" in name for name in parts):
            raise InfrastructureError(
                "this Docker socket is Podman's, which would start the container with no GPU. Use --engine podman."
            )
        super().require_devices()

    def examine_gpu_runtime(self, gpus: Sequence[Gpu]) -> Diagnosis:
        if not gpus or not self._platform.container.gpus:
            return super().examine_gpu_runtime(gpus)
        # `--gpus` needs only one of the toolkit's hooks, and no registered runtime.
        has_hook = shutil.which("nvidia-container-runtime-hook") or shutil.which("nvidia-cdi-hook")
        if has_hook or "nvidia" in (self._info().get("Runtimes") or {}):
            return Diagnosis("ok", "the NVIDIA Container Toolkit is here")
        if sharing.may_differ(self._api):
            return Diagnosis("skipped", "the engine's own machine cannot be seen from here")
        advice = "Install nvidia-container-toolkit, and restart Docker"
        return Diagnosis("failed", f"Docker cannot hand out NVIDIA GPUs. {advice}")

    def disks(self) -> dict[Path, int]:
        store = Path(self._info().get("DockerRootDir") or "/")
        nearest_visible = next(each for each in (store, *store.parents) if os.path.exists(each))
        return {nearest_visible: ROOM_FOR_IMAGES}

    @classmethod
    def remove_leftovers(cls, cache: Cache) -> None:
        remove_orphans(client.connect(), cache)

    @classmethod
    def hand_back(cls, folder: Path, cache: Cache) -> None:
        with container_that_hands_back(DockerRuntime(client.connect(), cache), IMAGES, folder, cache):
            pass

    @classmethod
    def stored_images(cls) -> DockerImages:
        return DockerImages(client.connect())

    def _version(self) -> dict[str, Any]:
        with client.asking("give its version"):
            return self._api.version()

    def _info(self) -> dict[str, Any]:
        with client.asking("describe itself"):
            return self._api.info()
