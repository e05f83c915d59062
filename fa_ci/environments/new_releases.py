"""Asks pip what a run with no cache would install, so that a cached layer is used only while that is the same."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from fa_ci.environments.layers import Installer
from fa_ci.environments.python_env import PyEnv
from fa_ci.store import files
from fa_ci.store.cache import Cache

_KIND = "releases"


@dataclass(frozen=True)
class Answer:
    """What pip said, as `name==version`."""

    releases: list[str]
    layer: str = ""  # the key of the layer that was built then
    asked_about: list[str] = field(default_factory=list)

    @classmethod
    def last(cls, cache: Cache, key: str) -> "Answer | None":
        file = cache.shared(_KIND, key) / "answer.json"
        return cls(**json.loads(file.read_text())) if file.exists() else None

    def remember(self, cache: Cache, key: str) -> None:
        files.write(cache.shared(_KIND, key) / "answer.json", json.dumps(asdict(self)))


def name_of(release: str) -> str:
    return canonicalize_name(release.partition("==")[0])


def resolved(
    installer: Installer, env: PyEnv, arguments: Sequence[str], constraints: Sequence[str]
) -> list[str] | None:
    """Return what `pip install` would take from an index, or None if pip cannot say."""
    report = installer.scratch / "pip-report.json"
    report.unlink(missing_ok=True)
    if installer.ask_pip(env, ["install", "--dry-run", "--report", str(report), *arguments], constraints) is None:
        return None
    planned = json.loads(report.read_text(encoding="utf-8"))["install"]
    return sorted(
        f"{each['metadata']['name']}=={each['metadata']['version']}" for each in planned if not each["is_direct"]
    )


def newer(installer: Installer, env: PyEnv, names: Collection[str]) -> list[str] | None:
    """Return the newest releases of those that the top layer has older ones of, or None if pip cannot say."""
    printed = installer.ask_pip(env, ["list", "--outdated", "--local", "--format=json"], ())
    if printed is None or not (listing := re.search(r"^\[.*\]$", printed, re.MULTILINE)):
        return None
    outdated = (each for each in json.loads(listing[0]) if canonicalize_name(each["name"]) in names)
    return sorted(f"{each['name']}=={each['latest_version']}" for each in outdated)


def brought_along(layer: Path, command: str) -> list[str]:
    """Return what an install command has taken from an index, without naming its version."""
    found = layer.glob("env/lib/python*/site-packages/*.dist-info")
    names = {
        canonicalize_name(each.name.partition("-")[0]) for each in found if not (each / "direct_url.json").exists()
    }
    pinned = {canonicalize_name(name) for name in re.findall(r"([\w.-]+)(?:\[[^]]*\])?==\d[^*\s]*(?!\S)", command)}
    return sorted(names - pinned - {"pip"})
