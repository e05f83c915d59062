"""The Podman engine."""

from collections.abc import Sequence
from pathlib import Path

from fa_ci.engines.base import Purpose
from fa_ci.engines.containers.engine import ContainerEngine, container_that_hands_back
from fa_ci.engines.in_images import ROOM_FOR_IMAGES
from fa_ci.engines.podman import program
from fa_ci.engines.podman.container import remove_orphans
from fa_ci.engines.podman.runtime import PodmanImages, PodmanRuntime
from fa_ci.machine.devices import Diagnosis
from fa_ci.machine.gpus import Gpu
from fa_ci.store.cache import IMAGES, Cache

_KIND = f"{IMAGES}-podman"
_CDI_FOLDERS = (Path("/etc/cdi"), Path("/var/run/cdi"))


class PodmanEngine(ContainerEngine):
    images_kind = _KIND

    def __init__(self, name: str, purpose: Purpose) -> None:
        program.require()
        super().__init__(name, purpose, PodmanRuntime(purpose.cache))

    def version(self) -> str:
        return f"Podman {program.ask('describe itself', 'info')['version']['Version']}"

    def examine_gpu_runtime(self, gpus: Sequence[Gpu]) -> Diagnosis:
        if not gpus or not self._platform.container.gpus:
            return super().examine_gpu_runtime(gpus)
        files = [file for folder in _CDI_FOLDERS for file in folder.glob("*") if file.is_file()]
        if all(any(str(gpu.uuid).encode() in file.read_bytes() for file in files) for gpu in gpus):
            return Diagnosis("ok", "CDI knows these GPUs")
        advice = "Run `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`"
        return Diagnosis("failed", f"Podman cannot hand out these GPUs, because no CDI file names them. {advice}")

    def disks(self) -> dict[Path, int]:
        return {Path(program.ask("describe itself", "info")["store"]["graphRoot"]): ROOM_FOR_IMAGES}

    @classmethod
    def remove_leftovers(cls, cache: Cache) -> None:
        remove_orphans(cache)

    @classmethod
    def hand_back(cls, folder: Path, cache: Cache) -> None:
        with container_that_hands_back(PodmanRuntime(cache), _KIND, folder, cache):
            pass

    @classmethod
    def stored_images(cls) -> PodmanImages:
        return PodmanImages()
