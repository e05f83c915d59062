import shlex
from pathlib import Path
from typing import Any, get_args

import click

from fa_ci.cli import options, output
from fa_ci.errors import UsageError
from fa_ci.records import apis
from fa_ci.request import Execute

DEFAULT_ARCH = "gfx942"


class _Api(click.Choice):  # type: ignore[type-arg]
    """A bundled convention, or an adapter's file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).endswith(".py"):
            return click.Path(exists=True, dir_okay=False).convert(value, param, ctx)
        return super().convert(value, param, ctx)


@click.command(cls=output.WritesAResult, short_help="Judge an attention module against a reference.")
@click.argument("module")
@options.named("tier")
@options.named("device")
@options.named("execute")
@click.option(
    "--api",
    type=_Api(apis.BUNDLED),
    metavar="NAME|FILE",
    help=f"{', '.join(apis.BUNDLED)}, or an adapter's .py file.  [default: by the module's functions]",
)
@click.option("--precision", type=click.Choice(get_args(apis.Precision)), help="Its arithmetic, if that is quantised.")
@click.option("--arch", help=f"The GPU to emulate, where one is emulated.  [default: {DEFAULT_ARCH}]")
@click.option("--triton", metavar="REF", help="A release or commit.  [default: yours]")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case; repeatable.")
@click.option("--require", multiple=True, metavar="FEATURE", help="Fail if this is unsupported; repeatable, or `all`.")
@click.option("--unsupported", multiple=True, metavar="FEATURE", help="Do not try this; repeatable.")
@click.option("--timeout", type=click.FloatRange(0, 86400, min_open=True), default=300, help="Seconds for one call.")
@click.option("--jobs", type=click.IntRange(1, 256), help="Processes.  [default: one per core, at most 16]")
@options.out
@options.verbose
def conform(
    module: str,
    tier: str,
    device: str,
    execute: Execute,
    api: str | None,
    precision: apis.Precision | None,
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
    """Judge MODULE, an implementation of attention, against an fp64 reference."""
    from fa_ci.config.load import load
    from fa_ci.config.packages import known_feature
    from fa_ci.config.platforms import TRITON_REPOSITORY
    from fa_ci.flows import conform as flow
    from fa_ci.machine import gpus
    from fa_ci.planning.job import parse_pin
    from fa_ci.records.conformance import Spec
    from fa_ci.runs.standalone import Where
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
    config, here = load(), gpus.find("native") if device != "emulate" else []
    target = config.target(arch or DEFAULT_ARCH)
    where = Where(
        is_on_a_gpu=bool(here) or device == "gpu",
        gpus=here,
        target=config.known_target(here[0].arch) if here else target,
        pin=parse_pin(triton, TRITON_REPOSITORY) if triton else None,
        execute=execute,
    )
    given = {"--arch": arch, "--triton": triton, "--device": None if device == "auto" else device}
    given["--execute"] = None if execute == "source" else execute
    words = [word for option, value in given.items() if value for word in (option, value)]
    progress = output.progress(verbose)
    suite = Conformance(
        module=module,
        api=api,
        tier=tier,
        unsupported=limits,
        required=required,
        precision=precision,
        cases=ids,
        timeout=timeout,
        processes=jobs,
    )
    command = shlex.join(["fa-ci", "conform", module, *words, *suite.judging_options()])
    recording = flow.conform(suite, where, out, progress, command)
    output.conclude(progress, recording)
