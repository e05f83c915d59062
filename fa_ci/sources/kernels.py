"""Finds a package's Triton kernels in its source, without running any of it."""

import ast
import functools
import re
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

from fa_ci.analysis import definitions
from fa_ci.records.result import Coverage

_NOT_THE_PACKAGE = re.compile(r"(^|/)(tests?|benchmarks?|examples?|docs?|build|third_party|\.[^/]+)/|(^|/)test_")


def defined_in(root: Path, module: str | None) -> list[Coverage]:
    """Return the functions that only a launch can reach. One that another kernel calls is a helper."""
    return deepcopy(_defined_in(root, module))


@functools.lru_cache(maxsize=1)  # a run's copy of the source does not change
def _defined_in(root: Path, module: str | None) -> list[Coverage]:
    files = [path.relative_to(root) for path in sorted(root.rglob("*.py"))]
    files = [path for path in files if not _NOT_THE_PACKAGE.search(path.as_posix())]
    top = (module or "").partition(".")[0]
    own = [path for path in files if top in (*path.parts, path.stem)] or files
    functions = [(path, function) for path in own for function in _jit_functions(root / path)]
    called = {
        node.id if isinstance(node, ast.Name) else node.attr
        for _, function in functions
        for statement in function.body
        for node in ast.walk(statement)
        if isinstance(node, (ast.Name, ast.Attribute))
    }
    return [
        Coverage(function.name, f"{path.as_posix()}:{definitions.first_line(function)}", is_foreign=_is_gluon(function))
        for path, function in functions
        if function.name not in called and not _returns_a_value(function)
    ]


def _jit_functions(file: Path) -> Iterator[ast.FunctionDef]:
    source = file.read_bytes() if file.is_file() else b""
    tree = definitions.parse(source) if re.search(rb"jit|constexpr|tl\.", source) else None
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.FunctionDef) and definitions.is_jit(node):
            yield node


def _is_gluon(function: ast.FunctionDef) -> bool:
    return any("gluon" in definitions.root_names(each) for each in function.decorator_list)


def _returns_a_value(function: ast.FunctionDef) -> bool:
    return any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
