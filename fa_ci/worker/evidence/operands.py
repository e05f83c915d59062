"""Finds the values that a failed check has compared, from its statement and the variables of its frame.

None of the package's functions is called again. A part of the statement is evaluated only if it has no effect, or if
pytest has kept its value.
"""

from __future__ import annotations

import ast
import collections
import copy
import operator
import re
from collections.abc import Iterator
from types import FrameType
from typing import Any

from fa_ci.worker import measuring
from fa_ci.worker.measuring import Measures
from fa_ci.worker.tracebacks.statements import Statement

_COMPARES = re.compile(r"close|equal|check|compar|assert|diff|err|dist|sim|loss|match|verify|snr|^(eq|ne|sub)$", re.I)
_LOOKS_FOR_NAN = ("isnan", "isinf", "isfinite")
_HAVE_NO_EFFECT = {
    *("float", "double", "half", "bfloat16", "int", "long", "to", "cpu", "cuda", "numpy", "detach", "clone", "item"),
    *("contiguous", "view", "reshape", "flatten", "transpose", "permute", "squeeze", "unsqueeze", "rearrange"),
    *("abs", "max", "min", "mean", "sum", "norm", "sqrt", "square", "len", "approx", "cosine_similarity"),
}
_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_PYTESTS = "@py_assert"  # starts the names of its temporary variables


class Check:
    def __init__(self, frame: FrameType, statement: Statement) -> None:
        self._statement = statement
        self._variables = {**frame.f_globals, **frame.f_locals}
        self._kept = _kept_by_pytest(statement.node) if any(_PYTESTS in name for name in frame.f_locals) else {}

    def measures(self) -> Measures:
        """Measure the first order of two numbers that does not hold, and the first two tensors that differ."""
        order: Measures = {}
        of_numbers: Measures = {}  # counts only if nothing else is found, since it can be part of a bound
        for node, is_wanted in self._expressions():
            order = order or self._of_an_order(node, is_wanted=is_wanted)
            difference = self._of_a_difference(node)
            if difference.get("elements", 0) > 1:
                return order | difference
            of_numbers = of_numbers or difference
        return order or of_numbers

    def _expressions(self) -> Iterator[tuple[ast.AST, bool]]:
        """Go from the statement to what its variables were made of, with the truth that each part should have."""
        node, around = self._statement.node, self._statement.around
        waiting: collections.deque[tuple[ast.AST, bool]] = collections.deque()
        waiting.append((node.test if isinstance(node, ast.Assert) else node, True))
        if not isinstance(node, ast.Assert):  # as in `if error > bound: raise`
            conditions = [each for each in reversed(around) if isinstance(each, ast.If)]
            waiting += [(each.test, node.lineno > (each.body[-1].end_lineno or 0)) for each in conditions]
        assigned = self._assignments()
        while waiting:
            part, is_wanted = waiting.popleft()
            yield part, is_wanted
            if isinstance(part, ast.Name):
                waiting += [(each, is_wanted) for each in assigned.pop(part.id, ())]
            is_negated = isinstance(part, ast.UnaryOp) and isinstance(part.op, ast.Not)
            waiting += [(child, is_wanted != is_negated) for child in ast.iter_child_nodes(part)]

    def _assignments(self) -> dict[str, list[ast.expr]]:
        """Return what each variable was last given, above the statement in its function."""
        last = self._statement.node
        nodes = [
            each for block in self._statement.around[:1] for each in ast.walk(block) if isinstance(each, ast.Assign)
        ]
        earlier = [each for each in nodes if (each.lineno, each.col_offset) < (last.lineno, last.col_offset)]
        found: dict[str, list[ast.expr]] = {}
        for assignment in sorted(earlier, key=lambda each: -each.lineno):
            for target in assignment.targets:
                for name in (each.id for each in ast.walk(target) if isinstance(each, ast.Name)):
                    found.setdefault(name, []).append(assignment.value)
        return {name: values[:2] for name, values in found.items()}  # the last can be made of the one before

    def _of_an_order(self, node: ast.AST, *, is_wanted: bool) -> Measures:
        if not isinstance(node, ast.Compare):
            return {}
        sides = [self._value(each) for each in (node.left, *node.comparators)]
        for relation, first, second in zip(node.ops, sides, sides[1:], strict=False):
            if not (measuring.is_one(first) and measuring.is_one(second)):
                continue
            holds = _ORDERS.get(type(relation))
            is_a_count = isinstance(relation, ast.Eq) and is_wanted and type(second) is int and second == 0 != first
            if is_a_count or (holds and bool(holds(first, second)) != is_wanted):
                return measuring.of_an_order(first, second)
        return {}

    def _of_a_difference(self, node: ast.AST) -> Measures:
        operands: list[ast.expr] = []
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
            operands = [node.left, node.right]
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Eq, ast.NotEq)):
            operands = [node.left, node.comparators[0]]
        values = [self._value(each) for each in operands]
        if isinstance(node, ast.Call) and _name_of(node) in _LOOKS_FOR_NAN:
            return next(map(measuring.of_values, filter(measuring.is_many, self._arguments(node))), {})
        if isinstance(node, ast.Call) and _COMPARES.search(_name_of(node)):
            arguments = self._arguments(node)
            values = list(filter(measuring.is_many, arguments)) or list(filter(measuring.is_one, arguments))
        elif (
            isinstance(node, ast.BinOp)
            and measuring.is_many(values[0] if values else None)
            and measuring.is_one(values[1])
        ):
            return {}  # a shift, such as by the mean
        return measuring.of_a_difference(*values[:2]) if len(values) > 1 else {}

    def _arguments(self, call: ast.Call) -> list[Any]:
        receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        named = [
            each.value for each in call.keywords if each.arg in ("actual", "expected", "desired", "input", "other")
        ]
        return [self._value(each) for each in (*receiver, *call.args, *named)]

    def _value(self, node: ast.expr) -> Any:
        """Return None if it cannot be had."""
        known = _Substituting(lambda each: self._kept.get(ast.unparse(each))).visit(copy.deepcopy(node))
        if any(_may_have_an_effect(each) for each in ast.walk(known)):
            return None
        try:
            return eval(compile(ast.fix_missing_locations(ast.Expression(known)), "<check>", "eval"), self._variables)
        except Exception:
            return None


def _name_of(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _may_have_an_effect(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return _name_of(node) not in _HAVE_NO_EFFECT
    return isinstance(node, (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom, ast.comprehension))


class _Substituting(ast.NodeTransformer):
    def __init__(self, substitute: Any) -> None:
        self._substitute = substitute

    def visit(self, node: ast.AST) -> Any:
        return (isinstance(node, ast.expr) and self._substitute(node)) or self.generic_visit(node)


def _kept_by_pytest(statement: ast.stmt) -> dict[str, ast.expr]:
    """pytest computes each part of an `assert` into a variable. Rewriting the statement again shows which."""
    from _pytest.assertion.rewrite import rewrite_asserts

    module = ast.Module([copy.deepcopy(statement)], [])
    rewrite_asserts(module, b"")
    originals: dict[str, ast.expr] = {}
    restoring = _Substituting(lambda each: originals.get(each.id) if isinstance(each, ast.Name) else None)
    assignments = [each for each in ast.walk(module) if isinstance(each, ast.Assign) and len(each.targets) == 1]
    kept: dict[str, ast.expr] = {}
    for assignment in assignments:
        name = getattr(assignment.targets[0], "id", "")
        if name.startswith(_PYTESTS) and name not in originals:
            originals[name] = restoring.visit(assignment.value)
            kept[ast.unparse(originals[name])] = ast.Name(name, ast.Load())
    return kept
