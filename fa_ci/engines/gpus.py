"""The GPUs of this machine, found without torch."""

import csv
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fa_ci.config.fields import normal_arch
from fa_ci.errors import InfrastructureError
from fa_ci.records.targets import vendor_of

KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
DRM = Path("/sys/class/drm")
DEADLINE_SECONDS = 30


@dataclass(frozen=True)
class Gpu:
    index: int
    arch: str
    name: str = ""
    uuid: str | None = None
    driver: str | None = None
    power_limit_watts: float | None = None
    sysfs: Path | None = None  # an AMD GPU's device folder

    @property
    def vendor(self) -> str:
        return vendor_of(self.arch)


def find(vendor: str) -> list[Gpu]:
    """Those of `vendor` (any, for `native`) that the caller's environment leaves visible."""
    found = []
    if vendor in ("cuda", "native"):
        found += _visible(nvidia(), "CUDA_VISIBLE_DEVICES")
    if vendor in ("rocm", "native"):
        hip = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
        found += _visible(_visible(amd(), "ROCR_VISIBLE_DEVICES"), hip)
    return found


def _visible(gpus: list[Gpu], variable: str) -> list[Gpu]:
    if variable not in os.environ:
        return gpus
    names = [name.strip() for name in os.environ[variable].split(",") if name.strip()]
    return [gpu for name in names for at, gpu in enumerate(gpus) if name == str(at) or _has_uuid(gpu, name)]


def _has_uuid(gpu: Gpu, name: str) -> bool:
    return name.startswith("GPU-") and (gpu.uuid or "").startswith(name)


def nvidia() -> list[Gpu]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index,compute_cap,name,uuid,driver_version,power.limit"]
    try:
        done = subprocess.run([*query, "--format=csv,noheader,nounits"], capture_output=True, timeout=DEADLINE_SECONDS)
    except subprocess.TimeoutExpired:
        raise InfrastructureError(f"nvidia-smi gave no answer in {DEADLINE_SECONDS} s. A GPU is hung.") from None
    rows = csv.reader(done.stdout.decode(errors="replace").splitlines(), skipinitialspace=True)
    return [
        Gpu(int(row[0]), normal_arch(row[1]), row[2], row[3], row[4], _number(row[5]))
        for row in rows
        if done.returncode == 0 and len(row) == 6 and row[0].isdigit()
    ]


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
                Gpu(len(found), arch, uuid=uuid, power_limit_watts=microwatts and microwatts / 1e6, sysfs=device)
            )
    return found


def _read_number(file: Path) -> float | None:
    try:
        return _number(file.read_text())
    except OSError:
        return None
