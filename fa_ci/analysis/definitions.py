"""Reads what a Python file defines, and which names each definition uses. None of it is run."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

Names = tuple[str, ...]  # `a.b.c` is ("a", "b", "c")

_JIT = re.compile(r"(triton|gluon)\.jit\b")
_CALLS_OF_KERNELS = {("tl", "program_id"), ("tl", "load"), ("tl", "store")}
_WORDS = re.compile(r"[\w.:/-]+")
_STORING = {"append", "add", "extend", "insert", "update", "setdefault", "setattr"}
_IMPORTING = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module", "walk_packages"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LONGEST_TEXT = 2000  # of a string in which names are looked for


@dataclass(frozen=True)
class Import:
    module: str  # with its leading dots
    name: str | None = None  # what is taken from it, or `*`


@dataclass(eq=False)
class Definition:
    """A function, a class, a test in a class, a variable, an imported name, or a statement that defines nothing."""

    file: str
    name: str  # empty for such a statement
    nodes: Sequence[ast.AST] = ()
    conditions: Sequence[ast.AST] = ()  # of the `if`, `try` and `with` statements around it
    is_import: bool = False
    imports: dict[str, list[Import]] = field(default_factory=dict)  # by the name that each gets
    names: set[Names] = field(default_factory=set)
    parameters: set[str] = field(default_factory=set)  # in a test, these are fixtures
    strings: set[str] = field(default_factory=set)
    stores: bool = False  # it puts something into what is not its own, as a registry's decorator does
    imports_by_a_variable: bool = False

    @property
    def digest(self) -> str:
        """Return what stays the same if only comments, docstrings or the layout change."""
        return repr(
            (self.imports if self.is_import else None, [ast.dump(each) for each in (*self.conditions, *self.nodes)])
        )

    @property
    def function(self) -> ast.FunctionDef | None:
        return self.nodes[0] if self.nodes and isinstance(self.nodes[0], ast.FunctionDef) else None

    @property
    def is_a_function_or_class(self) -> bool:
        return any(isinstance(each, (*_FUNCTIONS, ast.ClassDef)) for each in self.nodes)

    @property
    def decorators(self) -> list[ast.expr]:
        return getattr(self.nodes[0], "decorator_list", []) if self.nodes else []


def parse(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the package's own escape sequences
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def is_jit(node: ast.AST) -> bool:
    """A package can have a decorator of its own, or call `triton.jit` later. The kernel then gives itself away."""
    if not isinstance(node, ast.FunctionDef):
        return False
    if any(_JIT.match(".".join(root_names(each))) for each in node.decorator_list):
        return True
    has_a_constexpr = any(
        root_names(each.annotation)[-2:] in (("tl", "constexpr"), ("gl", "constexpr")) for each in node.args.args
    )
    return (has_a_constexpr and bool(node.decorator_list)) or _makes_a_call_of_kernels(node)


def _makes_a_call_of_kernels(function: ast.FunctionDef) -> bool:
    """What a function defines inside itself does not count, since that is how a factory makes its kernel."""
    waiting: list[ast.AST] = list(function.body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Call) and root_names(node.func) in _CALLS_OF_KERNELS:
            return True
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Lambda)):
            waiting += ast.iter_child_nodes(node)
    return False


def first_line(function: ast.FunctionDef) -> int:
    return function.decorator_list[0].lineno if function.decorator_list else function.lineno


def root_names(node: ast.AST | None) -> Names:
    """Return the dotted name that an expression starts with: ("a", "b") for `a.b(c)[d].e`."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute | ast.Call | ast.Subscript):
        attributes = [node.attr, *attributes] if isinstance(node, ast.Attribute) else []
        node = node.func if isinstance(node, ast.Call) else node.value
    return (node.id, *attributes) if isinstance(node, ast.Name) else ()


def of_a_file(file: str, tree: ast.Module) -> list[Definition]:
    found = list(_in_a_block(file, tree.body, ()))
    for each in found:
        _read(each)
    return found


def _in_a_block(file: str, block: Sequence[ast.stmt], conditions: tuple[ast.AST, ...]) -> Iterator[Definition]:
    for node in block:
        if isinstance(node, ast.If) and "__main__" in ast.dump(node.test):
            yield Definition(file, "__main__", [node])
        elif isinstance(node, ast.If):
            yield from _in_a_block(file, node.body, (*conditions, node.test))
            yield from _in_a_block(file, node.orelse, (*conditions, ast.UnaryOp(ast.Not(), node.test)))
        elif isinstance(node, ast.Try):
            caught = [each.type or ast.Constant(None) for each in node.handlers]
            for position, part in enumerate(
                [node.body, node.orelse, node.finalbody, *(each.body for each in node.handlers)]
            ):
                yield from _in_a_block(file, part, (*conditions, ast.Constant(position), *caught))
        elif isinstance(node, ast.With):
            yield from _in_a_block(file, node.body, (*conditions, *node.items))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, imported in _imports(node):
                yield Definition(file, name, (), conditions, is_import=True, imports={name: [imported]})
        elif isinstance(node, ast.ClassDef):
            yield from _of_a_class(file, node, conditions)
        elif isinstance(node, _FUNCTIONS):
            yield Definition(file, node.name, [node], conditions)
        elif not _is_a_docstring(node):
            bound = [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store]
            is_only_a_binding = bound and isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign)
            for name in dict.fromkeys(bound if is_only_a_binding else [*bound, ""]):
                yield Definition(file, name, [node], conditions)


def _of_a_class(file: str, node: ast.ClassDef, conditions: tuple[ast.AST, ...]) -> Iterator[Definition]:
    """Each test of a class stands by itself. `Class::` is what they share."""
    tests = [each for each in node.body if isinstance(each, _FUNCTIONS) and each.name.startswith("test")]
    if not tests:
        yield Definition(file, node.name, [node], conditions)
        return
    node.body = [each for each in node.body if each not in tests]
    shared = f"{node.name}::"
    yield Definition(file, shared, [node], conditions)
    yield Definition(file, node.name, names={(shared + each.name,) for each in tests})
    yield from (Definition(file, shared + each.name, [each], names={(shared,)}) for each in tests)


def _imports(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Import]]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, Import("." * node.level + (node.module or ""), alias.name)
        elif alias.asname:
            yield alias.asname, Import(alias.name)
        else:  # `import a.b` gives the name `a`, and runs `b`
            yield alias.name.partition(".")[0], Import(alias.name.partition(".")[0])
            yield alias.name, Import(alias.name)


def _is_a_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _read(definition: Definition) -> None:
    """Note all that it uses, and drop its docstrings."""
    own: set[str] = set()
    shared: set[str] = set()
    stored_into: set[str] = set()
    waiting = [*definition.nodes, *definition.conditions]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name | ast.Attribute):
            is_stored = type(node.ctx) is ast.Store
            attributes: list[str] = []
            while isinstance(node, ast.Attribute):
                attributes, node = [node.attr, *attributes], node.value
            if not isinstance(node, ast.Name):
                definition.names.add(("", *attributes))
                waiting.append(node)
            elif is_stored and not attributes:
                own.add(node.id)
            else:
                definition.names.add((node.id, *attributes))
        elif isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                definition.strings.update(_WORDS.findall(node.value[:_LONGEST_TEXT]))
        else:
            _note(definition, node, shared, stored_into)
            waiting += ast.iter_child_nodes(node)
    if definition.function:  # its own variables hide the module's, but not from its decorators and defaults
        heading = [*definition.decorators, definition.function.args]
        shared |= {each.id for node in heading for each in ast.walk(node) if isinstance(each, ast.Name)}
        own = (own | definition.parameters) - shared - definition.imports.keys()
        definition.names = {("", *each[1:]) if each[0] in own else each for each in definition.names}
    definition.stores = bool(stored_into - (own - {"self", "cls"}))


def _note(definition: Definition, node: ast.AST, shared: set[str], stored_into: set[str]) -> None:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        node.body = [each for each in node.body if not _is_a_docstring(each)]
    elif isinstance(node, ast.arg):
        definition.parameters.add(node.arg)
    elif isinstance(node, ast.Global):
        shared.update(node.names)
        stored_into.update(node.names)
    elif isinstance(node, ast.Import | ast.ImportFrom):
        for name, imported in _imports(node):
            definition.imports.setdefault(name, []).append(imported)
    elif isinstance(node, ast.Subscript) and type(node.ctx) is ast.Store:
        stored_into.update(root_names(node)[:1])
    elif isinstance(node, ast.Call):
        called = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        if called in _STORING or "register" in called:
            stored_into.update(root_names(node)[:1])
        is_by_a_variable = called in _IMPORTING and not (node.args and isinstance(node.args[0], ast.Constant))
        definition.imports_by_a_variable |= is_by_a_variable or called == "spec_from_file_location"
