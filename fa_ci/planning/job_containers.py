"""A platform's container options, as the `options` of a workflow's `container`."""

import subprocess

from fa_ci.config.fields import in_bytes
from fa_ci.config.platforms import Platform


def options(platform: Platform, *, on_gpu: bool) -> str:
    """GitHub sets the network itself. A group is left out too, because only the runner knows its number."""
    container = platform.container
    words = ["--init", f"--user={container.user}"]
    if container.shm_size:
        words.append(f"--shm-size={in_bytes(container.shm_size)}")
    if container.memory:
        words += [f"--{name}={in_bytes(container.memory)}" for name in ("memory", "memory-swap")]
    if on_gpu:
        words += _to_reach_a_gpu(platform)
    return subprocess.list2cmdline(words)  # the runner splits them by the rules of Windows, on every system


def _to_reach_a_gpu(platform: Platform) -> list[str]:
    container = platform.container
    words = [f"--device={device}" for device in container.devices]
    words += [f"--group-add={group}" for group in container.groups if group.isdigit()]
    if platform.vendor == "rocm":  # it says which of the node's GPUs are the job's, if the runner is a pod of AMD's
        words.append("--volume=/etc/podinfo:/etc/podinfo:ro")
    if container.gpus:
        words.append(f"--gpus={container.gpus}")
    if container.ipc:
        words.append(f"--ipc={container.ipc}")
    if container.privileged:
        words.append("--privileged")
    words += [f"--ulimit={name}={value}" for name, value in container.ulimits.items()]
    words += [f"--security-opt={option}" for option in container.security_opt]
    words += [f"--cap-add={capability}" for capability in container.cap_add]
    return words + [f"--env={name}={value}" for name, value in container.read_at_creation.items()]
