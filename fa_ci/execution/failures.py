"""Tells a failed download or a full disk from a fault of what was being installed."""

import re

from fa_ci.errors import FULL_DISK, FaCiError, InfrastructureError, OutOfMemoryError
from fa_ci.execution import disks
from fa_ci.execution.commands import Outcome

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
    re.compile(r"CERTIFICATE_VERIFY_FAILED|SSLError|server certificate verification failed"): (
        "a download failed on TLS. Point PIP_CERT at your CA bundle"
    ),
    re.compile(r"40[13] (Client )?Error|HTTP (e|E)rror 40[13]|User for \S+:"): (
        "a download was refused. Check the credentials"
    ),
    _NETWORK: "a download failed. Check the network, pip's index and, for Docker, the platform's `network`",
}


_AN_ERROR = re.compile(r"(?i)\b(\w*error|\w*exception|fatal)\b.*:|^curl: ")
# What pip, make and their like add after the error that they have run into.
_AN_ECHO = re.compile(
    r"subprocess-exited|metadata-generation|Failed (building|to build)|Could not build|CalledProcessError|^make\b"
    r"|^ninja:|^(note|hint): |legacy-install|failed-wheel|non-zero exit|^raise |^File \""
)
_NOTHING_FOUND = re.compile(r"No matching distribution found|Could not find a version that satisfies")
_FROM_PIP = re.compile(r"Retrying \(Retry\(total=0|Could not fetch URL|WARNING: 40[13] Error|User for \S+:")


def cause(text: str) -> str | None:
    """Return the fault of the machine or the network that a command ended on, if it did."""
    if disks.explain(text):
        return FULL_DISK
    evidence = _last_error_lines(text)
    if _NOTHING_FOUND.search(text):  # pip says that of an index that fails too, and gives the reason earlier
        evidence += [line for line in text.splitlines() if _FROM_PIP.search(line)]
    return next((words for pattern, words in _INFRASTRUCTURE.items() if any(map(pattern.search, evidence))), None)


def _last_error_lines(text: str) -> list[str]:
    """Return the last run of errors. A hiccup before them is not why the command failed."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    found: list[str] = []
    for line in reversed(lines):
        if _AN_ERROR.search(line) and not _AN_ECHO.search(line):
            found.append(line)
            if not line.startswith("fatal:"):  # only git spreads one error over several lines
                break
        elif found:
            break
    return found or lines[-1:]


def has_missed_an_index(pips_log: str) -> bool:
    """An index that lacks a project answers with 404, or if it is a bucket with 403."""
    return bool(re.search(r"Could not fetch URL \S+ (?!40[34])", pips_log))


def is_network_fault(text: str) -> bool:
    return cause(text) == _INFRASTRUCTURE[_NETWORK]


def is_transient(outcome: Outcome) -> bool:
    return bool(outcome.code) and is_network_fault(outcome.tail)


def explain(action: str, outcome: Outcome, otherwise: type[FaCiError]) -> FaCiError:
    """Return the error for a command that failed while doing `action`."""
    if outcome.out_of_memory:
        return OutOfMemoryError(f"the command to {action}")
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
