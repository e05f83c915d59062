"""Turns every launch into a compilation for the target, and reports the result in its place.

Triton's own JIT specialises each launch on the real arguments. That matters: without the alignment that
it derives from them, nothing is pipelined and three stages report the memory of one.
"""

from __future__ import annotations

import functools
import hashlib
import importlib
import importlib.util
import os
import threading
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from types import ModuleType
from typing import Any, TypeVar

from fa_ci.records.events import Compiled, WorkerFault
from fa_ci.records.messages import emit
from fa_ci.records.result import Kernel
from fa_ci.records.targets import Emulation, Target
from fa_ci.records.variables import TEST_VARIABLE
from fa_ci.worker import isolation, reach
from fa_ci.worker.compilers.arguments import describe_tensors
from fa_ci.worker.compilers.triton import checks, choosing, figures, nearest
from fa_ci.worker.skipping import unwritten
from fa_ci.worker.tracebacks import failures, places, statements

T = TypeVar("T")

# For Inductor, which compiles and loads its kernels itself. Each function gets the compiled kernel.
after_each_compilation: list[Callable[[Any], None]] = []
before_a_compiled_kernel_is_loaded: list[Callable[[Any], None]] = []
_installed: list[Compiler] = []


def compiler() -> Compiler:
    return _installed[0]


@dataclass
class Attempt:
    """One configuration of one launch."""

    function: Any  # None where the program called `triton.compile` itself
    arguments: dict[str, Any] = field(default_factory=dict)
    kernel: Any = None
    error: Exception | None = None
    # For a kernel that another compiler has generated.
    name: str = ""
    source: str = ""
    compiler: str = "triton"
    launched_on: tuple[Any, ...] = ()  # its arguments, which have no names worth showing
    fix_by: str = ""  # as in `Kernel`
    retried: bool = False  # its compiler tried it again with one stage, which fits
    changed: Callable[[dict[str, int]], Attempt | None] | None = None  # compiles it with other settings

    @property
    def settings(self) -> dict[str, Any]:
        parameters = {each.name: each for each in self.function.params} if self.function else {}
        chosen = {
            name: value
            for name, value in self.arguments.items()
            if name not in parameters or parameters[name].is_constexpr
        }
        defaults = {name: getattr(self.kernel.metadata, name) for name in ("num_warps", "num_stages") if self.kernel}
        given = {name: getattr(value, "value", value) for name, value in chosen.items()}
        # An autotuner passes the options that nobody set too, and which ones depends on the release.
        return defaults | {
            name: value for name, value in given.items() if name in parameters or not _is_unset(name, value)
        }


def _is_unset(option: str, value: Any) -> bool:
    return (
        value is None
        or (option == "num_ctas" and value == 1)
        or (value == 0 and option not in ("num_stages", "waves_per_eu"))
    )


class Compiler:
    def __init__(self, target: Target, version: str, jit_run: Any) -> None:
        self.target = target
        self.version = version
        self.jit_run = jit_run
        self.reported: set[tuple[Any, ...]] = set()
        self.local = threading.local()

    def attempt(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Attempt:
        attempt = Attempt(function, dict(zip(function.arg_names, args, strict=False)) | kwargs)
        try:
            kernel = self.jit_run(function, *args, grid=None, warmup=True, **kwargs)
            attempt.kernel = kernel.result() if hasattr(kernel, "result") else kernel
        except Exception as error:
            attempt.error = error
        return attempt

    def fits(self, attempt: Attempt) -> bool:
        return attempt.kernel is not None and figures.excess(attempt.kernel, self.target) is None

    def launch(self, *alternatives: Attempt) -> None:
        """Report a launch, which can take any one of `alternatives`."""
        unwritten.note_launch()
        group = getattr(self.local, "group", None)
        if group is None:
            self.report(alternatives)
        else:
            group.extend(alternatives)

    def raise_if_the_program_expects_it(self, attempt: Attempt) -> None:
        """A program that catches `OutOfResources` goes on to smaller tiles. It gets the error, as it would on a GPU."""
        is_tuned = getattr(self.local, "group", None) is not None
        if attempt.kernel and not is_tuned and not self.fits(attempt) and statements.is_caught("OutOfResources"):
            self.report([attempt], program_has_others=True)
            error = importlib.import_module("triton.runtime.errors").OutOfResources
            raise error(attempt.kernel.metadata.shared, self.target.shared_bytes, "shared memory")

    def choose(self, name: str, choices: Sequence[T], compile_one: Callable[[T], Any]) -> tuple[T, Any]:
        """Take an autotuner's place. Return the first choice that fits, and what `compile_one` returned for it."""

        def try_one(choice: T) -> tuple[T, Any, list[Attempt]]:
            outer, self.local.group = getattr(self.local, "group", None), []
            try:
                return choice, compile_one(choice), self.local.group
            finally:
                self.local.group = outer

        tried: list[tuple[T, Any, list[Attempt]]] = []

        def usable() -> list[tuple[T, Any, list[Attempt]]]:
            return [each for each in tried if not each[2] or any(map(self.fits, each[2]))]

        for batch in choosing.in_batches(name, choices, lambda: bool(usable())):
            tried += isolation.together(name, [functools.partial(try_one, choice) for choice in batch])
        self.launch(*(attempt for _, _, attempts in tried for attempt in attempts))
        choice, returned, _ = (usable() or tried)[0]
        return choice, returned

    def report(self, alternatives: Sequence[Attempt], *, program_has_others: bool = False) -> None:
        one_fits = program_has_others or any(map(self.fits, alternatives))
        try:
            for attempt in alternatives:
                skippable = attempt.error is None or getattr(attempt.error, "skippable", False)
                tolerated = one_fits and skippable and not self.fits(attempt)
                key = (
                    attempt.kernel.hash
                    if attempt.kernel
                    else f"{attempt.function or attempt.name}{attempt.settings}{attempt.error}"
                )
                if (key, tolerated) not in self.reported:
                    self.reported.add((key, tolerated))
                    emit(Compiled(key, self.describe(attempt, tolerated)))
        except Exception:
            emit(WorkerFault(f"fa-ci cannot read a kernel of Triton {self.version}:\n{traceback.format_exc()}"))
            raise

    def describe(self, attempt: Attempt, tolerated: bool) -> Kernel:
        target, kernel = self.target, attempt.kernel
        function = attempt.function or getattr(getattr(kernel, "src", None), "fn", None)
        record = Kernel(
            name=attempt.name or (function.__name__ if function else kernel.name),
            arch=target.arch,
            triton=self.version,
            shared_bytes=None,
            limit_bytes=target.shared_bytes,
            status="error",
            source=attempt.source or source_of(function),
            launch=describe_tensors([*attempt.arguments.values(), *attempt.launched_on]),
            settings={name: _text(value) for name, value in attempt.settings.items()},
            tensor_memory_limit=target.tensor_memory_columns or None,
            tolerated=tolerated,
            gluon=getattr(function, "is_gluon", bool)(),
            compiler=attempt.compiler,
            retried=attempt.retried,
            test=os.environ.get(TEST_VARIABLE, ""),
        )
        if kernel is None:
            is_ours = isinstance(attempt.error, isolation.CompileError)
            record.message = str(attempt.error) if is_ours or not attempt.error else failures.cause(attempt.error)
            if isinstance(attempt.error, isolation.CompileError) and attempt.error.is_of_a_pass:
                self.find_fix(attempt, record, nearest.changes_for_a_crash(attempt.settings))
            return record
        vars(record).update(asdict(figures.read(kernel, target)))
        record.message = figures.excess(kernel, target) or ""
        record.status = "overflows" if record.message else "fits"
        if record.message:
            changes = [{}, *nearest.changes(attempt.settings)]
            most_warps = figures.MAX_THREADS // target.warp_size
            fewer_warps = {"num_warps": most_warps} if kernel.metadata.num_warps > most_warps else {}
            self.find_fix(attempt, record, filter(None, (fewer_warps | each for each in changes)))
        return record

    def find_fix(self, attempt: Attempt, record: Kernel, changes: Iterable[dict[str, int]]) -> None:
        for change in changes if attempt.function or attempt.changed else ():
            if attempt.changed:
                candidate = attempt.changed(change)
            else:
                candidate = self.attempt(attempt.function, (), attempt.arguments | change)
            if candidate and self.fits(candidate):
                record.fix = {name: str(value) for name, value in change.items()}
                record.fix_by = attempt.fix_by
                record.fix_shared_bytes = candidate.kernel.metadata.shared
                return


def _text(value: Any) -> str:
    return getattr(value, "__name__", None) or str(value)[:80]


def source_of(function: Any) -> str:
    if function is None:
        return ""
    code = function.fn.__code__
    return str(places.Place(code.co_filename, code.co_firstlineno))


def _compiling_a_launch(compiler: Compiler, *, sanitize: bool) -> Callable[..., Any]:
    def run(self: Any, *args: Any, grid: Any = None, warmup: bool = False, **kwargs: Any) -> Any:
        choosing.stop_a_program_that_is_out_of_time()
        if not warmup and choosing.is_beyond_the_change(self.__name__):
            unwritten.note_launch()
            return choosing.Later(lambda: compiler.attempt(self, args, kwargs).kernel)
        reach.note_a_launch(self)
        attempt = compiler.attempt(self, args, kwargs)
        reach.note_a_run(self, str(getattr(attempt.kernel, "hash", ""))[:8], has_run=False)
        if warmup and attempt.kernel:  # not a launch: a program can compile to see what fits
            attempt.kernel.fa_ci_attempt = attempt
        else:
            if sanitize and compiler.fits(attempt):
                checks.check_launch(compiler.target, self, attempt.kernel, attempt.arguments, grid)
            compiler.raise_if_the_program_expects_it(attempt)
            compiler.launch(attempt)
        return attempt.kernel

    return run


def _patch_compiled(compiler: Compiler, compiled_kernel: Any) -> None:
    """Serve the programs that launch a compiled kernel themselves, or ask for its registers."""

    def load(self: Any) -> None:
        for watch in before_a_compiled_kernel_is_loaded:
            watch(self)
        if "n_regs" in vars(self):
            return
        found = figures.read(self, compiler.target)
        launch = lambda *args, **kwargs: compiler.launch(vars(self).get("fa_ci_attempt") or Attempt(None, kernel=self))  # noqa: E731
        vars(self).update(n_regs=found.registers, n_spills=found.spills, n_max_threads=figures.MAX_THREADS)
        vars(self).update(run=launch, _run=launch, function=0)

    compiled_kernel._init_handles = load


def _compiling_all_configurations(compiler: Compiler) -> Callable[..., Any]:
    """Compile every configuration for every shape. The autotuner's cache would hide them from later shapes."""

    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        def compile_one(config: Any) -> Any:
            options = config.all_kwargs()
            if config.pre_hook:
                config.pre_hook({**self.nargs, **kwargs, **options})
            return self.fn.run(*args, **kwargs, **options)

        self.nargs = dict(zip(self.arg_names, args, strict=False))
        configs = list(self.prune_configs(kwargs)) if len(self.configs) > 1 else self.configs
        if not configs:
            raise RuntimeError(f"no configuration of {self.base_fn.__name__} is left after pruning")
        self.best_config, kernel = compiler.choose(self.base_fn.__name__, configs, compile_one)
        self.nargs = None
        return kernel

    return run


def _keep_each_assemblers_kernels_apart(cache: str | None) -> None:
    """Inductor switches to torch's own ptxas, after Triton has read the version that goes into its cache's keys."""
    if (
        cache
        and os.environ.get("TRITON_CACHE_DIR", "").startswith(cache)
        and (ptxas := os.environ.get("TRITON_PTXAS_PATH"))
    ):
        os.environ["TRITON_CACHE_DIR"] = os.path.join(cache, hashlib.sha256(os.fsencode(ptxas)).hexdigest()[:12])


def install(triton: ModuleType, emulation: Emulation) -> None:
    assert emulation.target
    if importlib.util.find_spec("triton.runtime") is None:
        return
    os.environ.pop("TRITON_ALWAYS_COMPILE", None)
    compiling: Any = importlib.import_module("triton.compiler")
    cache = None if emulation.fills_a_gpus_cache else os.environ.get("TRITON_CACHE_DIR")
    compile_safely = isolation.isolated(compiling.compile)

    @functools.wraps(compiling.compile)
    def compile_and_tell(*args: Any, **kwargs: Any) -> Any:
        _keep_each_assemblers_kernels_apart(cache)
        kernel = compile_safely(*args, **kwargs)
        for watch in after_each_compilation:
            watch(kernel)
        return kernel

    compiling.compile = vars(triton)["compile"] = compile_and_tell
    handlers = importlib.import_module("fa_ci.worker.launches.handlers")
    compiler = Compiler(emulation.target, triton.__version__, handlers.TRITONS_OWN.launch)
    _installed.append(compiler)
    handlers.current.launch = _compiling_a_launch(compiler, sanitize=emulation.sanitize)
    handlers.current.tune = _compiling_all_configurations(compiler)
    _patch_compiled(compiler, compiling.CompiledKernel)
