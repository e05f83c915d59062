"""Builds a Triton commit once, into a wheel that outlives the downloads that its build needed."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fa_ci.config.platforms import TritonPin
from fa_ci.environments.layers import Installer
from fa_ci.environments.python_env import PyEnv
from fa_ci.errors import InfrastructureError, UnusableTritonError
from fa_ci.execution import failures
from fa_ci.execution.log import Log
from fa_ci.machine import capacity
from fa_ci.sources import git
from fa_ci.store.cache import Cache, digest, remove

# The first host has refused every request since August 2024.
_OLD_LLVM_HOST = "tritonlang.blob.core.windows.net/llvm-builds/"
_NEW_LLVM_HOST = "oaitriton.blob.core.windows.net/public/llvm-builds/"
_BYTES_PER_JOB = 3 << 30


@dataclass(frozen=True)
class Wheel:
    path: Path

    @property
    def version(self) -> str:
        return self.path.name.split("-")[1]


def resolve(pin: TritonPin, cache: Cache, log: Log) -> str | None:
    """Return the full id of the pinned commit, if the pin is one."""
    if pin.commit is None or git.FULL_ID.fullmatch(pin.commit):
        return pin.commit
    return git.Repository(pin.repository, cache, log).resolve(pin.commit)


def downloads(cache: Cache) -> Path:
    """Return the folder of Triton's homes, where its builds keep LLVM and NVIDIA's tools."""
    return cache.shared("triton-downloads", "homes")


def home_for(checkout: Path, cache: Cache) -> Path:
    """Commits share a home only if they want the same tools. A build deletes another's LLVM, and takes any ptxas."""
    wishes = sorted([*checkout.glob("cmake/llvm-*"), *checkout.glob("cmake/nvidia-toolchain-version*")])
    home = downloads(cache) / digest([file.read_bytes() for file in wishes if file.is_file()])
    home.mkdir(exist_ok=True)
    return home


def wheel(
    repository: str,
    commit: str,
    abi: str,
    installer: Installer,
    env: PyEnv,
    cache: Cache,
    *,
    toolchain: Path | None = None,
) -> Wheel:
    """Return the wheel of a commit, built first if need be.

    `toolchain` is a script that installs a compiler. Only a throw-away container is given one.
    """

    def build(folder: Path) -> None:
        checkout = installer.scratch / "triton"
        source = git.Repository(repository, cache, installer.log)
        source.check_out(source.resolve(commit), checkout, submodules=True)
        project = _project_folder(checkout, commit)
        if toolchain and (checkout / "CMakeLists.txt").exists():
            outcome = installer.run(env, ["sh", str(toolchain)])
            if outcome.code:
                raise failures.explain("install a C++ compiler to build Triton with", outcome, InfrastructureError)
        built = installer.scratch / "wheel"
        home = home_for(checkout, cache)
        with FileLock(home.with_suffix(".lock")):  # else one build could take what another has half unpacked
            outcome = installer.run(
                env,
                [env.python, "-m", "pip", "wheel", "--verbose", "--no-deps", "--wheel-dir", str(built), str(project)],
                PIP_CONSTRAINT=installer.constrain(()),
                MAX_JOBS=os.environ.get("MAX_JOBS") or str(capacity.jobs(_BYTES_PER_JOB)),
                TRITON_HOME=str(home),
                CMAKE_POLICY_VERSION_MINIMUM="3.5",  # CMake 4 refuses the dependencies of older commits otherwise
            )
        if outcome.code and re.search(r"HTTP Error (404|409|410)", outcome.tail):
            raise UnusableTritonError(
                f"cannot build Triton at {commit[:12]}: a download that it needs, such as its LLVM, was withdrawn. "
                "Pin a nearby commit."
            )
        if outcome.code:
            raise failures.explain(f"build Triton at {commit[:12]}", outcome, UnusableTritonError)
        for file in built.glob("*.whl"):
            shutil.copyfile(file, folder / file.name)
        remove(checkout)
        remove(built)

    return Wheel(next(cache.ensure("triton-wheels", f"{commit}-{abi}", build).glob("*.whl")))


def _project_folder(checkout: Path, commit: str) -> Path:
    """Find the folder to build. `setup.py` is in `python/` up to Triton 3.3, and at the root from 3.4."""
    for folder in (checkout, checkout / "python"):
        setup = folder / "setup.py"
        if setup.exists():
            text = setup.read_text(encoding="utf-8")
            if _OLD_LLVM_HOST in text:
                setup.write_text(text.replace(_OLD_LLVM_HOST, _NEW_LLVM_HOST), encoding="utf-8")
            return folder
    project = checkout / "pyproject.toml"
    if project.exists() and re.search(r"^\[project\]", project.read_text(encoding="utf-8"), re.MULTILINE):
        return checkout
    raise UnusableTritonError(
        f"commit {commit[:12]} has neither setup.py nor python/setup.py. Is the repository Triton's?"
    )
