"""A platform's container options, as words for `podman run`."""

import os
from collections.abc import Sequence

from fa_ci.config.fields import in_bytes
from fa_ci.config.platforms import Platform
from fa_ci.engines.in_images import group_ids
from fa_ci.machine import devices
from fa_ci.machine.gpus import Gpu


def words(platform: Platform, gpus: Sequence[Gpu], groups: Sequence[str] = ()) -> list[str]:
    container = platform.container
    found = [f"--network={platform.network}"] if platform.network else []
    if container.shm_size and not (gpus and container.ipc == "host"):  # Podman refuses the two together
        found.append(f"--shm-size={in_bytes(container.shm_size)}")
    if container.memory:
        found += [f"--{name}={in_bytes(container.memory)}" for name in ("memory", "memory-swap")]
    is_rootless = os.geteuid() != 0
    if groups:  # with no root, the caller's group is the container's group 0
        found += [f"--group-add={group}" for group in (["0"] if is_rootless else groups)]
    return found + (_to_reach(platform, gpus, is_rootless=is_rootless) if gpus else [])


def _to_reach(platform: Platform, gpus: Sequence[Gpu], *, is_rootless: bool) -> list[str]:
    container = platform.container
    nodes = devices.for_a_container(container.devices, gpus)
    found = [f"--device={device}" for device in nodes]
    if container.gpus:  # through CDI, which fails for a GPU that it does not know
        found += [f"--device=nvidia.com/gpu={gpu.uuid or gpu.index}" for gpu in gpus]
    if groups := group_ids(nodes, container.groups):
        found += [f"--group-add={group}" for group in (["keep-groups"] if is_rootless else groups)]
    if container.ipc:
        found.append(f"--ipc={container.ipc}")
    if container.privileged:
        found.append("--privileged")
    found += [f"--ulimit={name}={value}:{value}" for name, value in container.ulimits.items()]
    found += [f"--security-opt={option}" for option in container.security_opt]
    found += [f"--cap-add={capability}" for capability in container.cap_add]
    return found + [f"--env={name}={value}" for name, value in container.read_at_creation.items()]
