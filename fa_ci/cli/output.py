"""How commands show progress and results, on a terminal and on GitHub."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

if TYPE_CHECKING:
    from fa_ci.reports.overview import Overview
    from fa_ci.reports.progress import Progress
    from fa_ci.runs.recording import Recording


def progress(verbose: bool = False, *, stderr: bool = False) -> "Progress":
    from fa_ci.github.commands import on_github
    from fa_ci.github.progress import GroupedProgress
    from fa_ci.reports.progress import Progress

    return GroupedProgress(stderr=stderr) if on_github() else Progress(verbose=verbose, stderr=stderr)


def supersede(out: Path | None, *inputs: Path | None) -> None:
    """Call this first in a command that writes a result, so that no earlier one can pass for it."""
    from fa_ci.store.result_folder import superseding

    click.get_current_context().with_resource(superseding(out, inputs=inputs))


class WritesAResult(click.Command):
    """A command that removes the earlier result in `--out` even if click refuses one of its other options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            from fa_ci.store.result_folder import superseding

            lenient = click.Context(self, resilient_parsing=True, ignore_unknown_options=True)
            options, _, _ = self.make_parser(lenient).parse_args(given)
            if isinstance(options.get("out"), str) and options.get("dry_run") is not True:
                with superseding(Path(options["out"])):
                    raise
            raise


def publish(overview: "Overview") -> None:
    """Show the results on the page of the workflow run, if this is one."""
    from fa_ci.github import commands, publish
    from fa_ci.reports import markdown

    if commands.on_github():
        publish.summarise(markdown.parts(overview))
        publish.annotate(overview.results)


def conclude(progress: "Progress", recording: "Recording") -> NoReturn:
    from fa_ci.reports import console
    from fa_ci.reports.overview import Overview

    publish(Overview([recording.result]))
    console.show(progress.console, recording.result, recording.folder.path)
    sys.exit(recording.exit_code)
