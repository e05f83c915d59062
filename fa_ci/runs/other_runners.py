"""Suites that report through a JUnit file."""

import re
from pathlib import Path

from fa_ci.analysis.parsers import junit
from fa_ci.execution.commands import Outcome, has_several_commands
from fa_ci.records.events import Finished
from fa_ci.records.suites import CANNOT_EMULATE, LATER_CALL
from fa_ci.runs.suites import Tracker

_HIGHEST_OWN_CODE = 125  # higher ones come from the shell: a missing program, or a signal


class Report:
    """The file that one attempt is to write. Make this just before the attempt."""

    def __init__(self, file: Path, copy: Path) -> None:
        self.file = file
        if file.resolve().is_relative_to(copy):
            file.unlink(missing_ok=True)  # one that came with the source proves nothing
        self._earlier = self._stamp()

    def _stamp(self) -> int | None:
        return self.file.stat().st_ctime_ns if self.file.is_file() else None

    def read_into(self, tracker: Tracker) -> bool:
        """Add its tests, and say whether this attempt wrote it."""
        if self._stamp() in (None, self._earlier):
            return False
        seen_live = {_as_pytest_writes(name) for name in tracker.live}
        for case in junit.read(self.file):
            if any(ending in seen_live for ending in _endings(case.id)):
                continue
            finished = Finished(id=case.id, status=case.status, seconds=case.seconds, message=case.message)
            if gap := case.status == "failed" and re.search(f"{CANNOT_EMULATE} (.*)", case.message):
                finished.status, finished.message, finished.needs_gpu = "unsupported", gap[0], gap[1]
            tracker.finish(tracker.log.redact.within(finished))
        return True


def _as_pytest_writes(name: str) -> str:
    """Turn `tests/test_a.py::Class::test` into `test_a.Class.test`. The folders depend on pytest's own root."""
    file, separator, rest = LATER_CALL.sub("", name).partition("::")
    return f"{Path(file).stem}{separator}{rest}".replace("::", ".")


def _endings(name: str) -> list[str]:
    parts = name.replace("::", ".").split(".")
    return [".".join(parts[at:]) for at in range(len(parts))]


def failed_only_for_its_tests(command: str, outcome: Outcome) -> bool:
    """Say whether the exit code may be put down to tests that do not count.

    fa-ci cannot run such a runner again without them. So after a crash, or with a second command that the first
    could have held back, the code stands.
    """
    return outcome.code <= _HIGHEST_OWN_CODE and not has_several_commands(command)
