"""Tells the host when a program ends on an exception that is not its own fault."""

import os
import sys
from typing import Any


def install() -> None:
    print_error = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        """Import only now, since most programs never get here."""
        from fa_ci.worker import gaps
        from fa_ci.worker.tracebacks import exhaustion

        exhaustion.tell_of(error, os.path.basename(sys.argv[0]) if sys.argv else "a program")
        if gap := gaps.behind(error):
            gaps.note_a_stop(gap)
        print_error(kind, error, trace)

    sys.excepthook = excepthook
