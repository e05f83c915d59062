"""Makes a call again, on copies of its tensors, with a backward pass after it."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from fa_ci.records.events import Launched, of_kind
from fa_ci.records.result import Finding
from fa_ci.worker import reach
from fa_ci.worker.exploring import arrangements, trials
from fa_ci.worker.exploring.arrangements import Arrangement, Tensor
from fa_ci.worker.exploring.calls import Call
from fa_ci.worker.sanitizer.suspects import SUSPECTS

GRADIENT = "the incoming gradient"  # starts the name of each


@dataclass
class Replay:
    results: dict[str, Tensor] = field(default_factory=dict)  # by what they are, in words
    tensors: dict[str, Tensor] = field(default_factory=dict)  # the inputs and the gradients that can be rearranged
    written: set[str] = field(default_factory=set)  # the inputs that it has changed
    errors: list[Finding] = field(default_factory=list)
    errors_of_backward: list[Finding] = field(default_factory=list)
    launches: list[Launched] = field(default_factory=list)


def named_tensors(value: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, each in value.items():
            yield from named_tensors(each, f"{name}[{key!r}]" if name else str(key))
    elif isinstance(value, list | tuple):
        for position, each in enumerate(value):
            yield from named_tensors(each, f"{name}[{position}]")


def inputs_of(call: Call) -> dict[str, Tensor]:
    names: list[str] = []
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(call.code).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD and each.name != "ctx"]
    names = names[: len(call.args)]
    names += [f"argument {position + 1}" for position in range(len(names), len(call.args))]
    found = named_tensors(dict(zip(names, call.args, strict=False)) | call.kwargs, "")
    by_identity = {id(tensor): (name, tensor) for name, tensor in reversed(list(found))}
    return dict(reversed(by_identity.values()))


def replay(
    call: Call, arranged: Mapping[str, Arrangement], *, stays_dense: bool = False, noise: bool = False, seed: int = 0
) -> Replay:
    """Make the call with these of its tensors rearranged. An exception is the caller's to judge.

    With `stays_dense` they only get the values that they would have. `noise` moves all values by about one rounding.
    """
    made = Replay()

    def arrange(name: str, values: Tensor, strides: tuple[int, ...]) -> Tensor:
        made.tensors[name] = values
        if noise and values.is_floating_point():
            with torch.random.fork_rng([]):
                wobble = torch.randn(values.shape, device=values.device) * torch.finfo(values.dtype).eps
            values = (values.double() * (1 + wobble.double())).to(values.dtype)
        if name in arranged and (arranged[name].repeats_a_row or not stays_dense):
            values = arranged[name].arrange(values)
            return values.contiguous() if stays_dense else values
        return arrangements.as_given(values, strides)

    reach.forget()
    with torch.random.fork_rng([]), torch.enable_grad():
        with trials.aside() as events:
            outputs, leaves = _forward(call, arrange, made, seed)
        made.errors, made.launches = trials.errors_among(events), of_kind(Launched, events)
        with trials.aside() as events:
            _backward(outputs, leaves, arrange, made)
            SUSPECTS.settle()
    made.errors_of_backward = trials.errors_among(events)
    made.launches += of_kind(Launched, events)
    return made


Arrange = Callable[[str, Tensor, tuple[int, ...]], Tensor]


def _forward(call: Call, arrange: Arrange, made: Replay, seed: int) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the outputs, and the tensors whose gradients are wanted."""
    copies: dict[int, Any] = {}
    modules = [each for each in (*call.args, *call.kwargs.values()) if isinstance(each, torch.nn.Module)]
    leaves = {name: each for module in copy.deepcopy(modules, copies) for name, each in module.named_parameters()}
    for each in leaves.values():
        each.grad = None
    inputs = {name: each for name, each in inputs_of(call).items() if id(each) not in copies}
    wants_all = isinstance(call.subject, type) and not any(
        each.requires_grad for each in (*inputs.values(), *leaves.values())
    )
    for name, given in inputs.items():
        wants_one = given.requires_grad or (wants_all and given.is_floating_point() and given.dim() > 1)
        leaves[name] = given.detach().clone(memory_format=torch.contiguous_format).requires_grad_(wants_one)
        copies[id(given)] = arrange(name, leaves[name], given.stride())
    torch.manual_seed(seed)
    returned = call.function(*_replaced(call.args, copies), **_replaced(call.kwargs, copies))
    outputs = dict(named_tensors(returned, "the output"))
    made.written = {name for name, given in inputs.items() if not _are_equal(copies[id(given)], leaves[name])}
    # Beside a result, an input that is overwritten is most often only scratch space.
    results = outputs or {f"{name} after the call": copies[id(given)] for name, given in inputs.items()}
    made.results = {name: each.detach().clone() for name, each in results.items()}
    return outputs, leaves


def _backward(outputs: dict[str, Tensor], leaves: dict[str, Tensor], arrange: Arrange, made: Replay) -> None:
    outputs = {name: each for name, each in outputs.items() if each.requires_grad}
    gradients = []
    torch.manual_seed(1)
    for name, output in outputs.items():
        values = (torch.randn(output.shape, device=output.device) + 2 * (output.dim() == 0)).to(output.dtype)
        gradients.append(arrange(GRADIENT + name.removeprefix("the output"), values, values.stride()))
    if outputs:
        torch.autograd.backward(list(outputs.values()), gradients)
    made.results |= {f"the gradient of {name}": each.grad for name, each in leaves.items() if each.grad is not None}


def _are_equal(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and bool((first.detach().double() == second.detach().double()).all())


def _replaced(value: Any, copies: Mapping[int, Any]) -> Any:
    if isinstance(value, torch.Tensor | torch.nn.Module):
        return copies.get(id(value), value)
    if type(value) in (list, tuple):
        return type(value)(_replaced(each, copies) for each in value)
    if type(value) is dict:
        return {key: _replaced(each, copies) for key, each in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_replaced(each, copies) for each in value))
    return value
