"""Tells the host which columns of a `perf_report` table are its keys: the printed table does not say."""

import functools
from types import ModuleType
from typing import Any

from fa_ci.records.events import TableDeclared
from fa_ci.records.messages import emit


def install(testing: ModuleType) -> None:
    initialise = testing.Benchmark.__init__

    @functools.wraps(initialise)
    def announce(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        emit(TableDeclared(title=str(self.plot_name), keys=len(self.x_names), label=str(self.ylabel)))

    testing.Benchmark.__init__ = announce
