"""Images and containers through the Docker API."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from fa_ci.config.platforms import Platform
from fa_ci.engines.containers.runtime import Build, ContainerSpec
from fa_ci.engines.docker import client, options, sharing
from fa_ci.engines.docker.client import asking, follow, transfer
from fa_ci.engines.docker.container import Container
from fa_ci.errors import InfrastructureError
from fa_ci.execution.log import Log
from fa_ci.machine.gpus import Gpu
from fa_ci.store.cache import Cache


class DockerRuntime:
    offline: Any = {"network_mode": "none"}  # noqa: RUF012

    def __init__(self, api: Any, cache: Cache) -> None:
        self._api = api
        self._cache = cache

    def options(self, platform: Platform, gpus: Sequence[Gpu], groups: Sequence[str] = ()) -> dict[str, Any]:
        found = options.host_options(platform, gpus)
        if groups:
            found["group_add"] = sorted({*found.get("group_add", ()), *groups})
        return found

    def container(self, spec: ContainerSpec) -> Container:
        return Container(self._api, sharing.within_reach(self._api, spec, self._cache), self._cache)

    def image_id(self, name: str) -> str | None:
        return client.image_id(self._api, name)

    def labels(self, image: str) -> Mapping[str, str]:
        with asking(f"inspect {image}"):
            return self._api.inspect_image(image)["Config"].get("Labels") or {}

    def pull(self, name: str, log: Log) -> None:
        transfer(partial(self._api.pull, name), log, f"pull {name}")

    def build(self, build: Build, log: Log) -> str:
        action = f"build {build.tag}"
        with asking(action):
            stream = self._api.build(
                path=str(build.context),
                dockerfile=build.dockerfile,
                tag=build.tag,
                buildargs=dict(build.arguments),
                labels=dict(build.labels),
                network_mode="none",
                use_config_proxy=False,
                forcerm=True,
                rm=True,
                decode=True,
            )
            built = follow(stream, log, action)
        if "ID" not in built:
            raise InfrastructureError(f"the build of {build.tag} ended early. Was Docker restarted?")
        return built["ID"]

    def push(self, image: str, repository: str, tag: str, log: Log) -> str:
        action = f"push {repository}:{tag}"
        with asking(action):
            self._api.tag(image, repository, tag)
            pushed = transfer(partial(self._api.push, repository, tag), log, action)
            known = self._api.inspect_image(image)["RepoDigests"] if "Digest" not in pushed else []
        names = [f"{repository}@{pushed['Digest']}"] if "Digest" in pushed else known
        name = next((name for name in names if name.startswith(f"{repository}@")), None)
        if name is None:
            raise InfrastructureError(f"the push to {repository} ended with no digest. Check the registry.")
        return name

    def remote_digest(self, name: str) -> str | None:
        with suppress(InfrastructureError), asking(f"look up {name}"):
            return self._api.inspect_distribution(name)["Descriptor"]["digest"]
        return None
