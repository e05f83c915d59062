"""Lets tests go on past failed assertions about values while kernels are only compiled, and names those that stop."""

import ast
import builtins
import inspect
import os
import re
import sys
import types
import unittest
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from fa_ci.records.events import Raised, StoppedEarly
from fa_ci.records.messages import emit
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation
from fa_ci.records.variables import TEST_VARIABLE
from fa_ci.worker import gaps
from fa_ci.worker.skipping import unwritten
from fa_ci.worker.tracebacks import failures
from fa_ci.worker.tracebacks.places import Place

_GUARD = "_fa_ci_going_on"
_ABOUT_THE_GPU = re.compile(r"get_device_(properties|capability|name)|get_current_target|mem_get_info")


def reason(error: BaseException) -> str | None:
    """Return why a program stopped, if that is no fault of the package's."""
    if gap := gaps.behind(error):
        return f"it needs a GPU for {gap}"
    if unwritten.explains(error):
        return f"it compares values that no kernel wrote, at {failures.place(error)}"
    if place := _assertion_about_the_gpu(error):
        return f"it was written for another GPU, at {place}"
    return None


def _assertion_about_the_gpu(error: BaseException) -> Place | None:
    """Find a test's demand for one kind of GPU. A platform's other architectures are compiled for too."""
    place = failures.place(error)
    if not isinstance(error, AssertionError) or place is None:
        return None
    is_in_a_test = "test" in os.path.basename(place.file)
    return place if is_in_a_test and _ABOUT_THE_GPU.search(place.code) else None


def install(_: ModuleType, emulation: Emulation) -> None:
    """Watch the programs that do not run under pytest: plain scripts, and unittest."""
    print_error, add_failure = sys.excepthook, unittest.TestResult.addFailure

    def excepthook(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        message = failures.first_paragraph(failures.cause(error), failures.place(error))
        why, orders = reason(error), SuiteOrders.current()
        emit(StoppedEarly(what=None, why=why) if why else Raised(message))
        print_error(kind, error, trace)
        if not os.environ.get(TEST_VARIABLE) and (why or (orders and message in orders.passed_over)):
            sys.exit(0)  # so that the rest of its command still runs. A test's own child has to fail as it would

    def add_failure_or_skip(result: Any, test: Any, error: Any) -> None:
        if why := reason(error[1]):
            emit(StoppedEarly(what=test.id(), why=why))
            result.skipped.append((test, why))
        else:
            add_failure(result, test, error)

    sys.excepthook = excepthook
    unittest.TestResult.addFailure = add_failure_or_skip  # type: ignore[method-assign, assignment]


class _GoingOn:
    """Stands around one statement of a test, and swallows its failure if that is about values."""

    def __enter__(self) -> None:
        self.launches = unwritten.skipped_launches()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if error is None or not unwritten.explains(error):
            return False
        if unwritten.skipped_launches() > self.launches and _is_from_a_call(error):
            # A helper that launches kernels has lost the rest of its body.
            helper = f"the helper that {sys._getframe(1).f_code.co_name} calls"
            emit(StoppedEarly(what=helper, why=str(reason(error))))
        return True


def _is_from_a_call(error: BaseException) -> bool:
    return error.__traceback__ is not None and error.__traceback__.tb_next is not None


class _Guarding(ast.NodeTransformer):
    def guard(self, statement: ast.stmt) -> ast.AST:
        item = ast.withitem(ast.Call(ast.Name(_GUARD, ast.Load()), [], []))
        return ast.copy_location(ast.With([item], [statement]), statement)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return self.guard(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return self.guard(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return self.guard(node) if isinstance(node.value, ast.Call) else node

    def visit_With(self, node: ast.With) -> ast.AST:
        expects_an_error = any("raises" in ast.unparse(item).lower() for item in node.items)
        return node if expects_an_error else self.generic_visit(node)

    def visit_Try(self, node: ast.Try) -> ast.AST:
        return node if node.handlers else self.generic_visit(node)


def guard_functions_of(module: ModuleType) -> None:
    """Give the module's functions new code, in which each assertion and each bare call is guarded.

    The files and their cached bytecode stay as they are, so the test stage is not affected.
    """
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError, SyntaxError):
        return  # it has no source, so its tests stop at their first comparison, and are named for that
    setattr(builtins, _GUARD, _GoingOn)
    file = str(module.__file__)
    guarded = compile(ast.fix_missing_locations(_Guarding().visit(tree)), file, "exec", dont_inherit=True)
    codes = {(code.co_name, code.co_firstlineno): code for code in _codes_in(guarded)}
    for function in _functions_in(module):
        old = function.__code__
        new = codes.get((old.co_name, old.co_firstlineno))
        if new and old.co_filename == file and new.co_freevars == old.co_freevars:
            function.__code__ = new


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _codes_in(constant)


def _functions_in(module: ModuleType) -> Iterator[types.FunctionType]:
    members = list(vars(module).values())
    for own_class in [each for each in members if isinstance(each, type) and each.__module__ == module.__name__]:
        members += vars(own_class).values()
    for member in members:
        while isinstance(member, (types.FunctionType, staticmethod, classmethod)):
            if isinstance(member, types.FunctionType):
                yield member
            member = getattr(member, "__wrapped__", None)
