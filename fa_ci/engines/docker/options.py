"""A platform's container options, in the Docker API's terms."""

import grp
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from docker.types import DeviceRequest, Ulimit

from fa_ci.config.fields import in_bytes
from fa_ci.config.platforms import Platform
from fa_ci.machine.gpus import Gpu, showing_only


def host_options(platform: Platform, gpus: Sequence[Gpu]) -> dict[str, Any]:
    """Return the container's options. With no `gpus`, all that exists to reach a GPU is left out."""
    container = platform.container
    shared_memory, memory = (in_bytes(size) if size else None for size in (container.shm_size, container.memory))
    options: dict[str, Any] = {"network_mode": platform.network, "shm_size": shared_memory}
    options |= {"mem_limit": memory, "memswap_limit": memory}
    if not gpus:
        return options
    if container.gpus:
        options["device_requests"] = [DeviceRequest(device_ids=[gpu.uuid for gpu in gpus], capabilities=[["gpu"]])]
    if container.ipc == "host":
        options["shm_size"] = None  # Docker ignores it beside the host's IPC, and Podman refuses it
    return options | {
        "devices": [f"{device}:{device}:rwm" for device in container.devices],
        "group_add": group_ids(container.devices, container.groups),
        "ipc_mode": container.ipc,
        "ulimits": [Ulimit(name=name, soft=value, hard=value) for name, value in container.ulimits.items()],
        "security_opt": list(container.security_opt),
        "cap_add": list(container.cap_add),
    }


def variables(platform: Platform, gpus: Sequence[Gpu]) -> dict[str, str]:
    if not gpus:
        return {}
    # An AMD container gets every device node, so the choice of GPUs has to go with it.
    return platform.container.env | (showing_only(gpus) if platform.vendor == "rocm" else {})


def group_ids(devices: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the groups as numbers.

    A name is looked up in the image, where it can be missing or stand for another group.
    """
    nodes = [node for device in map(Path, devices) for node in (device.iterdir() if device.is_dir() else [device])]
    ids = {node.stat().st_gid for node in nodes if node.is_char_device()} - {0}
    known = {group.gr_name: group.gr_gid for group in grp.getgrall()}
    ids |= {int(name) if name.isdigit() else known[name] for name in names if name.isdigit() or name in known}
    return [str(number) for number in sorted(ids)]
