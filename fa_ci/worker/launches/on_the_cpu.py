"""The handlers that make Triton's launches run on the CPU."""

from __future__ import annotations

import functools
import operator
import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import torch
import triton
from triton.compiler.compiler import make_backend
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from fa_ci.records.events import LaunchedOnTheCpu, WorkerFault
from fa_ci.records.messages import emit
from fa_ci.records.targets import MOST_THREADS, Emulation, Target
from fa_ci.worker import gaps, pulse, reach
from fa_ci.worker.executors.building import BuildError
from fa_ci.worker.launches import driver, handlers
from fa_ci.worker.launches.from_compiled_code import Execution
from fa_ci.worker.launches.launch import Launch
from fa_ci.worker.launches.specialising import Specialisation

_ONE_AT_A_TIME = threading.RLock()  # the front end is kept from seeing some variables, which all threads share


def _perform_unchecked(launch: Launch) -> None:
    launch.raise_if_interrupted(launch.execute(sanitizes=False))


def perform_from_compiled_code(launch: Launch) -> None:
    execution = Execution(launch)
    report = launch.execute(sanitizes=False)
    launch.raise_if_interrupted(report)
    execution.replace_values(report)


perform: Callable[[Launch], None] = _perform_unchecked  # the sanitizer replaces this


def install(emulation: Emulation) -> None:
    global perform
    if emulation.compiled_code == "executed":
        perform = perform_from_compiled_code

    def compile_for_the_cpu(source: Any, target: Any = None, options: Any = None, **others: Any) -> Specialisation:
        if sys._getframe(1).f_globals["__name__"] != JITFunction.__module__:
            gaps.refuse("a call of triton.compile", is_a_question=True)
        return Specialisation(source, emulation.target, target, options)

    def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        return _launch(emulation.target, kernel, args, kwargs, None if warmup else grid)

    handlers.current.launch = _stop_the_benchmark if emulation.mode == "time" else run
    triton.compile = triton.compiler.compile = compile_for_the_cpu
    _take_the_first_configuration()


def _stop_the_benchmark(kernel: Any, *args: Any, **kwargs: Any) -> NoReturn:
    emit(LaunchedOnTheCpu())
    os._exit(1)  # an exception could be caught, and the time of the attempt reported


def _launch(target: Target | None, kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any) -> Any:
    if getattr(kernel, "is_gluon", bool)():
        gaps.refuse(f"the Gluon kernel {kernel.__name__}")
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    if target is None:  # the CPU is no vendor's, so it takes the options of either
        kwargs = {
            name: value for name, value in kwargs.items() if name in kernel.arg_names or name in _options_of_an_h100()
        }
    if grid is not None:
        reach.note_a_launch(kernel)
    with _ONE_AT_A_TIME, pulse.call:
        specialisation = _specialise(kernel, args, kwargs)
        if grid is not None and specialisation is not None:
            arguments = _by_name(kernel, args, kwargs)
            sizes = [operator.index(size) for size in (grid(dict(arguments)) if callable(grid) else grid)]
            try:
                perform(Launch(kernel, specialisation, arguments, [*sizes, 1, 1][:3]))
            except BuildError as error:
                emit(WorkerFault(str(error)))
                raise
    return specialisation


def _specialise(kernel: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Return None if a hook of the package's has stopped the compilation."""
    hooks, kernel.pre_run_hooks = kernel.pre_run_hooks, []  # they have run, and saw the emulated GPU
    try:
        with torch._C.DisableTorchFunction():
            found = handlers.TRITONS_OWN.launch(kernel, *args, grid=None, warmup=True, **kwargs)
    finally:
        kernel.pre_run_hooks = hooks
    return found.result() if hasattr(found, "result") else found


def _by_name(kernel: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    rest = {each.name: kwargs.get(each.name, each.default) for each in kernel.params[len(args) :]}
    return dict(zip(kernel.arg_names, args, strict=False)) | rest


@functools.cache
def _options_of_an_h100() -> Mapping[str, Any]:
    return vars(make_backend(driver.h100()).parse_options({}))


def has_too_many_threads(config: Any) -> bool:
    """On a GPU, an autotuner skips such a configuration."""
    target = Target.in_use()
    return target is not None and config.num_warps * target.warp_size > MOST_THREADS


def _take_the_first_configuration() -> None:
    """With no times to choose by, the autotuner takes the first configuration that `tl.static_assert` allows.

    Where launches get their values from compiled code, that must also fit.
    """

    def bench(tuner: Any, *args: Any, config: Any, **kwargs: Any) -> list[float]:
        is_refused = any(config is each for each in vars(tuner).get("_fa_ci_refused", ()))
        return [float("inf") if is_refused or has_too_many_threads(config) else 0.0] * 3

    def run_the_first(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        tuner.cache_results = False
        refused: list[Any] = []
        tuner._fa_ci_refused = refused
        while True:
            try:
                return handlers.TRITONS_OWN.tune(tuner, *args, **kwargs)
            except (CompileTimeAssertionFailure, OutOfResources):
                if any(tuner.best_config is each for each in refused):
                    raise
                refused.append(tuner.best_config)
                tuner.cache.clear()

    handlers.current.time, handlers.current.tune = bench, run_the_first
