"""A shell, or one command, in the environment that a run's tests get."""

from collections.abc import Sequence

from fa_ci.config.model import Config
from fa_ci.engines import worker_source
from fa_ci.engines.cache import Cache
from fa_ci.engines.log import Log
from fa_ci.errors import PackageError
from fa_ci.flows import run as run_flow
from fa_ci.flows.placement import place
from fa_ci.planning.job import Job
from fa_ci.records.result import StageName
from fa_ci.reports.progress import Progress
from fa_ci.stages import install
from fa_ci.stages.launcher import shell

_ANY_SHELL = "if command -v bash >/dev/null; then exec bash --norc; else exec sh; fi"
_SETUP: tuple[StageName, ...] = ("image", "install")


def open_shell(config: Config, job: Job, argv: Sequence[str], progress: Progress) -> int:
    cache = Cache()
    worker = worker_source.stage(cache)
    placement = place(config, job, cache, worker)
    result = run_flow.blank_result(job, placement)
    progress.heading(result)
    with run_flow.open_run(job, placement, cache, worker, result, progress) as run:
        log = Log(None, run_flow.redactor(job), progress.echo)
        for name in _SETUP:
            try:
                with progress.stage(name):
                    run_flow.work(run, name, log)
            except PackageError as error:
                if argv:
                    raise
                # A shell is most wanted when the install fails.
                progress.note(f"{error}\nThe package is not installed in this shell.")
                install.leave_unbuilt(run)
        launcher = run.launcher
        command = launcher.command(
            [*shell('exec "$@"'), "sh", *argv] if argv else shell(_ANY_SHELL), placement.emulation()
        )
        return launcher.session.interact(command)
