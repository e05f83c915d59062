"""Tells a failed download or a full disk from a fault of what was being installed."""

import re

from fa_ci.engines.base import Outcome
from fa_ci.errors import FaCiError, InfrastructureError

_INFRASTRUCTURE = {
    r"No space left on device|Disk quota exceeded": "the disk is full. Free some space",
    r"CERTIFICATE_VERIFY_FAILED|SSLError|server certificate verification failed": (
        "a download failed on TLS. Point PIP_CERT at your CA bundle"
    ),
    r"40[13] (Client )?Error|HTTP (e|E)rror 40[13]|User for \S+:": "a download was refused. Check the credentials",
    (
        r"Retrying \(Retry\(total=0|ProxyError|ConnectionError|ConnectTimeout|ReadTimeoutError|IncompleteRead"
        r"|Max retries exceeded|Temporary failure in name resolution|Name or service not known|Could not resolve host"
        r"|Network is unreachable|urlopen error|HTTP (e|E)rror (409|429|5\d\d)|too many 5\d\d error"
        r"|Could not fetch URL|Connection (refused|reset|timed out)|incomplete-download"
    ): "a download failed. Check the network, pip's index and, for Docker, the platform's `network`",
}


def explain(action: str, outcome: Outcome, otherwise: type[FaCiError]) -> FaCiError:
    """The error for a command that failed while doing `action`."""
    for pattern, cause in _INFRASTRUCTURE.items():
        if re.search(pattern, outcome.tail):
            return InfrastructureError(f"cannot {action}: {cause}.")
    return otherwise(f"cannot {action}: {last_error(outcome)}")


def last_error(outcome: Outcome) -> str:
    """The line that most likely names the cause."""
    lines = [line.strip() for line in outcome.tail.splitlines() if line.strip()]
    # pip ends on lines that only point at the output above them.
    telling = (r"^[\w.]*(Error|Exception|Unavailable)\b", r"^(ERROR|fatal|error): (?!subprocess|metadata-gen)", r".")
    for pattern in telling:
        if found := [line for line in lines if re.search(pattern, line)]:
            return f"{found[-1][:300]} (it {outcome.ending})"
    return f"it {outcome.ending}"
