"""A platform's container options, in the Docker API's terms."""

from collections.abc import Sequence
from typing import Any

from docker.types import DeviceRequest, Ulimit

from fa_ci.config.fields import in_bytes
from fa_ci.config.platforms import Platform
from fa_ci.engines.in_images import group_ids
from fa_ci.machine import devices
from fa_ci.machine.gpus import Gpu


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
    nodes = devices.for_a_container(container.devices, gpus)
    return options | {
        "devices": [f"{device}:{device}:rwm" for device in nodes],
        "group_add": group_ids(nodes, container.groups),
        "ipc_mode": container.ipc,
        "ulimits": [Ulimit(name=name, soft=value, hard=value) for name, value in container.ulimits.items()],
        "security_opt": list(container.security_opt),
        "cap_add": list(container.cap_add),
        "privileged": container.privileged,
        "environment": container.read_at_creation,
    }
