"""A platform's image: the base image with the Triton pin and the test tools.

Everything is downloaded in a throw-away container, which gets pip's settings as variables of its
commands. The build itself is offline and only copies the result, so no credential can reach a layer,
the image's history or the builder's cache.
"""

import json
import re
import shutil
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from fa_ci.config.platforms import Platform
from fa_ci.engines.docker import options
from fa_ci.engines.docker.client import asking, follow, image_id, transfer
from fa_ci.engines.docker.container import LABEL, Container, ContainerSpec
from fa_ci.environments import moving_targets, pip_settings, requirements, triton_wheels
from fa_ci.environments.layers import LAYOUT, Installer
from fa_ci.environments.python_env import PlatformEnv, PyEnv
from fa_ci.errors import InfrastructureError, UsageError
from fa_ci.execution import failures
from fa_ci.execution.log import Log
from fa_ci.records.survey import Survey
from fa_ci.resources import bundled
from fa_ci.sources import git, trees
from fa_ci.store.cache import IMAGES, Cache, digest

PREFIXES = Path("/opt/fa-ci")  # each image has its own in here, so that one can be the base of another
COMMIT_LABEL = "fa-ci.triton.commit"
PIN_LABEL = "fa-ci.pin"


class Images:
    def __init__(self, api: Any, name: str, platform: Platform, cache: Cache, worker: Path) -> None:
        assert platform.image
        self._api = api
        self._name = name
        self._base = platform.image
        self._platform = platform
        self._cache = cache
        self._worker = worker

    def ensure(self, log: Log) -> PlatformEnv:
        base_id = image_id(self._api, self._base) or self.pull(self._base, log)
        commit = triton_wheels.resolve(self._platform.triton, self._cache, log)
        key = self._key(base_id, commit, log)
        tag = f"fa-ci:{key}"
        self._hold(tag)
        with self._cache.lock(IMAGES, digest(tag)):
            found = image_id(self._api, tag)
            image = found or self._build(base_id, commit, tag, log)
        return self._describe(image, tag, commit, log, built=found is None)

    def adopt(self, name: str, log: Log) -> PlatformEnv:
        """Use an image that was built elsewhere, if it was built for this platform's pin."""
        self._hold(name)
        image = image_id(self._api, name) or self.pull(name, log)
        with asking(f"inspect {name}"):
            labels = self._api.inspect_image(image)["Config"].get("Labels") or {}
        commit = labels.get(COMMIT_LABEL) or None
        pinned = self._platform.triton.commit or ""
        other_commit = git.FULL_ID.fullmatch(pinned) and pinned != commit  # a branch can have moved since
        if labels.get(PIN_LABEL) != self._pin() or other_commit:
            raise UsageError(f"{name} was not built by `fa-ci build` for {self._name} and its Triton pin.")
        return self._describe(image, name, commit, log, built=False)

    def publish(self, repository: str, log: Log) -> str:
        """Return the name by digest of the image in `repository`.

        If it is there already, nothing is pulled or built.
        """
        base = image_id(self._api, self._base) or self._remote_digest(self._base) or self.pull(self._base, log)
        tag = self._key(base, triton_wheels.resolve(self._platform.triton, self._cache, log), log)
        if found := self._remote_digest(f"{repository}:{tag}"):
            log.line(f"{repository}:{tag} is there already")
            return f"{repository}@{found}"
        return self._push(self.ensure(log), repository, tag, log)

    def _hold(self, name: str) -> None:
        self._cache.hold(IMAGES, digest(name)).write_text(name)

    def _remote_digest(self, name: str) -> str | None:
        """Return the digest that the registry has. If it will not say, the pull or push that follows tells why."""
        with suppress(InfrastructureError), asking(f"look up {name}"):
            return self._api.inspect_distribution(name)["Descriptor"]["digest"]
        return None

    def _pin(self) -> str:
        platform = self._platform
        return digest(platform.vendor, platform.triton.release, platform.requires)

    def _describe(self, image: str, tag: str, commit: str | None, log: Log, *, built: bool) -> PlatformEnv:
        log.line(f"{tag} is {image}")
        survey = self._survey(image, log)
        if survey.triton is None:
            raise UsageError(f"{self._name} uses its image's own Triton, but {self._base} has none. Pin a release.")
        env = PyEnv(digest(image), survey.executable, survey.path)
        return PlatformEnv(env=env, survey=survey, image_id=image, image_tag=tag, triton_commit=commit, built=built)

    def pull(self, name: str, log: Log) -> str:
        transfer(partial(self._api.pull, name), log, f"pull {name}")
        pulled = image_id(self._api, name)
        if pulled is None:
            raise InfrastructureError(f"the pull of {name} ended early. Check the engine and the network.")
        return pulled

    def _push(self, base: PlatformEnv, repository: str, tag: str, log: Log) -> str:
        action = f"push {repository}:{tag}"
        with asking(action):
            self._hold(f"{repository}:{tag}")
            self._api.tag(base.image_id, repository, tag)
            pushed = transfer(partial(self._api.push, repository, tag), log, action)
            known = self._api.inspect_image(base.image_id)["RepoDigests"] if "Digest" not in pushed else []
        names = [f"{repository}@{pushed['Digest']}"] if "Digest" in pushed else known
        name = next((name for name in names if name.startswith(f"{repository}@")), None)
        if name is None:
            raise InfrastructureError(f"the push to {repository} ended with no digest. Check the registry.")
        return name

    def _key(self, base_id: str, commit: str | None, log: Log) -> str:
        requires = moving_targets.resolve(self._platform.requires, self._cache, log)
        folder = bundled("images")
        recipe = trees.fingerprint(folder, trees.source_files(folder))
        tools = (requirements.TOOLS, requirements.TORCH_RELEASE, _without_credentials(requirements.torch_index()))
        platform = self._platform
        return digest(LAYOUT, base_id, recipe, tools, platform.vendor, platform.triton.release, commit, requires)

    def _survey(self, image: str, log: Log) -> Survey:
        def record(folder: Path) -> None:
            mounts = {str(self._worker): self._worker}
            spec = ContainerSpec(image, "0", {"network_mode": "none"}, readable=mounts)
            with Container(self._api, spec, self._cache) as container:
                survey = Installer(container, log, self._worker, Path("/")).survey("python", {})
            if survey is None:
                raise InfrastructureError(f"Python does not start in image {image}. Remove the image and run again.")
            (folder / "survey.json").write_text(json.dumps(asdict(survey)))

        folder = self._cache.ensure("surveys", digest(image, self._worker.name), record)
        return Survey.parse((folder / "survey.json").read_text())

    def _build(self, base_id: str, commit: str | None, tag: str, log: Log) -> str:
        with self._cache.scratch() as scratch:
            context = scratch / "context"
            shutil.copytree(bundled("images"), context)
            (context / "prefix").mkdir()
            prefix = PREFIXES / tag.partition(":")[2]
            python = self._download(base_id, commit, prefix, context, log)
            own = self._platform.triton.is_images_own
            with asking(f"build {tag}"):
                stream = self._api.build(
                    path=str(context),
                    dockerfile=f"{self._platform.vendor}.Dockerfile",
                    tag=tag,
                    buildargs={
                        "BASE_IMAGE": base_id,
                        "PYTHON": python,
                        "PREFIX": str(prefix),
                        "TRITON": "image" if own else "pinned",
                    },
                    labels={
                        LABEL: "image",
                        "fa-ci.base": self._base,
                        COMMIT_LABEL: commit or "",
                        PIN_LABEL: self._pin(),
                    },
                    network_mode="none",
                    use_config_proxy=False,
                    forcerm=True,
                    rm=True,
                    decode=True,
                )
                built = follow(stream, log, f"build {tag}")
        if "ID" not in built:
            raise InfrastructureError(f"the build of {tag} ended early. Was Docker restarted?")
        return built["ID"]

    def _download(self, base_id: str, commit: str | None, prefix: Path, context: Path, log: Log) -> str:
        """Fill `context/prefix`, and returns the path of the image's Python."""
        scratch = context.parent
        settings = pip_settings.for_container(requirements.torch_index())
        wheels, downloads = self._cache.folder("triton-wheels"), triton_wheels.downloads(self._cache)
        spec = ContainerSpec(
            image=base_id,
            user="0",
            options=options.host_options(self._platform, ()),
            writable={str(scratch): scratch, str(downloads): downloads, str(prefix): context / "prefix"},
            readable={str(self._worker): self._worker, str(wheels): wheels} | settings.mounts,
            variables=settings.variables,
        )
        with Container(self._api, spec, self._cache) as container:
            installer = Installer(container, log, self._worker, scratch)
            found = installer.survey("python", {}) or installer.survey("python3", {})
            if found is None:
                raise UsageError(f"{self._base} has no Python 3.10 or later on its PATH. Choose another `image`.")
            self._provision(installer, found, commit, prefix, context)
        return found.executable

    def _provision(self, installer: Installer, found: Survey, commit: str | None, prefix: Path, context: Path) -> None:
        pin = self._platform.triton
        env = installer.make_layer(PyEnv("", found.executable, found.path), prefix)
        triton: str | Path | None = None if pin.is_images_own else pin.release
        version = found.triton.version if pin.is_images_own and found.triton else triton
        if commit:
            toolchain = context / "install-toolchain.sh"
            wheel = triton_wheels.wheel(
                pin.repository, commit, found.abi, installer, env, self._cache, toolchain=toolchain
            )
            triton, version = wheel.path, wheel.version
        if found.torch is None:
            installer.pip(
                env, ["install", *requirements.torch_arguments()], "install torch, which the base image lacks"
            )
        torch = installer.inspect(env).torch
        assert torch
        limits = [f"torch=={torch.version}", *requirements.limits(torch.version, str(version) if version else None)]
        wanted = [*requirements.TOOLS, *self._platform.requires]
        installer.pip(env, ["install", *wanted], "install pytest and the platform's requirements", constraints=limits)
        if triton:  # last, since what came before can bring a Triton of its own
            outcome = installer.run(env, ["sh", str(context / "remove-triton.sh"), env.python])
            if outcome.code:
                raise failures.explain("remove the image's Triton", outcome, InfrastructureError)
            installer.install_triton(env, triton)


def _without_credentials(url: str | None) -> str | None:
    return url and re.sub(r"://[^/@]+@", "://", url)
