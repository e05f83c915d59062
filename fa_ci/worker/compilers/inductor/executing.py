"""Runs Inductor's kernels on the CPU."""

import collections
import functools
import os
from typing import Any, NoReturn

from fa_ci.worker.compilers.inductor import naming


class _WithTheInterpreterOn(collections.ChainMap[str, str]):
    def __getitem__(self, name: str) -> str:
        return "1" if name == "TRITON_INTERPRET" else super().__getitem__(name)


class _OsWithTheInterpreterOn:
    """Stands for the module `os`. What is written to its environment goes to the real one."""

    environ = _WithTheInterpreterOn(os.environ, {"TRITON_INTERPRET": "1"})

    def __getattr__(self, name: str) -> Any:
        return getattr(os, name)


def take_the_way_of_the_interpreter(module: Any) -> None:
    """For Triton's interpreter, Inductor compiles nothing and launches through the JIT, which is what fa-ci needs."""
    module.os = _OsWithTheInterpreterOn()


def take_over_kernels(module: Any) -> None:
    take_the_way_of_the_interpreter(module)
    autotuner = module.CachingAutotuner
    run = autotuner.run

    @functools.wraps(run)
    def run_on_the_cpu(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self.fn, "fa_ci_place"):
            _declare_types(self)
            self.fn.__name__ = naming.name_of(self)
            self.fn.fa_ci_place = naming.place_of(self)
            self.fn.fa_ci_is_generated = not naming.is_the_users(self)
            self.fn.run = functools.partial(_run_with_constants, self)
        return run(self, *args, **kwargs)

    autotuner.run = run_on_the_cpu
    autotuner.precompile = lambda *args, **kwargs: None


def _run_with_constants(autotuner: Any, *args: Any, **kwargs: Any) -> Any:
    """Add the constexprs of a user's kernel, which Inductor does not pass because it has compiled them in."""
    kernel, constants = autotuner.fn, autotuner.triton_meta.get("constants", {})
    open_parameters = [each for each in kernel.params if each.name not in kwargs]
    if len(args) < len(open_parameters):
        kwargs |= {each.name: constants[each.name] for each in open_parameters if each.is_constexpr}
        names = [each.name for each in open_parameters if not each.is_constexpr]
        args, kwargs = (), dict(zip(names, args, strict=True)) | kwargs
    if "enable_fp_fusion" in autotuner.triton_meta:
        kwargs["enable_fp_fusion"] = autotuner.triton_meta["enable_fp_fusion"]
    return type(kernel).run(kernel, *args, **kwargs)


def _declare_types(autotuner: Any) -> None:
    """Inductor fixes each argument's type itself, where the JIT would go by the value."""
    signature = autotuner.triton_meta["signature"]
    for at, parameter in enumerate(autotuner.fn.params):
        declared = signature.get(parameter.name) or signature.get(at)
        if declared and not declared.startswith("*"):
            vars(parameter)["annotation_type"] = declared


def take_over_choices(module: Any) -> None:
    """For `mode="max-autotune"`. With no times to choose by, the first is taken."""
    select = module.AlgorithmSelectorCache.__call__

    @functools.wraps(select)
    def select_the_first(self: Any, name: str, choices: Any, *args: Any, **kwargs: Any) -> Any:
        return select(self, name, choices[:1], *args, **kwargs)

    module.AlgorithmSelectorCache.__call__ = select_the_first


def skip_the_analysis(module: Any) -> None:
    """torch compiles a user's kernel to learn what it writes. If that fails, it assumes that it writes everything."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError("Triton's compiler is off while kernels are emulated")

    module.generate_ttir = refuse
    module.log.disabled = True
