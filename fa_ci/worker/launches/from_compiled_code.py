"""With `--execute compiled`, a launch gets its values from the code that Triton generates for the target."""

from __future__ import annotations

from triton.runtime.errors import OutOfResources

from fa_ci.worker import gaps
from fa_ci.worker.executors.compiled.programs import Program
from fa_ci.worker.executors.reports import Cause, Report
from fa_ci.worker.executors.source.programs import Errand
from fa_ci.worker.launches import compiling
from fa_ci.worker.launches.launch import IllegalAccessError, Launch

_MOST_BYTES = 2 << 30  # they are copied several times


def prints(launch: Launch) -> bool:
    """A GPU prints through a queue to its driver, which is not emulated."""
    return any(each.errand is Errand.PRINT for each in launch.specialisation.program(is_exact=False).host_calls)


class Execution:
    """It is made before the source runs, which shows how long the compiled code may take."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._program = launch, _program_that_can_be_launched(launch)
        if launch.bytes_of_a_snapshot() > _MOST_BYTES:
            gaps.refuse(f"compiled code on more than {_MOST_BYTES >> 30} GiB of tensors")
        self._start = launch.snapshot()

    def replace_values(self, of_the_source: Report) -> Report:
        launch = self._launch
        if min(launch.grid) <= 0:
            return Report()
        if of_the_source.has_reached_unknown_memory or launch.storages().keys() != self._start.keys():
            gaps.refuse("compiled code with a pointer that leads to no tensor")
        report, contents = launch.execute_compiled(self._program, self._start, of_the_source.work)
        if report.interruption and report.interruption.cause is Cause.ILLEGAL_ACCESS:
            what, place = report.interruption.subject, launch.place_of(report.interruption.place)
            raise IllegalAccessError(f"an illegal memory access: a {what} of the compiled code, at {place}")
        launch.raise_if_interrupted(report)
        launch.restore(contents)
        return report


def _program_that_can_be_launched(launch: Launch) -> Program:
    if prints(launch):
        gaps.refuse("tl.device_print in compiled code")
    try:
        program = compiling.program_of(launch.specialisation)
    except compiling.UntranslatableError as error:
        gaps.refuse(str(error))
    if not program.library:
        raise out_of_resources(launch, program)
    return program


def out_of_resources(launch: Launch, program: Program) -> Exception:
    target = launch.specialisation.target
    assert target
    error: Exception = OutOfResources(program.shared_bytes, target.shared_bytes, "shared memory")
    return error
