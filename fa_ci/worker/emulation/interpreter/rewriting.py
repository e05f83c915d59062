"""Makes a Python function of a kernel's source that means what the compiler takes the source to mean.

Run as it stands, a kernel would follow Python's rules: a loop's index would be an `int`, `x = 0.0` a `float`,
and `mask_a and mask_b` would be `mask_b`. Each such construct becomes a call into `statements`.
"""

from __future__ import annotations

import ast
import copy
import linecache
import re
import types
from collections.abc import Callable, Collection
from typing import Any

from fa_ci.worker.emulation.interpreter import statements

_STATEMENTS = "_fa_ci_statements"
_BUILT_INS = {"range": "loop_range", "min": "minimum", "max": "maximum", "print": "device_print"}


def _helper(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(_STATEMENTS, ast.Load()), name, ast.Load())


def _call(name: str, place: ast.AST, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(_helper(name), list(arguments), []), place)


def _deferred(expression: ast.expr) -> ast.expr:
    no_parameters = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
    return ast.copy_location(ast.Lambda(no_parameters, expression), expression)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, shadowed: Collection[str]) -> None:
        self.shadowed = shadowed

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in _BUILT_INS and node.id not in self.shadowed:
            return ast.copy_location(_helper(_BUILT_INS[node.id]), node)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr == "value" and isinstance(node.ctx, ast.Load):
            return _call("attribute", node, node.value, ast.Constant(node.attr))
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.targets[0], (ast.Tuple, ast.List)):
            node.value = _call("unpacked", node.value, node.value)
        elif not isinstance(node.targets[0], ast.Attribute):  # a field of an aggregate has a type of its own
            node.value = _call("assigned", node.value, node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return node
        assignment = ast.copy_location(ast.Assign([node.target], node.value), node)
        if ast.unparse(node.annotation).endswith("constexpr"):
            return self.generic_visit(assignment)
        return self.visit_Assign(assignment)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        current = copy.deepcopy(node.target)
        current.ctx = ast.Load()
        value = ast.copy_location(ast.BinOp(current, node.op, node.value), node)
        return self.visit_Assign(ast.copy_location(ast.Assign([node.target], value), node))

    def visit_If(self, node: ast.If | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = _call("condition", node.test, node.test)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        return self.visit_If(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        return _call("choose", node, node.test, _deferred(node.body), _deferred(node.orelse))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        return _call("all_of" if isinstance(node.op, ast.And) else "any_of", node, *map(_deferred, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call("negation", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1:
            operands = [node.left, *node.comparators]
            links = zip(operands, node.ops, copy.deepcopy(node.comparators), strict=False)
            pairs: list[ast.expr] = [ast.copy_location(ast.Compare(a, [op], [b]), node) for a, op, b in links]
            return self.visit_BoolOp(ast.copy_location(ast.BoolOp(ast.And(), pairs), node))
        self.generic_visit(node)
        if isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            node.left = _call("unwrap", node, node.left)
            node.comparators = [_call("unwrap", node, node.comparators[0])]
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        is_an_atomic = isinstance(node.value, ast.Call) and re.search(r"\batomic_\w+$", ast.unparse(node.value.func))
        self.generic_visit(node)
        if is_an_atomic:
            node.value = _call("unused_atomic", node, _deferred(node.value))
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        return ast.copy_location(ast.Expr(_call("check", node, node.test, node.msg or ast.Constant(""))), node)


def runnable(kernel: Any) -> Callable[..., Any]:
    """Return the function that runs a `JITFunction`. A package may change `src` after the decorator has run."""
    source, function = vars(kernel).get("_fa_ci_rewritten", (None, None))
    if source is not kernel.src:
        function = _rewrite(kernel.src, kernel.fn)
        kernel._fa_ci_rewritten = (kernel.src, function)
    return function


def _rewrite(source: str, original: Any) -> Callable[..., Any]:
    code = original.__code__
    definition: Any = ast.parse(source).body[0]
    ast.increment_lineno(definition, _line_of_def(code) - 1)
    rewriter = _Rewriter({*original.__globals__, *code.co_varnames, *code.co_freevars})
    definition.body = [rewriter.visit(statement) for statement in definition.body]
    # The helpers come in as a variable of an enclosing function, which leaves the package's globals alone.
    cells = dict(zip(code.co_freevars, original.__closure__ or (), strict=True))
    cells[_STATEMENTS] = types.CellType(statements)
    module: Any = ast.parse(f"def enclosing({', '.join(cells)}): global {definition.name}")
    if definition.name in cells:
        module.body[0].body.clear()
    module.body[0].body.append(definition)
    enclosing = _function_in(compile(ast.fix_missing_locations(module), code.co_filename, "exec"), "enclosing")
    rewritten = _function_in(enclosing, definition.name)
    closure = tuple(cells[name] for name in rewritten.co_freevars)
    function = types.FunctionType(rewritten, original.__globals__, original.__name__, original.__defaults__, closure)
    function.__kwdefaults__ = original.__kwdefaults__
    return function


def _function_in(code: types.CodeType, name: str) -> types.CodeType:
    return next(each for each in code.co_consts if isinstance(each, types.CodeType) and each.co_name == name)


def _line_of_def(code: types.CodeType) -> int:
    """Skip the decorators, at which Python says that a function starts."""
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    decorators = next((at for at, line in enumerate(lines) if re.match(rf"\s*def\s+{code.co_name}\b", line)), 0)
    return code.co_firstlineno + decorators
