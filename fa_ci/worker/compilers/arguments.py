"""A launch's arguments in a few words."""

from collections.abc import Iterable
from typing import Any


def describe_tensors(arguments: Iterable[Any]) -> str:
    # A TMA descriptor has no address of its own, and stands for its tensor.
    values = (each if hasattr(each, "data_ptr") else getattr(each, "base", each) for each in arguments)
    tensors = [value for value in values if hasattr(value, "data_ptr") and hasattr(value, "shape")]
    described = (f"{str(each.dtype).removeprefix('torch.')}[{','.join(map(str, each.shape))}]" for each in tensors[:3])
    return " ".join(dict.fromkeys(described))
