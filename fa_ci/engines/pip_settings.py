"""The caller's pip settings, proxies and CA bundle, in the form that a container needs."""

import configparser
import os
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
    """pip's own order: the system's files, the user's, this environment's, then variables."""
    home = Path.home()
    files = [
        *(Path(folder, "pip/pip.conf") for folder in os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")),
        Path("/etc/pip.conf"),
        home / ".pip/pip.conf",
        Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf"),
        Path(sys.prefix, "pip.conf"),
    ]
    if chosen := os.environ.get("PIP_CONFIG_FILE"):
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(files, encoding="utf-8")
    except (configparser.Error, UnicodeDecodeError):
        raise UsageError(f"cannot read pip's settings. Mend one of: {', '.join(map(str, files))}.") from None
    settings: dict[str, str] = {}
    for section in filter(parser.has_section, ("global", "install")):
        settings |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    settings |= {k[4:].lower().replace("_", "-"): v for k, v in os.environ.items() if k.startswith("PIP_") and v}
    return settings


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
