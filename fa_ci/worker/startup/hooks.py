"""Runs a function right after a module is first imported, so that a process that needs no torch pays nothing."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Hook = Callable[[ModuleType], None]
Surrounding = Callable[[], contextlib.AbstractContextManager[None]]


class _Finder:
    def __init__(self) -> None:
        self.hooks: dict[str, list[Hook]] = {}
        self.surroundings: dict[str, Surrounding] = {}
        self.searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.hooks or name in self.searching:
            return None
        self.searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching.discard(name)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            with self.surroundings.pop(name, contextlib.nullcontext)():
                execute(module)
                for hook in self.hooks.pop(name, ()):
                    hook(module)

        spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


_finder = _Finder()


def after_import(name: str, hook: Hook) -> None:
    if name in sys.modules and name not in _finder.hooks:  # else it is still being imported
        hook(sys.modules[name])
        return
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.hooks.setdefault(name, []).append(hook)


def around_import(name: str, surrounding: Surrounding) -> None:
    """Have a context entered while a module is first imported, and its hooks run."""
    _finder.surroundings[name] = surrounding
    after_import(name, lambda module: None)
