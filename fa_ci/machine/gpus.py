"""The GPUs of this machine, found without torch."""

import csv
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fa_ci.config.fields import normal_arch
from fa_ci.errors import InfrastructureError
from fa_ci.records.targets import vendor_of

KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
DRM = Path("/sys/class/drm")
PCI = Path("/sys/bus/pci/devices")
POD_LISTING = Path("/etc/podinfo/gha-render-devices")
DEADLINE_SECONDS = 30
VISIBILITY = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_PCI_VENDORS = {"0x10de": "cuda", "0x1002": "rocm"}
_PCI_CLASSES = ("0x03", "0x12")  # display controllers and accelerators


@dataclass(frozen=True)
class Gpu:
    index: int
    arch: str
    name: str = ""
    uuid: str | None = None
    driver: str | None = None
    power_limit_watts: float | None = None
    sysfs: Path | None = None  # an AMD GPU's device folder
    processors: int | None = None  # an AMD GPU's compute units
    is_integrated: bool = False  # most of its memory is the host's

    @property
    def vendor(self) -> str:
        return vendor_of(self.arch)

    @property
    def identity(self) -> str:
        """The partitions of one AMD GPU can share a UUID, and each has a render node of its own."""
        name = self.uuid or f"{self.vendor}-{self.index}"
        return f"{name}-{self.sysfs.parent.name}" if self.sysfs else name


def find(vendor: str) -> list[Gpu]:
    """Return those of `vendor` (any, for `native`) that the caller's environment leaves visible."""
    found = []
    if vendor in ("cuda", "native"):
        whole = nvidia()
        is_a_slice = "MIG-" in os.environ.get("CUDA_VISIBLE_DEVICES", "")
        found += _visible(_slices(whole) if is_a_slice else whole, "CUDA_VISIBLE_DEVICES")
    if vendor in ("rocm", "native"):
        hip = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
        left = _of_this_pod(_visible(amd(), "ROCR_VISIBLE_DEVICES"))
        # Slurm gives both variables the same numbers, although HIP's count among those that ROCr's leave.
        is_said_twice = "SLURM_JOB_ID" in os.environ and os.environ.get(hip) == os.environ.get("ROCR_VISIBLE_DEVICES")
        found += left if is_said_twice else _visible(left, hip)
    return found


def _of_this_pod(gpus: list[Gpu]) -> list[Gpu]:
    """On AMD's Kubernetes runners a job's container can have all GPUs of its node. A file lists the pod's share."""
    own = re.findall(r"renderD\d+", POD_LISTING.read_text()) if POD_LISTING.is_file() else []
    return [gpu for gpu in gpus if not own or (gpu.sysfs and gpu.sysfs.parent.name in own)]


def _visible(gpus: list[Gpu], variable: str) -> list[Gpu]:
    if variable not in os.environ:
        return gpus
    names = [name.strip() for name in os.environ[variable].split(",") if name.strip()]
    return [gpu for name in names for at, gpu in enumerate(gpus) if name == str(at) or _has_uuid(gpu, name)]


def _has_uuid(gpu: Gpu, name: str) -> bool:
    return name.startswith(("GPU-", "MIG-")) and (gpu.uuid or "").startswith(name)


def showing_only(chosen: Sequence[Gpu], *, by_uuid: bool = False) -> dict[str, str]:
    """Return the variables that leave a process these GPUs and no others."""
    if not chosen:
        return {}
    if chosen[0].vendor == "cuda":  # by UUID, since CUDA and nvidia-smi can count in different orders
        return {"CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid or str(gpu.index) for gpu in chosen)}
    among_those = ",".join(map(str, range(len(chosen))))
    hip = dict.fromkeys(("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"), among_those)
    return {"ROCR_VISIBLE_DEVICES": ",".join(str((by_uuid and gpu.uuid) or gpu.index) for gpu in chosen), **hip}


def memory(gpus: Sequence[Gpu]) -> dict[Gpu, tuple[int, int]]:
    """Return the free and the total bytes of each GPU that reports them."""
    rows = _query("uuid", "memory.free", "memory.total") if any(gpu.vendor == "cuda" for gpu in gpus) else []
    mebibytes = {uuid: (_number(free), _number(total)) for uuid, free, total in rows}
    found = {}
    for gpu in gpus:
        if gpu.sysfs:
            pools = ("vram", "gtt") if gpu.is_integrated else ("vram",)
            used, total = (
                sum(_read_number(gpu.sysfs / f"mem_info_{pool}_{name}") or 0 for pool in pools)
                for name in ("used", "total")
            )
            if total:
                found[gpu] = int(total - used), int(total)
        else:
            free, size = mebibytes.get(gpu.uuid or "", (None, None))
            if free is not None and size:
                found[gpu] = int(free) << 20, int(size) << 20
    return found


def on_the_bus(devices: Path = PCI) -> set[str]:
    """Return the vendors of the GPUs that are fitted, with a driver or without."""
    found = set()
    for device in devices.glob("*"):
        with suppress(OSError, KeyError):
            if (device / "class").read_text().startswith(_PCI_CLASSES):
                found.add(_PCI_VENDORS[(device / "vendor").read_text().strip()])
    return found


def nvidia() -> list[Gpu]:
    rows = _query("index", "compute_cap", "name", "uuid", "driver_version", "power.limit")
    return [
        Gpu(
            index=int(index),
            arch=normal_arch(arch),
            name=name,
            uuid=uuid,
            driver=driver,
            power_limit_watts=_number(watts),
        )
        for index, arch, name, uuid, driver, watts in rows
        if index.isdigit()
    ]


def _slices(gpus: Sequence[Gpu]) -> list[Gpu]:
    """Return the MIG devices. Only `nvidia-smi -L` lists them, each below its GPU."""
    found, parent = [], None
    for line in _nvidia_smi("-L").splitlines():
        if whole := re.match(r"GPU (\d+):", line):
            parent = next((gpu for gpu in gpus if gpu.index == int(whole[1])), None)
        elif parent and (part := re.match(r"\s+(MIG \S+).*\(UUID: (MIG-\S+)\)", line)):
            found.append(replace(parent, name=f"{parent.name} {part[1]}", uuid=part[2]))
    return found


def _query(*fields: str) -> list[list[str]]:
    text = _nvidia_smi(f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
    return [row for row in csv.reader(text.splitlines(), skipinitialspace=True) if len(row) == len(fields)]


def _nvidia_smi(*arguments: str) -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    process = subprocess.Popen(
        ["nvidia-smi", *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    try:
        output, _ = process.communicate(timeout=DEADLINE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()  # and no wait: one that is stuck in the driver does not die
        raise InfrastructureError(f"nvidia-smi gave no answer in {DEADLINE_SECONDS} s. A GPU is hung.") from None
    return "" if process.returncode else output.decode(errors="replace")


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None  # [N/A]


def amd(nodes: Path = KFD_NODES, drm: Path = DRM) -> list[Gpu]:
    found: list[Gpu] = []
    for node in sorted(nodes.glob("[0-9]*"), key=lambda path: int(path.name)):
        try:
            lines = (node / "properties").read_text().splitlines()
        except OSError:  # a GPU that this cgroup may not use
            continue
        properties = {key: int(value) for key, _, value in (line.partition(" ") for line in lines) if value.isdigit()}
        if version := properties.get("gfx_target_version"):  # 0 is a CPU
            arch = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            uuid = f"GPU-{properties['unique_id']:016x}" if properties.get("unique_id") else None
            device = drm / f"renderD{properties.get('drm_render_minor')}" / "device"
            microwatts = _read_number(next(device.glob("hwmon/hwmon*/power1_cap"), device))
            found.append(
                Gpu(
                    len(found),
                    arch,
                    uuid=uuid,
                    power_limit_watts=microwatts and microwatts / 1e6,
                    sysfs=device,
                    processors=properties.get("simd_count", 0) // (properties.get("simd_per_cu") or 1) or None,
                )
            )
    return found


def _read_number(file: Path) -> float | None:
    try:
        return _number(file.read_text())
    except OSError:
        return None
