"""The Apptainer engine. The base image stays as it is, and the pin and the tools are layers in the cache."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fa_ci.engines import in_images
from fa_ci.engines.apptainer.session import ApptainerSession
from fa_ci.engines.base import Engine, Purpose
from fa_ci.environments import pip_settings, requirements
from fa_ci.environments.layers import Installer
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.errors import InfrastructureError, UsageError
from fa_ci.execution import failures, retrying
from fa_ci.execution.commands import Command, run_logged
from fa_ci.execution.host_session import HostSession
from fa_ci.execution.log import Log
from fa_ci.machine.gpus import Gpu, showing_only
from fa_ci.records.secrets import Redactor
from fa_ci.store.cache import COMPLETE, digest

_KIND = "apptainer"  # of the cache's entries that hold an image
_NOT_APPLIED = ("memory", "ulimits", "cap_add", "privileged")


class ApptainerEngine(Engine):
    def __init__(self, name: str, purpose: Purpose) -> None:
        super().__init__(name, purpose)
        if not shutil.which("apptainer"):
            raise InfrastructureError("apptainer is not on PATH. Load its module, or choose another --engine.")
        self._name = str(purpose.image or purpose.platform.image)
        self._file = (
            Path(self._name).absolute() if self._name.startswith(("/", ".")) or self._name.endswith(".sif") else None
        )
        if self._file and not self._file.exists():
            raise UsageError(f"there is no image at {self._file}.")

    def prepare(self, log: Log) -> PlatformEnv:
        cache = self.purpose.cache
        identity = digest(self._name, self._image(log).stat().st_mtime_ns)
        with cache.scratch() as scratch, self._session([cache.root], (), downloads=True, log=log) as session:
            installer = Installer(session, log, self.purpose.worker, scratch)
            return in_images.environment(installer, self.purpose, self._name, identity)

    @contextmanager
    def session(
        self, platform_env: PlatformEnv, folders: Sequence[Path], gpus: Sequence[Gpu] = (), *, downloads: bool = False
    ) -> Iterator[ApptainerSession]:
        with self._session(folders, gpus, downloads=downloads, log=Log(None, Redactor())) as session:
            yield session

    def describe(self) -> Iterator[str]:
        return in_images.describe(self.purpose.platform)

    def version(self) -> str:
        said = subprocess.run(["apptainer", "--version"], capture_output=True, text=True).stdout
        return said.strip().replace("apptainer version", "Apptainer")

    def unapplied(self, gpus: Sequence[Gpu]) -> list[str]:
        platform = self.purpose.platform
        names = [name for name in _NOT_APPLIED if getattr(platform.container, name) and (gpus or name == "memory")]
        return names if platform.network in (None, "host") else [*names, "network"]

    def needs_a_pull(self) -> bool:
        return not self._file and not (self.purpose.cache.root / _KIND / self._key / COMPLETE).exists()

    def disks(self) -> dict[Path, int]:
        return {self.purpose.cache.root: in_images.ROOM_FOR_IMAGES} if self.needs_a_pull() else {}

    @contextmanager
    def _session(
        self, folders: Sequence[Path], gpus: Sequence[Gpu], *, downloads: bool, log: Log
    ) -> Iterator[ApptainerSession]:
        worker = self.purpose.worker
        readable = {str(worker): worker}
        variables = in_images.variables(self.purpose.platform, gpus) | showing_only(gpus)
        variables["PIP_CONSTRAINT"] = ""  # NGC images constrain pip to their own Triton, which would undo the pin
        if gpus and gpus[0].vendor == "cuda":  # NGC's linker names a driver that only its entry point would provide
            variables["TRITON_LIBCUDA_PATH"] = "/.singularity.d/libs"
        if downloads:
            settings = pip_settings.for_container(requirements.torch_index())
            readable |= settings.mounts
            variables |= settings.variables
        with self.purpose.cache.scratch() as home, HostSession() as host:
            yield ApptainerSession(
                host=host,
                image=self._image(log),
                home=home,
                writable=folders,
                readable=readable,
                variables=variables,
                gpus=gpus,
            )

    @property
    def _key(self) -> str:
        changed = self._file and (self._file.stat().st_size, self._file.stat().st_mtime_ns)
        return digest(self._file or self._name, changed, _can_mount_a_file())

    def _image(self, log: Log) -> Path:
        """Return the SIF file. Where it cannot be mounted it is unpacked once, and not for each command."""
        if self._file and (self._file.is_dir() or _can_mount_a_file()):
            return self._file
        name, form = ("image.sif", []) if _can_mount_a_file() else ("image", ["--sandbox", "--fix-perms"])

        def fetch(folder: Path) -> None:
            with self.purpose.cache.scratch() as scratch, HostSession() as host:
                source = str(self._file or f"docker://{self._name}")
                # Its own cache would keep a second copy, which `prune` does not know.
                argv = ["apptainer", "build", "--disable-cache", *form, str(folder / name), source]
                command = Command(argv, scratch, {"APPTAINER_TMPDIR": str(scratch)})
                outcome = retrying.retry(lambda: run_logged(host, command, log), failures.is_transient, log)
            if outcome.code:
                raise InfrastructureError(f"Apptainer could not get {self._name}: {outcome.tail.strip()[-500:]}")

        return self.purpose.cache.ensure(_KIND, self._key, fetch) / name


def _can_mount_a_file() -> bool:
    return os.access("/dev/fuse", os.R_OK | os.W_OK)
