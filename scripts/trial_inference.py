"""Holds the bundled kernels against the yardstick of each row of the grid `inference`. Run it on an H100.

The microbenchmark's own code makes and checks each call, and times it in turns with its yardstick. FlashAttention-3
takes turns too, if it is installed and has the feature. `--config FILE --grid NAME` times other shapes.
"""

import argparse
import contextlib
import dataclasses
import functools
import itertools
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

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
PEER = "flash-attn-3"
Calls = dict[str, Callable[[], object]]  # by direction


class Yardstick(NamedTuple):
    row: str  # of the table
    calls: Calls
    share: float = 1.0  # of its time that counts


def calls_of(problem: Problem, backend: str = OWN) -> Calls:
    bench = Bench("cuda", "fa_kernels", "flash-attn", [], None)
    if backend not in bench.backends:
        raise NotImplementedError(f"{backend} is not installed")
    bench.prepare(problem, backend)
    return bench.calls[backend]


def seconds_in_turns(contenders: dict[str, Calls]) -> dict[str, float]:
    """Add up the directions of each."""
    calls = {f"{name} {direction}": call for name, each in contenders.items() for direction, call in each.items()}
    medians = {key: statistics.median(each) for key, each in timing.in_turns(calls, ROUNDS, "cuda").items()}
    return {name: sum(medians[f"{name} {direction}"] for direction in each) for name, each in contenders.items()}


@functools.cache
def two_gibibytes() -> torch.Tensor:
    return torch.ones(1 << 29, device="cuda")


def bandwidth(row: str, problem: Problem) -> Yardstick:
    share = problem.bytes_moved("forward") / two_gibibytes().nbytes
    return Yardstick(f"{row}, of the bandwidth", {"forward": two_gibibytes().sum}, share)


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


def yardstick_of(problem: Problem) -> Yardstick:
    if problem.kind == "mixed":
        return Yardstick("A mixed batch, over its two halves", halves_of(problem))
    if problem.dtype == "fp8":
        return Yardstick("Decoding from fp8, over bf16", calls_of(dataclasses.replace(problem, dtype="bf16")))
    if problem.is_latent:
        return bandwidth("Latent decoding", problem)
    if problem.kind == "decode":
        return bandwidth("Decoding one token" if problem.new_tokens == 1 else "Decoding 2 to 8 tokens", problem)
    if problem.page:
        row = f"Prefill with pages of {'16' if problem.page == 16 else '64 or more'}"
    else:
        row = "Sinks" if problem.variant == "sinks" else "Head dims 192/128"
    return Yardstick(f"{row}, over cuDNN", calls_of(dataclasses.replace(problem, variant="causal"), "cudnn"))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--config", type=Path)
    parser.add_argument("--grid", default="inference")
    asked = parser.parse_args()
    ratios, over_the_peer = defaultdict(list), defaultdict(list)
    print(f"{torch.cuda.get_device_name():<60}{'µs':>8}{'ratio':>8}{'over FA-3':>12}")
    for problem in (problem for row in load(asked.config).grid(asked.grid) for problem in row.problems()):
        yardstick = yardstick_of(problem)
        contenders = {"yardstick": yardstick.calls, OWN: calls_of(problem)}
        with contextlib.suppress(NotImplementedError):
            contenders[PEER] = calls_of(problem, PEER)
        seconds = seconds_in_turns(contenders)
        ratios[yardstick.row].append(seconds["yardstick"] * yardstick.share / seconds[OWN])
        line = f"{problem.id:<60}{seconds[OWN] * 1e6:8.0f}{ratios[yardstick.row][-1]:8.2f}"
        if PEER in seconds:
            over_the_peer[yardstick.row].append(seconds[PEER] / seconds[OWN])
            line += f"{over_the_peer[yardstick.row][-1]:12.2f}"
        print(line, flush=True)
    print(f"\n{'':<48}{'mean':>8}{'worst':>8}{'over FA-3':>12}{'worst':>8}")
    for row, each in ratios.items():
        line = f"{row:<48}{statistics.geometric_mean(each):8.2f}{min(each):8.2f}"
        if of_the_peer := over_the_peer[row]:
            line += f"{statistics.geometric_mean(of_the_peer):12.2f}{min(of_the_peer):8.2f}"
        print(line)


if __name__ == "__main__":
    main()
