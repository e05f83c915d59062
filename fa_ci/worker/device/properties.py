"""What torch says of a GPU. Its builds for the two vendors do not have the same properties."""

import uuid
from types import SimpleNamespace

from fa_ci.records.targets import Target

_CUDAS_STATIC_SHARED_BYTES = 49152


class DeviceProperties(SimpleNamespace):
    __hash__ = object.__hash__  # type: ignore[assignment]


def of(target: Target) -> DeviceProperties:
    major, minor = target.capability
    found = DeviceProperties(
        name=f"{target.device_name} (emulated)",
        major=major,
        minor=minor,
        multi_processor_count=target.processors,
        total_memory=target.memory_gib << 30,
        warp_size=target.warp_size,
        regs_per_multiprocessor=65536,
        max_threads_per_multi_processor=target.threads_per_processor,
        max_threads_per_block=1024,
        L2_cache_size=target.l2_mib << 20,
        is_integrated=int(target.is_integrated),
        is_multi_gpu_board=0,
        uuid=uuid.UUID(int=0),
        pci_domain_id=0,
        pci_bus_id=0,
        pci_device_id=0,
        clock_rate=target.clock_mhz * 1000,
        memory_clock_rate=target.memory_clock_mhz * 1000,
        memory_bus_width=target.memory_bus_bits,
    )
    if target.vendor == "rocm":
        found.gcnArchName = target.arch + target.features
        found.shared_memory_per_block = found.shared_memory_per_multiprocessor = target.shared_bytes
    else:
        found.gcnArchName = target.device_name
        found.shared_memory_per_block = _CUDAS_STATIC_SHARED_BYTES
        found.shared_memory_per_block_optin = target.shared_bytes
        found.shared_memory_per_multiprocessor = target.shared_bytes + 1024 * (major >= 8)  # which the driver keeps
    return found
