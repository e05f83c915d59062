"""Finds the calls that a test makes into the package, and those of the package's autograd functions."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from fa_ci.records.ownership import FRAMEWORKS
from fa_ci.worker.tracebacks.places import Place

_A_HELPERS_NAME = re.compile(r"^_|(^|_)(forward|backward|fwd|bwd|impl|kernel|launch)(_|$)")
_OF_TESTS = re.compile(r"(^|\.)(tests?|conftest)(\.|_|$)")
_RUNS_GRAPHS = re.compile(r"torch\.(autograd(\.graph)?$|_inductor|_functorch|fx\.)")
_is_tracing = getattr(torch.compiler, "is_compiling", bool)


@dataclass(frozen=True)
class Call:
    subject: Any  # a function, or the class of a module or of an autograd function
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The package has made it, and has chosen the layout of its inputs itself. Or it goes to the tests' own code.
    keeps_its_inputs: bool

    @property
    def code(self) -> Any:
        return inspect.unwrap(getattr(self.subject, "forward", self.subject))

    @property
    def place(self) -> Place | None:
        code = getattr(self.code, "__code__", None)
        return code and Place(code.co_filename, code.co_firstlineno)

    @property
    def is_exported(self) -> bool:
        """Say whether users are meant to call it: a package's `__init__.py` has it, or the package is one file."""
        name, top = self.subject.__name__, self.subject.__module__.partition(".")[0]
        if not hasattr(sys.modules.get(top), "__path__"):
            return not name.startswith("_")
        if _A_HELPERS_NAME.search(name):
            return False
        if isinstance(self.subject, type) and issubclass(self.subject, torch.nn.Module):
            return "._" not in self.subject.__module__
        packages = [each for key, each in _modules_of({top}) if hasattr(each, "__path__") and "._" not in key]
        return any(inspect.unwrap(vars(each).get(name, bool)) is inspect.unwrap(self.subject) for each in packages)


def _modules_of(packages: set[str]) -> list[tuple[str, Any]]:
    return [
        (name, module) for name, module in list(sys.modules.items()) if name.partition(".")[0] in packages and module
    ]


def _defining_kernels() -> set[str]:
    """Return the modules that define a kernel."""
    runtime = sys.modules.get("triton.runtime")
    kinds = runtime.KernelInterface if runtime else ()
    return {
        name
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in FRAMEWORKS and type(module).__name__ == "module"
        if any(issubclass(type(each), kinds) for each in list(vars(module).values()))
    }


class _Watcher:
    """The package is whatever defines kernels, apart from the tests."""

    def __init__(self, test_module: Any, on_call: Callable[[Call], None]) -> None:
        self._on_call, self._test_module = on_call, test_module.__name__
        self.depth = 0
        self._is_examining = False
        self.has_ended = False  # a module that was imported meanwhile keeps the functions that it was given
        own = {name for name in _defining_kernels() - {self._test_module} if not _OF_TESTS.search(name)}
        self.packages = {name.partition(".")[0] for name in own}

    def is_the_packages(self, subject: Any) -> bool:
        module = str(getattr(subject, "__module__", ""))
        return (
            module.partition(".")[0] in self.packages and module != self._test_module and not _OF_TESTS.search(module)
        )

    def is_watched(self, subject: Any) -> bool:
        is_torchs = str(getattr(subject, "__module__", "")).partition(".")[0] in FRAMEWORKS
        return self.is_the_packages(subject) or (_is_an_autograd_function(subject) and not is_torchs)

    def call(self, subject: Any, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.has_ended or _is_tracing() or self._is_examining or not self.is_watched(subject):
            return function(*args, **kwargs)
        is_from_within = self.depth > 0 or _is_made_by_torch()
        if not is_from_within or _is_an_autograd_function(subject):
            self._is_examining = True
            try:
                self._on_call(
                    Call(subject, function, args, kwargs, is_from_within or not self.is_the_packages(subject))
                )
            finally:
                self._is_examining = False
        has_tensors = any(isinstance(each, torch.Tensor) for each in (*args, *kwargs.values()))
        self.depth += has_tensors  # else it is a helper of the test's, which makes its inputs itself
        try:
            return function(*args, **kwargs)
        finally:
            self.depth -= has_tensors

    def wrapped(self, value: Any) -> Any:
        """Return None for what is not to be watched."""
        if type(value).__name__ not in ("function", "method"):
            return None
        subject = value.__self__ if inspect.ismethod(value) else value
        if not self.is_watched(subject) or (inspect.ismethod(value) and not _is_an_autograd_function(subject)):
            return None

        @functools.wraps(value)
        def watched(*args: Any, **kwargs: Any) -> Any:
            return self.call(subject, value, args, kwargs)

        return watched


def _is_made_by_torch() -> bool:
    """A backward pass or a compiled graph makes its calls with tensors that the package has prepared."""
    return any(
        _RUNS_GRAPHS.match(str(frame.f_globals.get("__name__"))) for frame, _ in traceback.walk_stack(sys._getframe())
    )


def _is_an_autograd_function(subject: Any) -> bool:
    return isinstance(subject, type) and issubclass(subject, torch.autograd.Function)


@contextlib.contextmanager
def watching(item: Any, on_call: Callable[[Call], None]) -> Iterator[None]:
    """`on_call` is told of each call before it is made."""
    watcher = _Watcher(item.module, on_call)
    call_a_module, apply = torch.nn.Module.__call__, inspect.getattr_static(torch.autograd.Function, "apply").__func__

    def call_and_tell(module: Any, *args: Any, **kwargs: Any) -> Any:
        return watcher.call(type(module), call_a_module, (module, *args), kwargs)

    def apply_and_tell(cls: Any, *args: Any, **kwargs: Any) -> Any:
        return watcher.call(cls, functools.partial(apply, cls), args, kwargs)

    namespaces = [vars(item.module), *(vars(module) for _, module in _modules_of(watcher.packages))]
    namespaces += [item.callspec.params] if hasattr(item, "callspec") else []
    originals = [
        (names, name, value) for names in namespaces for name, value in names.items() if watcher.wrapped(value)
    ]
    with (
        mock.patch.object(torch.nn.Module, "__call__", call_and_tell),
        mock.patch.object(torch.autograd.Function, "apply", classmethod(apply_and_tell)),
    ):
        try:
            for names, name, value in originals:
                names[name] = watcher.wrapped(value)
            yield
        finally:
            watcher.has_ended = True
            for names, name, value in originals:
                names[name] = value
