"""`fa-ci shell`: a shell, or one command, in the environment that a run's tests get."""

from collections.abc import Sequence

from fa_ci.config.model import Config
from fa_ci.errors import PackageError
from fa_ci.execution.commands import shell
from fa_ci.planning.job import Job
from fa_ci.reports.progress import Progress
from fa_ci.runs.opening import blank_result, open_run
from fa_ci.runs.placement import place
from fa_ci.stages import image, install

_ANY_SHELL = "if command -v bash >/dev/null; then exec bash --norc; else exec sh; fi"


def open_shell(config: Config, job: Job, argv: Sequence[str], progress: Progress) -> int:
    placement = place(config, job)
    result = blank_result(job, placement)
    progress.heading(result)
    with open_run(job, placement, result, progress) as run:
        with progress.stage("image"):
            prepared, _ = image.run(run)
        try:
            with progress.stage("install"):
                installed, _ = install.run(prepared)
        except PackageError as error:
            if argv:
                raise
            # A shell is most wanted when the install fails.
            progress.note(f"{error}\nThe package is not installed in this shell.")
            installed = install.leave_unbuilt(prepared)
        words = [*shell('exec "$@"'), "sh", *argv] if argv else shell(_ANY_SHELL)
        launcher = installed.launcher
        return launcher.session.interact(launcher.command(words, run.emulation_of_tests))
