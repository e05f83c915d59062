"""Starts a workflow run from outside."""

import json
from collections.abc import Mapping
from urllib.parse import quote

from fa_ci.errors import UsageError
from fa_ci.github.api import Api, RefusedError

MAX_INPUTS = 25
MAX_PAYLOAD_KEYS = 10
MAX_PAYLOAD_BYTES = 64_000
MAX_EVENT_TYPE = 100


def workflow(api: Api, repository: str, file: str, branch: str | None, inputs: Mapping[str, str]) -> str | None:
    """Return the address of the new run, where GitHub gives one."""
    if len(inputs) > MAX_INPUTS:
        raise UsageError(f"a workflow takes at most {MAX_INPUTS} inputs, not {len(inputs)}.")
    path = f"/repos/{repository}/actions/workflows/{quote(file.rpartition('/')[2], safe='')}/dispatches"
    body = {"ref": branch or api.call("GET", f"/repos/{repository}")["default_branch"], "inputs": dict(inputs)}
    try:
        answer = api.call("POST", path, body | {"return_run_details": True})
    except RefusedError as refusal:
        if refusal.status != 422 or "return_run_details" not in str(refusal):
            raise
        answer = api.call("POST", path, body)  # an Enterprise Server from before that flag
    return answer and answer.get("html_url")


def event(api: Api, repository: str, event_type: str, payload: Mapping[str, str]) -> None:
    if not 1 <= len(event_type) <= MAX_EVENT_TYPE:
        raise UsageError(f"an event type has 1 to {MAX_EVENT_TYPE} characters.")
    if len(payload) > MAX_PAYLOAD_KEYS or len(json.dumps(dict(payload))) > MAX_PAYLOAD_BYTES:
        raise UsageError(f"an event takes at most {MAX_PAYLOAD_KEYS} inputs and {MAX_PAYLOAD_BYTES:,} bytes.")
    api.call("POST", f"/repos/{repository}/dispatches", {"event_type": event_type, "client_payload": dict(payload)})
