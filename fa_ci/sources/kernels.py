"""Finds a package's Triton kernels in its source, without running any of it."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from fa_ci.records.result import Coverage

_JIT = re.compile(r"(triton|gluon)\.jit\b")
_NOT_THE_PACKAGE = re.compile(r"(^|/)(tests?|benchmarks?|examples?|docs?|build|third_party|\.[^/]+)/|(^|/)test_")


def defined_in(root: Path, module: str | None) -> list[Coverage]:
    """Return the functions that only a launch can reach. One that another kernel calls is a helper."""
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
        Coverage(kernel=function.name, source=f"{path.as_posix()}:{function.decorator_list[0].lineno}")
        for path, function in functions
        if function.name not in called and not _returns_a_value(function)
    ]


def _jit_functions(file: Path) -> Iterator[ast.FunctionDef]:
    try:
        source = file.read_bytes()
        if b"jit" not in source and b"constexpr" not in source:
            return
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the package's own escape sequences
            tree = ast.parse(source)
    except (OSError, SyntaxError, ValueError):
        return  # no run can have imported it either
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and _is_jit(node):
            yield node


def _is_jit(function: ast.FunctionDef) -> bool:
    """A package can have a decorator of its own. A constexpr parameter then gives the kernel away."""
    if any(_JIT.match(ast.unparse(each)) for each in function.decorator_list):
        return True
    annotations = [ast.unparse(each.annotation) for each in function.args.args if each.annotation]
    return bool(function.decorator_list) and any(each.endswith("l.constexpr") for each in annotations)


def _returns_a_value(function: ast.FunctionDef) -> bool:
    return any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
