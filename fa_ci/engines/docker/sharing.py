"""Finds out which folders the engine sees too. A runner that is itself a container shares only a few with it."""

import io
import os
import shutil
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import docker
from docker.types import Mount

from fa_ci.engines.containers.runtime import ContainerSpec
from fa_ci.engines.docker.client import asking, image_id
from fa_ci.errors import InfrastructureError
from fa_ci.store.cache import CACHE_VARIABLE, Cache, digest

_EMPTY_IMAGE = "fa-ci-empty:1"
_SIGNS_OF_A_CONTAINER = ("/.dockerenv", "/run/.containerenv", "/var/run/secrets/kubernetes.io")


def may_differ(api: Any) -> bool:
    is_remote = api.base_url != "http+docker://localhost"
    return is_remote or "KUBERNETES_SERVICE_HOST" in os.environ or any(map(os.path.exists, _SIGNS_OF_A_CONTAINER))


def choose_cache(api: Any, cache: Cache) -> Path:
    """Return this cache's folder if the engine sees it, or else one in the runner's working folder that it sees."""
    if not may_differ(api) or _is_shared(api, cache.folder()):
        return cache.root
    temporary = os.environ.get("RUNNER_TEMP")
    if temporary and not os.environ.get(CACHE_VARIABLE):
        for folder in (Path(temporary).parent, Path(temporary)):  # the first outlasts a job
            if os.access(folder, os.W_OK) and _is_shared(api, folder):
                return folder / "_fa-ci"
    raise InfrastructureError(
        f"the Docker engine does not see {cache.root}, as when fa-ci runs in a container beside it. Set "
        f"{CACHE_VARIABLE}, or the workflow's input `cache`, to a folder that has the same path for both."
    )


def within_reach(api: Any, spec: ContainerSpec, cache: Cache) -> ContainerSpec:
    """Bring in what pip needs from outside the cache: a file is copied, and a folder that is not seen is left out."""
    if not may_differ(api):
        return spec
    readable = {}
    for inside, path in spec.readable.items():
        if path.is_relative_to(cache.root) or (path.is_dir() and _engine_has(api, path)):
            readable[inside] = path
        elif path.is_file():
            readable[inside] = Path(shutil.copy(path, cache.scratch_until_exit() / digest(inside)))
    return replace(spec, readable=readable)


def _is_shared(api: Any, folder: Path) -> bool:
    """A folder of the same name proves nothing, so the engine has to find a new one in it."""
    with tempfile.TemporaryDirectory(prefix=".fa-ci-", dir=folder) as new:
        return _engine_has(api, Path(new))


def _engine_has(api: Any, path: Path) -> bool:
    """The engine refuses to create a container with a mount that it lacks. That needs no real image."""
    with asking(f"look for {path}"):
        if image_id(api, _EMPTY_IMAGE) is None:
            nothing = io.BytesIO()
            tarfile.open(fileobj=nothing, mode="w").close()
            api.import_image_from_data(nothing.getvalue(), *_EMPTY_IMAGE.split(":"))
        host = api.create_host_config(mounts=[Mount("/folder", str(path), type="bind")], network_mode="none")
        try:
            api.remove_container(api.create_container(_EMPTY_IMAGE, "nothing", host_config=host))
        except docker.errors.APIError as error:
            if "does not exist" not in str(error.explanation):
                raise
            return False
    return True
