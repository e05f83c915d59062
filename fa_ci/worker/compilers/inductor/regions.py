"""Notices a compiled function that Dynamo leaves to eager PyTorch, and of which Inductor therefore never hears."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch

from fa_ci.worker.compilers.inductor import adaptation


class _State(threading.local):
    open_regions = 0
    graphs_run = 0


_state = _State()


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
            self.enter_exit_hooks.append(_enter)

    context.__init__ = initialise_and_watch


def _enter() -> Callable[[], None]:
    graphs_before, error_before = _state.graphs_run, sys.exc_info()[1]
    _state.open_regions += 1

    def leave() -> None:
        _state.open_regions -= 1
        has_raised = sys.exc_info()[1] is not error_before
        if _state.graphs_run == graphs_before and not has_raised and not _state.open_regions:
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
