"""Runs a command under NVIDIA's compute-sanitizer."""

import linecache
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace

from fa_ci.analysis.parsers import compute_sanitizer as parser
from fa_ci.errors import InfrastructureError
from fa_ci.execution.commands import Outcome
from fa_ci.records.events import Event, Found, LaunchedOnGpu
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.variables import GPU_LOGS_VARIABLE
from fa_ci.runs import suites
from fa_ci.runs.launcher import Launcher
from fa_ci.runs.suites import Tracker

MOST_REPORTS = 100_000  # one for each thread
_OPTIONS = {
    "target-processes": "all",
    "show-backtrace": "no",
    "report-api-errors": "no",
    "require-cuda-init": "no",
    "destroy-on-device-error": "kernel",  # so that the later tests still run
    "print-limit": MOST_REPORTS,
}
_OWN_FAULT = re.compile(r".*(Device not supported|Internal Sanitizer Error|Failed to initialize).*")
_PADDING = 4096  # bytes after each allocation, so that an overrun does not land in the next one


def find() -> str | None:
    toolkits = filter(None, [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"])
    path = os.pathsep.join([os.environ.get("PATH", ""), *(f"{each}/bin" for each in toolkits)])
    return shutil.which("compute-sanitizer", path=path)


def run(launcher: Launcher, tool: str, argv: Sequence[str], tracker: Tracker, orders: SuiteOrders) -> Outcome:
    """Its findings go to the tracker's `on_other`, like those of emulation's sanitizer."""
    logs, tell = launcher.new_folder(), tracker.on_other
    launches: list[LaunchedOnGpu] = []

    def on_other(event: Event) -> None:
        if isinstance(event, LaunchedOnGpu):
            launches.append(event)
        tell(event)

    options = _OPTIONS | {"tool": tool, "log-file": logs / "%p.log"}
    if tool == "memcheck":
        options["padding"] = _PADDING
    words = [f"--{name}={value}" for name, value in options.items()]
    command = [str(find()), "--force-blocking-launches", *words, *argv]  # a report comes before the next launch
    # With torch's caching allocator, a tensor is only a part of one large allocation.
    variables = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", GPU_LOGS_VARIABLE: str(logs)}
    outcome = suites.supervise(launcher, command, None, replace(tracker, on_other=on_other), orders, variables)
    log = "".join(file.read_text("latin-1") for file in sorted(logs.iterdir(), key=lambda file: file.stat().st_mtime))
    tracker.log.line(log)
    if fault := _OWN_FAULT.search(log):
        raise InfrastructureError(f"compute-sanitizer could not check the command: {fault[0].strip('= ')}")
    if launches and not outcome.code and "SUMMARY:" not in log:
        raise InfrastructureError("compute-sanitizer wrote no summary, so it may have checked nothing. See test.log.")
    for finding in parser.parse(log, launches):
        file, _, line = finding.source.rpartition(":")
        statement = linecache.getline(str(launcher.cwd / file), int(line)).strip() if file else ""
        tell(tracker.log.redact.within(Found(replace(finding, statement=statement))))
    return outcome
