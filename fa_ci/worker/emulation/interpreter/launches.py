"""Takes the place of a kernel's launch: runs the programs of its grid one after another."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import itertools
import operator
import os
import threading
import types
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import make_backend
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import interpreter
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from fa_ci.records.events import Interpreted
from fa_ci.records.messages import emit
from fa_ci.records.targets import Emulation
from fa_ci.worker.emulation import gaps
from fa_ci.worker.emulation.interpreter import arguments, language, rewriting
from fa_ci.worker.emulation.interpreter.allocations import ALLOCATIONS
from fa_ci.worker.emulation.interpreter.builder import BUILDER

_ONE_LAUNCH_AT_A_TIME = threading.RLock()  # the builder holds the current program's id
_PARTS_OF_A_BINARY = ("asm", "metadata", "n_regs", "n_spills", "run", "function", "kernel", "hash", "_init_handles")
BENCH_FOR_REAL = Autotuner._bench

# The sanitizer replaces this. It gets the kernel, its arguments as given and as converted, and the grid.
around_each_launch: Callable[..., Any] = lambda *launch: contextlib.nullcontext(lambda: None)  # noqa: E731


class NoBinary:
    """What a launch returns in place of the compiled kernel."""

    def __getattr__(self, name: str) -> NoReturn:
        if name in _PARTS_OF_A_BINARY:
            gaps.refuse(f"`{name}` of a compiled kernel")
        raise AttributeError(name)

    def __getitem__(self, grid: Any) -> NoReturn:
        gaps.refuse("a direct launch of a compiled kernel")


def install(emulation: Emulation) -> None:
    BUILDER.target = emulation.target
    interpreter._interpreter = ALLOCATIONS
    language.install(emulation.target.vendor if emulation.target else "cuda")
    JITFunction.run = _stop_the_benchmark if emulation.mode == "time" else _launch
    JITFunction.__call__ = _call_in_kernel
    JITFunction.__get__ = _bind_to_value
    triton.compile = triton.compiler.compile = lambda *args, **kwargs: gaps.refuse("a call of triton.compile")
    _take_the_first_configuration()


def _stop_the_benchmark(kernel: Any, *args: Any, **kwargs: Any) -> NoReturn:
    emit(Interpreted())
    os._exit(1)  # an exception could be caught, and the time of the attempt reported


def _call_in_kernel(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    if BUILDER.grid_idx is None:
        raise RuntimeError("Cannot call @triton.jit'd outside of the scope of a kernel")
    return rewriting.runnable(kernel)(*args, **kwargs)


def _bind_to_value(kernel: Any, instance: Any, owner: Any = None) -> Any:
    """Make methods such as `tensor.sum` work, which the compiler binds by itself."""
    is_value = isinstance(instance, getattr(tl.core, "base_value", tl.tensor))
    return types.MethodType(kernel, instance) if is_value else kernel


def _launch(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> NoBinary:
    if getattr(kernel, "is_gluon", bool)():
        gaps.refuse(f"the Gluon kernel {kernel.__name__}")
    if warmup:
        return NoBinary()
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    options = {name: kwargs.pop(name) for name in list(kwargs) if name not in kernel.arg_names}
    bound = kernel.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    sizes = [operator.index(size) for size in (grid(dict(bound.arguments)) if callable(grid) else grid)]
    with _ONE_LAUNCH_AT_A_TIME, np.errstate(all="ignore"):  # a GPU does not warn of infinities
        _set_options(kernel, options)
        ALLOCATIONS.forget()
        values = {each.name: arguments.convert(each, bound.arguments[each.name]) for each in kernel.params}
        sizes = [*sizes, 1, 1][:3]
        with around_each_launch(kernel, bound.arguments, values, sizes) as start_program:
            _run_grid(start_program, functools.partial(rewriting.runnable(kernel), **values), *sizes)
        ALLOCATIONS.forget()
    return NoBinary()


def _run_grid(start: Callable[[], None], program: Callable[[], object], width: int, height: int, depth: int) -> None:
    BUILDER.set_grid_dim(width, height, depth)
    try:
        for z, y, x in itertools.product(range(depth), range(height), range(width)):  # the order that a GPU starts in
            BUILDER.set_grid_idx(x, y, z)
            start()
            program()
    finally:
        BUILDER.grid_idx = None


def _set_options(kernel: Any, given: dict[str, Any]) -> None:
    """Let the target's back end say what is allowed: its fp8 types, precisions, least tile and launch options."""
    debug = bool(given.get("debug") or getattr(kernel, "debug", False) or os.environ.get("TRITON_DEBUG") == "1")
    hashable = {name: value for name, value in given.items() if isinstance(value, (int, str))}
    BUILDER.options, least_tile = _parse_options(frozenset((hashable | {"debug": debug}).items()))
    BUILDER.codegen_fns["min_dot_size"] = least_tile
    for name in given:
        if BUILDER.target and name not in vars(BUILDER.options):
            raise KeyError(f"Keyword argument {name} was specified but unrecognised")


@functools.cache
def _parse_options(given: frozenset[tuple[str, Any]]) -> tuple[Any, Any]:
    # With no target there is no back end to ask, and an H100's rules are the most lenient.
    target = triton.runtime.driver.active.get_current_target() if BUILDER.target else GPUTarget("cuda", 90, 32)
    backend = make_backend(target)
    options = backend.parse_options(dict(given))
    if hasattr(options, "sanitize_overflow") and not options.debug:
        options = dataclasses.replace(options, sanitize_overflow=False)  # its checks would be computed and dropped
    takes_options = bool(inspect.signature(backend.get_codegen_implementation).parameters)
    functions = backend.get_codegen_implementation(options) if takes_options else backend.get_codegen_implementation()
    return options, functions.get("min_dot_size")


def _take_the_first_configuration() -> None:
    """With no times to choose by, the autotuner takes the first configuration that `tl.static_assert` allows."""
    run = Autotuner.run

    def bench(tuner: Any, *args: Any, config: Any, **kwargs: Any) -> list[float]:
        is_refused = any(config is each for each in vars(tuner).get("_fa_ci_refused", ()))
        return [float("inf") if is_refused else 0.0] * 3

    def run_the_first(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        tuner.cache_results = False
        refused: list[Any] = []
        tuner._fa_ci_refused = refused
        while True:
            try:
                return run(tuner, *args, **kwargs)
            except CompileTimeAssertionFailure:
                if any(tuner.best_config is each for each in refused):
                    raise
                refused.append(tuner.best_config)
                tuner.cache.clear()

    Autotuner._bench = bench
    Autotuner.run = run_the_first
