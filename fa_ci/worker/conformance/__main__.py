"""`python -m fa_ci.worker.conformance MODULE`: one of the processes that share the suite's cases."""

from __future__ import annotations

import argparse
import collections
import contextlib
import faulthandler
import functools
import importlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from fa_ci.records.conformance import FUNCTIONS, Spec
from fa_ci.records.events import Collected, Finished, Shrunk, Started, WorkerFault
from fa_ci.records.messages import emit
from fa_ci.records.suites import CANNOT_EMULATE, SuiteOrders
from fa_ci.worker.conformance import catalogue, memory, shrinking
from fa_ci.worker.conformance.bounds import UselessReferenceError
from fa_ci.worker.conformance.judge import DeviceLostError, Judge
from fa_ci.worker.emulation.sanitizer import reporting

BATCH = 6  # cases that one process claims at a time
SHRINK_SECONDS = 6  # for one failure
ALL_SHRINK_SECONDS = 25


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("module")
    parser.add_argument("--api", choices=["flash-attn", "sdpa"])
    parser.add_argument("--tier", choices=["quick", "full"], default="quick")
    parser.add_argument("--case", action="append", type=Spec.parse, default=[])
    parser.add_argument("--unsupported", action="append", default=[])
    parser.add_argument("--claims", type=Path, help="a folder shared with the other processes")
    parser.add_argument("--name", default="0", help="this process, the same after a restart")
    return parser.parse_args()


def batches(specs: list[Spec]) -> list[list[Spec]]:
    """Split the cases into batches.

    Cases that need the same kernels stay together, so that few are compiled twice at once.
    """
    groups = collections.defaultdict(list)
    for spec in specs:
        needs = (spec.is_varlen, spec.function == "kvcache", spec.dim, spec.bf16, bool(spec.softcap), bool(spec.alibi))
        groups["huge" if spec.is_huge else (*needs, bool(spec.dropout), spec.layout == "odd")].append(spec)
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


@contextlib.contextmanager
def running(spec: Spec, timeout: float) -> Iterator[None]:
    emit(Started(spec.id, time.time()))
    faulthandler.dump_traceback_later(timeout, exit=True)
    reporting.start_test(spec.id)
    try:
        yield
    except DeviceLostError as error:
        print(f"crashed: {spec.id}\n  {error}", flush=True)
        emit(Finished(id=spec.id, status="crashed", seconds=0, message=f"the GPU faulted: {error}"))
        emit(Started(spec.id, time.time()))  # leaving with a case open asks the host for a new process
        os._exit(1)
    reporting.end_test()
    faulthandler.cancel_dump_traceback_later()


def failure(judge: Callable[[Spec], tuple[str, str]], spec: Spec) -> str | None:
    with contextlib.suppress(UselessReferenceError):
        status, message = judge(spec)
        return message if status == "failed" else None
    return None


def main() -> int:
    arguments = parse()
    faulthandler.enable()
    orders = SuiteOrders.current() or SuiteOrders(".", 3600)
    module = importlib.import_module(arguments.module)
    is_sdpa = hasattr(module, FUNCTIONS["sdpa"]) and not any(
        hasattr(module, each) for each in FUNCTIONS.values() if "flash" in each
    )
    specs = arguments.case or catalogue.cases(arguments.api or ("sdpa" if is_sdpa else "flash-attn"), arguments.tier)
    chosen = orders.select([spec.id for spec in specs])
    emit(Collected([spec.id for spec in specs if spec.id in chosen]))
    memory.poison_fresh_memory()
    judge = functools.cache(Judge(module, "cuda" if torch.cuda.is_available() else "cpu", tuple(arguments.unsupported)))
    failed, shrink_seconds = False, 0.0 if orders.only else ALL_SHRINK_SECONDS
    for spec in claimed(specs, arguments.claims, arguments.name):
        if spec.id not in chosen:
            continue
        start = time.monotonic()
        with running(spec, orders.timeout):
            try:
                status, message = judge(spec)
            except UselessReferenceError as error:
                status, message = "skipped", str(error)
                emit(WorkerFault(f"fa-ci cannot judge {spec.id}: {error}."))
        finished = Finished(id=spec.id, status=status, seconds=time.monotonic() - start, message=message)
        if message.startswith(CANNOT_EMULATE):
            finished.needs_gpu = message.removeprefix(CANNOT_EMULATE).strip()
        elif place := re.match(r".*\nat (.+?:\d+): ", message):
            finished.source = place[1]
        emit(finished)
        print(f"{status}: {spec.id}")
        if status == "failed":
            print(f"  {message}")
            failed = True
        if status == "failed" and shrink_seconds > 0:
            start = time.monotonic()
            with reporting.muted(), running(spec, orders.timeout):  # the failure is on record, should one crash
                smallest = shrinking.shrink(spec, functools.partial(failure, judge), start + SHRINK_SECONDS)
            emit(finished)
            if smallest:
                emit(Shrunk(id=spec.id, smallest=smallest[0].id, message=smallest[1]))
            shrink_seconds -= time.monotonic() - start
        if spec.is_huge:
            torch.cuda.empty_cache()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
