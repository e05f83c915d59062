"""Keeps programs from one process to the next, since Triton's front end takes longer than most launches.

A hit must give what the front end would. So the key holds the source of every function that a kernel can reach, and
the value of every global that these name. A kernel that reaches anything else is not cached.
"""

from __future__ import annotations

import ast
import builtins
import enum
import functools
import hashlib
import inspect
import os
import pickle
import sys
import tempfile
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
import triton
import triton.language as tl

from fa_ci.worker.executors import building

Program = TypeVar("Program")  # of either executor: a dataclass that has `places`

_PLAIN = (type(None), bool, int, float, str, bytes, enum.Enum, tl.dtype, torch.dtype, np.generic)
_STEERS_THE_COMPILER = ("TRITON_", "AMDGCN_", "DISABLE_LLVM_OPT", "OPTIMIZE_EPILOGUE", "LLVM_")
_PATHS_THAT_DO_NOT_MATTER = ("TRITON_CACHE_DIR", "TRITON_HOME")


class _UnknownError(Exception):
    """Something can change what a kernel compiles to, and there is no telling whether it has changed."""


def program_for(source: Any, conditions: object, make: Callable[[], Program]) -> Program:
    """`conditions` is all else that decides the program, and must have a `repr` that says so."""
    description = _Description()
    try:
        key = (
            _of_the_tools(),
            _variables(),
            conditions,
            source.signature,
            description.of((source.fn, source.constants)),
        )
    except _UnknownError:
        return make()
    folder = Path(os.environ.get("TRITON_CACHE_DIR") or building.cache_folder(), "fa-ci-programs")
    file = folder / hashlib.sha256(repr(key).encode()).hexdigest()
    if file.exists():
        files_then, program = pickle.loads(file.read_bytes())
        return _moved(program, dict(zip(files_then, description.files, strict=True)))
    program = make()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as unfinished:
        pickle.dump((list(description.files), program), unfinished)
    os.replace(unfinished.name, file)
    return program


def _moved(program: Any, new_paths: Mapping[str, str]) -> Any:
    """Each run has its own copy of the package, so the key does not hold the paths of its files."""
    places = [each and replace(each, file=new_paths.get(each.file, each.file)) for each in program.places]
    return replace(program, places=places)


def _variables() -> list[tuple[str, str]]:
    names = [
        name for name in os.environ if name.startswith(_STEERS_THE_COMPILER) and name not in _PATHS_THAT_DO_NOT_MATTER
    ]
    return [(name, os.environ[name]) for name in sorted(names)]


@functools.cache
def _of_the_tools() -> str:
    """A build of Triton from source has the version of its release, so its files tell it apart."""
    root = Path(triton.__file__).parent
    stamps = [
        (str(each), each.stat().st_size, each.stat().st_mtime_ns)
        for each in sorted(
            each
            for pattern in ("_C/libtriton*.so", "compiler/*.py", "language/**/*.py", "backends/*/compiler.py")
            for each in root.glob(pattern)
        )
    ]
    digest = hashlib.sha256(repr((sys.version, np.__version__, torch.__version__, triton.__version__, stamps)).encode())
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


class _Description:
    """Describes values in plain data."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}  # of the functions that have been described
        self.files: dict[str, int] = {}  # that they are in

    def of(self, value: Any) -> object:
        if isinstance(value, _PLAIN):
            return type(value).__name__, repr(value)
        if isinstance(value, tl.constexpr):
            return "constexpr", self.of(value.value)
        if isinstance(value, (tuple, list)):
            return type(value).__name__, getattr(value, "_fields", None), [self.of(each) for each in value]
        if isinstance(value, dict):
            return [self.of(each) for each in value.items()]
        if isinstance(value, triton.runtime.JITFunction) or type(value).__name__ == "ConstexprFunction":
            return self._of_function(value)
        return _name_in_a_library(value)

    def _of_function(self, function: Any) -> object:
        python = function.fn
        if id(function) in self._numbers:
            return self._numbers[id(function)]
        self._numbers[id(function)] = len(self._numbers)
        if _is_of_a_library(python) and function.__module__.startswith("triton."):
            return python.__module__, python.__qualname__
        scope = {**vars(builtins), **python.__globals__, **inspect.getclosurevars(python).nonlocals}
        reached = [self._of_name(scope, names) for names in dotted_names(function.src) if names[0] in scope]
        place = (
            self.files.setdefault(python.__code__.co_filename, len(self.files)),
            python.__code__.co_firstlineno,
            getattr(function, "starting_line_number", 0),
        )
        return function.src, place, self.of((python.__defaults__, getattr(function, "debug", None))), reached

    def _of_name(self, scope: Mapping[str, Any], names: tuple[str, ...]) -> object:
        value = scope[names[0]]
        for name in names[1:]:
            if not isinstance(value, types.ModuleType):
                break
            value = getattr(value, name, None)
        return self.of(value)


def _is_of_a_library(value: Any) -> bool:
    module = value.__name__ if isinstance(value, types.ModuleType) else str(getattr(value, "__module__", None))
    return module.partition(".")[0] in ("triton", "builtins", "math", "operator", "_operator", "typing")


def _name_in_a_library(value: Any) -> object:
    """Such a function or class changes only with the tools."""
    if not _is_of_a_library(value) or not hasattr(value, "__name__"):
        raise _UnknownError
    return getattr(value, "__module__", None), value.__name__


@functools.lru_cache(maxsize=4096)
def dotted_names(source: str) -> list[tuple[str, ...]]:
    """Return the names that a function may look up among the globals, each with the attributes that follow it."""
    function = ast.parse(source).body[0]
    assert isinstance(function, ast.FunctionDef)
    parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    nodes = [
        *function.body,
        *(each.annotation for each in function.args.args if each.annotation),
        *function.args.defaults,
    ]
    return sorted({names for node in nodes for names in _names_in(node) if names[0] not in parameters})


def _names_in(node: ast.AST) -> Iterator[tuple[str, ...]]:
    attributes, inner = [], node
    while isinstance(inner, ast.Attribute):
        attributes.append(inner.attr)
        inner = inner.value
    if isinstance(inner, ast.Name):
        yield (inner.id, *reversed(attributes))
    else:
        for child in ast.iter_child_nodes(inner):
            yield from _names_in(child)
