"""The one comment on a pull request that says how its latest commit fares."""

import os
from collections.abc import Sequence
from typing import Any

from fa_ci.github.api import Api, RefusedError
from fa_ci.planning.plan_file import Plan
from fa_ci.reports import markdown

MAX_BYTES = 60_000  # GitHub takes 65,536 characters


def keep_up_to_date(api: Api, plan: Plan, parts: Sequence[str]) -> str:
    """Write or update the comment, and say what was done."""
    root, number = f"/repos/{plan.repository}", plan.pull_request
    if plan.head_commit and api.call("GET", f"{root}/pulls/{number}")["head"]["sha"] != plan.head_commit:
        return "The pull request has a newer commit, so its comment is left to that run."
    marker = f"<!-- {plan.series} -->"
    body = {"body": markdown.joined([marker, *parts[:1], _origin(plan), *parts[1:]], MAX_BYTES)}
    marked = [each for each in api.pages(f"{root}/issues/{number}/comments") if (each["body"] or "").startswith(marker)]
    login = _login(api) if marked else None
    if own := next((each for each in marked if _is_own(each.get("user") or {}, login)), None):
        api.call("PATCH", f"{root}/issues/comments/{own['id']}", body)
        return f"Updated the comment on pull request {number}."
    api.call("POST", f"{root}/issues/{number}/comments", body)
    return f"Commented on pull request {number}."


def _origin(plan: Plan) -> str:
    server, run = os.environ.get("GITHUB_SERVER_URL"), os.environ.get("GITHUB_RUN_ID")
    link = f" [The run]({server}/{plan.repository}/actions/runs/{run}) has the whole report." if server and run else ""
    return f"Matrix {markdown.text(plan.matrix)}, commit {markdown.text((plan.head_commit or 'unknown')[:12])}.{link}"


def _login(api: Api) -> str | None:
    """Return the token's user. That of a workflow or an app has none."""
    try:
        return api.call("GET", "/user")["login"]
    except RefusedError:
        return None


def _is_own(author: dict[str, Any], login: str | None) -> bool:
    """Say whether this token wrote the comment. Anybody can type the marker."""
    return author.get("login") == login if login else author.get("type") == "Bot"
