"""Tells the host which kernels each test launches, through which files, and which of their lines it runs."""

from __future__ import annotations

import ast
import functools
import os
import sys
import traceback
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from fa_ci.records.events import Launched
from fa_ci.records.messages import emit
from fa_ci.records.ownership import is_the_packages
from fa_ci.records.variables import TEST_VARIABLE
from fa_ci.worker.tracebacks import places, statements
from fa_ci.worker.tracebacks.places import Place

_told: set[Hashable] = set()
_unrun_lines: dict[Hashable, dict[str, list[int]]] = {}


def describe(source: Any) -> str:
    """Digest the types and the constants that Triton has specialised a kernel for."""
    constants = [value for value in source.constants.values() if isinstance(value, int | float | str | None)]
    return f"{zlib.crc32(repr((list(source.signature.values()), constants)).encode()):x}"


def note_a_launch(kernel: Any) -> None:
    """Call this before the launch, which may never end."""
    if _is_news(kernel):
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)) if is_the_packages(frame))
        files = {frame.f_code.co_filename for frame in frames} | {places.of_definition(kernel).file}
        _tell(kernel, files=sorted(map(places.short_path, files)))


def note_a_run(
    kernel: Any, specialisation: str, blocks: Hashable = (), lines: Iterable[Place] = (), *, has_run: bool = True
) -> None:
    """`blocks` must be the same whenever `lines` are."""
    if _is_news(kernel, specialisation, blocks):
        key = (kernel.fn.__code__, specialisation, blocks)
        if key not in _unrun_lines:
            _unrun_lines[key] = {} if hasattr(kernel, "fa_ci_place") else _unrun_beside(lines)
        _tell(kernel, has_run=has_run, specialisation=specialisation, unrun_lines=_unrun_lines[key])


def forget() -> None:
    _told.clear()


def _is_news(kernel: Any, *details: Hashable) -> bool:
    key = (os.environ.get(TEST_VARIABLE), id(kernel), *details)
    is_news = key not in _told
    _told.add(key)
    return is_news


def _tell(kernel: Any, **facts: Any) -> None:
    emit(Launched(os.environ.get(TEST_VARIABLE, ""), kernel.__name__, str(places.of_definition(kernel)), **facts))


def _unrun_beside(run: Iterable[Place]) -> dict[str, list[int]]:
    """Return the lines of the branches that were not taken, for each function that has some of these lines."""
    lines_by_function: dict[tuple[str, ast.FunctionDef], set[int]] = defaultdict(set)
    for place in set(run):
        statement = statements.at(place.file, place.line)
        if statement and statement.around and isinstance(function := statement.around[0], ast.FunctionDef):
            lines_by_function[place.file, function].add(place.line)
    return {
        f"{function.name} at {places.short_path(file)}": sorted(_unrun_in(function.body, lines))
        for (file, function), lines in lines_by_function.items()
    }


def _unrun_in(body: Sequence[ast.stmt], run: set[int]) -> Iterator[int]:
    """Many statements leave no trace in the IR. So a branch counts as run if any of its lines has."""
    span = range(body[0].lineno, (body[-1].end_lineno or 0) + 1) if body else range(0)
    if run.isdisjoint(span):
        yield from span if any(map(_computes, body)) else ()
        return
    for position, statement in enumerate(body):
        if isinstance(statement, ast.If | ast.For | ast.While):
            yield from _unrun_in(statement.body, run)
            yield from _unrun_in(statement.orelse, run)
            if _can_return(statement):
                yield from _unrun_in(body[position + 1 :], run)
                return


@functools.cache
def _can_return(statement: ast.stmt) -> bool:
    return any(isinstance(each, ast.Return) for each in ast.walk(statement))


@functools.cache
def _computes(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.AnnAssign) or "static_" in ast.unparse(statement).partition("(")[0]:
        return False
    return any(isinstance(each, ast.Call | ast.BinOp | ast.AugAssign) for each in ast.walk(statement))
