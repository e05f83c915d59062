"""The connection to a Docker engine, and its errors as fa-ci's own."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import docker
import requests
import urllib3
from docker.credentials.errors import StoreError

from fa_ci.errors import InfrastructureError
from fa_ci.execution import retrying
from fa_ci.execution.failures import is_network_fault
from fa_ci.execution.log import Log

PING_SECONDS = 5
CALL_SECONDS = 600


def connect() -> Any:
    """Return the low-level client of the engine that `DOCKER_HOST` names."""
    try:
        api = docker.from_env(timeout=PING_SECONDS).api
    except (docker.errors.DockerException, OSError) as error:
        where = os.environ.get("DOCKER_HOST") or "its default socket"
        denied = "Permission denied" in str(error)
        advice = "Join the group that owns the socket" if denied else "Start it or set DOCKER_HOST"
        raise InfrastructureError(f"no Docker engine answers at {where}. {advice}, or use --engine host.") from None
    api.timeout = CALL_SECONDS
    api._set_auth_headers = lambda headers: None  # a build is offline, and would else ask every credential helper
    return api


@contextmanager
def asking(action: str) -> Iterator[None]:
    try:
        yield
    except docker.errors.APIError as error:
        raise InfrastructureError(f"Docker could not {action}: {error.explanation}") from None
    except (
        docker.errors.DockerException,
        requests.RequestException,
        urllib3.exceptions.HTTPError,
        ConnectionError,
    ) as error:
        if isinstance(error, StoreError) or isinstance(error.__cause__ or error.__context__, StoreError):
            advice = "Install it, or take it out of Docker's config.json"
            raise InfrastructureError(f"Docker's credential helper failed: {error}. {advice}.") from None
        raise InfrastructureError(f"the Docker engine stopped answering while fa-ci tried to {action}.") from None


def image_id(api: Any, name: str) -> str | None:
    with asking(f"look up {name}"):
        try:
            return api.inspect_image(name)["Id"]
        except docker.errors.NotFound:
            return None


def follow(stream: Iterable[dict[str, Any]], log: Log, action: str) -> dict[str, Any]:
    """Log a build, pull or push, whose errors arrive in the stream and never raise. Returns its `aux` fields."""
    fields: dict[str, Any] = {}
    for message in stream:
        if "error" in message or "errorDetail" in message:
            detail = message.get("errorDetail", {}).get("message") or message.get("error")
            raise InfrastructureError(f"Docker could not {action}: {detail}")
        fields |= message.get("aux") or {}
        if "stream" in message:
            log.write(message["stream"])
        elif "status" in message and not message.get("progress"):
            log.line(f"{message.get('id', '')} {message['status']}".strip())
    return fields


def transfer(start: Callable[..., Iterable[dict[str, Any]]], log: Log, action: str) -> dict[str, Any]:
    """Follow a pull or a push, and start it again after a fault of the network."""

    def attempt() -> dict[str, Any] | InfrastructureError:
        try:
            with asking(action):
                return follow(start(stream=True, decode=True), log, action)
        except InfrastructureError as error:
            log.line(str(error))
            return error

    outcome = retrying.retry(attempt, lambda got: isinstance(got, Exception) and is_network_fault(str(got)), log)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
