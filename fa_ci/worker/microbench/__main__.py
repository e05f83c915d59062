"""`python -m fa_ci.worker.microbench REQUESTS REPLIES DEVICE MODULE API`: checks and times what the host asks for.

The host leads, so that two of these processes can take turns on one GPU. Both files hold JSON lines.
"""

from __future__ import annotations

import argparse
import contextlib
import faulthandler
import functools
import time
import traceback
from pathlib import Path

import torch

from fa_ci.records import messages
from fa_ci.records.apis import Precision
from fa_ci.records.messages import Message, Reader
from fa_ci.records.problems import Problem
from fa_ci.records.timing import OWN, End, ListPeers, Peers, Prepare, Ready, Refusal, Samples, Time
from fa_ci.worker.apis.table import open_adapter
from fa_ci.worker.compilers.triton import launched
from fa_ci.worker.microbench import contenders, timing
from fa_ci.worker.microbench.inputs import Inputs, WrongResultError
from fa_ci.worker.tracebacks import exhaustion, refusals

REQUEST_SECONDS = 900  # a first call can compile for minutes


class Bench:
    def __init__(self, device: str, module: str, api: str, unsupported: list[str], precision: Precision | None) -> None:
        self.device = device
        self.precision = precision
        own = functools.partial(contenders.through, open_adapter(module, api), unsupported)
        self.backends: dict[str, contenders.Contender] = {OWN: own, **contenders.peers(device, module)}
        self.inputs: Inputs | None = None
        self.calls: dict[str, dict[str, timing.Call]] = {}  # by back end and direction
        self.replies: dict[str, Ready] = {}  # of the back ends that are ready

    def peers(self) -> Peers:
        return Peers([name for name in self.backends if name != OWN])

    def prepare(self, problem: Problem, backend: str) -> Ready:
        """Make a back end ready to be timed, if its results are right."""
        if self.inputs is None or self.inputs.problem != problem:
            self.inputs, self.calls, self.replies = None, {}, {}
            if self.device == "cuda":
                torch.cuda.empty_cache()
            self.inputs = Inputs(problem, self.device)
        if backend in self.replies:
            return self.replies[backend]
        forward = self.backends[backend](self.inputs)
        out = forward()
        calls: dict[str, timing.Call] = {"forward": forward}
        results = [self.inputs.as_the_output(out.detach())]
        if out.requires_grad:
            with contextlib.suppress(NotImplementedError):
                d_out = self.inputs.d_out.view(out.shape)
                backward = functools.partial(torch.autograd.grad, out, self.inputs.leaves, d_out, retain_graph=True)
                results += backward()
                calls["backward"] = backward
        self.inputs.check(results, self.precision if backend == OWN else None)
        memory = {direction: timing.peak_bytes(call, self.device) for direction, call in calls.items()}
        seconds = {direction: timing.warm_up(call, self.device) for direction, call in calls.items()}
        kernels = {direction: _kernels_of(call) for direction, call in calls.items()} if self.device == "cuda" else {}
        self.calls[backend], self.replies[backend] = calls, Ready(seconds=seconds, memory=memory, kernels=kernels)
        return self.replies[backend]

    def time(self, request: Time) -> Samples:
        calls = {name: self.calls[name][request.direction] for name in request.backends}
        return Samples(timing.in_turns(calls, request.rounds, self.device, request.back_to_back))


def _kernels_of(call: timing.Call) -> list[str]:
    with launched.names() as found:
        call()
    return found


def answer(bench: Bench, request: ListPeers | Prepare | Time) -> Message:
    try:
        if isinstance(request, Prepare):
            return bench.prepare(request.problem, request.backend)
        if isinstance(request, Time):
            return bench.time(request)
        return bench.peers()
    except WrongResultError as error:
        return Refusal("wrong", str(error))
    except Exception as error:
        if isinstance(error, NotImplementedError) and refusals.is_on_purpose(error):
            return Refusal("unsupported", str(error) or "it raised NotImplementedError")
        exhaustion.tell_of(error, "the microbenchmark")
        traceback.print_exc()
        cause = str(error).strip().partition("\n")[0]
        return Refusal("error", f"{type(error).__name__}: {cause[:300]}")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    for name in ("requests", "replies", "device", "module", "api"):
        parser.add_argument(name)
    parser.add_argument("--unsupported", action="append", default=[])
    parser.add_argument("--precision")
    return parser.parse_args()


def main() -> None:
    faulthandler.enable()
    given = parse()
    reader = Reader(Path(given.requests))
    bench = Bench(given.device, given.module, given.api, given.unsupported, given.precision)
    while True:
        for request in reader.read():
            if isinstance(request, End):
                return
            faulthandler.dump_traceback_later(REQUEST_SECONDS, exit=True)
            reply = answer(bench, request)
            if given.device == "cuda":
                torch.cuda.synchronize()  # after a fault this ends the process, and the host starts another
            faulthandler.cancel_dump_traceback_later()
            messages.append(given.replies, reply)
        time.sleep(0.001)


if __name__ == "__main__":
    main()
