"""Finds the statement on a line of source, and what surrounds it."""

import ast
import functools
import linecache
import sys
import traceback
from dataclasses import dataclass

from fa_ci.records.ownership import is_the_packages
from fa_ci.records.text import clip

_LONGEST = 300


@dataclass(frozen=True)
class Statement:
    node: ast.stmt
    around: tuple[ast.stmt, ...]  # the blocks that hold it, outermost first, from its function on

    @property
    def text(self) -> str:
        """Return it on one line. Its layout, its quotes and its comments make no difference."""
        return " ".join(clip(ast.unparse(self.node).partition("\n")[0], _LONGEST).split())

    @property
    def function(self) -> str:
        return str(getattr(self.around[0], "name", "")) if self.around else ""


@functools.cache
def parsed(file: str) -> list[ast.stmt]:
    try:
        return ast.parse("".join(linecache.getlines(file))).body
    except (SyntaxError, ValueError):
        return []


@functools.cache
def at(file: str, line: int) -> Statement | None:
    """Return the innermost statement. Of several on one line, it takes the last."""
    path: list[ast.stmt] = []
    candidates = parsed(file)
    while spanning := [each for each in candidates if _spans(each, line)]:
        if path and isinstance(path[-1], (ast.FunctionDef, ast.AsyncFunctionDef)):
            del path[:-1]
        path.append(spanning[-1])
        candidates = _statements_in(path[-1])
    return Statement(path[-1], tuple(path[:-1])) if path else None


def is_caught(exception: str) -> bool:
    """Say whether the package's running code is within a `try` that has a handler with this name."""
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        statement = at(frame.f_code.co_filename, line) if is_the_packages(frame) else None
        for block in statement.around if statement else ():
            if isinstance(block, ast.Try) and any(_spans(each, line) for each in block.body):
                names = " ".join(ast.unparse(handler.type) for handler in block.handlers if handler.type)
                if exception in names:
                    return True
    return False


def _spans(node: ast.stmt, line: int) -> bool:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return first <= line <= (node.end_lineno or first)


def _statements_in(node: ast.AST) -> list[ast.stmt]:
    found = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            found.append(child)
        elif isinstance(child, (ast.ExceptHandler, ast.match_case)):
            found += child.body
    return found
