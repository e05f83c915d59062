"""Compiles Inductor's kernels for the target, reports each configuration, and skips their launches."""

from __future__ import annotations

import functools
import importlib
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import triton

from fa_ci.worker import isolation
from fa_ci.worker.compilers.inductor import naming
from fa_ci.worker.compilers.triton import figures, launches
from fa_ci.worker.compilers.triton.launches import Attempt
from fa_ci.worker.device import cuda

_TILE = re.compile(r"^ +(BLOCK_[MNK][12]?) ?: tl\.constexpr = (\d+)$", re.MULTILINE)


class _Trial(threading.local):
    """The configurations that the running `precompile` has compiled."""

    attempts: list[Attempt] | None = None
    is_a_choice = False  # of max-autotune, which is compiled and never launched


_trial = _Trial()


def take_over_kernels(module: Any) -> None:
    autotuner = module.CachingAutotuner
    precompile, compile_one, run = autotuner.precompile, autotuner._precompile_config, autotuner.run

    @functools.wraps(compile_one)
    def compile_and_note(self: Any, config: Any, *args: Any, **kwargs: Any) -> Any:
        attempt = _attempt(self, config)
        if _trial.attempts is not None:
            _trial.attempts.append(attempt)
        try:
            return compile_one(self, config, *args, **kwargs)
        except isolation.CompileError as error:
            attempt.error = error
            raise

    def try_all(self: Any, *args: Any, **kwargs: Any) -> tuple[list[Attempt], bool]:
        """Return what Inductor tried, and whether that left it with a kernel to launch."""
        attempts: list[Attempt] = []
        outer, _trial.attempts = _trial.attempts, attempts
        try:
            precompile(self, *args, **kwargs)
        except Exception:
            if not attempts:
                raise
            return attempts, False
        finally:
            _trial.attempts = outer
        return attempts, True

    @functools.wraps(precompile)
    def precompile_and_report(self: Any, *args: Any, **kwargs: Any) -> None:
        attempts, has_a_kernel = try_all(self, *args, **kwargs)
        self.fa_ci_attempts = attempts  # even if none fits: that is reported, and the program goes on
        compiler = launches.compiler()
        for attempt in attempts:
            attempt.changed = functools.partial(_with_changes, self, attempt, try_all)
        if has_a_kernel and len(attempts) == 2 and not compiler.fits(attempts[0]):
            attempts[0].retried = attempts[1].settings == attempts[0].settings | {"num_stages": 1}
        if _trial.is_a_choice:
            compiler.launch(*attempts)

    @functools.wraps(run)
    def skip_the_launch(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "fa_ci_attempts"):
            self.precompile()
        for attempt in self.fa_ci_attempts:
            attempt.launched_on = args
        launches.compiler().launch(*self.fa_ci_attempts)
        for attempt in self.fa_ci_attempts:
            attempt.launched_on = ()
        del self.launchers[1:]  # with no times to choose by, it takes the first that fits

    autotuner._precompile_config, autotuner.precompile = compile_and_note, precompile_and_report
    autotuner.run = skip_the_launch
    launches.before_a_compiled_kernel_is_loaded.append(_load_as_a_gpu_would)
    launches.after_each_compilation.append(_note_the_kernel)


def _attempt(autotuner: Any, config: Any) -> Attempt:
    tiles = {name: int(value) for name, value in _TILE.findall(autotuner.fn.src)}
    name = naming.name_of(autotuner)
    takes_options = name.startswith("flex_") and cuda.TORCH_RELEASE >= (2, 6)  # before, they lack `num_stages`
    return Attempt(
        None,
        {"num_warps": config.num_warps, "num_stages": config.num_stages, **tiles, **config.kwargs},
        name=name,
        fix_by="kernel_options" if takes_options else "",
        source=str(naming.place_of(autotuner) or ""),
        compiler="triton" if naming.is_the_users(autotuner) else "inductor",
    )


def _note_the_kernel(kernel: Any) -> None:
    if _trial.attempts:
        _trial.attempts[-1].kernel = kernel


def _load_as_a_gpu_would(kernel: Any) -> None:
    """Inductor must see an overflow, because it answers with another configuration or with one stage."""
    target = launches.compiler().target
    if _trial.attempts is not None and figures.excess(kernel, target):
        raise triton.OutOfResources(kernel.metadata.shared, target.shared_bytes, "shared memory")


def _with_changes(
    autotuner: Any, attempt: Attempt, try_all: Callable[[Any], tuple[list[Attempt], bool]], change: dict[str, int]
) -> Attempt | None:
    """Compile a template with other settings, as `kernel_options` would. They are constants in its source."""
    if "TEMPLATE" not in str(autotuner.heuristic_type) or (attempt.name == "flex_decoding" and "BLOCK_M" in change):
        return None
    source = Path(autotuner.fn.fn.__code__.co_filename).read_text(encoding="utf-8")
    for name, value in change.items():
        source = re.sub(rf"(\b{name}(=| ?: tl\.constexpr = ))\d+", rf"\g<1>{value}", source)
    module = importlib.import_module("torch._inductor.codecache").PyCodeCache.load(source)
    changed = getattr(module, autotuner.fn.__name__)
    if not hasattr(changed, "fa_ci_tried"):  # the module is cached, and Inductor compiles a kernel only once
        changed.fa_ci_tried = try_all(changed)[0]
    return next(iter(changed.fa_ci_tried), None)


def take_over_choices(module: Any) -> None:
    """For `mode="max-autotune"`, which would time them. All are compiled, and the first that fits is taken."""
    select = module.AlgorithmSelectorCache.__call__

    @functools.wraps(select)
    def select_untimed(self: Any, name: str, choices: Any, *args: Any, **kwargs: Any) -> Any:
        def compile_one(choice: Any) -> None:
            if isinstance(choice, module.TritonTemplateCaller):
                choice.precompile()

        if len(choices) > 1:
            _trial.is_a_choice = True
            try:
                choices = [launches.compiler().choose(name, choices, compile_one)[0]]
            finally:
                _trial.is_a_choice = False
        return select(self, name, choices, *args, **kwargs)

    module.AlgorithmSelectorCache.__call__ = select_untimed
