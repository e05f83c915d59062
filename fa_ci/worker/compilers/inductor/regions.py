"""Notices a compiled function that Dynamo leaves to eager PyTorch, and of which Inductor therefore never hears."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch

from fa_ci.records.events import Unseen
from fa_ci.records.messages import emit
from fa_ci.worker.compilers.inductor import adaptation
from fa_ci.worker.tracebacks import places


class _State(threading.local):
    open_regions = 0
    graphs_run = 0


class _Function:
    """One that `torch.compile` has made."""

    any_was_compiled = False
    was_compiled = False
    forced_at: places.Place | None = None


_state = _State()
_forced_to_be_eager: set[_Function] = set()


def counted(graph: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(graph)
    def run_and_count(*args: Any, **kwargs: Any) -> Any:
        _state.graphs_run += 1
        return graph(*args, **kwargs)

    vars(run_and_count).pop("_torchdynamo_orig_callable", None)  # or Dynamo would call that instead
    return run_and_count


def watch_each_call(eval_frame: Any) -> None:
    context = eval_frame.OptimizeContext
    initialise = context.__init__

    @functools.wraps(initialise)
    def initialise_and_watch(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        if self.compiler_config is not None:  # of the back ends, only Inductor has one
            self.enter_exit_hooks.append(functools.partial(_enter, eval_frame, _Function()))

    context.__init__ = initialise_and_watch
    _watch_the_switch(eval_frame._NullDecorator)
    atexit.register(_tell_of_those_never_compiled)


def _watch_the_switch(does_nothing: Any) -> None:
    """While Dynamo is turned off, `torch.compile` hands its function back as it is."""
    hand_back = does_nothing.__call__

    def hand_back_and_tell(self: Any, function: Any) -> Any:
        if os.environ.get("TORCHDYNAMO_DISABLE") == "1":
            adaptation.unseen("TORCHDYNAMO_DISABLE=1 has left it to eager PyTorch")
        else:
            adaptation.unseen("`torch.compile` is disabled for it, so it runs in eager PyTorch", is_harmless=True)
        return hand_back(self, function)

    does_nothing.__call__ = hand_back_and_tell


def _tell_of_those_never_compiled() -> None:
    """A test can take its reference under `force_eager`. But if nothing at all was compiled, that hid the kernels."""
    for place in dict.fromkeys(each.forced_at for each in _forced_to_be_eager if not each.was_compiled):
        why = "it ran only under the stance force_eager, in eager PyTorch"
        emit(Unseen(f"the compiled region at {place}", why, is_harmless=_Function.any_was_compiled))


def _enter(eval_frame: Any, function: _Function) -> Callable[[], None]:
    if getattr(getattr(eval_frame, "_stance", None), "stance", "") == "force_eager":
        function.forced_at = places.of_caller()
        _forced_to_be_eager.add(function)
        return lambda: None
    graphs_before, error_before = _state.graphs_run, sys.exc_info()[1]
    _state.open_regions += 1

    def leave() -> None:
        _state.open_regions -= 1
        has_raised = sys.exc_info()[1] is not error_before
        if _state.graphs_run > graphs_before:
            function.was_compiled = _Function.any_was_compiled = True
        elif not has_raised and not _state.open_regions:
            adaptation.unseen("Dynamo left all of it to eager PyTorch. TORCH_LOGS=graph_breaks,recompiles says why")

    return leave


def watch_eager_attention(flex_attention: Any) -> None:
    """A graph break can leave just the attention uncompiled, while the rest of the region gives kernels."""
    attend = flex_attention.math_attention

    @functools.wraps(attend)
    def attend_and_tell(query: Any, *args: Any, **kwargs: Any) -> Any:
        if _state.open_regions and type(query) is torch.Tensor and not torch._guards.TracingContext.try_get():
            adaptation.unseen("its FlexAttention ran in eager PyTorch. TORCH_LOGS=graph_breaks,recompiles says why")
        return attend(query, *args, **kwargs)

    flex_attention.math_attention = attend_and_tell
