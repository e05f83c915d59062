"""Tells a failed download or a full disk from a fault of what was being installed."""

import re

from fa_ci.errors import FULL_DISK, FaCiError, InfrastructureError
from fa_ci.execution.commands import Outcome

NO_SPACE = re.compile(r"[Nn]o space left on device|Disk quota exceeded")
# As pip, git, curl and Docker word them.
_NETWORK = re.compile(
    r"Retrying \(Retry\(total=0|ProxyError|ConnectionError|ConnectTimeout|ReadTimeoutError|IncompleteRead"
    r"|Max retries exceeded|Temporary failure in name resolution|Name or service not known|Could not resolve host"
    r"|[Nn]etwork is unreachable|urlopen error|HTTP (e|E)rror (409|429|5\d\d)|too many 5\d\d error"
    r"|Could not fetch URL \S+ (?!40[134])|[Cc]onnection (refused|reset|timed out)|incomplete-download"
    r"|returned error: (429|5\d\d)|Failed to connect to|early EOF|RPC failed|Empty reply from server"
    r"|i/o timeout|TLS handshake timeout|toomanyrequests|no such host|Client\.Timeout exceeded"
    r'|(HTTP status|status code|status from \w+ request to \S+):? (429|5\d\d)|": (unexpected )?EOF'
)
_INFRASTRUCTURE = {
    NO_SPACE: FULL_DISK,
    re.compile(r"CERTIFICATE_VERIFY_FAILED|SSLError|server certificate verification failed"): (
        "a download failed on TLS. Point PIP_CERT at your CA bundle"
    ),
    re.compile(r"40[13] (Client )?Error|HTTP (e|E)rror 40[13]|User for \S+:"): (
        "a download was refused. Check the credentials"
    ),
    _NETWORK: "a download failed. Check the network, pip's index and, for Docker, the platform's `network`",
}
_LAST_WORDS = 8000  # a hiccup long before a build's end is not why it failed


def cause(text: str) -> str | None:
    return next((words for pattern, words in _INFRASTRUCTURE.items() if pattern.search(text)), None)


def is_network_fault(text: str) -> bool:
    return cause(text[-_LAST_WORDS:]) == _INFRASTRUCTURE[_NETWORK]


def is_transient(outcome: Outcome) -> bool:
    return bool(outcome.code) and is_network_fault(outcome.tail)


def explain(action: str, outcome: Outcome, otherwise: type[FaCiError]) -> FaCiError:
    """Return the error for a command that failed while doing `action`."""
    if words := cause(outcome.tail):
        return InfrastructureError(f"cannot {action}: {words}.")
    return otherwise(f"cannot {action}: {last_error(outcome)}")


def last_error(outcome: Outcome) -> str:
    """Return the line that most likely names the cause."""
    lines = [line.strip() for line in outcome.tail.splitlines() if line.strip()]
    # pip ends on lines that only point at the output above them.
    telling = (r"^[\w.]*(Error|Exception|Unavailable)\b", r"^(ERROR|fatal|error): (?!subprocess|metadata-gen)", r".")
    for pattern in telling:
        if found := [line for line in lines if re.search(pattern, line)]:
            return f"{found[-1][:300]} (it {outcome.ending})"
    return f"it {outcome.ending}"
