import shlex
from pathlib import Path

import click

from fa_ci.cli import options, output
from fa_ci.errors import UsageError

DEFAULT_ARCH = "gfx942"


@click.command(cls=output.WritesAResult, short_help="Judge an attention module against a reference.")
@click.argument("module")
@options.tier
@options.device
@click.option("--api", type=click.Choice(["flash-attn", "sdpa"]), help="[default: by the module's functions]")
@click.option("--arch", help=f"The GPU to emulate, where one is emulated.  [default: {DEFAULT_ARCH}]")
@click.option("--triton", metavar="REF", help="A release or commit.  [default: yours]")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case; repeatable.")
@click.option("--require", multiple=True, metavar="FEATURE", help="Fail if this is unsupported; repeatable, or `all`.")
@click.option("--unsupported", multiple=True, metavar="FEATURE", help="Do not try this; repeatable.")
@click.option("--timeout", type=click.FloatRange(0, 86400, min_open=True), default=300, help="Seconds for one case.")
@click.option("--jobs", type=click.IntRange(1, 256), help="Processes.  [default: one per core, at most 16]")
@options.out
@options.verbose
def conform(
    module: str,
    tier: str,
    device: str,
    api: str | None,
    arch: str | None,
    triton: str | None,
    cases: tuple[str, ...],
    require: tuple[str, ...],
    unsupported: tuple[str, ...],
    timeout: float,
    jobs: int | None,
    out: Path | None,
    verbose: bool,
) -> None:
    """Judge MODULE, an implementation of flash-attn's interface or of PyTorch's SDPA, against an fp64 reference."""
    from fa_ci.config.load import load
    from fa_ci.config.packages import known_feature
    from fa_ci.config.platforms import TRITON_REPOSITORY
    from fa_ci.flows import conform as flow
    from fa_ci.planning.job import parse_pin
    from fa_ci.records.conformance import Spec
    from fa_ci.stages.conformance import Conformance

    output.supersede(out)
    if not all(part.isidentifier() for part in module.split(".")):
        raise UsageError(f"'{module}' is no module's name. Give what you would import, such as flash_attn.")
    try:
        ids = [Spec.parse(case).id for case in cases]
    except ValueError as error:
        raise UsageError(f"--case: {error}. Copy an id from a report.") from None
    try:
        required, limits = ([known_feature(name) for name in names] for names in (require, unsupported))
    except ValueError as error:
        raise UsageError(str(error)) from None
    where = flow.Where(
        device, load().target(arch or DEFAULT_ARCH), parse_pin(triton, TRITON_REPOSITORY) if triton else None
    )
    given = {"--api": api, "--arch": arch, "--triton": triton, "--device": None if device == "auto" else device}
    words = [
        word for pair in [*given.items(), *(("--unsupported", name) for name in limits)] if pair[1] for word in pair
    ]
    progress = output.progress(verbose)
    suite = Conformance(
        module=module,
        api=api,
        tier=tier,
        unsupported=limits,
        required=required,
        cases=ids,
        timeout=timeout,
        processes=jobs,
    )
    recording = flow.conform(suite, where, out, progress, shlex.join(["fa-ci", "conform", module, *map(str, words)]))
    output.conclude(progress, recording)
