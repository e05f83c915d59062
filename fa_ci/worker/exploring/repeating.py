"""Runs one variation again, as `pytest TEST --fa-ci-vary=NAME=VALUE` asks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pytest

from fa_ci.records.events import Explored, Found
from fa_ci.records.messages import emit
from fa_ci.records.result import Exploration
from fa_ci.records.suites import VARY_OPTION
from fa_ci.worker import reach
from fa_ci.worker.exploring.layouts import VARIED, OtherLayouts
from fa_ci.worker.exploring.parameters import OtherParameters
from fa_ci.worker.exploring.trials import Trials
from fa_ci.worker.pool import internals
from fa_ci.worker.sanitizer import reporting


def manner_of(varied: Sequence[str]) -> OtherLayouts | OtherParameters:
    if list(varied) == [VARIED]:
        return OtherLayouts()
    return OtherParameters(dict(each.partition("=")[::2] for each in varied), shrinks=False)


def tell_of(manner: object, result: Trials) -> None:
    emit(
        Explored(
            Exploration(
                "layouts" if isinstance(manner, OtherLayouts) else "parameters",
                result.tried,
                result.refused,
                result.left,
            )
        )
    )
    for finding in result.findings:
        emit(Found(finding))


def here(session: pytest.Session, varied: Sequence[str], name_of: Callable[[str], str]) -> bool:
    manner = manner_of(varied)
    for item in session.items:

        def run_the_test(item: Any = item) -> list[Any]:
            reach.forget()
            reporting.start_test(name_of(item.nodeid))
            reports = internals.run_unreported(item)
            reporting.end_test()
            return reports

        try:
            tell_of(manner, manner(item, run_the_test))
        except (ValueError, AttributeError) as error:
            raise pytest.UsageError(f"{VARY_OPTION}: {error}") from None
    return True
