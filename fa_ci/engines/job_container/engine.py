"""The engine of a runner that has none. The workflow starts the job in the platform's image, and fa-ci runs inside."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fa_ci.engines import in_images
from fa_ci.engines.base import Engine, Purpose
from fa_ci.environments.layers import Installer
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.errors import InfrastructureError
from fa_ci.execution.commands import Session
from fa_ci.execution.host_session import HostSession
from fa_ci.execution.log import Log
from fa_ci.machine.gpus import Gpu, showing_only

IMAGE_VARIABLE = "FA_CI_IMAGE"  # the workflow sets it on the container, to the image's name


class JobContainerEngine(Engine):
    def __init__(self, name: str, purpose: Purpose) -> None:
        super().__init__(name, purpose)
        self._image = str(purpose.image or purpose.platform.image)
        inside = os.environ.get(IMAGE_VARIABLE)
        if inside != self._image:
            where = (
                f"runs in {inside}" if inside else f"finds no {IMAGE_VARIABLE}, which names the image that it runs in"
            )
            raise InfrastructureError(f"the {name} engine has to run in {self._image}, and {where}.")
        os.environ.setdefault("GIT_CONFIG_SYSTEM", str(Path(__file__).with_name("trusting.gitconfig")))

    def prepare(self, log: Log) -> PlatformEnv:
        with self.purpose.cache.scratch() as scratch, HostSession() as session:
            installer = Installer(session, log, self.purpose.worker, scratch)
            return in_images.environment(installer, self.purpose, self._image, identity=self._image)

    @contextmanager
    def session(
        self, platform_env: PlatformEnv, folders: Sequence[Path], gpus: Sequence[Gpu] = (), *, downloads: bool = False
    ) -> Iterator[Session]:
        variables = in_images.variables(self.purpose.platform, gpus) | showing_only(gpus)
        with HostSession(variables) as session:
            in_images.start_as_its_entry_point_would(session, gpus)
            yield session

    def describe(self) -> Iterator[str]:
        return in_images.describe(self.purpose.platform)

    def version(self) -> str:
        return f"the job's own container, of {self._image}"
