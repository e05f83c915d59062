"""The verify stage: after the last install, is what gets imported still what the platform names?"""

import json
import os
import re
from pathlib import Path

from packaging.requirements import Requirement

from fa_ci.engines import requirements
from fa_ci.engines.cache import digest
from fa_ci.errors import InfrastructureError, PackageError, UnusableTritonError
from fa_ci.records.events import Event
from fa_ci.records.survey import TRITON_DISTRIBUTIONS, Survey
from fa_ci.stages.context import Run

_COPY = "<copy>"  # stands for the run's copy of the source in what is remembered


def run(run: Run) -> str:
    memo = _memo(run)
    remembered = memo is not None and memo.exists()
    events = _recall(run, memo) if memo and remembered else _probe(run)
    found = {event["event"]: event for event in events}
    modules = {event["name"]: event for event in events if event["event"] == "module"}
    before, after = run.base.survey, Survey.parse(found["survey"]["survey"])
    _record(run, after, modules, found)
    _check_torch(before, after, modules)
    _check_triton(before, after, modules)
    _check_numpy(before, after)
    if error := found.get("gpu", {}).get("error"):
        raise InfrastructureError(run.log.redact(f"the GPU cannot be used: {error}. Is this torch built for it?"))
    if "package" in found:
        _check_package(run, found["package"])
    run.interpreter_fault = found.get("interpreter", {}).get("error")
    if memo and not remembered and not run.interpreter_fault:
        _remember(run, memo, events)
    names = [f"{name} {module['version']}" for name, module in modules.items() if module.get("version")]
    summary = ", ".join([*names, *filter(None, [run.job.package.module])])
    run.log.line(f"verified{' earlier, and nothing has changed since' if remembered else ''}: {summary}")
    return summary


def _probe(run: Run) -> list[Event]:
    events: list[Event] = []
    argv = run.launcher.worker_module("probe", run.placement.device, *filter(None, [run.job.package.module]))
    outcome = run.launcher.run(argv, run.placement.emulation(), run.log, events.append)
    if events and events[-1]["event"] == "done":
        return events
    culprit = next((event["name"] for event in reversed(events) if event["event"] == "importing"), "the worker")
    blame = {
        "triton": UnusableTritonError,
        "the interpreter": UnusableTritonError,
        run.job.package.module: PackageError,
    }
    raise blame.get(culprit, InfrastructureError)(f"Python {outcome.ending} while loading {culprit}.")


def _memo(run: Run) -> Path | None:
    """Where the probe's report is kept. A GPU can change between runs, so it is probed every time."""
    if run.placement.device == "gpu":
        return None
    sites = [site for folder in run.installed.env.folders for site in folder.glob("env/lib/python*/site-packages")]
    contents = [sorted(set(os.listdir(site)) - {"__pycache__"}) for site in sites]
    state = (run.base.survey, run.installed.key, contents, run.worker.name, run.placement.emulation(), run.variables)
    return run.cache.folder("verified") / f"{digest(state, run.job.package.module)}.json"


def _remember(run: Run, memo: Path, events: list[Event]) -> None:
    draft = run.scratch / "verified.json"
    draft.write_text(json.dumps(events).replace(json.dumps(str(run.installed.copy))[1:-1], _COPY))
    draft.replace(memo)


def _recall(run: Run, memo: Path) -> list[Event]:
    return json.loads(memo.read_text().replace(_COPY, json.dumps(str(run.installed.copy))[1:-1]))


def _record(run: Run, survey: Survey, modules: dict[str, Event], found: dict[str, Event]) -> None:
    environment = run.result.environment
    environment.torch, environment.numpy = (modules.get(name, {}).get("version") for name in ("torch", "numpy"))
    # A source build's `__version__` is a literal; the distribution's can carry the commit.
    environment.triton = survey.triton.version if survey.triton else modules.get("triton", {}).get("version")
    if built_from := re.search(r"git([0-9a-f]{7,40})", environment.triton or ""):
        environment.triton_commit = environment.triton_commit or built_from[1]
    environment.package_version = found.get("package", {}).get("version")
    if "name" in found.get("gpu", {}):
        gpu = run.placement.gpus[0]
        environment.gpu, environment.gpu_arch = found["gpu"]["name"], found["gpu"]["arch"] or gpu.arch
        environment.gpu_uuid, environment.driver = gpu.uuid, gpu.driver
        environment.power_limit_watts = gpu.power_limit_watts


def _check_torch(before: Survey, after: Survey, modules: dict[str, Event]) -> None:
    if after.torch != before.torch:
        raise PackageError(
            f"the install changed torch: {before.torch} became {after.torch or 'none'}. "
            "Install with --no-deps, and list what is needed under `requires`."
        )
    _check_import("torch", modules)


def _check_triton(before: Survey, after: Survey, modules: dict[str, Event]) -> None:
    pinned = before.triton
    owners = [each for each in after.distributions if each.name in TRITON_DISTRIBUTIONS]
    # What the pin shadowed before the install is no conflict. Anything new is, and so is a shared folder.
    rivals = [each for each in owners if each not in before.distributions or (pinned and each.site == pinned.site)]
    rivals = [each for each in rivals if each != pinned]
    if pinned and (pinned not in owners or any(each.name == pinned.name for each in rivals)):
        raise PackageError(
            f"the install replaced the pinned Triton: {pinned} became {after.triton or 'none'}. "
            "Install with --no-deps, or switch off what brings its own (AITER_USE_SYSTEM_TRITON=1 for AITER)."
        )
    if pinned and rivals:
        names = " and ".join(map(str, [pinned, *rivals]))
        raise PackageError(
            f"Triton is doubled: {names} provide `import triton`. Keep all but the pin from being installed."
        )
    _check_import("triton", modules)


def _check_import(name: str, modules: dict[str, Event]) -> None:
    module = modules.get(name, {})
    if module.get("shadows"):
        raise PackageError(
            f"{name} is imported from {module['origin']}, not from {module['shadows']}. Remove the former."
        )
    if "error" in module:
        error = UnusableTritonError if name == "triton" else InfrastructureError
        raise error(f"{name} cannot be imported: {module['error']}")


def _check_numpy(before: Survey, after: Survey) -> None:
    numpy = after.find("numpy")
    if numpy is None or numpy == before.find("numpy"):
        return
    for limit in map(Requirement, requirements.limits_of(after)):
        if limit.name == "numpy" and not limit.specifier.contains(numpy.version, prereleases=True):
            raise PackageError(f"the install brought {numpy}, but this torch and Triton need {limit}.")


def _check_package(run: Run, module: Event) -> None:
    if "error" in module:
        raise PackageError(run.log.redact(f"{module['name']} cannot be imported: {module['error']}"))
    if not _inside(module["places"], run.installed.own_folders):
        place = next(iter(module["places"]), "Python itself")
        raise PackageError(
            f"{module['name']} is imported from {place}, which is not what was installed from the package's source. "
            "Check `module` and `install`."
        )


def _inside(places: list[str], folders: tuple[Path, ...]) -> bool:
    return any(Path(place).is_relative_to(folder) for place in places for folder in folders)
