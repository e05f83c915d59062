"""The Docker engine: the platform's image, and containers of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fa_ci.config.platforms import Platform
from fa_ci.engines import pip_settings
from fa_ci.engines.base import Base
from fa_ci.engines.cache import Cache
from fa_ci.engines.docker import options
from fa_ci.engines.docker.container import Container, ContainerSpec
from fa_ci.engines.docker.images import Images
from fa_ci.engines.gpus import Gpu
from fa_ci.engines.log import Log


class DockerEngine:
    name = "docker"

    def __init__(
        self,
        api: Any,
        name: str,
        platform: Platform,
        cache: Cache,
        worker: Path,
        image: str | None = None,
    ) -> None:
        """`image` was built elsewhere, and takes the place of a build."""
        self._image = image
        self.api = api
        self._platform = platform
        self._cache = cache
        self._worker = worker
        self.images = Images(api, name, platform, cache, worker)

    def prepare(self, log: Log) -> Base:
        return self.images.adopt(self._image, log) if self._image else self.images.ensure(log)

    def session(
        self, base: Base, folders: Sequence[Path], gpus: Sequence[Gpu] = (), *, downloads: bool = False
    ) -> Container:
        return Container(self.api, self._spec(base, folders, gpus, downloads=downloads), self._cache)

    def _spec(self, base: Base, folders: Sequence[Path], gpus: Sequence[Gpu], *, downloads: bool) -> ContainerSpec:
        assert base.image_id
        readable = {str(self._worker): self._worker}
        variables = options.variables(self._platform, gpus)
        if self._platform.container.user not in ("root", "0"):
            variables |= {"HOME": "/tmp", "USER": "fa-ci"}  # a bare id has no home and no name
        if downloads:
            settings = pip_settings.for_container()
            readable |= settings.mounts
            variables |= settings.variables
        # The checkouts belong to the caller, not to the container's user.
        variables |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
        return ContainerSpec(
            base.image_id,  # by id: two builds can race for one tag
            self._platform.container.user,
            options.host_options(self._platform, gpus),
            {str(folder): folder for folder in folders},
            readable,
            variables,
        )
