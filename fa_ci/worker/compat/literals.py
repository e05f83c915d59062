"""Makes `x = 0.0` in a kernel give a tensor, as the compiler does. The interpreter does so only from Triton 3.2."""

from __future__ import annotations

import ast
import inspect
import textwrap
import types
from collections.abc import Callable
from typing import Any

import triton.language as tl

_HELPER = "_fa_ci_scalar"


def mend(interpreter: Any) -> None:
    if hasattr(interpreter, "FunctionRewriter") or hasattr(interpreter, "ASTTransformer"):
        return
    initialise = interpreter.InterpretedFunction.__init__

    def scalar(value: float) -> Any:
        return tl.core._to_tensor(value, interpreter.interpreter_builder)

    interpreter.InterpretedFunction.__init__ = lambda self, function: initialise(self, _rewritten(function, scalar))


def _is_number(node: ast.expr) -> bool:
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def _rewritten(function: Any, scalar: Callable[[float], Any]) -> Any:
    lines, first = inspect.getsourcelines(function)
    try:
        tree = ast.parse(textwrap.dedent("".join(lines)))
    except SyntaxError:  # text at the margin inside an indented function
        return function
    literals = [node for node in ast.walk(tree) if isinstance(node, ast.Assign) and _is_number(node.value)]
    if not literals or function.__closure__:
        return function
    for node in literals:
        node.value = ast.Call(ast.Name(_HELPER, ast.Load()), [node.value], [])
    ast.increment_lineno(ast.fix_missing_locations(tree), first - 1)
    module = compile(tree, function.__code__.co_filename, "exec")
    function.__globals__[_HELPER] = scalar
    function.__code__ = next(
        each for each in module.co_consts if isinstance(each, types.CodeType) and each.co_name == function.__name__
    )
    return function
