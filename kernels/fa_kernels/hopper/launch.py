"""Launches a kernel with little Python. Triton's own look-up takes longer than a short call's work on the GPU."""

from typing import Any

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from fa_kernels import replay

_COMPILED: dict[tuple[Any, ...], Any] = {}


class Descriptor(TensorDescriptor):
    def __post_init__(self) -> None:
        """Checks nothing: `hopper.suits` has."""


def kernel(function: Any) -> Any:
    """`gluon.jit`, but no value or alignment of a `gl.tensor` shapes the code, since `launch` does not look at them.

    A pointer that is always aligned can be a `gl.base_value` instead, and then gets wider stores.
    """
    plain = [name for name, kind in function.__annotations__.items() if kind is gl.tensor]
    return gluon.jit(function, do_not_specialize=plain)


def launch(
    function: Any, programs: int, like: torch.Tensor, arguments: tuple[Any, ...], *constants: int, registers: int
) -> None:
    """Dtypes must follow from `like`, and numbers must fit 32 bits."""
    key = (function.__name__, like.device, like.dtype, *constants, *map(_kind, arguments))
    if (compiled := _COMPILED.get(key)) is None:
        compiled = _COMPILED[key] = function[(programs,)](*arguments, *constants, num_warps=4, maxnreg=registers)
    else:
        compiled[programs, 1, 1](*arguments, *constants)
    replay.launched(compiled, (programs,), (*arguments, *constants))


def _kind(argument: Any) -> Any:
    return tuple(argument.block_shape) if isinstance(argument, Descriptor) else type(argument)
