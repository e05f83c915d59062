"""The host engine: cached Python environments on top of a torch that is already here, with no daemon."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from fa_ci.engines.base import Engine, Purpose
from fa_ci.environments import triton_needs, triton_wheels
from fa_ci.environments.layered import Layered
from fa_ci.environments.layers import Installer
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.environments.triton_needs import Release
from fa_ci.errors import InfrastructureError, UsageError
from fa_ci.execution.commands import Session
from fa_ci.execution.host_session import HostSession
from fa_ci.execution.log import Log
from fa_ci.machine.gpus import Gpu, showing_only
from fa_ci.records.survey import Survey

PYTHON_VARIABLE = "FA_CI_PYTHON"


class HostEngine(Engine):
    def __init__(self, name: str, purpose: Purpose) -> None:
        super().__init__(name, purpose)
        self._platform = platform = purpose.platform
        self._cache = purpose.cache
        self._python = purpose.python or os.environ.get(PYTHON_VARIABLE)
        self._native = platform.vendor == "native"
        pin = platform.triton
        self._release = (None if pin.is_images_own else pin.release) or pin.stand_in
        # Layers see the caller's PYTHONPATH last of all, so that it can supply torch and shadow nothing.
        folders = filter(os.path.isdir, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        self._python_path = os.pathsep.join(map(os.path.abspath, folders))

    def session(
        self, platform_env: PlatformEnv, folders: Sequence[Path], gpus: Sequence[Gpu] = (), *, downloads: bool = False
    ) -> AbstractContextManager[Session]:
        return HostSession(showing_only(gpus))

    def describe(self) -> Iterator[str]:
        image, pin = self._platform.image, self._platform.triton
        if image:
            yield f"base image: {image} (not used by the host engine)"
        if pin.stand_in and (pin.commit or pin.is_images_own):
            yield f"Triton: {pin.stand_in}, a stand-in for {pin.in_full}"
        else:
            yield f"Triton: {'as installed here' if pin.is_images_own else pin.in_full}"

    def version(self) -> str:
        return "the host's Python"

    def prepare(self, log: Log) -> PlatformEnv:
        pin = self._platform.triton
        with self._cache.scratch() as scratch, HostSession() as session:
            installer = Installer(session, log, self.purpose.worker, scratch)
            found = self._find_python(installer)
            log.line(f"Python {found.python} at {found.executable}, with {found.torch or 'no torch'}")
            if not (self._native or self._release or pin.commit or found.triton):
                raise UsageError(
                    "the platform uses its image's own Triton, and the host has none. "
                    "Write `triton: {release: image, stand_in: VERSION}`, or pass --triton."
                )
            layered = Layered(
                platform=self._platform,
                cache=self._cache,
                installer=installer,
                found=found,
                release=self._release,
                commit=None if self._release else triton_wheels.resolve(pin, self._cache, log),
                python_path=self._python_path,
            )
            is_a_stand_in = pin.stand_in and self._release != pin.release
            return layered.ensure(stands_in_for=str(pin) if is_a_stand_in else None)

    def _find_python(self, installer: Installer) -> Survey:
        """Return the first Python that suits the pin and has a suitable torch, or else the first that suits the pin."""
        pythons = triton_needs.of(self._release).pythons if self._release else None
        usable, others = [], []
        for python in self._candidates(pythons):
            survey = installer.survey(python, {"PYTHONPATH": self._python_path})
            if survey and self._release and not triton_needs.has_wheels(self._release, survey.python):
                others.append(survey)
            elif survey:
                if survey.torch and self.purpose.gpu_vendor in (None, survey.torch_vendor):
                    return survey
                usable.append(survey)
        if not usable and others and self._stand_in_for(others[0].python):
            usable = others[:1]
        if not usable:
            where = f"{self._python} is not" if self._python else "no Python on PATH is"
            versions = "3.10 or later"
            if pythons:
                oldest, newest = (triton_needs.in_words(max(each, (3, 10))) for each in pythons)
                versions = f"{oldest} to {newest}, as Triton {self._release} needs"
            raise InfrastructureError(f"{where} a Python {versions}. Set {PYTHON_VARIABLE} to one.")
        if self._native and not self._python and not any(survey.torch for survey in usable):
            raise InfrastructureError(
                f"`native` installs nothing, and no Python on PATH has torch. Install it, or set {PYTHON_VARIABLE}."
            )
        # A torch for another device is of use only where none may be installed.
        return min(usable, key=lambda survey: (survey.torch is None) == self._native)

    def _stand_in_for(self, python: str) -> bool:
        """If the stand-in has no wheel for this Python, take the nearest release that has. A pin is never moved."""
        pin = self._platform.triton
        if not self._release or self._release != pin.stand_in or pin.stand_in == pin.release:
            return False
        nearest = triton_needs.nearest_with_wheels(self._release, python)
        self._release = nearest or self._release
        return nearest is not None

    def _candidates(self, pythons: tuple[Release, Release] | None) -> list[str]:
        if self._python:
            return [self._python]
        names = [shutil.which("python") or "python3"]
        if pythons and not pythons[0] <= sys.version_info[:2] <= pythons[1]:
            names += [f"python3.{minor}" for minor in range(20, 9, -1) if pythons[0] <= (3, minor) <= pythons[1]]
        return list(dict.fromkeys([sys.executable, *filter(None, map(shutil.which, names))]))
