"""`fa-ci conform`: the conformance suite on a module of the caller's Python environment."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fa_ci.config.platforms import TritonPin
from fa_ci.engines import gpus
from fa_ci.engines.log import Log
from fa_ci.errors import InfrastructureError, PackageError
from fa_ci.flows.recording import Recording
from fa_ci.flows.standalone import Standalone
from fa_ci.records.conformance import SUITE
from fa_ci.records.result import FORMAT, Device, Result
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation, Target
from fa_ci.reports import wording
from fa_ci.reports.progress import Progress
from fa_ci.stages import probing, test
from fa_ci.stages.conformance import Conformance
from fa_ci.stages.context import Skip
from fa_ci.stages.launcher import Launcher
from fa_ci.stages.suites import Tracker


@dataclass(frozen=True)
class Where:
    device: str  # as asked
    target: Target  # what is emulated, if anything is
    pin: TritonPin | None


def conform(suite: Conformance, where: Where, out: Path | None, progress: Progress, command: str) -> Recording:
    """`command` is the command line without a tier or a case."""
    here = gpus.find("native") if where.device != "emulate" else []
    device: Device = "gpu" if here or where.device == "gpu" else "emulated"
    emulation = None if device == "gpu" else Emulation("interpret", where.target)
    archs = [gpu.arch for gpu in here[:1]] if device == "gpu" else [where.target.arch]
    repeat = f"{command} --tier {suite.tier}"
    result = Result(
        FORMAT, "error", "native", suite.module, "host", device, "conform", archs=archs, tier=suite.tier, repeat=repeat
    )
    launchers: list[Launcher] = []

    def prepare(run: Standalone, log: Log) -> str:
        if device == "gpu" and not here:
            raise InfrastructureError(
                "--device gpu was asked for, and this machine shows no GPU. Use --device emulate."
            )
        base = run.environment(where.pin, log, gpu_vendor=here[0].vendor if here else None)
        here[:] = run.take_gpu(here, log) if here else ()
        launchers.append(run.launcher(base, here))
        return ", ".join(str(each) for each in (base.survey.torch, base.survey.triton) if each)

    def verify(log: Log) -> str:
        probe = probing.Probe(probing.ask(launchers[0], device, emulation, suite.module, log))
        probe.record(result.environment, here)
        probe.check_imports()
        test.check_interpreter(probe.interpreter_fault, result.environment)
        return suite.module

    def run_suite(log: Log) -> str:
        if emulation:
            result.left_out.append(test.emulation_note(where.target))
        tracker = Tracker(SUITE, result.tests, log, progress)
        orders = SuiteOrders(str(launchers[0].cwd), suite.timeout)
        outcome = suite.run(launchers[0], emulation, lambda case: f"{command} --case {case}", tracker, orders)
        if problem := suite.problem(tracker, outcome):
            raise PackageError(problem)
        if not any(case.was_checked for case in result.tests):
            raise Skip("no case can run without a GPU")
        return wording.counts(Counter(case.status for case in result.tests))

    with Standalone(result, out, progress, asked=("test",)) as run:
        for name, work in (("image", partial(prepare, run)), ("verify", verify), ("test", run_suite)):
            if run.recording.stage(name, work).status != "passed":  # type: ignore[arg-type]
                break
    return run.recording
