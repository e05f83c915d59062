"""How commands show progress and results, on a terminal and on GitHub."""

import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from fa_ci.reports.overview import Overview
    from fa_ci.reports.progress import Progress
    from fa_ci.runs.recording import Recording


def progress(verbose: bool = False, *, stderr: bool = False) -> "Progress":
    from fa_ci.github.commands import on_github
    from fa_ci.github.progress import GroupedProgress
    from fa_ci.reports.progress import Progress

    return GroupedProgress(stderr=stderr) if on_github() else Progress(verbose=verbose, stderr=stderr)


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
