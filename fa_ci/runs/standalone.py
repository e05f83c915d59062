"""The steps that `check`, `conform` and `sanitize` share. They run in the caller's folder, on the caller's Python."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fa_ci import engine_table
from fa_ci.config.platforms import Platform, TritonPin
from fa_ci.config.timeouts import Timeouts
from fa_ci.engines.base import Purpose, open_engine
from fa_ci.environments import pip_settings, worker_source
from fa_ci.environments.additions import Additions
from fa_ci.environments.layers import Installer
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.errors import InfrastructureError, UsageError
from fa_ci.execution.host_session import HostSession
from fa_ci.execution.log import Log
from fa_ci.machine.gpus import Gpu, showing_only
from fa_ci.records.result import FORMAT, Device, Result, StageName
from fa_ci.records.secrets import Redactor
from fa_ci.records.targets import Emulation, Target
from fa_ci.reports.progress import Progress
from fa_ci.request import Execute
from fa_ci.runs import compiled_code, probing, readiness
from fa_ci.runs.launcher import Launcher, executor_cache, kernel_cache
from fa_ci.runs.pipeline import Frame, Pipeline
from fa_ci.runs.recording import Recording, results_folder
from fa_ci.store.cache import Cache


@dataclass(frozen=True, kw_only=True)
class Where:
    is_on_a_gpu: bool
    gpus: Sequence[Gpu]  # those that it could take
    target: Target | None  # the GPU that is emulated, or the real one if fa-ci knows it
    pin: TritonPin | None
    python: str | None = None
    execute: Execute | None = None  # None if compiled code is not even sampled

    def __post_init__(self) -> None:
        compiled_code.require_a_target_for(self.execute or "source", None if self.is_on_a_gpu else self.target)

    @property
    def device(self) -> Device:
        return "gpu" if self.is_on_a_gpu else "emulated"

    @property
    def archs(self) -> list[str]:
        return [each.arch for each in (self.gpus[:1] if self.is_on_a_gpu else [self.target]) if each]


@dataclass(frozen=True, kw_only=True)
class Prepared(Frame):
    base: PlatformEnv
    launcher: Launcher
    gpus: Sequence[Gpu]  # those that it has taken
    emulation: Emulation | None


def blank_result(command: str, subject: str, device: Device, archs: list[str], repeat: str) -> Result:
    engine = engine_table.DEFAULT_WITHOUT_IMAGES
    return Result(FORMAT, "error", "native", subject, engine, device, command, archs=archs, repeat=repeat)


@contextmanager
def pipeline(result: Result, out: Path | None, progress: Progress, *stages: StageName) -> Iterator[Pipeline[Frame]]:
    cache, redact = Cache(), Redactor(pip_settings.read())
    result.package = redact(result.package)  # the folder is named after it
    recording = Recording(result, stages, results_folder(out, cache, result), progress, redact)
    with recording.to_the_end(stages), ExitStack() as resources:
        frame = Frame(result=result, progress=progress, cache=cache, resources=resources, log=Log(None, redact))
        yield Pipeline(recording, frame)


def prepare(where: Where, run: Frame) -> tuple[Prepared, str]:
    if where.is_on_a_gpu and not where.gpus:
        raise InfrastructureError("--device gpu was asked for, and this machine shows no GPU. Use --device emulate.")
    base = environment(run, where.pin, where.python, where.gpus[0].vendor if where.is_on_a_gpu else None)
    if where.is_on_a_gpu:
        taken = run.resources.enter_context(readiness.claim(where.gpus, 1, Timeouts().queue, run.log, run.progress))
        opened, emulation = replace(launcher(run, base, taken), gpu=where.target), None
    else:
        if where.execute:
            base = compiled_code.add_to(_additions(run, base), run.result, where.target, where.execute, sanitizes=True)
        emulation = Emulation(
            "execute", where.target, sanitize=True, tier=run.result.tier, compiled_code=base.compiled_code
        )
        taken, opened = (), launcher(run, base)
    summary = ", ".join(str(each) for each in (base.survey.torch or "no torch", base.survey.triton) if each)
    return Prepared(**vars(run), base=base, launcher=opened, gpus=taken, emulation=emulation), summary


def verify(module: str | None, run: Prepared) -> tuple[Prepared, str]:
    plain = run.emulation and run.emulation.for_the_probe()
    probe = probing.Probe(probing.ask(run.launcher, run.result.device, plain, module, run.log))
    probe.record(run.result.environment, run.gpus)
    probe.check_imports()
    probing.check_self_test(probe.self_test, run.result.environment)
    if run.emulation:
        run.result.leave_out("emulated", arch=run.result.archs[0])
    return run, module or "torch and Triton work"


def follow_up_faults_of_the_compiler(run: Prepared) -> None:
    compiled_code.keep_scripts(run, run.launcher)
    if run.emulation and run.emulation.compiled_code != "unused":
        additions = _additions(run, run.base)
        compiled_code.try_other_releases(
            run, additions, run.emulation, lambda triton: replace(run.launcher, import_from=[triton])
        )


def _additions(run: Frame, base: PlatformEnv) -> Additions:
    @contextmanager
    def open_installer(folder: Path) -> Iterator[Installer]:
        with run.cache.scratch() as scratch, HostSession() as session:
            yield Installer(session, run.log, worker_source.stage(run.cache), scratch)

    return Additions(run.cache, base, open_installer)


def require_triton(run: Frame) -> str:
    """Return the version of the last environment's Triton, which is of no use without torch."""
    if run.result.environment.torch is None:
        raise UsageError("this Python has no torch. Activate the environment that your command runs in.")
    if run.result.environment.triton is None:
        raise UsageError("this Python has no Triton. Install one, or name one with --triton.")
    return run.result.environment.triton


def environment(run: Frame, pin: TritonPin | None, python: str | None, gpu_vendor: str | None = None) -> PlatformEnv:
    platform = Platform(vendor="native", triton=pin) if pin else Platform(vendor="native")
    purpose = Purpose(platform_name="native", platform=platform, cache=run.cache, python=python, gpu_vendor=gpu_vendor)
    base = open_engine(run.result.engine, purpose).prepare(run.log)
    measured, survey = run.result.environment, base.survey
    measured.python, measured.triton_commit = survey.python, base.triton_commit
    measured.torch, measured.numpy, measured.triton = (
        each.version if each else None for each in (survey.torch, survey.find("numpy"), survey.triton)
    )
    return base


def launcher(run: Frame, base: PlatformEnv, gpus: Sequence[Gpu] = ()) -> Launcher:
    run.cache.sweep()
    scratch = run.resources.enter_context(run.cache.scratch())
    # A command can start the caller's Python by its path, so a pinned Triton has to be on PYTHONPATH.
    triton = Path(base.survey.triton.site) if base.survey.triton else None
    variables = {
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        # The command runs in the caller's own folder, which is to stay as it is.
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_ADDOPTS": shlex.join(["-o", f"cache_dir={scratch / 'pytest'}"]),
    }
    return Launcher(
        session=run.resources.enter_context(HostSession(showing_only(gpus))),
        env=base.env,
        worker=worker_source.stage(run.cache),
        scratch=scratch,
        compiled=kernel_cache(run.cache, base),
        executors=executor_cache(run.cache),
        cwd=Path.cwd(),
        variables=variables | base.variables_for_compiled_code,
        import_from=[triton] if triton and triton.is_relative_to(run.cache.root / "triton") else [],
    )
