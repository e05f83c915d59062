"""Follows unwritten memory through torch's operations.

Poison is a NaN, so arithmetic spreads it, but need not keep its pattern. After an operation on unwritten memory, each
element of the result that depends on it is given the pattern again. Kernels and looks then know it as they know any.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_map

from fa_ci.worker.device import host_memory, storages
from fa_ci.worker.sanitizer import poison
from fa_ci.worker.sanitizer.suspects import SUSPECTS, Suspect
from fa_ci.worker.tracebacks.places import Place

# These do not read their first tensor's values.
_OVERWRITE = frozenset({"__setitem__", "copy_", "fill_", "zero_", "masked_fill_", "index_fill_", "normal_", "uniform_"})


@dataclass
class Unwritten:
    """What is known of a storage that `torch.empty` made, or that torch has computed from such a one."""

    allocated_at: Place | None
    itemsize: int  # in which to search it
    kernel: Any = None  # the last that was given it to write
    argument: str = ""
    is_computed: bool = False
    clean_bytes: int = 0  # at its start, which need not be searched again


_UNWRITTEN: storages.Table[Unwritten] = storages.Table()


def note_allocation(tensor: Any, place: Place | None) -> None:
    _UNWRITTEN.put(tensor.untyped_storage(), Unwritten(place, _itemsize_for(tensor)))


def _itemsize_for(tensor: Any) -> int:
    """Half of a wider number can have the pattern by chance."""
    return 2 if tensor.element_size() <= 2 else 4


def record_of(storage: Any) -> Unwritten | None:
    """Return None if it is known to hold no poison."""
    return _UNWRITTEN.get(storage)


def is_followed(tensor: Any) -> bool:
    number = storages.number_of(tensor)
    return _UNWRITTEN.has(number) or SUSPECTS.by_storage.has(number)


def still_unwritten(storage: Any) -> Unwritten | None:
    """Like `record_of`, but look. All looks at one storage together read it once."""
    record = _UNWRITTEN.get(storage)
    if record is None:
        return None
    position = poison.first_in(storage, record.clean_bytes, record.itemsize)
    if position is None:
        _UNWRITTEN.remove(storage)
        return None
    record.clean_bytes = position
    return record


def _source_among(tensors: Iterable[Any]) -> tuple[Any, Unwritten | Suspect] | None:
    for tensor in tensors:
        storage = tensor.untyped_storage()
        if (source := SUSPECTS.by_storage.get(storage) or still_unwritten(storage)) and poison.elements_of(
            tensor
        ).any():
            return tensor, source
    return None


def follow(name: str, args: Any, kwargs: dict[str, Any], tensors: list[Any], call: Callable[..., Any]) -> Any:
    """Make a call of torch. `tensors` are those of its arguments that may hold poison."""
    if kwargs.get("out") is not None:
        changed = host_memory.tensors_in(kwargs["out"])
    else:
        is_in_place = (
            name == "__setitem__" or name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        )
        changed = host_memory.tensors_in(args[:1]) if is_in_place else []
    if changed:
        is_read = "out" not in kwargs and name not in _OVERWRITE
        with storages.unseen():
            found = _source_among(each for each in tensors if is_read or not any(each is other for other in changed))
        result = call(args, kwargs)
    else:
        result = call(args, kwargs)
        with storages.unseen():
            inputs = {
                each.untyped_storage()._cdata
                for each in host_memory.tensors_in([*args, *kwargs.values()])
                if storages.is_plain(each)
            }
            outputs = filter(storages.is_plain, host_memory.tensors_in(result))
            changed = [each for each in outputs if each.untyped_storage()._cdata not in inputs]  # the others are views
            if (
                changed
                and all(each.is_floating_point() for each in (*tensors, *changed))
                and not any(map(_has_nan, changed))
            ):
                return result
            found = _source_among(tensors) if changed else None
    if found:
        with storages.unseen():
            is_repeatable = not any(
                each is other for each in changed for other in host_memory.tensors_in([*args, *kwargs.values()])
            )
            needs_a_twin = is_repeatable and not all(each.is_floating_point() for each in (found[0], *changed))
            twins = _with_zeros_for_poison(args, kwargs, tensors, call) if needs_a_twin else []
            for at, output in enumerate(filter(storages.is_plain, changed)):
                _poison_again(output, twins[at] if len(twins) == len(changed) else None, found[1])
    return result


def _has_nan(tensor: Any) -> bool:
    return tensor.element_size() > 1 and bool(tensor.isnan().any())


def _with_zeros_for_poison(
    args: Any, kwargs: dict[str, Any], tensors: list[Any], call: Callable[..., Any]
) -> list[Any]:
    """Integers have no NaN. So the call is made again with other garbage, and what changes depends on that."""

    def cleaned(value: Any) -> Any:
        if not any(value is each for each in tensors):
            return value
        return value.detach().masked_fill(torch.from_numpy(poison.elements_of(value)), 0)

    with (
        contextlib.suppress(RuntimeError),
        torch.random.fork_rng(devices=[]),
        torch.no_grad(),
    ):  # such as a division by 0
        return list(host_memory.tensors_in(call(*tree_map(cleaned, (args, kwargs)))))
    return []


def _poison_again(output: Any, twin: Any, source: Unwritten | Suspect) -> None:
    if output.is_complex() or not poison.is_evident(output.element_size(), is_float=output.is_floating_point()):
        return
    if twin is not None and twin.shape == output.shape:
        elements = output != twin
    else:
        elements = output.isnan() | torch.from_numpy(poison.elements_of(output))
    if not elements.any():
        return
    poison.put_into(output, elements.numpy())
    if isinstance(source, Suspect):
        SUSPECTS.by_storage.put(output.untyped_storage(), source)
    else:
        _UNWRITTEN.put(
            output.untyped_storage(), replace(source, itemsize=_itemsize_for(output), is_computed=True, clean_bytes=0)
        )
