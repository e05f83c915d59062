"""Watches a GPU's clocks while it is being timed. Nothing is ever set."""

import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fa_ci.execution.commands import Command
from fa_ci.execution.host_session import HostSession
from fa_ci.machine.gpus import Gpu
from fa_ci.records.result import Clocks

_SECONDS = 0.25
_QUERY = "utilization.gpu,clocks.sm,clocks.mem,clocks_throttle_reasons.active"
_REASONS = {
    0x02: "application clocks",
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}


@dataclass(frozen=True)
class Reading:
    core_mhz: int
    memory_mhz: int
    reasons: int | None  # NVML's bits


@contextmanager
def watching(gpu: Gpu) -> Iterator[list[Reading]]:
    """Yield the readings while it was busy. One nvidia-smi runs throughout, since starting one disturbs the GPU."""
    readings: list[Reading] = []
    ended, session = threading.Event(), HostSession()

    def nvidia() -> None:
        chunks: list[str] = []
        options = [f"--id={gpu.uuid}", f"--query-gpu={_QUERY}", "--format=csv,noheader,nounits"]
        session.run(Command(["nvidia-smi", *options, "-lms", f"{_SECONDS * 1000:.0f}"], Path("/")), chunks.append)
        readings.extend(from_nvidia_smi("".join(chunks)))

    def amd() -> None:
        while gpu.sysfs and not ended.wait(_SECONDS):
            readings.extend(from_sysfs(gpu.sysfs))

    thread = threading.Thread(target=nvidia if gpu.vendor == "cuda" else amd, daemon=True)
    try:
        with session:
            thread.start()
            yield readings
    finally:
        ended.set()
        thread.join(10)


def from_nvidia_smi(text: str) -> Iterator[Reading]:
    for line in text.splitlines()[:-1]:  # the last can be cut short
        with suppress(ValueError):
            busy, core, memory, reasons = map(str.strip, line.split(","))
            if busy != "0":
                yield Reading(int(core), int(memory), int(reasons, 16) if reasons.startswith("0x") else None)


def from_sysfs(device: Path) -> Iterator[Reading]:
    for monitor in device.glob("hwmon/hwmon*"):
        with suppress(OSError, ValueError):
            if int((device / "gpu_busy_percent").read_text()):
                core, memory = (int((monitor / f"freq{n}_input").read_text()) // 1_000_000 for n in (1, 2))
                yield Reading(core, memory, None)


def summary(readings: list[Reading]) -> Clocks | None:
    if not readings:
        return None
    core = sorted(each.core_mhz for each in readings)
    bits = [each.reasons for each in readings if each.reasons is not None]
    shares = {name: round(sum(bool(each & bit) for each in bits) / len(readings), 3) for bit, name in _REASONS.items()}
    throttled = {name: share for name, share in shares.items() if share} if bits else None
    memory = statistics.median_low(each.memory_mhz for each in readings)
    return Clocks(
        lowest=core[0], median=statistics.median_low(core), highest=core[-1], memory=memory, throttled=throttled
    )
