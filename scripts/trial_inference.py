"""Holds the bundled kernels against the yardstick of each row of the grid `inference`. Run it on an H100.

The microbenchmark's own code makes and checks each call, and times it in turns with its yardstick.
"""

import dataclasses
import functools
import itertools
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "kernels"))

from fa_ci.config.load import load
from fa_ci.records.problems import Problem
from fa_ci.records.timing import OWN
from fa_ci.worker.apis.table import open_adapter
from fa_ci.worker.microbench import layouts, timing
from fa_ci.worker.microbench.__main__ import Bench
from fa_ci.worker.microbench.inputs import Inputs

ROUNDS = 7
Calls = dict[str, Callable[[], object]]  # by direction


def calls_of(problem: Problem, backend: str = OWN) -> Calls:
    bench = Bench("cuda", "fa_kernels", "flash-attn", [], None)
    bench.prepare(problem, backend)
    return bench.calls[backend]


def seconds_in_turns(*contenders: Calls) -> list[float]:
    """Add up the directions of each."""
    calls = {f"{at} {direction}": call for at, each in enumerate(contenders) for direction, call in each.items()}
    samples = timing.in_turns(calls, ROUNDS, "cuda")
    return [sum(statistics.median(samples[f"{at} {name}"]) for name in each) for at, each in enumerate(contenders)]


def over(theirs: Calls, problem: Problem) -> float:
    yardstick, ours = seconds_in_turns(theirs, calls_of(problem))
    return yardstick / ours


@functools.cache
def two_gibibytes() -> torch.Tensor:
    return torch.ones(1 << 29, device="cuda")


def share_of_the_bandwidth(problem: Problem) -> float:
    return over({"forward": two_gibibytes().sum}, problem) * problem.bytes_moved("forward") / two_gibibytes().nbytes


def halves_of(problem: Problem) -> Calls:
    """A mixed batch as two calls: one for the prefills, and one for the single tokens."""
    adapter = open_adapter("fa_kernels", "flash-attn")
    spec = layouts.as_a_case(problem, "paged", adapter.page_size)
    whole: Any = layouts.call(Inputs(problem, "cuda"), spec, adapter, has_backward=False)
    halves: Calls = {}
    for name, decodes in (("prefills", False), ("single tokens", True)):
        own = [at for at, count in enumerate(spec.q) if (count == 1) == decodes]
        q = torch.cat([whole.q.split(spec.q)[at] for at in own])
        half = dataclasses.replace(whole, q=q, block_table=whole.block_table[own])
        queries, keys = ([lengths[at] for at in own] for lengths in (spec.q, spec.k))
        half.max_seqlen_q, half.max_seqlen_k = max(queries), max(keys)
        half.cu_seqlens_q, half.cu_seqlens_k = (
            whole.cu_seqlens_q.new_tensor([0, *itertools.accumulate(each)]) for each in (queries, keys)
        )
        halves[name] = adapter.prepare(half)
    return halves


def measure(problem: Problem) -> tuple[str, float]:
    """Return the row of the table, and the ratio."""
    if problem.kind == "mixed":
        return "A mixed batch, over its two halves", over(halves_of(problem), problem)
    if problem.dtype == "fp8":
        return "Decoding from fp8, over bf16", over(calls_of(dataclasses.replace(problem, dtype="bf16")), problem)
    if problem.is_latent:
        return "Latent decoding, of the bandwidth", share_of_the_bandwidth(problem)
    if problem.kind == "decode":
        tokens = "one token" if problem.new_tokens == 1 else "2 to 8 tokens"
        return f"Decoding {tokens}, of the bandwidth", share_of_the_bandwidth(problem)
    ratio = over(calls_of(dataclasses.replace(problem, variant="causal"), "cudnn"), problem)
    if problem.page:
        return f"Prefill with pages of {'16' if problem.page == 16 else '64 or more'}, over cuDNN", ratio
    return f"{'Sinks' if problem.variant == 'sinks' else 'Head dims 192/128'}, over cuDNN", ratio


def main() -> None:
    ratios = defaultdict(list)
    for problem in (problem for row in load().grid("inference") for problem in row.problems()):
        name, ratio = measure(problem)
        ratios[name].append(ratio)
        print(f"{problem.id:<60}{ratio:6.2f}", flush=True)
    print(f"\n{torch.cuda.get_device_name():<48}{'mean':>8}{'worst':>8}")
    for name, each in ratios.items():
        print(f"{name:<48}{statistics.geometric_mean(each):8.2f}{min(each):8.2f}")


if __name__ == "__main__":
    main()
