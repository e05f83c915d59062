"""What a change can reach: which kernels it has changed, and how near each test function is to it."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fa_ci.analysis import definitions
from fa_ci.analysis.definitions import Definition
from fa_ci.analysis.uses import RUNS_FOR_EVERY_TEST, Uses
from fa_ci.records.selection import UNSURE, Distances, Focus, is_one_file

# No test is taken to read these, unless its source names them.
_FOR_PEOPLE = re.compile(
    r"\.(md|rst|ipynb|png|jpe?g|gif|svg|pdf|html|log|out|orig|patch|diff|swp)$|(^|/)(docs?|\.github)/"
    r"|(^|/)(LICEN[CS]E|NOTICE|AUTHORS|COPYING|README|CODEOWNERS|CITATION|\.git|\.pre-commit|mkdocs)[^/]*$"
)
_BUILDS = re.compile(r"(^|/)setup\.py$|^\.\./")


@dataclass(frozen=True)
class Jit:
    """A kernel or a helper."""

    name: str
    source: str  # file:line
    within: Definition  # itself, or the function or the class that it is defined in


@dataclass
class Impact:
    uses: Uses
    changed: set[Definition] = field(default_factory=set)
    files: list[str] = field(default_factory=list)
    reaches_all: bool = False  # a file has changed of which the source does not say who reads it
    is_in_kernels_only: bool = True
    lines: dict[str, list[int]] = field(default_factory=dict)  # in kernels and helpers, by `function at file`

    def __post_init__(self) -> None:
        self.jits = [
            Jit(node.name, f"{file}:{definitions.first_line(node)}", each)
            for file, of_the_file in self.uses.by_file.items()
            for each in of_the_file
            if any(names[0] in ("triton", "tl", "gluon", "gl") for names in each.names)
            for node in (inner for outer in each.nodes for inner in ast.walk(outer))
            if isinstance(node, ast.FunctionDef) and definitions.is_jit(node)
        ]

    @property
    def changed_jits(self) -> list[Jit]:
        affected = self.uses.naming(self.changed)
        return [each for each in self.jits if each.within in affected]

    def lines_within(self, kernel: Jit) -> dict[str, list[int]]:
        """Return the changed lines of a kernel and of its helpers."""
        edited = {f"{each.name} at {each.file}": each for each in self.changed}
        return {key: lines for key, lines in self.lines.items() if kernel.within in self.uses.naming([edited[key]])}

    def add(self, file: str, before: bytes | None) -> None:
        """Note a file that has changed, been added or been deleted."""
        tree = definitions.parse(before or b"")
        if not file.endswith(".py") or _BUILDS.search(file) or tree is None or not self.uses.by_file.get(file):
            self._add_another_file(file)
            return
        old, new = definitions.of_a_file(file, tree), self.uses.by_file[file]
        old_digests, new_digests = (Counter((each.name, each.digest) for each in side) for side in (old, new))
        fresh, gone = new_digests - old_digests, old_digests - new_digests
        kept = old_digests & new_digests
        old_order, new_order = ([key for key in side if key in kept] for side in (old_digests, new_digests))
        if old_order != new_order:
            self.is_in_kernels_only = False
            self._add_what_happens_at_import(file)
        if fresh or gone or old_order != new_order:
            self.files.append(file)
        for definition in new:
            if (definition.name, definition.digest) in fresh or any(definition.name == name != "" for name, _ in gone):
                self._add_a_definition(definition, [each for each in old if each.name == definition.name])
        for name in {name for name, _ in gone} - {each.name for each in new if each.name}:
            self._add_a_loss(
                file, name, is_plain=all(each.function and not each.decorators for each in old if each.name == name)
            )

    def _add_a_definition(self, definition: Definition, old: Sequence[Definition]) -> None:
        self.changed.add(definition)
        function, before = definition.function, next((each.function for each in old if each.function), None)
        is_jit = function is not None and definitions.is_jit(function)
        self.is_in_kernels_only &= is_jit and before is not None
        if function and is_jit:
            known = Counter(digest for _, digest in _statements_of(before)) if before else Counter()
            now = Counter(digest for _, digest in _statements_of(function))
            lines = [line for line, digest in _statements_of(function) if now[digest] > known[digest]]
            self.lines[f"{function.name} at {definition.file}"] = sorted(set(lines))
        elif definition.is_import and not any(each.conditions == definition.conditions == () for each in old):
            # Importing it can do anything.
            self._add_what_happens_at_import(definition.file)

    def _add_a_loss(self, file: str, name: str, *, is_plain: bool) -> None:
        """What is gone has no edges. So all that still names it counts as changed."""
        self.is_in_kernels_only = False
        if not is_plain or name.startswith("__") or RUNS_FOR_EVERY_TEST.fullmatch(name):
            self._add_what_happens_at_import(file)
        for each in (each for of_a_file in self.uses.by_file.values() for each in of_a_file):
            imported = {one.name for imports in each.imports.values() for one in imports}
            if name in imported | each.strings | each.parameters or any(name in names for names in each.names):
                self.changed.add(each)
                self.reaches_all |= each.is_import  # that file can no longer be imported

    def _add_what_happens_at_import(self, file: str) -> None:
        self.changed.add(self.uses.unknown_part_of(file))

    def _add_another_file(self, file: str) -> None:
        name = file.rpartition("/")[2]
        readers = [
            each
            for of_a_file in self.uses.by_file.values()
            for each in of_a_file
            if any(text.endswith(name) for text in each.strings)
        ]
        self.changed.update(readers)
        self.reaches_all |= not _FOR_PEOPLE.search(file)
        self.is_in_kernels_only &= not readers and not self.reaches_all

    def focus(self, *, leaves_out_the_rest: bool) -> Focus:
        return Focus(
            leaves_out_the_rest=leaves_out_the_rest and not self.reaches_all,
            distances=self._of_tests(self.uses.distances_to(self.changed)),
            kernels=sorted({each.name for each in self.changed_jits}),
            lines={key.partition(" ")[0]: lines for key, lines in self.lines.items()},
            files=self.files,
            is_in_kernels_only=self.is_in_kernels_only,
        )

    def distances_to(self, kernel: str, source: str) -> Distances:
        file = source.rpartition(":")[0]
        goals = [each.within for each in self.jits if each.name == kernel and is_one_file(each.within.file, file)]
        return self._of_tests(self.uses.distances_to(goals))

    def named_kernels(self, kernels: set[str]) -> dict[str, dict[str, float]]:
        """Return, for each test function, how near it is to each of the kernels that its names lead to."""
        found: dict[str, dict[str, float]] = {}
        for name in kernels:
            goals = [each.within for each in self.jits if each.name == name]
            for user, distance in self.uses.distances_to(goals, farthest=UNSURE).items():
                if _is_a_test(user.name):
                    found.setdefault(f"{user.file}::{user.name}", {})[name] = distance
        return found

    def is_reached_from(self, module: str) -> bool:
        """Say whether the change can matter to a program that uses this module, as the conformance suite does."""
        reaching = self.uses.distances_to(self.changed)
        own = self.uses.all_of_a_module(module)
        return self.reaches_all or (bool(self.changed) if not own else any(each in reaching for each in own))

    def _of_tests(self, distances: Mapping[Definition, float]) -> Distances:
        found: Distances = {}
        for file, of_the_file in self.uses.by_file.items():
            if "test" in file or any(_is_a_test(each.name) for each in of_the_file):
                found[file] = dict.fromkeys(each.name for each in of_the_file)
                for each in sorted(distances.keys() & of_the_file, key=lambda each: -distances[each]):
                    found[file][each.name] = distances[each]
        return found


def _is_a_test(name: str) -> bool:
    return name.rpartition("::")[2].lower().startswith("test")


def _statements_of(function: ast.FunctionDef) -> Iterator[tuple[int, str]]:
    """Yield each statement's line and digest. Of a branch or a loop, that is its first line alone."""
    for node in ast.walk(function):
        if isinstance(node, ast.If | ast.While):
            yield node.lineno, ast.dump(node.test)
        elif isinstance(node, ast.For):
            yield node.lineno, ast.dump(node.iter)
        elif isinstance(node, ast.stmt) and not hasattr(node, "body"):
            yield node.lineno, ast.dump(node)
