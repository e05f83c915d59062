"""`fa-ci shell`: a shell, or one command, in the environment that a run's tests get."""

from collections.abc import Sequence

from fa_ci.config.model import Config
from fa_ci.errors import PackageError
from fa_ci.execution.commands import shell
from fa_ci.planning.job import Job
from fa_ci.records.messages import Reader
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.variables import EVENTS_VARIABLE
from fa_ci.reports import console
from fa_ci.reports.progress import Progress
from fa_ci.runs import suites
from fa_ci.runs.context import InstalledRun
from fa_ci.runs.findings import Collector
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
        return _interact(installed, words)


def _interact(run: InstalledRun, argv: Sequence[str]) -> int:
    """A test runner hides what the sanitizer prints, so its findings are shown at the end."""
    launcher = run.launcher
    events = Reader(launcher.new_file(".jsonl"))
    orders = SuiteOrders(str(launcher.cwd), timeout=0, calls=str(launcher.new_folder()))
    variables = {EVENTS_VARIABLE: str(events.path), **suites.PYTEST, **orders.write(launcher.new_file(".json"))}
    code = launcher.session.interact(
        launcher.command(argv, run.emulation_of_tests, variables if run.emulation_of_tests else {})
    )
    collector = Collector(run.result)
    for event in events.read():
        collector(run.log.redact.within(event))
    console.show_failures(run.progress.console, run.result)
    return code or int(any(each.blocks for each in collector.met))
