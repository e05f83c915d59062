"""What a GitHub event's payload means for a plan."""

from dataclasses import dataclass, field
from typing import Any

INPUTS = ("platform", "package", "ref", "triton", "tier")
_CIFLOW = "ciflow/"


@dataclass(frozen=True)
class Trigger:
    gates_a_merge: bool = False  # a pull request, or the merge queue
    is_fork: bool = False
    pull_request: int | None = None
    head_commit: str | None = None
    base_commit: str | None = None
    branch: str | None = None  # whose earlier runs this one is compared with
    ciflow: tuple[str, ...] = ()
    inputs: dict[str, str] = field(default_factory=dict)


def read(payload: Any, repository: str) -> Trigger:
    """Read an event. The payload's shape tells the event, so its name is not needed."""

    def text(*path: str) -> str | None:
        value = _at(payload, *path)
        return value if isinstance(value, str) and value else None

    # A fork that has been deleted has no repository, and counts as one too.
    heads = {"pull_request": ("head", "repo", "full_name"), "workflow_run": ("head_repository", "full_name")}
    origins = [text(key, *path) or "" for key, path in heads.items() if _at(payload, key) is not None]
    labels = _at(payload, "pull_request", "labels")
    ref = text("ref") or ""
    marks = [_at(label, "name") for label in (labels if isinstance(labels, list) else ())]
    if ref.startswith("refs/tags/"):
        marks.append(ref.removeprefix("refs/tags/"))
    number = _at(payload, "pull_request", "number") or _at(payload, "number")
    branch = text("pull_request", "base", "ref") or text("merge_group", "base_ref") or ref
    inputs = {name: text("inputs", name) or text("client_payload", name) for name in INPUTS}
    return Trigger(
        gates_a_merge=any(_at(payload, key) is not None for key in ("pull_request", "merge_group")),
        is_fork=any(origin.lower() != repository.lower() for origin in origins),
        pull_request=number if isinstance(number, int) and _at(payload, "pull_request") else None,
        head_commit=text("pull_request", "head", "sha"),
        base_commit=text("pull_request", "base", "sha") or text("merge_group", "base_sha"),
        branch=None if branch.startswith("refs/tags/") else branch.removeprefix("refs/heads/") or None,
        ciflow=tuple(mark.split("/")[1].lower() for mark in marks if str(mark).lower().startswith(_CIFLOW)),
        inputs={name: value.strip() for name, value in inputs.items() if value and value.strip()},
    )


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
