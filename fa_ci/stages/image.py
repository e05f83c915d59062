"""The image stage: the platform's environment, with torch and the pinned Triton."""

from collections.abc import Iterator

from fa_ci.errors import InfrastructureError
from fa_ci.planning.job import Job
from fa_ci.records.survey import Survey
from fa_ci.runs.context import PreparedRun, Run
from fa_ci.runs.placement import Placement
from fa_ci.stages import compiler_faults


def run(run: Run) -> tuple[PreparedRun, str]:
    found = run.placement.engine.prepare(run.log)
    environment = run.result.environment
    environment.python = found.survey.python
    environment.image_id = found.image_id
    environment.triton_commit = found.triton_commit
    environment.triton_stands_in_for = found.stands_in_for
    if run.job.platform.image and not run.placement.engine.runs_images:
        run.result.leave_out("image-unused", image=run.job.platform.image)
    if names := run.placement.engine.unapplied(run.placement.gpus):
        run.result.leave_out("settings-unapplied", engine=run.result.engine, names=", ".join(names))
    if found.image_id:
        _check_vendor(run, found.survey)
    triton = found.survey.triton
    if found.stands_in_for and triton:
        run.result.leave_out("stand-in", triton=triton.version, pin=found.stands_in_for)
    contents = ", ".join(str(each) for each in (found.survey.torch, triton) if each)
    summary = f"{'built' if found.built else 'cached'} {found.image_tag or 'environment'}: {contents or 'no torch'}"
    prepared = PreparedRun(**vars(run), platform_env=found)
    return compiler_faults.prepare(prepared) if "test" in run.job.stages else prepared, summary


def _check_vendor(run: Run, survey: Survey) -> None:
    """A ROCm image has been published with a torch for CUDA."""
    wanted, built_for = run.job.platform.vendor, survey.torch_vendor
    if wanted in ("rocm", "cuda") and built_for not in (wanted, None):
        mismatch = (
            f"The image's {survey.torch} is built for {built_for}, and {run.job.platform_name} is a {wanted} platform"
        )
        if run.placement.device == "gpu":
            raise InfrastructureError(f"{mismatch}. Choose another `image`.")
        run.result.leave_out("other-vendor", mismatch=mismatch)


def describe(job: Job, placement: Placement) -> Iterator[str]:
    yield from placement.engine.describe()
    if placement.targets:
        yield f"architectures: {', '.join(target.arch for target in placement.targets)}"
    is_used = placement.engine.runs_images and placement.device == "gpu"
    remark = "" if is_used else " (for a container on a GPU)"
    for key, value in job.platform.container.model_dump(mode="json", exclude_unset=True).items():
        if isinstance(value, dict):
            value = [f"{name}={each}" for name, each in value.items()]
        yield f"container {key}{remark}: {', '.join(value) if isinstance(value, list) else value}"
