"""The image stage: the platform's environment, with torch and the pinned Triton."""

from fa_ci.stages.context import Run


def run(run: Run) -> str:
    base = run.base = run.placement.engine.prepare(run.log)
    environment = run.result.environment
    environment.python = base.survey.python
    environment.image_id = base.image_id
    environment.triton_commit = base.triton_commit
    environment.triton_stands_in_for = base.stands_in_for
    if run.placement.engine.name == "host" and run.job.platform.image:
        run.result.left_out.append(f"The image {run.job.platform.image} was not used: this ran on the host's Python.")
    triton = base.survey.triton
    if base.stands_in_for and triton:
        run.result.left_out.append(f"Triton {triton.version} stood in for the platform's pin, {base.stands_in_for}.")
    contents = ", ".join(str(each) for each in (base.survey.torch, triton) if each)
    return f"{'built' if base.built else 'cached'} {base.image_tag or 'environment'}: {contents or 'no torch'}"
