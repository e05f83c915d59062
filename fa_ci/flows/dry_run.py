"""What a run would do, in words. Nothing is built, downloaded or written."""

from collections.abc import Iterator
from pathlib import Path

from fa_ci.config.model import Config
from fa_ci.engines.cache import Cache
from fa_ci.flows.placement import place
from fa_ci.flows.run import blank_result, redactor
from fa_ci.planning.job import Job
from fa_ci.records.result import StageName
from fa_ci.reports import wording
from fa_ci.stages import building, compilation, test
from fa_ci.stages.context import Placement
from fa_ci.stages.install import DEFAULT_COMMAND


def describe(config: Config, job: Job) -> str:
    placement = place(config, job, Cache(), Path())
    subject = wording.subject(blank_result(job, placement))
    lines = [f"fa-ci: {subject}"]
    for name in job.stages:
        steps = list(_steps(job, placement, name)) or ["skipped: the package has nothing for it"]
        lines += [f"  {name if at == 0 else '':<8} {step}" for at, step in enumerate(steps)]
    return redactor(job)("\n".join([*lines, f"DRY RUN: {subject}: nothing was run"]))


def _steps(job: Job, placement: Placement, name: StageName) -> Iterator[str]:
    package = job.package
    if name == "image":
        yield from _image(job, placement)
    elif name == "install":
        yield f"source: {package.source}"
        yield from [f"requires: {', '.join(package.requires)}"] * bool(package.requires)
        yield from (f"{key}={value}" for key, value in (job.platform.env | package.env | job.flags).items())
        if package.wheel:
            yield f"wheels from {job.request.wheels}" if job.request.wheels else f"$ {building.wheel_command(job)}"
        yield (
            f"$ {package.install or (building.INSTALL_WHEELS if package.wheel else DEFAULT_COMMAND)}"
            if package.is_built
            else "imported with no build"
        )
    elif name == "verify":
        yield ", ".join(filter(None, ["torch", "Triton", "numpy", package.module]))
        yield from (f"{name}: $ {wording.first_line(flag.probe)}" for name, flag in package.flags.items())
    elif name == "compile" and placement.targets:
        yield from (f"$ {wording.first_line(command)}" for command in compilation.commands(job))
    elif name == "test":
        commands, notes = test.select(job, placement.device)
        yield from (f"{suite}: $ {command}" for suite, command in commands.items())
        yield from [f"the conformance suite for {package.api}"] * bool(package.api)
        yield from notes
    elif name == "bench":
        skipped = "skipped under emulation: " * (placement.device == "emulated")
        problems = job.shard.deal(job.problems(on_gpu=placement.device != "cpu"))
        yield from [f"{skipped}the microbenchmark, {wording.plural(len(problems), 'case')}"] * bool(package.api)
        yield from [f"{skipped}in turns with {job.rival.package.source}"] if job.rival else []
        yield from (
            f"{skipped}{key}: $ {bench.run}" for key, bench in package.benches.items() if job.includes(bench.tier)
        )


def _image(job: Job, placement: Placement) -> Iterator[str]:
    platform, pin = job.platform, job.platform.triton
    on_host = placement.engine.name == "host"
    if platform.image:
        yield f"base image: {platform.image}{' (not used by the host engine)' * on_host}"
    pinned = f"commit {pin.commit} of {pin.repository}" if pin.commit else str(pin)
    if on_host and pin.stand_in and (pin.commit or pin.is_images_own):
        yield f"Triton: {pin.stand_in}, a stand-in for {pinned}"
    else:
        yield f"Triton: {'as installed here' if on_host and pin.is_images_own else pinned}"
    if placement.targets:
        yield f"architectures: {', '.join(target.arch for target in placement.targets)}"
    used = "" if not on_host and placement.device == "gpu" else " (for Docker on a GPU)"
    for key, value in platform.container.model_dump(mode="json", exclude_unset=True).items():
        words = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
        yield f"container {key}{used}: {', '.join(words) if isinstance(words, list) else words}"
