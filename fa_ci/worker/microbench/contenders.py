"""Each back end as a call with no arguments. What a user would prepare once, such as a mask, is made beforehand."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from fa_ci.records.apis import FUNCTIONS_OF
from fa_ci.records.conformance import Spec
from fa_ci.records.problems import Problem
from fa_ci.worker.apis import call as api_call
from fa_ci.worker.apis import sdpa
from fa_ci.worker.apis.base import Adapter
from fa_ci.worker.apis.table import open_adapter
from fa_ci.worker.microbench import layouts, variants
from fa_ci.worker.microbench.inputs import Inputs
from fa_ci.worker.microbench.timing import Within

Call = Callable[[], torch.Tensor]
Contender = Callable[[Inputs], Call]

_FORCED = {"cudnn": "CUDNN_ATTENTION", "flash": "FLASH_ATTENTION", "efficient": "EFFICIENT_ATTENTION", "math": "MATH"}
_RELEASES = {"flash-attn": "flash_attn", "flash-attn-3": "flash_attn_interface", "flash-attn-4": "flash_attn.cute"}
_MATH_BYTES = 24  # for each score, forward and backward, in fp32


def through(adapter: Adapter, unsupported: Collection[str], inputs: Inputs) -> Call:
    """Call a package in the first form that suits the problem and that its convention has."""
    if adapter.name == "sdpa":
        function = adapter.function("sdpa")
        _check_limits(adapter, layouts.as_a_case(inputs.problem, "dense", adapter.page_size), unsupported)
        return _sdpa(function, inputs)
    if inputs.problem.variant in ("relative-bias", "head-bias", "prefix"):
        raise NotImplementedError(f"{adapter.name}'s interface has no {inputs.problem.variant}")
    specs = [layouts.as_a_case(inputs.problem, form, adapter.page_size) for form in layouts.forms(inputs.problem)]
    spec = next((each for each in specs if adapter.lacks(each) is None), None)
    if spec is None:
        offered = [each for each in specs if hasattr(adapter.module, FUNCTIONS_OF[adapter.name][each.form])]
        raise NotImplementedError(adapter.lacks((offered or specs)[0]))
    _check_limits(adapter, spec, unsupported)
    has_backward = "backward" not in {*unsupported, *adapter.absent}
    run = adapter.prepare(layouts.call(inputs, spec, adapter, has_backward=has_backward))
    return lambda: run().out


def _check_limits(adapter: Adapter, spec: Spec, unsupported: Collection[str]) -> None:
    if declared := [feature for feature in spec.features(adapter.name) if feature in unsupported]:
        raise NotImplementedError(f"the package declares that it lacks {declared[0]}")


def peers(device: str, own_module: str) -> dict[str, Contender]:
    """Return the peers that this machine has."""
    absent = set()
    if device == "cpu":
        absent = {"cudnn", "efficient"}
    elif torch.version.hip:
        absent = {"cudnn"}
    found: dict[str, Contender] = {name: functools.partial(_forced, name) for name in _FORCED if name not in absent}
    if device != "cpu" and importlib.util.find_spec("torch.nn.attention") and hasattr(torch, "compile"):
        found["flex"] = _flex
    for api, module in _RELEASES.items() if device != "cpu" else ():
        is_own = module.partition(".")[0] == own_module.partition(".")[0]
        if not is_own and _is_installed(module):
            found[api] = functools.partial(_release, module, api)
    return found


def _is_installed(module: str) -> bool:
    """Look with no import, since FlashAttention-2's package can fail to import beside FlashAttention-4."""
    package, _, inner = module.partition(".")
    found = importlib.util.find_spec(package)
    if found is None or not inner:
        return found is not None and found.origin is not None
    return any(Path(folder, inner).is_dir() for folder in found.submodule_search_locations or ())


def _release(module: str, api: str, inputs: Inputs) -> Call:
    return through(open_adapter(module, api), (), inputs)


def _refuse_what_only_serving_kernels_have(problem: Problem, name: str) -> None:
    """Where there are only pages, it is timed on the same values without them."""
    if problem.kind == "mixed" or problem.variant == "freed-pages" or problem.has_varied_lengths:
        raise NotImplementedError(f"{name} is not timed over a paged cache")
    if problem.variant == "sinks" or problem.dtype == "fp8":
        raise NotImplementedError(f"{name} is timed with neither sinks nor fp8")


def _sdpa(function: Any, inputs: Inputs) -> Call:
    problem = inputs.problem
    _refuse_what_only_serving_kernels_have(problem, "SDPA")
    if problem.kind == "varlen" or problem.variant == "softcap":
        raise NotImplementedError(f"SDPA has no {'softcap' if problem.variant == 'softcap' else 'variable lengths'}")
    if problem.heads != problem.kv_heads and "enable_gqa" not in (scaled_dot_product_attention.__doc__ or ""):
        raise NotImplementedError(f"SDPA has no grouped heads in torch {torch.__version__}")
    call = api_call.Call(form="sdpa", q=inputs.q, k=inputs.k, v=inputs.v)
    if problem.variant == "causal" and problem.new_tokens == 1:
        call.causal = problem.kind == "dense"
    elif variants.changes_scores(problem) or variants.hides_keys(problem):
        call.mask = _bias(inputs)
    run = sdpa.prepare(function, call)
    return lambda: run().out


def _heads_first(function: Any, inputs: Inputs) -> Call:
    return lambda: function(*(each.transpose(1, 2) for each in inputs.leaves)).transpose(1, 2)


def _bias(inputs: Inputs) -> torch.Tensor:
    """Make the additive mask.

    Each row is shifted to peak at zero. Softmax does not notice, and bf16 could not hold the bias otherwise.
    """
    problem, q = inputs.problem, inputs.q
    heads = problem.heads if problem.variant in ("alibi", "head-bias") else 1
    bias = q.new_empty(1, heads, q.shape[1], problem.length)
    for head in range(heads):
        plain = torch.zeros(bias.shape[2:], device=q.device)
        exact = variants.scores(problem, plain, head, problem.length - q.shape[1])
        bias[0, head] = exact - exact.amax(-1, keepdim=True)
    return bias


def _forced(name: str, inputs: Inputs) -> Call:
    q = inputs.q
    needed = _MATH_BYTES * q.numel() // q.shape[-1] * inputs.k.shape[1]
    if name == "math" and q.is_cuda and needed > torch.cuda.get_device_properties(q.device).total_memory / 2:
        raise NotImplementedError("its scores would take more than half of the GPU's memory")
    return Within(functools.partial(_only, name), _sdpa(scaled_dot_product_attention, inputs))


@contextlib.contextmanager
def _only(name: str) -> Iterator[None]:
    try:
        from torch.nn.attention import SDPBackend, sdpa_kernel

        choice = sdpa_kernel(getattr(SDPBackend, _FORCED[name]))
    except (ImportError, AttributeError):  # before torch 2.3
        if name == "cudnn":
            raise NotImplementedError(f"torch {torch.__version__} has no such back end") from None
        choice = torch.backends.cuda.sdp_kernel(name == "flash", name == "math", name == "efficient")
    try:
        with choice:
            yield
    except RuntimeError as error:
        if "No available kernel" in str(error) or "No viable backend" in str(error):
            raise NotImplementedError("PyTorch declines these inputs") from error
        raise


def _flex(inputs: Inputs) -> Call:
    _refuse_what_only_serving_kernels_have(inputs.problem, "FlexAttention")
    try:
        from torch.nn.attention.flex_attention import flex_attention
    except ImportError:
        raise NotImplementedError(f"torch {torch.__version__} has no such back end") from None
    torch._dynamo.reset()  # else it falls back to the eager reference after a few shapes, without a word
    config: Any = importlib.import_module("torch._functorch.config")
    config.donated_buffer = False  # the graph is used many times
    compiled = torch.compile(flex_attention, dynamic=False, fullgraph=True)
    return _heads_first(functools.partial(compiled, **flex_options(inputs)), inputs)


def flex_options(inputs: Inputs) -> dict[str, Any]:
    from torch.nn.attention.flex_attention import create_block_mask

    problem, device = inputs.problem, inputs.q.device
    queries, keys = inputs.q.shape[1], inputs.k.shape[1]
    shift, hides = keys - queries, variants.hides_keys(problem)
    lengths = torch.tensor(problem.lengths, device=device)
    starts = (lengths.cumsum(0) - lengths).repeat_interleave(lengths)  # of each token's sequence

    def change(score: Any, batch: Any, head: Any, row: Any, column: Any) -> Any:
        return variants.changed(problem, score, head, row + shift, column)

    def visible(batch: Any, head: Any, row: Any, column: Any) -> Any:
        if problem.kind != "varlen":
            return variants.visible(problem, row + shift, column)
        same = starts[row] == starts[column]
        return same & variants.visible(problem, row - starts[row], column - starts[row]) if hides else same

    masked = hides or problem.kind == "varlen"
    return {
        "score_mod": change if variants.changes_scores(problem) else None,
        "block_mask": create_block_mask(visible, None, None, queries, keys, device=device) if masked else None,
        "enable_gqa": problem.heads != problem.kv_heads,
    }
