"""What every calling convention has to say."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import torch

from fa_ci.records.apis import FUNCTIONS_OF
from fa_ci.records.conformance import Spec
from fa_ci.worker.apis.call import Call, Returned

Prepared = Callable[[], Returned]

# No published release of FlashAttention-2 or -3 has sinks. These are the names that forks have given them.
_NAMES_OF_SINKS = ("sinks", "learnable_sink", "s_aux", "sink", "softmax_sink")


class Adapter(ABC):
    name: str  # a key of `FUNCTIONS_OF`
    absent: frozenset[str] = frozenset()  # the features that the convention cannot express
    by_name: frozenset[str] = frozenset({"freed-pages"})  # those that are tried only where they are required
    tentative: frozenset[str] = frozenset()  # those that any `raise` or `assert` refuses, unless they are required
    page_size = 16
    reads_whole_tiles = False  # so the rest of a cache's slot or page has to be finite
    has_autograd = True  # so an output with no gradient is a fault
    sinks_dtype = torch.float32

    def __init__(self, module: ModuleType) -> None:
        self.module = module

    @abstractmethod
    def prepare(self, call: Call) -> Prepared:
        """Do all that comes before the function's own work, which is not to be timed."""

    def lacks(self, spec: Spec) -> str | None:
        """Say why no package with this convention could be asked for the case."""
        if spec.form not in FUNCTIONS_OF[self.name]:
            return f"{self.name} has no {spec.form} call"
        if absent := [feature for feature in spec.features() if feature in self.absent]:
            return f"{self.name} has no {absent[0]}"
        return None

    def function(self, form: str) -> Callable[..., Any]:
        name = FUNCTIONS_OF[self.name][form]
        if not hasattr(self.module, name):
            raise NotImplementedError(f"there is no {name}")
        return getattr(self.module, name)

    def fp8_dtype(self) -> torch.dtype:
        return torch.float8_e4m3fn


def changed(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the options that are at their default, so that the defaults are tested too."""
    return {
        name: value for name, value in options.items() if isinstance(value, torch.Tensor) or value != defaults.get(name)
    }


def keyword(function: Callable[..., Any], *names: str) -> str:
    """Return the first of the names that the function takes. One that takes any keyword gets the first."""
    parameters = inspect.signature(function).parameters
    for name in names:
        if name in parameters:
            return name
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return names[0]
    raise NotImplementedError(f"the function has no argument {names[0]}")


def added_by_forks(function: Callable[..., Any], call: Call) -> dict[str, Any]:
    """Return the keywords for sinks and for fp8."""
    options: dict[str, Any] = {}
    if call.sinks is not None:
        options[keyword(function, *_NAMES_OF_SINKS)] = call.sinks
    return options | {keyword(function, name): value for name, value in call.descales.items() if value is not None}
