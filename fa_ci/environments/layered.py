"""A platform's environment as cached layers on a Python that is already there, and that stays as it is."""

from dataclasses import dataclass
from pathlib import Path

from fa_ci.config.platforms import Platform
from fa_ci.environments import moving_targets, requirements, triton_wheels
from fa_ci.environments.layers import LAYOUT, Installer, layer
from fa_ci.environments.python_env import PlatformEnv, PyEnv
from fa_ci.errors import InfrastructureError
from fa_ci.records.survey import Survey
from fa_ci.store.cache import Cache, digest


@dataclass(frozen=True, kw_only=True)
class Layered:
    platform: Platform
    cache: Cache
    installer: Installer
    found: Survey  # of that Python
    release: str | None  # of the Triton to put in front of its own
    commit: str | None
    place: str = ""  # tells the Pythons of two images apart
    python_path: str = ""  # folders that the layers see last of all

    def ensure(
        self, *, image_id: str | None = None, image_tag: str | None = None, stands_in_for: str | None = None
    ) -> PlatformEnv:
        found, triton = self.found, self._triton_folder
        below = PyEnv(digest(LAYOUT, self.place, found.executable, found.fingerprint), found.executable, found.path)
        if found.torch is None and not self._is_native:
            below = self._with_torch(below)
        requires = moving_targets.resolve(self.platform.requires, self.cache, self.installer.log)
        key = digest(
            below.key, self.release, self.commit, self._is_native, requires, self.python_path, requirements.TOOLS
        )
        built = not self.cache.has("envs", key)
        env = layer(below, self.cache.ensure("envs", key, lambda folder: self._build(below, folder)))
        self._ensure_triton(env)  # it can have been pruned without the layer
        if triton:
            env = PyEnv(key=env.key, python=env.python, path=env.path, folders=(triton, *env.folders))
        return PlatformEnv(
            env=env,
            survey=self.installer.inspect(env),
            image_id=image_id,
            image_tag=image_tag,
            triton_commit=self.commit,
            stands_in_for=stands_in_for,
            built=built,
        )

    @property
    def _is_native(self) -> bool:
        return self.platform.vendor == "native"

    @property
    def _triton_folder(self) -> Path | None:
        name, own = self.commit or self.release, self.found.triton
        if name is None or (own and own.version == name):
            return None
        return self.cache.root / "triton" / f"{name}-{self.found.abi}"

    def _with_torch(self, below: PyEnv) -> PyEnv:
        release = requirements.require_torch_for(self.found.python)

        def build(folder: Path) -> None:
            env = self.installer.make_layer(below, folder)
            arguments = ["install", *requirements.torch_arguments(release)]
            self.installer.pip(env, arguments, f"install torch {release}")

        key = digest(below.key, requirements.torch_arguments(release))
        return layer(below, self.cache.ensure("torch", key, build))

    def _build(self, below: PyEnv, folder: Path) -> None:
        installer, triton = self.installer, self._triton_folder
        env = installer.make_layer(below, folder, first=[triton] if triton else [], python_path=self.python_path)
        self._ensure_triton(env)
        wanted = list(self.platform.requires)
        if wanted or triton or not self._is_native:
            survey = installer.inspect(env)
            wanted += requirements.tools(survey) if triton or not self._is_native else []
            limits = requirements.limits_of(survey)
            installer.pip(env, ["install", *wanted], "install pytest and numpy", constraints=limits)

    def _ensure_triton(self, env: PyEnv) -> None:
        def install(target: Path) -> None:
            triton: str | Path = str(self.release)
            if self.commit:
                repository, abi = self.platform.triton.repository, self.found.abi
                triton = triton_wheels.wheel(repository, self.commit, abi, self.installer, env, self.cache).path
            self.installer.install_triton(env, triton, "--target", str(target))

        folder = self._triton_folder
        if folder and self.cache.ensure("triton", folder.name, install) != folder:  # the layers name it by its path
            raise InfrastructureError(f"another run has changed {folder}. Try again when it has ended.")
