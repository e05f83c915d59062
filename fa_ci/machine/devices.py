"""The device nodes of the GPUs, and whether this user may open them."""

import grp
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from fa_ci.errors import InfrastructureError
from fa_ci.machine.gpus import Gpu

Status = Literal["ok", "warning", "failed", "skipped"]


class Diagnosis(NamedTuple):
    """What one check of the machine found."""

    status: Status
    detail: str  # where it is not ok, with how to mend it


def of(gpus: Sequence[Gpu], dev: Path = Path("/dev")) -> list[Path]:
    """Return the device nodes that a process on the host opens."""
    if gpus[0].vendor == "cuda":  # nvidia-smi has answered, so none is missing; under WSL there are none
        return sorted([*dev.glob("nvidiactl"), *dev.glob("nvidia-uvm")])
    return [dev / "kfd", *(dev / "dri" / gpu.sysfs.parent.name for gpu in gpus if gpu.sysfs)]


def for_a_container(configured: Sequence[str], gpus: Sequence[Gpu]) -> list[str]:
    """In place of all render nodes, pass those of these GPUs. The engine can have others that fa-ci cannot see."""
    own = [gpu.sysfs.parent.name for gpu in gpus if gpu.sysfs]
    nodes = []
    for path in map(Path, configured):
        nodes += [str(path / name) for name in own] if own and path.name == "dri" else [str(path)]
    return nodes


def require(paths: Sequence[str]) -> None:
    if missing := [path for path in paths if not Path(path).exists()]:
        raise InfrastructureError(f"{' and '.join(missing)} missing. Load the GPU's driver: `modprobe amdgpu` for AMD.")


def examine(nodes: Sequence[Path]) -> Diagnosis:
    require([str(node) for node in nodes])
    for node in nodes:
        if not os.access(node, os.R_OK | os.W_OK):
            group = str(node.stat().st_gid)
            with suppress(KeyError):
                group = grp.getgrgid(int(group)).gr_name
            return Diagnosis(
                "failed", f"you may not use {node}. Run `sudo usermod -aG {group} $USER`, and log in again"
            )
    if not nodes:
        return Diagnosis("skipped", "the driver has no nodes of its own here")
    return Diagnosis("ok", ", ".join(map(str, nodes)))
