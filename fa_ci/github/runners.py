"""Checks a plan's labels against the runners that exist: a job for a label that none has would wait for a day."""

import re
from collections.abc import Sequence
from typing import Any

from fa_ci.errors import InfrastructureError
from fa_ci.github.api import Api, RefusedError
from fa_ci.planning.plan_file import Plan, PlannedBuild, PlannedJob

TOKEN_VARIABLE = "FA_CI_RUNNERS_TOKEN"
_HOSTED = re.compile(r"(ubuntu|windows|macos)-(latest|slim|\d[\d.]*)(-arm|-intel|-x?large)?", re.IGNORECASE)


def check(api: Api, plan: Plan) -> list[str]:
    """Return notes on what could not be made sure of."""
    jobs: list[PlannedJob | PlannedBuild] = [*plan.builds, *plan.jobs]
    wanted = dict.fromkeys(
        tuple(job.labels) for job in jobs if not job.autoscaled and not all(map(_HOSTED.fullmatch, job.labels))
    )
    if not wanted:
        return []
    runners, unseen = _list(api, plan.repository)
    notes = []
    for labels in wanted:
        able = [runner for runner in runners if _takes(runner, labels)]
        named = ", ".join(labels)
        if not able and unseen:
            notes.append(f"No runner was seen with the labels {named}: the token cannot list those of {unseen}.")
        elif not able:
            raise InfrastructureError(
                f"no runner of {plan.repository} has the labels {named}, so its job would wait for a day. "
                "Register one, correct `runners`, or mark the rule `autoscaled: true`."
            )
        elif all(runner.get("status") == "offline" for runner in able):
            notes.append(f"Every runner with the labels {named} is offline.")
    return notes


def _list(api: Api, repository: str) -> tuple[list[dict[str, Any]], str]:
    """Return the runners, and whose are hidden from the token. An owner that is a person has none, and gives 404."""
    owner = repository.partition("/")[0]
    runners: list[dict[str, Any]] = []
    unseen = ""
    for name, path in ((owner, f"/orgs/{owner}"), (repository, f"/repos/{repository}")):
        try:
            runners += api.pages(f"{path}/actions/runners", "runners")
        except RefusedError as refusal:
            if refusal.status == 401:
                raise
            unseen = unseen if (name, refusal.status) == (owner, 404) else name
    return runners, unseen


def _takes(runner: dict[str, Any], labels: Sequence[str]) -> bool:
    return {label.lower() for label in labels} <= {label["name"].lower() for label in runner.get("labels", ())}
