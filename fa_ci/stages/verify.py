"""The verify stage: after the last install, is what gets imported still what the platform names?"""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fa_ci.environments import requirements
from fa_ci.errors import PackageError
from fa_ci.execution import failures
from fa_ci.execution.commands import shell
from fa_ci.planning.job import Job
from fa_ci.records.events import Event, PackageImported
from fa_ci.records.messages import Message
from fa_ci.records.survey import TRITON_DISTRIBUTIONS, Survey
from fa_ci.records.targets import Emulation
from fa_ci.reports import wording
from fa_ci.runs import probing
from fa_ci.runs.context import InstalledRun, VerifiedRun
from fa_ci.runs.placement import Placement
from fa_ci.stages import install
from fa_ci.store.cache import digest

_COPY = "<copy>"  # stands for the run's copy of the source in what is remembered


def run(run: InstalledRun) -> tuple[VerifiedRun, str]:
    memo, module = _memo(run), run.job.package.module
    remembered = memo is not None and memo.exists()
    if memo and remembered:
        events = _recall(run, memo)
    else:
        events = probing.ask(
            run.launcher,
            run.placement.device,
            _emulation(run),
            module,
            run.log,
            partial(_check_installed, run),
        )
    probe = probing.Probe(events)
    probe.record(run.result.environment, run.placement.gpus)
    probe.check_imports()
    if probe.package:
        _check_place(run, probe.package)
    if memo and not remembered and not probe.self_test.fault:
        _remember(run, memo, events)
    names = [f"{name} {each.version}" for name, each in probe.modules.items() if each.version]
    summary = ", ".join([*names, *filter(None, [module]), *(_prove(run, *flag) for flag in run.job.flags.items())])
    run.log.line(f"verified{' earlier, and nothing has changed since' if remembered else ''}: {summary}")
    return VerifiedRun(**vars(run), self_test=probe.self_test), summary


def _emulation(run: InstalledRun) -> Emulation | None:
    return run.emulation_of_tests and run.emulation_of_tests.for_the_probe()


def check_again(run: InstalledRun) -> None:
    """Fail if one of the package's commands has put another torch or Triton in front of the verified one."""
    for info in (run.scratch / install.OWN_LAYER).glob("env/lib/python*/site-packages/*.dist-info"):
        name, _, version = info.stem.partition("-")
        if canonicalize_name(name) in ("torch", *TRITON_DISTRIBUTIONS):
            raise PackageError(
                f"a command installed {name} {version}, so it did not run on the platform's torch and Triton. "
                "Install with --no-deps, and change the pin with `triton` or --triton."
            )


def describe(job: Job, placement: Placement) -> Iterator[str]:
    yield ", ".join(filter(None, ["torch", "Triton", "numpy", job.package.module]))
    for name, flag in job.package.flags.items():
        yield f"{name}: $ {wording.first_line(flag.probe)}"


def _prove(run: InstalledRun, name: str, value: str) -> str:
    """Check that a build flag had its effect.

    The probe gets none of the flags, so it can only report what the build made of them.
    """
    without = [word for each in run.job.flags for word in ("-u", each)]
    argv = ["env", *without, *shell(run.job.package.flags[name].probe)]
    outcome = run.launcher.run(argv, run.placement.emulation(), run.log, lambda event: None)
    if outcome.code or not outcome.tail.strip():
        cause = failures.last_error(outcome) if outcome.code else "it printed nothing"
        raise PackageError(f"the probe of {name} failed: {cause}")
    if (found := outcome.tail.strip().splitlines()[-1].strip()) != value:
        raise PackageError(f"the build ignored {name}={value}: its probe says {found[:200]}.")
    return f"{name}={value}"


def _memo(run: InstalledRun) -> Path | None:
    """Return where the probe's report is kept. A GPU can change between runs, so it is probed every time."""
    if run.placement.device == "gpu":
        return None
    sites = [site for folder in run.installed.env.folders for site in folder.glob("env/lib/python*/site-packages")]
    contents = [sorted(set(os.listdir(site)) - {"__pycache__"}) for site in sites]
    package, installed = run.job.package, run.installed
    # Of a source that is neither built nor imported, only the names can matter: they could shadow torch's.
    source = installed.key if package.module or package.is_built else (installed.env.key, _shadowing(installed.copy))
    state = (run.platform_env.survey, source, contents, run.worker.name, _emulation(run), run.variables)
    return run.cache.hold("verified", f"{digest(state, package.module)}.json")


def _shadowing(folder: Path) -> list[str]:
    """Return the names in `folder` that a library could import in place of another module. None imports a test."""
    importable = [each for each in folder.iterdir() if each.is_dir() or each.suffix in (".py", ".pyc", ".so")]
    return sorted(each.name for each in importable if not each.name.startswith("test_"))


def _remember(run: InstalledRun, memo: Path, events: list[Event]) -> None:
    draft = run.scratch / "verified.json"
    draft.write_text(
        "\n".join(event.as_json() for event in events).replace(json.dumps(str(run.installed.copy))[1:-1], _COPY)
    )
    draft.replace(memo)


def _recall(run: InstalledRun, memo: Path) -> list[Event]:
    text = memo.read_text().replace(_COPY, json.dumps(str(run.installed.copy))[1:-1])
    return [Message.from_json(line) for line in text.splitlines()]


def _check_installed(run: InstalledRun, after: Survey) -> None:
    before = run.platform_env.survey
    if not run.job.package.replaces_torch:
        _check_torch(before, after)
    _check_triton(before, after)
    _check_numpy(before, after)


def _check_torch(before: Survey, after: Survey) -> None:
    if after.torch != before.torch:
        raise PackageError(
            f"the install changed torch: {before.torch} became {after.torch or 'none'}. "
            "Install with --no-deps, and list what is needed under `requires`."
        )


def _check_triton(before: Survey, after: Survey) -> None:
    pinned = before.triton
    owners = [each for each in after.distributions if each.name in TRITON_DISTRIBUTIONS]
    # What the pin shadowed before the install is no conflict. Anything new is, and so is a shared folder.
    others = [each for each in owners if each not in before.distributions or (pinned and each.site == pinned.site)]
    others = [each for each in others if each != pinned]
    if pinned and (pinned not in owners or any(each.name == pinned.name for each in others)):
        raise PackageError(
            f"the install replaced the pinned Triton: {pinned} became {after.triton or 'none'}. "
            "Install with --no-deps, or switch off what brings its own (AITER_USE_SYSTEM_TRITON=1 for AITER)."
        )
    if pinned and others:
        names = " and ".join(map(str, [pinned, *others]))
        raise PackageError(
            f"Triton is doubled: {names} provide `import triton`. Keep all but the pin from being installed."
        )


def _check_numpy(before: Survey, after: Survey) -> None:
    numpy = after.find("numpy")
    if numpy is None or numpy == before.find("numpy"):
        return
    for limit in map(Requirement, requirements.limits_of(after)):
        if limit.name == "numpy" and not limit.specifier.contains(numpy.version, prereleases=True):
            raise PackageError(f"the install brought {numpy}, but this torch and Triton need {limit}.")


def _check_place(run: InstalledRun, module: PackageImported) -> None:
    if not any(Path(place).is_relative_to(folder) for place in module.places for folder in run.installed.own_folders):
        place = next(iter(module.places), "Python itself")
        raise PackageError(
            f"{module.name} is imported from {place}, which is not what was installed from the package's source. "
            "Check `module` and `install`."
        )
