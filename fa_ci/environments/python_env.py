"""A Python environment, and the one that a platform provides."""

from dataclasses import dataclass
from pathlib import Path

from fa_ci.records.survey import Survey
from fa_ci.records.targets import CompiledCode
from fa_ci.records.variables import LLVMLITE_VARIABLE


@dataclass(frozen=True)
class PyEnv:
    """A Python environment: an engine's own, or a layer on top of another."""

    key: str
    python: str
    path: str
    folders: tuple[Path, ...] = ()  # the cache entries that it is made of

    @property
    def variables(self) -> dict[str, str]:
        return {"PATH": self.path, "PYTHONPATH": ""}


@dataclass(frozen=True)
class PlatformEnv:
    """What the image stage leaves: torch, the pinned Triton and pytest, with no package yet."""

    env: PyEnv
    survey: Survey
    image_id: str | None = None
    image_tag: str | None = None
    triton_commit: str | None = None
    stands_in_for: str | None = None
    built: bool = False
    compiled_code: CompiledCode = "unused"
    llvmlite: Path | None = None  # the folder that fa-ci has put it in

    @property
    def variables_for_compiled_code(self) -> dict[str, str]:
        own = self.survey.find("llvmlite")
        folder = self.llvmlite or (own.site if own else "")
        return {} if self.compiled_code == "unused" else {LLVMLITE_VARIABLE: str(folder)}
