"""Asks Triton's front end for a kernel's IR, as it is before any pass.

The passes would merge loads, and drop those whose value is not used. But such a load can still stray or race.
"""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
import importlib
import inspect
import os
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import triton
from triton._C.libtriton import ir
from triton.compiler.compiler import make_backend

from fa_ci.records.targets import Target
from fa_ci.worker.executors.source.walker import Settings
from fa_ci.worker.tracebacks import places

_RELEASE = (int(triton.__version__.split(".")[0]), int(triton.__version__.split(".")[1]))
_ENUMS = (
    *("ATOMIC_OP", "DESCRIPTOR_REDUCE_KIND", "INPUT_PRECISION", "PADDING_OPTION", "PROPAGATE_NAN", "ROUNDING_MODE"),
    "ScaleDotElemTypeTY",
)
# With these set, the front end would act as the interpreter's, or leave out the lines that findings name.
_HIDDEN_VARIABLES = ("TRITON_INTERPRET", "TRITON_DISABLE_LINE_INFO")
_FOLDERS_OF_LIBRARIES = tuple(os.path.join(os.path.dirname(each.__file__ or ""), "") for each in (triton, torch))


def ir_of(source: Any, triton_target: Any, given_options: Mapping[str, Any]) -> str:
    backend = make_backend(triton_target)
    options = backend.parse_options(dict(given_options))
    if hasattr(options, "sanitize_overflow") and not options.debug:
        options = dataclasses.replace(options, sanitize_overflow=False)  # its checks would be computed and dropped
    context = _context_with_threads(os.getpid(), triton_target) if _RELEASE <= (3, 1) else _new_context(triton_target)
    with _variables_hidden(), _naming_the_line(source.fn):
        module = _call_with_what_it_takes(
            source.make_ir,
            target=triton_target,
            options=options,
            codegen_fns=_call_with_what_it_takes(backend.get_codegen_implementation, options=options),
            module_map=backend.get_module_map() if hasattr(backend, "get_module_map") else None,
            context=context,
        )
    if not module.verify():
        raise RuntimeError(f"Triton's compiler refuses {source.fn.__name__}: its IR does not pass the verifier")
    # MLIR prints a module that is not valid in its generic form, and an attribute of no dialect makes it so.
    builder = ir.builder(context)
    module.set_attr("generic", builder.get_bool_attr(True))
    text: str = module.str()
    if triton_target.backend == "cuda":  # old releases give NVIDIA's format the name of AMD's
        return text.replace(str(builder.get_fp8e4nv_ty()), "f8E4M3FN")
    return text


def _new_context(triton_target: Any) -> Any:
    context = ir.context()
    if hasattr(context, "disable_multithreading"):  # the latest releases never start threads
        context.disable_multithreading()
    ir.load_dialects(context)
    make_backend(triton_target).load_dialects(context)
    return context


@functools.cache
def _context_with_threads(process: int, triton_target: Any) -> Any:
    """A forked child would wait for its parent's threads without end, if it used or freed the parent's context."""
    context = _new_context(triton_target)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))
    return context


def _call_with_what_it_takes(function: Callable[..., Any], **offered: Any) -> Any:
    """Releases differ in their parameters, but agree in the names."""
    return function(**{name: offered[name] for name in inspect.signature(function).parameters})


@contextlib.contextmanager
def _variables_hidden() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in _HIDDEN_VARIABLES if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


@contextlib.contextmanager
def _naming_the_line(kernel: Any) -> Iterator[None]:
    """An error in a kernel's source has no frame of the kernel. The generator of code knows where it was."""
    try:
        yield
    except Exception as error:
        errors = [] if hasattr(kernel, "fa_ci_place") else places.chain(error)
        for frame, _ in (entry for each in errors for entry in traceback.walk_tb(each.__traceback__)):
            generator, line = frame.f_locals.get("self"), getattr(frame.f_locals.get("node"), "lineno", 0)
            file = getattr(generator, "file_name", None)
            if line and generator and file and not file.startswith(_FOLDERS_OF_LIBRARIES):
                places.note(errors[-1], places.Place(file, generator.begin_line + line))
        raise


def settings_for(target: Target | None, options: Mapping[str, Any], *, is_exact: bool) -> Settings:
    """With no target, the rules are an H100's, but for TF32."""
    vendor = target.vendor if target else "cuda"
    fuses_bf16 = vendor == "cuda" and _RELEASE >= (3, 3)  # else it is computed in fp32, and rounded after each step
    fused = {"f16", "f32", "f64", *["bf16"] * fuses_bf16}
    return Settings(
        vendor=vendor,
        release=_RELEASE,
        has_tf32=target is not None and "tf32" not in target.lacks,
        fused_types=frozenset(fused if options.get("enable_fp_fusion", True) else ()),
        is_exact=is_exact,
        foreign_folders=_FOLDERS_OF_LIBRARIES,
        enum_names=_enum_names(),
        library_function=lambda symbol: _library_functions(vendor).get(symbol),
    )


@functools.cache
def _enum_names() -> dict[str, dict[int, str]]:
    enums = {name: getattr(ir, name).__members__ for name in _ENUMS if hasattr(ir, name)}
    return {name: {int(member.value): key for key, member in members.items()} for name, members in enums.items()}


@functools.cache
def _library_functions(vendor: str) -> dict[str, str]:
    """Read from Triton's wrappers which symbol is which function: `__nv_tanhf` is `tanh`."""
    library = importlib.import_module(f"triton.language.extra.{'hip' if vendor == 'rocm' else 'cuda'}.libdevice")
    names = {}
    for name, function in inspect.getmembers(library, inspect.isfunction):
        for constant in inspect.unwrap(function).__code__.co_consts:
            if isinstance(constant, str) and constant.startswith(("__", "llvm.")):
                names[constant] = name
    return names


def passed_parameters(source: Any) -> list[tuple[str, Any]]:
    """Return the name and type of each parameter that is not compiled in. That of a tuple is a tuple."""
    constants = {source.fn.arg_names[key] if isinstance(key, int) else key for key in source.constants}
    types = {source.fn.arg_names[key] if isinstance(key, int) else key: each for key, each in source.signature.items()}
    return [(name, each) for name, each in types.items() if name not in constants and each != "constexpr"]
