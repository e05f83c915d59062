"""A graph of which definitions of a project use which. Where the source leaves a doubt, it has an edge."""

import ast
import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

from fa_ci.analysis.definitions import Definition, Import, Names, root_names
from fa_ci.records.selection import UNSURE

T = TypeVar("T")

BY_NAME = 1.0
BY_A_WORD = 3.0  # a string or an attribute is the same as the name under which something is known
_MOST_NAMESAKES = 8  # a word that more definitions answer to means none of them
RUNS_FOR_EVERY_TEST = re.compile(r"pytestmark|pytest_\w+|(setup|teardown)(_?module|_function)?", re.IGNORECASE)
_TAKING_A_MODULES_NAME = ("import_module", "importorskip", "__import__", "executable")
_A_TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_test|conftest)\.py$")


class Uses:
    def __init__(self, by_file: Mapping[str, Sequence[Definition] | None]) -> None:
        """A file that cannot be read has None."""
        self.by_file = {file: each or () for file, each in by_file.items()}
        self.importing = {file: Definition(file, "") for file in by_file}  # stands for the file's being imported
        self._anything = Definition("", "")
        self._users: dict[Definition, dict[Definition, float]] = defaultdict(dict)
        self._by_name: dict[str, dict[str, list[Definition]]] = {file: defaultdict(list) for file in by_file}
        self._by_word: dict[str, list[Definition]] = defaultdict(list)
        self._by_offer: dict[str, list[Definition]] = defaultdict(list)
        self._fixtures: dict[str, list[Definition]] = defaultdict(list)
        self._modules = _modules_among(list(by_file))
        self._by_file_name: dict[str, list[str]] = defaultdict(list)
        for file, definitions in self.by_file.items():
            self._by_file_name[file.rpartition("/")[2]].append(file)
            for each in definitions:
                self._index(each)
        for file, definitions in self.by_file.items():
            self._link_the_file(file, is_readable=by_file[file] is not None)
            for each in definitions:
                self._link(each)

    def distances_to(self, goals: Iterable[Definition], farthest: float = float("inf")) -> dict[Definition, float]:
        """Return all that can lead to one of the goals, with the length of the shortest way."""
        found: dict[Definition, float] = {}
        waiting = [(0.0, id(each), each) for each in set(goals)]
        heapq.heapify(waiting)
        while waiting:
            distance, _, definition = heapq.heappop(waiting)
            if definition not in found and distance < farthest:
                found[definition] = distance
                for user, step in self._users.get(definition, {}).items():
                    if user not in found:
                        heapq.heappush(waiting, (distance + step, id(user), user))
        return found

    def naming(self, goals: Iterable[Definition]) -> set[Definition]:
        """Return the goals, and all that leads to one through plain names alone."""
        found, waiting = set(goals), list(goals)
        for definition in waiting:
            if definition is not self.importing.get(definition.file):
                users = [user for user, step in self._users.get(definition, {}).items() if step <= BY_NAME]
                waiting += [each for each in users if each not in found]
                found.update(users)
        return found

    def unknown_part_of(self, file: str) -> Definition:
        """Return a new definition that stands for whatever else importing the file may do."""
        part = Definition(file, "")
        self._use(self.importing[file], [part], UNSURE)
        return part

    def all_of_a_module(self, module: str) -> list[Definition]:
        return [each for file in self._modules.get(module, ()) for each in self._all_of(file, set())]

    def _use(self, user: Definition, used: Iterable[Definition], step: float) -> None:
        for each in used:
            self._users[each][user] = min(step, self._users[each].get(user, step))

    def _index(self, definition: Definition) -> None:
        self._by_name[definition.file][definition.name].append(definition)
        if definition.is_import:
            return
        self._by_word[definition.name].append(definition)
        if any("fixture" in root_names(each) for each in definition.decorators):
            for name in (definition.name, *_strings_in(definition.decorators)):
                self._fixtures[name].append(definition)
        registering = definition.decorators if definition.name else definition.nodes
        registering = [each for each in registering if root_names(each)[:1] not in (("pytest",), ("triton",))]
        for text in _strings_in(registering):
            if re.fullmatch(r"[\w.:]+", text):
                self._by_offer[text.rpartition(":")[2].partition(".")[0]].append(definition)

    def _link_the_file(self, file: str, *, is_readable: bool) -> None:
        importing, folders = self.importing[file], PurePosixPath(file).parents
        above = [str(folder / "__init__.py") for folder in folders]
        if _A_TEST_FILE.search(file):
            above += [str(folder / "conftest.py") for folder in folders]
        else:
            self._use(self._anything, [importing, *self.by_file[file]], 0)
        self._use(importing, [self.importing[each] for each in above if each in self.importing], 0)
        if not is_readable:
            self._use(importing, [self._anything], UNSURE)

    def _link(self, definition: Definition) -> None:
        file = definition.file
        self._use(definition, [self.importing[file]], 0)
        for name, imports in definition.imports.items():
            modules = [each for imported in imports for each in self._files_run_by(imported, file)]
            importer = self.importing[file] if definition.is_import else definition
            self._use(importer, [self.importing[each] for each in modules], 0)
            if definition.is_import and name.lower().startswith("test"):  # pytest takes it for a test of this file
                self._use(definition, self._look_up(file, (name,), set()), BY_NAME)
            if name == "*" and not definition.is_import:
                self._use(definition, [each for module in modules for each in self.by_file[module]], BY_A_WORD)
        for names in definition.names:
            self._use(definition, self._resolve(definition, names), BY_NAME)
            for word in names[1:]:
                self._use(definition, _if_few(self._by_offer.get(word)), BY_A_WORD)
        for text in definition.strings:
            self._use(definition, self._meant_by(text, definition), BY_A_WORD)
        if _A_TEST_FILE.search(file) or self._is_a_fixture(definition):
            self._link_fixtures(definition)
        if definition.imports_by_a_variable:
            self._use(definition, [self._anything], UNSURE)
        self._link_registration(definition)

    def _is_a_fixture(self, definition: Definition) -> bool:
        return definition in self._fixtures.get(definition.name, ())

    def _link_fixtures(self, definition: Definition) -> None:
        for name in definition.parameters | definition.strings:
            fixtures = self._fixtures.get(name, [])
            own = [each for each in fixtures if each.file == definition.file and each is not definition]
            self._use(definition, own or fixtures, BY_NAME)
        is_automatic = any("autouse" in ast.dump(each) for each in definition.decorators)
        if is_automatic or RUNS_FOR_EVERY_TEST.fullmatch(definition.name):
            self._use(self.importing[definition.file], [definition], BY_A_WORD)

    def _link_registration(self, definition: Definition) -> None:
        """What a statement or a decorator has put into an object is within the reach of that object's users."""
        acts: list[ast.AST] = list(definition.decorators)
        if not definition.name:
            self._use(self.importing[definition.file], [definition], UNSURE)
            for node in (each for statement in definition.nodes for each in ast.walk(statement)):
                acts += [node.value] if isinstance(node, ast.Expr) else getattr(node, "targets", [])
        else:
            acts += [each.value for each in definition.nodes if isinstance(each, ast.Assign)]
        for act in acts:
            names = root_names(act)
            actors = [each for each in self._resolve(definition, names) if not each.is_import] if names else []
            if actors and (not definition.name or definition.decorators):
                for actor in actors:
                    if not actor.function or actor.name != names[-1]:  # an object, and one of its methods
                        self._use(actor, [definition], BY_A_WORD)
            is_torchs = "library" in names or any(name.startswith(("register", "impl")) for name in names)
            if isinstance(act, ast.Call | ast.Name | ast.Attribute) and (is_torchs or any(map(self._stores, actors))):
                self._use(self.importing[definition.file], [definition], UNSURE)

    def _stores(self, actor: Definition) -> bool:
        helpers = (each for names in actor.names for each in self._resolve(actor, names))
        return bool(actor.function) and (actor.stores or any(each.stores and each.function for each in helpers))

    def _resolve(self, user: Definition, names: Names) -> list[Definition]:
        if not names[0]:
            return []
        if not user.is_import and names[0] in user.imports:
            return [each for one in user.imports[names[0]] for each in self._follow(one, user.file, names[1:], set())]
        return list(self._look_up(user.file, names, set()))

    def _look_up(self, file: str, names: Names, seen: set[tuple[str, Names]]) -> Iterator[Definition]:
        """Find what a dotted name means in a file."""
        if (file, names) in seen:
            return
        seen.add((file, names))
        own = self._by_name[file]
        for definition in own.get(names[0], ()):
            yield definition
            for imported in definition.imports[names[0]] if definition.is_import else ():
                yield from self._follow(imported, file, names[1:], seen)
        for star in own.get("*", ()) if names[0] not in own else ():
            for module in self._files_of(star.imports["*"][0].module, file):
                if found := list(self._look_up(module, names, seen)):
                    yield from (star, *found)

    def _follow(self, imported: Import, file: str, rest: Names, seen: set[tuple[str, Names]]) -> Iterator[Definition]:
        module, rest = imported.module, (imported.name, *rest) if imported.name else rest
        while True:
            inner = _inside(module, rest[0]) if rest else ""
            is_a_module = bool(rest) and (bool(self._files_of(inner, file)) or inner in self._modules)
            for each in self._files_of(module, file):
                if not rest:  # the module itself is handed on, so any of its names may be used
                    yield from self._all_of(each, seen)
                    continue
                found = list(self._look_up(each, rest, seen))
                yield from found
                if not found and not is_a_module and rest[0] not in self._by_name[each]:  # it is made when asked for
                    yield from (*self._by_name[each].get("__getattr__", ()), *self._by_word.get(rest[0], ()))
            if not is_a_module:
                return
            module, rest = inner, rest[1:]

    def _all_of(self, file: str, seen: set[tuple[str, Names]]) -> Iterator[Definition]:
        yield self.importing[file]
        for definition in self.by_file[file]:
            if definition.name == "*":
                for module in self._files_of(definition.imports["*"][0].module, file):
                    if (module, ()) not in seen:
                        seen.add((module, ()))
                        yield from self._all_of(module, seen)
            elif definition.name:
                yield from self._look_up(file, (definition.name,), seen)

    def _files_of(self, module: str, importer: str) -> list[str]:
        if not module.startswith("."):
            return self._modules.get(module, [])
        folders, name = PurePosixPath(importer).parents, module.lstrip(".")
        if (level := len(module) - len(name) - 1) >= len(folders):
            return []
        path = folders[level].joinpath(*name.split("."))
        return [each for each in (f"{path}.py", str(path / "__init__.py")) if each in self.by_file]

    def _files_run_by(self, imported: Import, importer: str) -> list[str]:
        inner = _inside(imported.module, imported.name or "*")
        return self._files_of(imported.module, importer) + self._files_of(inner, importer)

    def _meant_by(self, text: str, user: Definition) -> Iterator[Definition]:
        """Find what a string can name: a script, a module, something in a module, or an operator."""
        if text.endswith(".py"):
            for file in _if_few(self._by_file_name.get(text.rpartition("/")[2])):
                yield from self._all_of(file, set())
        elif dotted := re.fullmatch(r"(\.+|\w+(?=\.))\.?(\w[\w.]*)", text):
            yield from self._follow(Import(dotted[1]), user.file, tuple(dotted[2].strip(".").split(".")), set())
        elif text in self._modules and any(names[-1] in _TAKING_A_MODULES_NAME for names in user.names):
            yield from self._follow(Import(text), user.file, (), set())
        word = text.rpartition(":")[2]
        yield from _if_few(self._by_offer.get(word))
        yield from (each for each in _if_few(self._by_word.get(word)) if each.is_a_function_or_class)


def _if_few(found: list[T] | None) -> list[T]:
    return found if found and len(found) <= _MOST_NAMESAKES else []


def _strings_in(nodes: Iterable[ast.AST]) -> Iterator[str]:
    constants = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Constant))
    return (each.value for each in constants if isinstance(each.value, str))


def _modules_among(files: Sequence[str]) -> dict[str, list[str]]:
    """Name each file from every folder that could be on Python's path, which is any that is no package itself.

    A folder without `__init__.py` has a name too, and no file.
    """
    packages = {PurePosixPath(file).parent for file in files if file.endswith("__init__.py")} - {PurePosixPath()}
    found: dict[str, list[str]] = defaultdict(list)
    for file in files:
        path = PurePosixPath(file.removesuffix(".py").removesuffix("/__init__"))
        for root in path.parents:
            if root not in packages and packages.isdisjoint(root.parents):
                parts = path.relative_to(root).parts
                found[".".join(parts)].append(file)
                for end in range(1, len(parts)):
                    found.setdefault(".".join(parts[:end]), [])
    return found


def _inside(module: str, name: str) -> str:
    """The module of `from . import name` ends in its dot already."""
    return f"{module}{name}" if module.endswith(".") else f"{module}.{name}"
