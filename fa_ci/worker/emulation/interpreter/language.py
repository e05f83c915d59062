"""Connects `triton.language` to the builder, once and for the whole process.

Triton's interpreter patches the language at each launch. That misses every function that a package has
imported by name, such as `exp = tl.exp`, and it takes most of a small kernel's time.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import operator
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import triton.language as tl
from triton.compiler.errors import CompileTimeAssertionFailure

from fa_ci.worker.emulation.interpreter import libdevice, reductions, statements
from fa_ci.worker.emulation.interpreter.builder import BUILDER

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def install(vendor: str) -> None:
    _use_libdevice_of(vendor)
    _supply_builder_to_builtins()
    _replace_what_needs_the_compiler()
    _make_types_their_own_ir()
    _let_constants_meet_tensors()


def _use_libdevice_of(vendor: str) -> None:
    """Do what the compiler does: `extra.libdevice` only declares functions, and the vendor's module has them."""
    declared = importlib.import_module("triton.language.extra.libdevice")
    libraries = {name: importlib.import_module(f"triton.language.extra.{name}.libdevice") for name in ("cuda", "hip")}
    own = libraries["hip" if vendor == "rocm" else "cuda"]
    BUILDER.function_names = libdevice.names_by_symbol(own)
    for name, function in inspect.getmembers(declared, inspect.isfunction):
        if function.__module__ == declared.__name__:
            setattr(declared, name, getattr(own, name, None) or functools.partial(_missing, own, name))
    for name, function in inspect.getmembers(own, inspect.isfunction):
        vars(declared).setdefault(name, function)


def _missing(library: ModuleType, name: str, *args: Any, **kwargs: Any) -> NoReturn:
    raise AttributeError(f"module '{library.__name__}' has no attribute '{name}'")


def _supply_builder_to_builtins() -> None:
    """Pass every builtin the argument that the compiler would: `_builder` up to Triton 3.3, then `_semantic`."""
    semantic = getattr(importlib.import_module("triton.language.semantic"), "TritonSemantic", None)
    keyword, value = ("_semantic", semantic(BUILDER)) if semantic else ("_builder", BUILDER)

    @functools.cache
    def supplied(builtin: Callable[..., Any]) -> Callable[..., Any]:
        if keyword not in inspect.signature(builtin).parameters:
            return inspect.unwrap(builtin)

        @functools.wraps(builtin)
        def call(*args: Any, **kwargs: Any) -> Any:
            kwargs[keyword] = value
            return builtin(*args, **kwargs)

        return call

    modules = [module for name, module in sys.modules.items() if name.startswith("triton.language")]
    classes = {each for each in vars(tl.core).values() if inspect.isclass(each)}
    for owner in (*modules, *classes):
        for name, member in list(vars(owner).items()):
            if inspect.isfunction(member) and tl.core.is_builtin(member):
                setattr(owner, name, supplied(member))
    declare = tl.core.builtin
    tl.core.builtin = lambda function: supplied(declare(function))  # for those that packages define


def _replace_what_needs_the_compiler() -> None:
    def ignore_hint(input: Any, values: Any, **hidden: Any) -> Any:
        return input

    def static_assert(cond: Any, msg: Any = "", **hidden: Any) -> None:
        if not cond:
            raise CompileTimeAssertionFailure(None, None, statements.unwrap(msg) or "tl.static_assert failed")

    replacements = {
        "range": statements.loop_range,
        "static_range": statements.static_range,
        "static_assert": static_assert,
        "static_print": lambda *values, **options: None,
        "device_print": statements.device_print,
        "condition": lambda arg1, **hints: arg1,
        "multiple_of": ignore_hint,
        "max_contiguous": ignore_hint,
        "max_constancy": ignore_hint,
        "reduce": reductions.reduce,
        "associative_scan": reductions.associative_scan,
        "map_elementwise": reductions.map_elementwise,
    }
    for owner in (tl, tl.core, tl.tensor):
        for name, replacement in replacements.items():
            if hasattr(owner, name):
                setattr(owner, name, replacement)
    tl.tensor.T = property(lambda tensor: tl.permute(tensor, (1, 0)))


def _make_types_their_own_ir() -> None:
    """Keep the sign of integers, which the compiler's types lose. An fp8 type that the target lacks is refused."""
    checked = tl.dtype.to_ir

    def to_ir(dtype: Any, builder: Any) -> Any:
        element = getattr(dtype.scalar, "element_ty", dtype.scalar)
        if element.is_fp8():
            checked(element, builder)
        return dtype

    tl.dtype.to_ir = tl.block_type.to_ir = tl.pointer_type.to_ir = to_ir


def _let_constants_meet_tensors() -> None:
    """Make a `tl.constexpr` act as its value does. By itself, `SCALE * tensor` would be a constexpr."""

    def method(name: str, operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        original = vars(tl.constexpr).get(name)

        def apply(constant: Any, other: Any) -> Any:
            if isinstance(other, tl.tensor):
                return operation(constant.value, other)
            return original(constant, other) if original else tl.constexpr(operation(constant.value, other))

        return apply

    def reflected(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        return lambda right, left: operation(left, right)

    for name in _ARITHMETIC + _COMPARISONS:
        operation = getattr(operator, f"__{name}__")
        setattr(tl.constexpr, f"__{name}__", method(f"__{name}__", operation))
        if name in _ARITHMETIC:
            setattr(tl.constexpr, f"__r{name}__", method(f"__r{name}__", reflected(operation)))

    def attribute_of_value(constant: Any, name: str) -> Any:
        if name.startswith("_") or name == "value":
            raise AttributeError(name)
        return getattr(constant.value, name)

    tl.constexpr.__getattr__ = attribute_of_value
    tl.constexpr.__float__ = lambda constant: float(constant.value)
    tl.constexpr.__int__ = lambda constant: int(constant.value)
