"""Libraries that fa-ci puts beside an environment for its own use. The package never sees them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from fa_ci.environments.layers import Installer
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.store.cache import Cache

LLVMLITE = "0.50.0"  # with LLVM 22, which reads the IR of every Triton from 3.0


@dataclass(frozen=True)
class Additions:
    cache: Cache
    base: PlatformEnv
    open_installer: Callable[[Path], AbstractContextManager[Installer]]  # one that can write to this folder

    def llvmlite(self) -> Path | None:
        """Return the folder that holds it, or None if the environment has that very release itself."""
        own = self.base.survey.find("llvmlite")
        if own and own.version == LLVMLITE:
            return None

        def install(folder: Path) -> None:
            arguments = ["install", "--no-deps", "--only-binary", ":all:", "--target", str(folder)]
            with self.open_installer(folder) as installer:
                action = "install llvmlite, which runs the code that Triton generates"
                installer.pip(self.base.env, [*arguments, f"llvmlite=={LLVMLITE}"], action)

        return self.cache.ensure("triton", f"llvmlite-{LLVMLITE}-{self.base.survey.abi}", install)

    def triton(self, release: str) -> Path:
        """Return a folder for `PYTHONPATH`."""

        def install(folder: Path) -> None:
            with self.open_installer(folder) as installer:
                installer.install_triton(self.base.env, release, "--target", str(folder))

        return self.cache.ensure("triton", f"{release}-{self.base.survey.abi}", install)
