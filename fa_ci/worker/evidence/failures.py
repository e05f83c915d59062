"""Gathers the evidence of an exception: the statements that led to it, and the size of what they found."""

import ast
import contextlib
import sys
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

from fa_ci.records.ownership import is_the_packages
from fa_ci.records.result import Evidence
from fa_ci.worker import measuring
from fa_ci.worker.evidence import watching
from fa_ci.worker.evidence.operands import Check
from fa_ci.worker.measuring import Measures
from fa_ci.worker.sanitizer import reporting
from fa_ci.worker.tracebacks import statements
from fa_ci.worker.tracebacks.statements import Statement

_Step = tuple[FrameType, Statement]


def evidence_of(error: BaseException, test_file: str | None = None) -> Evidence:
    """Helpers often check all of a test's tensors on one line, so the test's own statements are named too."""
    stack = list(traceback.walk_tb(error.__traceback__))
    own = [(frame, statements.at(frame.f_code.co_filename, line)) for frame, line in stack if is_the_packages(frame)]
    steps = [(frame, statement) for frame, statement in own if statement]
    if not steps:
        return Evidence()
    named = [step for step in steps[:-1] if step[0].f_code.co_filename == test_file] + steps[-1:]
    evidence = Evidence(statement=" > ".join(_with_its_turn(*step) for step in named))
    if _is_a_failed_check(error, steps[-1], is_innermost=steps[-1][0] is stack[-1][0]):
        frames = [frame for frame, _ in stack]
        # Measuring can fail in many ways, such as after a fault of the GPU. The test's own error is the one to report.
        with contextlib.suppress(Exception), reporting.muted():
            evidence.measures = _measures(error, steps, frames[frames.index(steps[-1][0]) + 1 :])
    return evidence


def _is_a_failed_check(error: BaseException, step: _Step, *, is_innermost: bool) -> bool:
    is_an_assertion = isinstance(error, AssertionError) or type(error).__name__ == "Failed"  # that of `pytest.fail`
    return is_an_assertion or (is_innermost and isinstance(step[1].node, ast.Raise))


def _measures(error: BaseException, steps: Sequence[_Step], of_libraries: Sequence[FrameType]) -> Measures:
    found = next(filter(None, map(of_an_assertions_arguments, of_libraries)), {})
    for frame, statement in reversed(steps[-2:]):  # a helper, and the call of it
        if "elements" not in found:
            found = Check(frame, statement).measures() | found
    if not found and watching.last_unequal and isinstance(error, AssertionError):
        return measuring.of_a_difference(*watching.last_unequal)
    return found


def of_an_assertions_arguments(frame: FrameType) -> Measures:
    """Measure the first two arguments of a function such as `assert_close`."""
    code = frame.f_code
    arguments = [frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount] if name != "self"][:2]
    if not code.co_name.startswith("assert") or len(arguments) < 2 or code.co_name in ("assertTrue", "assertFalse"):
        return {}
    if code.co_name.startswith(("assertLess", "assertGreater")) and all(map(measuring.is_one, arguments)):
        return measuring.of_an_order(*arguments)
    return measuring.of_a_difference(*arguments)


def _with_its_turn(frame: FrameType, statement: Statement) -> str:
    """In a loop over listed cases, a failure of one case is no excuse for another."""
    turns = [turn for loop in statement.around if isinstance(loop, ast.For) for turn in _turn_of(loop, frame)]
    return f"{statement.text}, for {' '.join(turns)}" if turns else statement.text


def _turn_of(loop: ast.For, frame: FrameType) -> Iterator[str]:
    """Numbers that were not typed can be random, or count trials on random inputs."""
    source = ast.unparse(loop.iter)
    is_listed = any(isinstance(each, (ast.Tuple, ast.List)) for each in ast.walk(loop.iter)) or source.isupper()
    dtype: Any = getattr(sys.modules.get("torch"), "dtype", str)
    kinds = (str, bool, dtype, int) if is_listed or source.startswith("enumerate(zip(") else (str, bool, dtype)
    for name in (each.id for each in ast.walk(loop.target) if isinstance(each, ast.Name)):
        if isinstance(value := frame.f_locals.get(name), kinds) and "/" not in str(value):  # paths differ by run
            yield f"{name}={' '.join(str(value).split())[:40]}"
