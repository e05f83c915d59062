"""The record of what each test reaches. A run adds what it has seen to what it was given, and hands that on."""

import ast
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from fa_ci.analysis import definitions
from fa_ci.records.events import Launched
from fa_ci.records.result import Case, Reach

Digests = Callable[[str], str]  # gives a file's `digest`, or nothing if it is not the package's


def digest(source: bytes) -> str:
    """Digest all but the bodies of kernels, which do not decide what a test launches."""
    tree = definitions.parse(source)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.FunctionDef) and definitions.is_jit(node):
            node.body = []
    return hashlib.sha256(ast.dump(tree).encode() if tree else source).hexdigest()[:12]


def next_turn(record: Iterable[Reach]) -> int:
    return max((each.turn for each in record), default=0) + 1


def checked_against(record: Iterable[Reach], digests: Digests) -> list[Reach]:
    def is_current(each: Reach) -> bool:
        return all(digests(file) == then for file, then in each.files.items())

    return [replace(each, is_current=each.is_current and is_current(each)) for each in record]


def of_tests(
    suite: str, seconds: Mapping[str, float], cases: Mapping[str, Case], launches: Mapping[str, Sequence[Launched]],
    turn: int, digests: Digests,
) -> list[Reach]:  # fmt: skip
    """`seconds` has each test that has run, even if it was stopped."""
    found = []
    for test, took in seconds.items():
        own = launches.get(test, ())
        kernels = {each.kernel for each in own}
        functions = {key.partition(" at ") for each in own for key in each.unrun_lines}
        files = {test.partition("::")[0], *(file for each in own for file in each.files)}
        files |= {file for _, _, file in functions}
        reach = Reach(
            suite=suite,
            seconds={test: round(took, 3)},
            turn=turn,
            kernels=sorted(kernels),
            helpers=sorted({name for name, _, _ in functions} - kernels),
            files={file: digests(file) for file in sorted(files) if digests(file)},
            marks=sorted({mark for each in own for mark in each.marks}),
            has_passed=test in cases and cases[test].status == "passed",
        )
        found.append(reach)
    return found


def joined(parts: Iterable[Reach]) -> list[Reach]:
    """Keep the newest that is known of each test, and put the tests that reach the same together."""
    newest: dict[tuple[str, str], tuple[Reach, str]] = {}
    for part in sorted(parts, key=lambda each: each.turn):
        key = repr(replace(part, seconds={}))
        newest |= {(part.suite, test): (part, key) for test in part.seconds}
    groups: dict[str, Reach] = {}
    for (_, test), (part, key) in newest.items():
        if key not in groups:
            groups[key] = replace(part, seconds={})
        groups[key].seconds[test] = part.seconds[test]
    return list(groups.values())


def only_of(record: Iterable[Reach], suite: str, tests: set[str]) -> list[Reach]:
    """Drop the suite's tests that are gone."""
    kept = (
        replace(each, seconds={test: each.seconds[test] for test in each.seconds.keys() & tests})
        if each.suite == suite
        else each
        for each in record
    )
    return [each for each in kept if each.seconds]
