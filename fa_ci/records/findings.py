"""The kinds of fault that the sanitizer finds, and how it names a place in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fa_ci.records.result import Severity


@dataclass(frozen=True)
class Kind:
    name: str
    severity: Severity
    title: str  # follows the kernel's name
    advice: str
    once_per_kernel: bool = False  # else once for each line and argument


OUT_OF_BOUNDS = Kind(
    name="out-of-bounds",
    severity="error",
    title="reaches outside its tensor's memory",
    advice="Mask the access, or correct its index. `tl.where` does not keep a load from happening.",
)
RACE = Kind(
    name="race",
    severity="error",
    title="has programs that race",
    advice="Programs run in any order. Give each its own elements, use an atomic, or split the launch in two.",
)
UNINITIALIZED = Kind(
    name="uninitialized",
    severity="error",
    title="lets unwritten memory reach a result",
    advice="Write the memory first, mask the load, or discard the value with `tl.where`. Multiplying by 0 keeps a NaN.",
)
REFUSED_LAUNCH = Kind(
    name="refused-launch", severity="error", title="has a launch that the GPU would refuse", advice=""
)
AUTOTUNE_MISMATCH = Kind(
    name="autotune-mismatch",
    severity="error",
    title="gives a result that depends on its autotune configuration",
    advice="A GPU takes whichever is fastest. Correct the kernel or its grid, or drop the configuration.",
)
AUTOTUNE_IN_PLACE = Kind(
    name="autotune-in-place",
    severity="error",
    title="is applied more than once while it is tuned",
    advice="Name the argument in the autotuner's `restore_value`, or in `reset_to_zero` if it starts at zero.",
)
INT32_OFFSET = Kind(
    name="int32-offset",
    severity="warning",
    title="has a 32-bit offset that large tensors will wrap",
    advice="Cast the index with `.to(tl.int64)` before it is multiplied.",
    once_per_kernel=True,
)
MISSING_BARRIER = Kind(
    name="missing-barrier",
    severity="warning",
    title="stores over what its other threads load",
    advice="Put `tl.debug_barrier()` between the loads and the stores, or write to another tensor.",
)
RECOMPILES = Kind(
    name="recompiles",
    severity="warning",
    title="is compiled anew for each length",
    advice="Make it an ordinary argument, or round it up to a power of two.",
)
# Only running the compiled code finds these, and compute-sanitizer the second.
MISCOMPILE = Kind(name="miscompile", severity="error", title="is compiled wrongly by Triton", advice="")
SHARED_MEMORY_RACE = Kind(
    name="shared-memory-race", severity="error", title="has warps that race in shared memory", advice=""
)
COMPILER_CRASH = Kind(name="compiler-crash", severity="error", title="makes Triton's compiler fail", advice="")
# Only exploring finds these.
LAYOUT_DEPENDENT = Kind(
    name="layout-dependent",
    severity="error",
    title="gives a result that depends on how a tensor lies in memory",
    advice="Pass the kernel all of the tensor's strides, call `.contiguous()` on it first, or refuse it.",
)
WRONG_WHEN_VARIED = Kind(
    name="wrong-when-varied",
    severity="warning",
    title="goes wrong on an input that its tests do not list",
    advice="Mend it, or have the package refuse such an input with a clear error.",
)
# Only compute-sanitizer finds this.
GPU_FAULT = Kind(name="gpu-fault", severity="error", title="faults on the GPU", advice="")

KINDS = {each.name: each for each in list(globals().values()) if isinstance(each, Kind)}


@dataclass
class Layout:
    """Where a tensor lies in its allocation. Addresses and `size` count bytes, and strides count elements."""

    name: str
    start: int
    size: int
    address: int
    shape: list[int]
    strides: list[int]
    itemsize: int

    @classmethod
    def of(cls, name: str, tensor: Any) -> Layout:
        storage = tensor.untyped_storage()
        return cls(
            name=name,
            start=storage.data_ptr(),
            size=storage.nbytes(),
            address=tensor.data_ptr(),
            shape=list(tensor.shape),
            strides=list(tensor.stride()),
            itemsize=tensor.element_size(),
        )

    def element_at(self, offset: int) -> str:
        """Name the element that lies `offset` bytes into the allocation, such as `K[5, 0] of shape [5, 64]`."""
        left = (self.start + offset - self.address) // self.itemsize
        index = [0] * max(len(self.shape), 1)
        axes = [axis for axis, size in enumerate(self.shape) if size > 1 and self.strides[axis] > 0]
        for axis in sorted(axes, key=lambda axis: -self.strides[axis]):
            steps = abs(left) // self.strides[axis]
            index[axis] = steps if left >= 0 else -steps
            left -= index[axis] * self.strides[axis]
        index[-1] += left  # between the elements of a view, or past a tensor of one
        return f"{self.name}{index} of shape {self.shape}"

    def stray_at(self, offset: int) -> str:
        """Name an element outside the allocation, and say how far outside it is."""
        if offset < 0:
            distance = f"{-offset:,} bytes before the start"
        else:
            distance = f"{offset - self.size:,} bytes past the end" if offset > self.size else "just past the end"
        return f"{self.element_at(offset)}, which is {distance} of its allocation"
