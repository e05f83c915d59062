"""A launch whose arguments are packed once, as NVIDIA's driver wants them. To repeat it, only the addresses change.

Triton's launcher converts every argument and encodes every TMA descriptor anew, which takes longer than a short kernel.
"""

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton

_FORMATS = {"i1": "b", "u1": "B", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "fp32": "f"}
_MAP_BYTES = 128  # the size of a CUtensorMap, and an alignment that suits it
# These are the values in cuda.h.
_ELEMENTS = {torch.float16: 6, torch.float32: 7, torch.bfloat16: 9}
_PROMOTE_128_BYTES = 2
_MAY_START_EARLY = 6


class _Attribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_uint64), ("value", ctypes.c_int * 16))


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", ctypes.c_uint),
    )


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def can_pack(compiled: Any) -> bool:
    """Not where a tool stands in for Triton's launcher, or where the kernel needs memory from it."""
    from triton.backends.nvidia.driver import CudaLauncher  # a Triton for AMD can be built without it

    if compiled is None or type(compiled.run) is not CudaLauncher:
        return False
    return not (compiled.metadata.global_scratch_size or compiled.metadata.profile_scratch_size)


def is_watched() -> bool:
    """Whether a profiler has a hook in Triton's launcher, which these launches would pass by."""
    hooks = triton.knobs.runtime
    return bool(getattr(hooks.launch_enter_hook, "calls", hooks.launch_enter_hook))


class Launch:
    """`source_of` numbers the tensors. `run` is then given their addresses by those numbers."""

    def __init__(
        self, compiled: Any, grid: tuple[int, ...], arguments: Sequence[Any], source_of: Callable[[torch.Tensor], int]
    ) -> None:
        self.compiled = compiled  # its binary stays loaded while it lives
        self.pointers: list[tuple[ctypes.c_uint64, int]] = []
        self.maps: list[tuple[Any, ctypes.c_uint64, int]] = []
        self.values: list[Any] = []
        layouts = iter(compiled.metadata.tensordesc_meta or ())
        for kind, argument in zip(compiled.src.signature.values(), arguments, strict=True):
            if kind.startswith("tensordesc"):
                self._add_descriptor(argument, next(layouts), source_of(argument.base))
            elif kind.startswith("*"):
                self.values.append(ctypes.c_uint64())
                self.pointers.append((self.values[-1], source_of(argument)))
            elif kind != "constexpr":
                self.values.append(ctypes.create_string_buffer(struct.pack(_FORMATS[kind], argument)))
        self.values += [ctypes.c_uint64(), ctypes.c_uint64()]  # Triton's two scratch pointers

        threads, shared = 32 * compiled.metadata.num_warps, compiled.metadata.shared
        early = ctypes.pointer(_Attribute(_MAY_START_EARLY, (1,)))
        self.config = _Config((*grid, 1, 1)[:3], (threads, 1, 1), shared, None, early, compiled.metadata.launch_pdl)
        parameters = (ctypes.c_void_p * len(self.values))(*map(ctypes.addressof, self.values))
        given = (ctypes.byref(self.config), ctypes.c_void_p(compiled.function), parameters, None)
        self.start = functools.partial(_driver().cuLaunchKernelEx, *given)
        self.move = _driver().cuTensorMapReplaceAddress

    def _add_descriptor(self, descriptor: Any, layout: dict[str, Any], source: int) -> None:
        room = ctypes.create_string_buffer(2 * _MAP_BYTES)
        tensor_map = (ctypes.c_char * _MAP_BYTES).from_buffer(room, -ctypes.addressof(room) % _MAP_BYTES)
        base, rank = descriptor.base, len(descriptor.shape)
        address = ctypes.c_uint64(base.data_ptr())
        # The driver lists the axes from the innermost, and takes no stride for that one.
        shape = (ctypes.c_uint64 * rank)(*reversed(descriptor.shape))
        strides = (ctypes.c_uint64 * rank)(*(each * base.element_size() for each in reversed(descriptor.strides[:-1])))
        box, steps = (ctypes.c_uint32 * rank)(*reversed(layout["block_size"])), (ctypes.c_uint32 * rank)(*[1] * rank)
        options = (0, layout["swizzle"], _PROMOTE_128_BYTES, 0)
        encode = _driver().cuTensorMapEncodeTiled
        _check(encode(tensor_map, _ELEMENTS[base.dtype], rank, address, shape, strides, box, steps, *options))
        self.maps.append((tensor_map, address, source))
        self.values += [tensor_map, *map(ctypes.c_int32, descriptor.shape), *map(ctypes.c_int64, descriptor.strides)]

    def run(self, addresses: list[int], stream: int) -> None:
        for pointer, source in self.pointers:
            pointer.value = addresses[source]
        for tensor_map, address, source in self.maps:
            if address.value != addresses[source]:
                address.value = addresses[source]
                _check(self.move(tensor_map, address))
        self.config.stream = stream
        _check(self.start())


def _check(code: int) -> None:
    if code:
        text = ctypes.c_char_p()
        _driver().cuGetErrorString(code, ctypes.byref(text))
        raise RuntimeError(f"CUDA error {code} in a launch of fa_kernels: {(text.value or b'unknown').decode()}")
