"""A platform's image: the base image with the Triton pin and the test tools.

Everything is downloaded in a throw-away container, which gets pip's settings as variables of its
commands. The build itself is offline and only copies the result, so no credential can reach a layer,
the image's history or the builder's cache.
"""

import json
import re
import shutil
from dataclasses import asdict
from pathlib import Path

from fa_ci.engines import in_images
from fa_ci.engines.base import Purpose
from fa_ci.engines.containers.runtime import LABEL, Build, ContainerSpec, Runtime
from fa_ci.environments import moving_targets, pip_settings, requirements, triton_wheels
from fa_ci.environments.layers import LAYOUT, Installer
from fa_ci.environments.python_env import PlatformEnv, PyEnv
from fa_ci.errors import InfrastructureError, UsageError
from fa_ci.execution import failures
from fa_ci.execution.log import Log
from fa_ci.records.survey import Survey
from fa_ci.resources import bundled
from fa_ci.sources import trees
from fa_ci.store.cache import digest, remove

PREFIXES = Path("/opt/fa-ci")  # each image has its own in here, so that one can be the base of another
COMMIT_LABEL = "fa-ci.triton.commit"
PIN_LABEL = "fa-ci.pin"


class Images:
    def __init__(self, runtime: Runtime, kind: str, purpose: Purpose) -> None:
        """`kind` is that of the cache's entries which record the runtime's images."""
        assert purpose.platform.image
        self._runtime = runtime
        self._kind = kind
        self._name = purpose.platform_name
        self._base = purpose.platform.image
        self._platform = purpose.platform
        self._cache = purpose.cache
        self._purpose = purpose

    def ensure(self, log: Log) -> PlatformEnv:
        base_id = self._runtime.image_id(self._base) or self.pull(self._base, log)
        commit = triton_wheels.resolve(self._platform.triton, self._cache, log)
        key = self._key(base_id, commit, log)
        tag = f"fa-ci:{key}"
        self._hold(tag)
        with self._cache.lock(self._kind, digest(tag)):
            found = self._runtime.image_id(tag)
            image = found or self._build(base_id, commit, tag, log)
        return self._describe(image, tag, commit, log, built=found is None)

    def adopt(self, name: str, log: Log) -> PlatformEnv:
        """Use an image that was built elsewhere, if it was built for this platform's pin."""
        self._hold(name)
        image = self._runtime.image_id(name) or self.pull(name, log)
        labels = self._runtime.labels(image)
        commit = labels.get(COMMIT_LABEL) or None
        if not in_images.has_the_pin(self._platform, labels.get(PIN_LABEL), commit):
            raise UsageError(f"{name} was not built by `fa-ci build` for {self._name} and its Triton pin.")
        return self._describe(image, name, commit, log, built=False)

    def publish(self, repository: str, log: Log) -> str:
        """Return the name by digest of the image in `repository`.

        If it is there already, nothing is pulled or built.
        """
        base = (
            self._runtime.image_id(self._base) or self._runtime.remote_digest(self._base) or self.pull(self._base, log)
        )
        tag = self._key(base, triton_wheels.resolve(self._platform.triton, self._cache, log), log)
        if found := self._runtime.remote_digest(f"{repository}:{tag}"):
            log.line(f"{repository}:{tag} is there already")
            return f"{repository}@{found}"
        image = str(self.ensure(log).image_id)
        self._hold(f"{repository}:{tag}")
        return self._runtime.push(image, repository, tag, log)

    def _hold(self, name: str) -> None:
        self._cache.hold(self._kind, digest(name)).write_text(name)

    def _describe(self, image: str, tag: str, commit: str | None, log: Log, *, built: bool) -> PlatformEnv:
        log.line(f"{tag} is {image}")
        survey = self._survey(image, log)
        if survey.triton is None:
            raise UsageError(f"{self._name} uses its image's own Triton, but {self._base} has none. Pin a release.")
        env = PyEnv(digest(image), survey.executable, survey.path)
        return PlatformEnv(env=env, survey=survey, image_id=image, image_tag=tag, triton_commit=commit, built=built)

    def pull(self, name: str, log: Log) -> str:
        self._runtime.pull(name, log)
        pulled = self._runtime.image_id(name)
        if pulled is None:
            raise InfrastructureError(f"the pull of {name} ended early. Check the engine and the network.")
        return pulled

    def _key(self, base_id: str, commit: str | None, log: Log) -> str:
        requires = moving_targets.resolve(self._platform.requires, self._cache, log)
        folder = bundled("images")
        recipe = trees.fingerprint(folder, trees.source_files(folder))
        tools = (requirements.TOOLS, requirements.TORCH_RELEASES, _without_credentials(requirements.torch_index()))
        platform = self._platform
        return digest(LAYOUT, base_id, recipe, tools, platform.vendor, platform.triton.release, commit, requires)

    def _survey(self, image: str, log: Log) -> Survey:
        def record(folder: Path) -> None:
            mounts = {str(self._purpose.worker): self._purpose.worker}
            spec = ContainerSpec(image, "0", self._runtime.offline, readable=mounts)
            with self._runtime.container(spec) as container:
                survey = Installer(container, log, self._purpose.worker, Path("/")).survey("python", {})
            if survey is None:
                raise InfrastructureError(f"Python does not start in image {image}. Remove the image and run again.")
            (folder / "survey.json").write_text(json.dumps(asdict(survey)))

        folder = self._cache.ensure("surveys", digest(image, self._purpose.worker.name), record)
        return Survey.parse((folder / "survey.json").read_text())

    def _build(self, base_id: str, commit: str | None, tag: str, log: Log) -> str:
        with self._cache.scratch() as scratch:
            context = scratch / "context"
            shutil.copytree(bundled("images"), context)
            parts = [(context / f"{name}.Dockerfile").read_text() for name in ("shared", self._platform.vendor)]
            (context / "Dockerfile").write_text("\n".join(parts))
            for name in ("prefix", "debs"):
                (context / name).mkdir()
            prefix, pin = PREFIXES / tag.partition(":")[2], in_images.pin_of(self._platform)
            python = self._download(base_id, commit, prefix, context, log)
            (context / "prefix" / in_images.PIN_FILE).write_text(json.dumps({"pin": pin, "commit": commit}))
            triton = "image" if self._platform.triton.is_images_own else "pinned"
            build = Build(
                context=context,
                dockerfile="Dockerfile",
                tag=tag,
                arguments={"BASE_IMAGE": base_id, "PYTHON": python, "PREFIX": str(prefix), "TRITON": triton},
                labels={LABEL: "image", "fa-ci.base": self._base, COMMIT_LABEL: commit or "", PIN_LABEL: pin},
            )
            return self._runtime.build(build, log)

    def _download(self, base_id: str, commit: str | None, prefix: Path, context: Path, log: Log) -> str:
        """Fill `context/prefix`, and return the path of the image's Python."""
        scratch = context.parent
        settings = pip_settings.for_container(requirements.torch_index())
        wheels, downloads = self._cache.folder("triton-wheels"), triton_wheels.downloads(self._cache)
        spec = ContainerSpec(
            image=base_id,
            user="0",
            options=self._runtime.options(self._platform, ()),
            writable={str(scratch): scratch, str(downloads): downloads, str(prefix): context / "prefix"},
            readable={str(self._purpose.worker): self._purpose.worker, str(wheels): wheels} | settings.mounts,
            variables=settings.variables,
        )
        with self._runtime.container(spec) as container:
            installer = Installer(container, log, self._purpose.worker, scratch)
            found = in_images.find_python(installer, self._base)
            own = PyEnv("", found.executable, found.path)
            if installer.run(own, ["sh", str(context / "fetch-tools.sh"), str(context / "debs")]).code:
                log.line("git or a C compiler cannot be added to the image, so whatever needs it is going to fail.")
                remove(context / "debs")
                (context / "debs").mkdir()
            self._provision(installer, found, commit, prefix, context)
        return found.executable

    def _provision(self, installer: Installer, found: Survey, commit: str | None, prefix: Path, context: Path) -> None:
        pin = self._platform.triton
        env = installer.make_layer(PyEnv("", found.executable, found.path), prefix)
        triton: str | Path | None = None if pin.is_images_own else pin.release
        if commit:
            toolchain = context / "install-toolchain.sh"
            wheel = triton_wheels.wheel(
                pin.repository, commit, found.abi, installer, env, self._cache, toolchain=toolchain
            )
            triton = wheel.path
        if found.torch is None:
            arguments = requirements.torch_arguments(requirements.require_torch_for(found.python))
            installer.pip(env, ["install", *arguments], "install torch, which the base image lacks")
        survey = installer.inspect(env)
        torch = survey.torch
        assert torch
        limits = [f"torch=={torch.version}", *requirements.limits(torch.version)]
        wanted = [*requirements.tools(survey), *self._platform.requires]
        installer.pip(env, ["install", *wanted], "install pytest and the platform's requirements", constraints=limits)
        if triton:  # last, since what came before can bring a Triton of its own
            outcome = installer.run(env, ["sh", str(context / "remove-triton.sh"), env.python])
            if outcome.code:
                raise failures.explain("remove the image's Triton", outcome, InfrastructureError)
            installer.install_triton(env, triton)


def _without_credentials(url: str | None) -> str | None:
    return url and re.sub(r"://[^/@]+@", "://", url)
