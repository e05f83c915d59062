"""Runs cases and tells the host. A case that is refused is tried in another form, and one that fails is shrunk."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import re
import time
from collections.abc import Collection, Iterator

import torch

from fa_ci.records.conformance import Spec
from fa_ci.records.events import Finished, Shrunk, Started, Stopped, Substituted, WorkerFault
from fa_ci.records.messages import emit
from fa_ci.records.suites import CANNOT_EMULATE, SuiteOrders
from fa_ci.worker.conformance import forms, shrinking
from fa_ci.worker.conformance.bounds import UselessReferenceError
from fa_ci.worker.conformance.judge import DeviceLostError, Judge, Judgement
from fa_ci.worker.sanitizer import reporting

SHRINK_SECONDS = 6  # for one failure
ALL_SHRINK_SECONDS = 25


class Runner:
    def __init__(self, judge: Judge, orders: SuiteOrders, listed: Collection[Spec], *, tries_other_forms: bool) -> None:
        self.has_failed = False
        self._judge = judge
        self._orders = orders
        self._tries_other_forms = tries_other_forms
        self._taken = {spec.id for spec in listed} | set(orders.done)  # the cases that something else reports
        self._judged: dict[Spec, tuple[Judgement, float]] = {}  # with the seconds that each took
        self._shrink_seconds = 0.0 if orders.only else ALL_SHRINK_SECONDS

    def run(self, spec: Spec) -> None:
        if not self._report(spec).is_refusal or not self._tries_other_forms:
            return
        if other := forms.nearest(spec, self._accepts, self._judge.adapter.page_size):
            emit(Substituted(id=spec.id, by=other.id))
            if other.id not in self._taken:
                self._taken.add(other.id)
                self._report(other)

    def _accepts(self, spec: Spec) -> bool:
        if spec.id in self._orders.fatal:
            return True  # it has taken an earlier process down, so it was not refused
        return not self._judge.refusal(spec) and not self._judgement(spec).is_refusal

    def _judgement(self, spec: Spec) -> Judgement:
        if spec not in self._judged:
            start = time.monotonic()
            with self._running(spec):
                try:
                    judgement = self._judge(spec)
                except UselessReferenceError as error:
                    judgement = Judgement("skipped", str(error))
                    emit(WorkerFault(f"fa-ci cannot judge {spec.id}: {error}."))
            self._judged[spec] = judgement, time.monotonic() - start
            if spec.is_huge:
                torch.cuda.empty_cache()
        return self._judged[spec][0]

    def _report(self, spec: Spec) -> Judgement:
        judgement = self._judgement(spec)
        status, message = judgement.status, judgement.message
        finished = Finished(id=spec.id, status=status, seconds=self._judged[spec][1], message=message)
        finished.errors, finished.plain_errors = judgement.errors, judgement.plain_errors
        finished.evidence = judgement.evidence
        if message.startswith(CANNOT_EMULATE):
            finished.needs_gpu = message.removeprefix(CANNOT_EMULATE).strip()
        elif place := re.match(r".*\nat (.+?:\d+): ", message):
            finished.source = place[1]
        emit(finished)
        print(f"{status}: {spec.id}")
        if status == "failed":
            print(f"  {message}")
            self.has_failed = True
            self._shrink(spec, judgement)
        return judgement

    def _shrink(self, spec: Spec, first: Judgement) -> None:
        def failure(smaller: Spec) -> str | None:
            with contextlib.suppress(UselessReferenceError):
                judgement = self._judge(smaller)
                return judgement.message if judgement.fails_like(first) else None
            return None

        if self._shrink_seconds <= 0:
            return
        start = time.monotonic()
        with reporting.muted(), self._running(spec):  # the failure is on record, should a smaller case crash
            smallest = shrinking.shrink(spec, failure, start + SHRINK_SECONDS)
        if smallest:
            emit(Shrunk(id=spec.id, smallest=smallest[0].id, message=smallest[1]))
        self._shrink_seconds -= time.monotonic() - start

    @contextlib.contextmanager
    def _running(self, spec: Spec) -> Iterator[None]:
        """Let the host know which case to blame, should the process end."""
        emit(Started(spec.id, time.time()))
        self._orders.start_the_watchdog()
        reporting.start_test(spec.id)
        try:
            yield
        except DeviceLostError as error:
            print(f"crashed: {spec.id}\n  {error}", flush=True)
            emit(Finished(id=spec.id, status="crashed", seconds=0, message=f"the GPU faulted: {error}"))
            emit(Started(spec.id, time.time()))  # leaving with a case open asks the host for a new process
            os._exit(1)
        reporting.end_test()
        faulthandler.cancel_dump_traceback_later()
        emit(Stopped(spec.id))
