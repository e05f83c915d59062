"""The caller's pip settings, proxies and CA bundle, in the form that a container needs."""

import ast
import functools
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fa_ci.errors import UsageError

_CARRIED = (
    *("index-url", "extra-index-url", "no-index", "find-links", "trusted-host"),
    *("proxy", "cert", "client-cert", "timeout", "default-timeout", "retries"),
)
_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "all_proxy")
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "GIT_SSL_CAINFO")
_INSIDE = "/run/fa-ci"


@dataclass(frozen=True)
class Downloads:
    variables: dict[str, str]
    mounts: dict[str, Path]  # read-only, by their path in the container


def read() -> dict[str, str]:
    """Return the settings that `pip install` would use here."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}, ":env:": {}}  # the later ones win
    for line in _ask_pip(frozenset(os.environ.items())).splitlines():
        name, _, value = line.partition("=")
        section, _, key = name.partition(".")
        if section in sections and (text := ast.literal_eval(value)):
            sections[section][key] = text
    return sections["global"] | sections["install"] | sections[":env:"]


@functools.cache
def _ask_pip(variables: frozenset[tuple[str, str]]) -> str:
    # pip applies these settings to this command too, and would print nothing or start another Python.
    env = {name: value for name, value in variables if name not in ("PIP_PYTHON", "PIP_USER")} | {"PIP_QUIET": "0"}
    command = [sys.executable, "-m", "pip", "--no-input", "config", "list"]
    done = subprocess.run(command, env=env, cwd="/", capture_output=True, text=True)
    if done.returncode:
        raise UsageError(f"pip cannot read its settings: {(done.stdout + done.stderr).strip()}")
    return done.stdout


def for_container(extra_index: str | None = None) -> Downloads:
    settings = {key: " ".join(value.split()) for key, value in read().items() if key in _CARRIED}
    variables = {f"PIP_{key.upper().replace('-', '_')}": value for key, value in settings.items()}
    variables |= {name: value for name, value in os.environ.items() if name.lower() in _PROXIES}
    mounts: dict[str, Path] = {}

    def carry(name: str, file: str | Path | None, *names: str) -> None:
        if file and (path := Path(file).expanduser()).exists():
            mounts[f"{_INSIDE}/{name}"] = path.resolve()
            variables.update(dict.fromkeys(names, f"{_INSIDE}/{name}"))

    bundle = settings.get("cert") or next(filter(None, map(os.environ.get, _CA_VARIABLES)), None)
    carry("ca.pem", bundle, "PIP_CERT", *_CA_VARIABLES)
    carry("client.pem", settings.get("client-cert"), "PIP_CLIENT_CERT")
    carry("netrc", os.environ.get("NETRC", "~/.netrc"), "NETRC")
    places = " ".join(settings.get(key, "") for key in ("index-url", "extra-index-url", "find-links"))
    for place in [*places.split(), *filter(None, [extra_index])]:
        folder = Path(unquote(urlsplit(place).path) if place.startswith("file:") else place)
        if folder.is_absolute() and folder.exists():
            # The pages of an index on disk link to files beside its `simple` folder.
            folder = folder.parent if folder.name == "simple" and len(folder.parts) > 3 else folder
            mounts[str(folder)] = folder
    return Downloads(variables, mounts)
