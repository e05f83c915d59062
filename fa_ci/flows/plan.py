"""`fa-ci plan`: what a plan needs from outside, which is the event, GitHub's runners and the baseline."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from fa_ci import engine_table
from fa_ci.errors import FaCiError, InfrastructureError, UsageError
from fa_ci.github import api, baselines, runners
from fa_ci.planning import plan_file, triggers
from fa_ci.planning.plan_file import Plan, PlannedBuild, PlannedJob
from fa_ci.planning.triggers import Trigger
from fa_ci.records.history import FILE as HISTORY
from fa_ci.store import earlier_runs, files, history, result_folder

_EVENT_BYTES = 32 << 20  # GitHub sends no payload over 25 MB


def read_event(file: Path | None, repository: str) -> Trigger:
    payload = files.read_json(file, _EVENT_BYTES) if file else {}
    if not isinstance(payload, dict):
        raise UsageError(f"{file} is no event of GitHub: expected a JSON object.")
    return triggers.read(payload, repository)


def check_runners(plan: Plan) -> None:
    """Check that the plan's runners exist. That is done only in a workflow, or with a token that is meant for it."""
    in_reach = os.environ.get(runners.TOKEN_VARIABLE) or os.environ.get("GITHUB_API_URL")
    if in_reach and (token := api.token(runners.TOKEN_VARIABLE)):
        plan.notes += runners.check(api.Api(token), plan)


def fetch_baseline(plan: Plan, trigger: Trigger, out: Path) -> None:
    """Download the baseline into `out`. A run can do without one, so a failure is only noted."""
    token, target = api.token(), out / plan_file.BASELINE
    try:
        if not token:
            raise UsageError("GITHUB_TOKEN is not set.")
        client = api.Api(token)
        found = baselines.find(client, plan.repository, plan.series, trigger, os.environ.get("GITHUB_RUN_ID"))
        if found is None:
            plan.notes.append("There is no baseline: no earlier run of this matrix has left results.")
            return
        baselines.unpack(client, plan.repository, found, [result_folder.RESULT, HISTORY], target)
        earlier_runs.runs([target])
        history.load(target / HISTORY)
    except FaCiError as error:
        # After a passing fault, this run's short history must not take the place of the long one.
        plan.is_trial |= isinstance(error, InfrastructureError)
        shutil.rmtree(target, ignore_errors=True)
        plan.notes.append(f"There is no baseline: {error}")
        return
    commit = found["workflow_run"]["head_sha"]
    plan.baseline_is_base = commit == trigger.base_commit
    caveat = "" if plan.baseline_is_base else " It is not the base of a merge, so it excuses no failure."
    plan.notes.append(f"The baseline is the run of commit {commit[:12]}.{caveat}")


def outputs(plan: Plan) -> dict[str, str]:
    """Return what the workflow's later jobs read."""

    def listed(jobs: Sequence[PlannedJob | PlannedBuild], *, in_containers: bool) -> str:
        chosen = [job for job in jobs if (job.engine == engine_table.STARTED_BY_THE_WORKFLOW) == in_containers]
        entries = [asdict(job) | {"registry_host": (job.registry or "").partition("/")[0]} for job in chosen]
        return json.dumps(entries, separators=(",", ":"))

    needs_digests = any(job.container_options and job.registry for job in plan.jobs)
    return {
        "jobs": listed(plan.jobs, in_containers=False),
        "builds": listed(plan.builds, in_containers=False),
        "container-jobs": listed(plan.jobs, in_containers=True),
        "container-builds": listed(plan.builds, in_containers=True),
        "digests": json.dumps(needs_digests),
        "series": plan.series,
        "results": f"{plan.series}-trial" if plan.is_trial else plan.series,
        "idle": json.dumps(plan.is_idle),
    }
