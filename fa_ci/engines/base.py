"""What the rest of fa-ci may ask of an engine.

A container sees each mounted folder at the path that it has on the host, so no path is ever translated.
"""

import os
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Protocol

from fa_ci import engine_table
from fa_ci.config.platforms import Platform
from fa_ci.environments import worker_source
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.errors import InfrastructureError, UsageError
from fa_ci.execution.commands import Session
from fa_ci.execution.log import Log
from fa_ci.machine import devices
from fa_ci.machine.devices import Diagnosis
from fa_ci.machine.gpus import Gpu
from fa_ci.store.cache import CACHE_VARIABLE, Cache


@dataclass(frozen=True, kw_only=True)
class Purpose:
    """What an engine is opened for."""

    platform_name: str
    platform: Platform
    cache: Cache
    image: str | None = None  # an image that was built elsewhere, and takes the place of a build
    gpu_vendor: str | None = None  # torch must be built for this vendor's GPUs
    python: str | None = None  # on the host, no other Python will do

    @cached_property
    def worker(self) -> Path:
        """Return the folder that holds the worker's source. A dry run never asks, and so writes nothing."""
        return worker_source.stage(self.cache)


class StoredImages(Protocol):
    """The images that an engine holds, as `prune` needs them."""

    def size(self, name: str) -> int: ...

    def is_in_use(self, name: str) -> bool: ...

    def remove(self, name: str) -> bool:
        """Remove the image, and say whether it is gone."""
        ...


class Engine(ABC):
    """A place where commands can run. The constructor raises `InfrastructureError` if it is not available here."""

    images_kind: ClassVar[str | None] = None  # the kind of cache entry that records the name of each of its images

    def __init__(self, name: str, purpose: Purpose) -> None:
        self.name = name
        self.purpose = purpose

    @abstractmethod
    def prepare(self, log: Log) -> PlatformEnv:
        """Find or build the platform's environment."""

    @abstractmethod
    def session(
        self, platform_env: PlatformEnv, folders: Sequence[Path], gpus: Sequence[Gpu] = (), *, downloads: bool = False
    ) -> AbstractContextManager[Session]:
        """Open a session that can write `folders`. With `downloads`, it needs pip's settings and the proxies."""

    @abstractmethod
    def describe(self) -> Iterator[str]:
        """Say which image and Triton `prepare` would use, for a dry run."""

    @abstractmethod
    def version(self) -> str:
        """Name the engine and its version, for `doctor`."""

    @property
    def runs_images(self) -> bool:
        return engine_table.runs_images(self.name)

    @classmethod
    def choose_cache(cls, cache: Cache) -> Path:
        """Return the folder of a cache that its sessions can see. This is asked before any work."""
        return cache.root

    def unapplied(self, gpus: Sequence[Gpu]) -> list[str]:
        """Name the platform's settings that it cannot apply."""
        return []

    def needs_a_pull(self) -> bool:
        """Say whether `prepare` would first download the platform's base image."""
        return False

    def memory_limit(self) -> int | None:
        """Return the bytes that a session may use, if it has a limit of its own."""
        return None

    def require_devices(self) -> None:  # noqa: B027
        """Raise `InfrastructureError` if a session with a GPU could not start."""

    def examine_devices(self, gpus: Sequence[Gpu]) -> Diagnosis:
        return devices.examine(devices.of(gpus))

    def examine_gpu_runtime(self, gpus: Sequence[Gpu]) -> Diagnosis:
        return Diagnosis("skipped", "only a container on an NVIDIA GPU needs one")

    def disks(self) -> dict[Path, int]:
        """Return the folders beside the cache that it fills, each with the free bytes that are comfortable."""
        return {}

    def publish(self, repository: str, log: Log) -> str:
        """Push the platform's image, and return its name by digest."""
        raise UsageError(f"the {self.name} engine cannot push an image.")

    @classmethod  # noqa: B027
    def remove_leftovers(cls, cache: Cache) -> None:
        """Remove what runs that were killed have left in the engine."""

    @classmethod  # noqa: B027
    def hand_back(cls, folder: Path, cache: Cache) -> None:
        """Make the files that its sessions left in `folder` the caller's again."""

    @classmethod
    def stored_images(cls) -> StoredImages:
        """Return the images that it holds. An engine with an `images_kind` must have this."""
        raise NotImplementedError


def engine_class(name: str) -> type[Engine]:
    try:
        return pkgutil.resolve_name(engine_table.ENGINES[name].class_path)
    except ImportError as error:
        raise InfrastructureError(f"the {name} engine cannot be used: {error}. Install fa-ci with pip.") from None


def open_cache(name: str) -> Cache:
    """Return the cache that an engine can work with, and make it the cache of this process and its children."""
    cache = Cache()
    root = engine_class(name).choose_cache(cache)
    if root == cache.root:
        return cache
    os.environ[CACHE_VARIABLE] = str(root)
    return Cache()


def open_engine(name: str, purpose: Purpose) -> Engine:
    return engine_class(name)(name, purpose)
