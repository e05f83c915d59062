"""`python -m fa_ci.worker.conformance MODULE`: one of the processes that share the suite's cases."""

from __future__ import annotations

import argparse
import collections
import contextlib
import faulthandler
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import torch

from fa_ci.records.apis import Precision
from fa_ci.records.conformance import Spec
from fa_ci.records.events import Collected, ConventionChosen, LeftOut
from fa_ci.records.messages import emit
from fa_ci.records.suites import SuiteOrders
from fa_ci.worker import gaps
from fa_ci.worker.apis.table import open_adapter
from fa_ci.worker.conformance import choosing, memory
from fa_ci.worker.conformance.judge import Judge
from fa_ci.worker.conformance.runner import Runner

BATCH = 6  # cases that one process claims at a time


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("module")
    parser.add_argument("--api", help="a convention's name, or an adapter's path")
    parser.add_argument("--tier", choices=["quick", "full"], default="quick")
    parser.add_argument("--case", action="append", type=Spec.parse, default=[])
    parser.add_argument("--unsupported", action="append", default=[])
    parser.add_argument("--require", action="append", default=[])
    parser.add_argument("--precision", choices=get_args(Precision))
    parser.add_argument("--claims", type=Path, help="a folder shared with the other processes")
    parser.add_argument("--name", default="0", help="this process, the same after a restart")
    return parser.parse_args()


def batches(specs: list[Spec]) -> list[list[Spec]]:
    """Split the cases into batches.

    Cases that need the same kernels stay together, so that few are compiled twice at once.
    """
    groups = collections.defaultdict(list)
    for spec in specs:
        shapes = (spec.is_varlen, spec.function == "kvcache", spec.dim, spec.v_dim, spec.bf16, spec.layout == "odd")
        options = map(bool, (spec.softcap, spec.alibi, spec.dropout, spec.sinks, spec.fp8))
        groups["huge" if spec.is_huge else (*shapes, *options)].append(spec)
    huge = groups.pop("huge", [])  # one process takes them all: each needs 4 GiB
    cut = [(at, group[at : at + BATCH]) for group in groups.values() for at in range(0, len(group), BATCH)]
    return [huge, *(batch for _, batch in sorted(cut, key=lambda each: each[0]))]


def claimed(specs: list[Spec], claims: Path | None, name: str) -> Iterator[Spec]:
    for number, batch in enumerate(batches(specs)):
        if claims:
            with contextlib.suppress(FileExistsError):
                os.symlink(name, claims / str(number))
        if claims is None or os.readlink(claims / str(number)) == name:
            yield from batch


def main(gap_log: gaps.Log) -> int:
    arguments = parse()
    faulthandler.enable()
    orders = SuiteOrders.current() or SuiteOrders(".", 3600)
    adapter = open_adapter(arguments.module, arguments.api)
    emit(ConventionChosen(adapter.name))
    named = arguments.case or [Spec.parse(name) for name in orders.only or ()]
    specs = named or choosing.cases(adapter, arguments.tier, arguments.require)
    chosen = orders.select([spec.id for spec in specs])
    emit(Collected([spec.id for spec in specs if spec.id in chosen]))
    memory.poison_fresh_memory()
    judge = Judge(
        adapter=adapter,
        device="cuda" if torch.cuda.is_available() else "cpu",
        limits=tuple(arguments.unsupported),
        required=tuple(arguments.require),
        precision=arguments.precision,
        # A case with dropout makes many calls, which is no hang. So the time limit starts again with each.
        before_each_call=orders.start_the_watchdog,
        gap_log=gap_log,
    )
    runner = Runner(judge, orders, listed=specs, tries_other_forms=not named)
    for spec in claimed(specs, arguments.claims, arguments.name):
        if spec.id in chosen and orders.selection and orders.selection.is_over:
            emit(LeftOut([spec.id], "budget"))
        elif spec.id in chosen:
            runner.run(spec)
    return int(runner.has_failed)


if __name__ == "__main__":
    with gaps.logging() as log:
        sys.exit(main(log))
