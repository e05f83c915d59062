"""`fa-ci conform`: the conformance suite on a module of the caller's Python environment."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fa_ci.analysis import features
from fa_ci.config.platforms import TritonPin
from fa_ci.errors import InfrastructureError, PackageError
from fa_ci.execution.log import Log
from fa_ci.machine import gpus
from fa_ci.records.conformance import SUITE
from fa_ci.records.result import Device
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation, Target
from fa_ci.reports import wording
from fa_ci.reports.progress import Progress
from fa_ci.runs import probing
from fa_ci.runs.context import Skip
from fa_ci.runs.findings import Collector
from fa_ci.runs.launcher import Launcher
from fa_ci.runs.recording import Recording
from fa_ci.runs.standalone import Standalone, blank_result
from fa_ci.runs.suites import Tracker
from fa_ci.stages import test
from fa_ci.stages.conformance import Conformance


@dataclass(frozen=True)
class Where:
    device: str  # as asked
    target: Target  # what is emulated, if anything is
    pin: TritonPin | None


def conform(suite: Conformance, where: Where, out: Path | None, progress: Progress, command: str) -> Recording:
    """Run the suite. `command` is the command line without a tier or a case."""
    here = gpus.find("native") if where.device != "emulate" else []
    device: Device = "gpu" if here or where.device == "gpu" else "emulated"
    emulation = None if device == "gpu" else Emulation("execute", where.target)
    archs = [gpu.arch for gpu in here[:1]] if device == "gpu" else [where.target.arch]
    repeat = " ".join([command, "--tier", suite.tier, *(f"--require {name}" for name in suite.required)])
    result = blank_result("conform", suite.module, device, archs, repeat)
    result.tier, result.precision = suite.tier, suite.precision or ""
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
        test.check_self_test(probe.self_test, result.environment)
        return suite.module

    def run_suite(log: Log) -> str:
        if emulation:
            result.left_out.append(test.emulation_note(where.target))
        collector = Collector(result, log.redact)
        tracker = Tracker(SUITE, result.tests, log, progress, collector)
        sanitized = emulation and replace(emulation, sanitize=True, tier=suite.tier)
        orders = SuiteOrders(str(launchers[0].cwd), suite.timeout)
        outcome = suite.run(launchers[0], sanitized, lambda options: f"{command} {options}", tracker, orders)
        if problem := "; ".join(filter(None, [suite.problem(tracker, outcome), collector.problem()])):
            raise PackageError(problem)
        if not features.checked_something(result.tests):
            raise Skip("no case can run without a GPU")
        return wording.counts(Counter(case.status for case in result.tests))

    with Standalone(result, out, progress, asked=("test",)) as run:
        for name, work in (("image", partial(prepare, run)), ("verify", verify), ("test", run_suite)):
            if run.recording.stage(name, work).status != "passed":  # type: ignore[arg-type]
                break
    return run.recording
