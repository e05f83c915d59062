"""Images and containers through Podman's command line."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fa_ci.config.platforms import Platform
from fa_ci.engines.containers.runtime import Build, ContainerSpec
from fa_ci.engines.podman import options, program
from fa_ci.engines.podman.container import Container
from fa_ci.execution.log import Log
from fa_ci.machine.gpus import Gpu
from fa_ci.store.cache import Cache


def image_id(name: str) -> str | None:
    done = program.attempt("image", "inspect", "--format={{.Id}}", name)
    if done.returncode and "image not known" not in done.stderr:
        raise program.refusal(f"look up {name}", done.stderr)
    return None if done.returncode else f"sha256:{done.stdout.strip()}"


def with_its_registry(name: str) -> str:
    """Podman does not take a name with no registry for Docker Hub's, as Docker does."""
    return name if re.match(r"(localhost|[^/]*[.:][^/]*)/", name) else f"docker.io/{name}"


class PodmanRuntime:
    offline: Any = ("--network=none",)

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def options(self, platform: Platform, gpus: Sequence[Gpu], groups: Sequence[str] = ()) -> list[str]:
        return options.words(platform, gpus, groups)

    def container(self, spec: ContainerSpec) -> Container:
        return Container(spec, self._cache)

    def image_id(self, name: str) -> str | None:
        return image_id(name)

    def labels(self, image: str) -> Mapping[str, str]:
        return program.ask(f"inspect {image}", "image", "inspect", image)[0].get("Labels") or {}

    def pull(self, name: str, log: Log) -> None:
        program.follow(f"pull {name}", log, "pull", with_its_registry(name))

    def build(self, build: Build, log: Log) -> str:
        words = ["--network=none", "--pull=never", "--http-proxy=false", "--layers=false", "--format=docker"]
        words += [f"--build-arg={name}={value}" for name, value in build.arguments.items()]
        words += [f"--label={name}={value}" for name, value in build.labels.items()]
        words += [f"--file={build.context / build.dockerfile}", f"--tag={build.tag}", str(build.context)]
        program.follow(f"build {build.tag}", log, "build", *words)
        return str(image_id(build.tag))

    def push(self, image: str, repository: str, tag: str, log: Log) -> str:
        name = with_its_registry(f"{repository}:{tag}")
        with self._cache.scratch() as scratch:
            program.follow(f"push {name}", log, "push", f"--digestfile={scratch / 'digest'}", image, name)
            return f"{repository}@{(scratch / 'digest').read_text().strip()}"

    def remote_digest(self, name: str) -> str | None:
        return None  # Podman cannot ask without pulling


class PodmanImages:
    """The images that Podman holds, as `prune` needs them."""

    def __init__(self) -> None:
        self._uncounted = {f"sha256:{each['Id']}": each["Size"] for each in program.ask("list the images", "images")}
        self._sizes = dict(self._uncounted)

    def size(self, name: str) -> int:
        """Leave out its base image, and count it only once however many names it has."""
        image = image_id(name)
        if image not in self._uncounted:
            return 0
        labels = program.ask(f"inspect {name}", "image", "inspect", name)[0].get("Labels") or {}
        base = image_id(labels["fa-ci.base"]) if "fa-ci.base" in labels else None
        return max(self._uncounted.pop(image) - self._sizes.get(base or "", 0), 0)

    def is_in_use(self, name: str) -> bool:
        used = {f"sha256:{each['ImageID']}" for each in program.ask("list the containers", "ps", "--all")}
        return image_id(name) in used

    def remove(self, name: str) -> bool:
        program.attempt("image", "rm", "--no-prune", name)
        return image_id(name) is None
