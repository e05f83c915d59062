"""The workflow files that make a user's repository call fa-ci."""

import importlib.metadata
import json
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fa_ci.errors import UsageError
from fa_ci.resources import PACKAGE, bundled
from fa_ci.sources import git

WORKFLOWS = Path(".github/workflows")
CALLER = "fa-ci.yml"
_TEMPLATES = {CALLER: "caller.yml", "fa-ci-by-label.yml": "by-label.yml"}
_PIPELINE = "pipeline.yml"
_COPY = "fa-ci-pipeline.yml"
_SCP = re.compile(r"([\w.-]+@[\w.-]+):(?!/)(.+)")
_ON_GITHUB = re.compile(r"(?:https://|ssh://git@)github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?", re.IGNORECASE)


@dataclass(frozen=True)
class Origin:
    """Where fa-ci is installed from."""

    url: str
    ref: str

    @classmethod
    def parse(cls, text: str) -> "Origin":
        url, _, ref = text.removeprefix("git+").rpartition("@")
        if "/" not in url.split("://")[-1] or not re.fullmatch(r"\w[\w./+-]*", ref):
            raise UsageError("--from takes a git URL and a ref, such as https://github.com/OWNER/fa-ci@v1.")
        if _without_credentials(_as_url(url)) != _as_url(url):
            raise UsageError("the URL of --from holds credentials, which would be committed. Leave them out.")
        return cls(_as_url(url), ref)

    @classmethod
    def of_this_install(cls) -> "Origin | None":
        """Return the git URL that pip recorded, or else the remote and the commit of the checkout that it came from."""
        try:
            record = json.loads(importlib.metadata.distribution("fa-ci").read_text("direct_url.json") or "{}")
        except importlib.metadata.PackageNotFoundError:
            record = {}
        if "vcs_info" in record:
            return cls(_without_credentials(record["url"]), record["vcs_info"]["commit_id"])
        checkout = Path(unquote(urlsplit(record["url"]).path)) if "dir_info" in record else PACKAGE.parent
        commit = git.ask(checkout, "rev-parse", "HEAD") if (checkout / ".git").exists() else None
        url = git.ask(checkout, "remote", "get-url", "origin") or str(checkout)
        return cls(_without_credentials(_as_url(url)), commit) if commit else None

    @property
    def github_repository(self) -> str | None:
        match = _ON_GITHUB.fullmatch(self.url)
        return match[1] if match else None

    def __str__(self) -> str:
        """Name a repository on GitHub by HTTPS, because a hosted runner has no key for SSH."""
        name = self.github_repository
        return f"{f'https://github.com/{name}' if name else self.url}@{self.ref}"


def _as_url(text: str) -> str:
    if scp := _SCP.fullmatch(text):
        return f"ssh://{scp[1]}/{scp[2]}"
    return text if "://" in text else Path(text).expanduser().resolve().as_uri()


def _without_credentials(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def files(origin: Origin, branch: str, config_file: Path | None) -> dict[Path, str]:
    """Return the workflow files by their paths.

    GitHub calls only workflows that it hosts, so from any other origin the repository gets its own copy.
    """
    if "${{" in f"{origin}{branch}{config_file}":
        raise UsageError("GitHub would take `${{` for an expression. Rename what holds it.")
    name = origin.github_repository
    settings = {"from": str(origin)} | ({"config": str(config_file)} if config_file else {})
    values = {
        "USES": f"{name}/{WORKFLOWS}/{_PIPELINE}@{origin.ref}" if name else f"./{WORKFLOWS}/{_COPY}",
        "BRANCH": json.dumps(branch),
        "SETTINGS": "\n      ".join(f"{key}: {json.dumps(value)}" for key, value in settings.items()),
    }
    templates = {each: (PACKAGE / "github" / file).read_text(encoding="utf-8") for each, file in _TEMPLATES.items()}
    written = {
        WORKFLOWS / each: re.sub(r"<(\w+)>", lambda match: values[match[1]], text) for each, text in templates.items()
    }
    if not name:
        written[WORKFLOWS / _COPY] = (bundled(str(WORKFLOWS)) / _PIPELINE).read_text(encoding="utf-8")
    return written
