"""Runs one case and says what became of it."""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import torch

from fa_ci.records.apis import Precision
from fa_ci.records.conformance import Spec
from fa_ci.records.result import CaseStatus, Evidence
from fa_ci.records.suites import CANNOT_EMULATE
from fa_ci.records.text import clip
from fa_ci.worker import gaps, quantising
from fa_ci.worker.apis.base import Adapter
from fa_ci.worker.apis.call import WrongError
from fa_ci.worker.conformance import inputs
from fa_ci.worker.conformance.bounds import OutOfBoundsError, UselessReferenceError
from fa_ci.worker.conformance.calls import Trial
from fa_ci.worker.conformance.examining import Errors, examine
from fa_ci.worker.conformance.memory import NoRoomError
from fa_ci.worker.evidence.failures import evidence_of
from fa_ci.worker.tracebacks import exhaustion, failures, refusals

SAME_SIZE = 5  # two errors within this factor can come from one fault
_NUMBERS = re.compile(r"\[[\d, ]*\]|(?<![A-Za-z_\d:])\d+(\.\d+)?")  # but not a line's, nor one in a name


class DeviceLostError(Exception):
    """A kernel faulted, and every later call in this process would fail with it."""


@dataclass(frozen=True)
class Judgement:
    status: CaseStatus
    message: str = ""
    errors: Errors = field(default_factory=dict)
    plain_errors: Errors = field(default_factory=dict)
    out_of_bounds: tuple[str, float] | None = None  # the tensor, and the size of its error
    evidence: list[Evidence] = field(default_factory=list)

    @property
    def is_refusal(self) -> bool:
        return self.status == "unsupported" and not self.message.startswith(CANNOT_EMULATE)

    def fails_like(self, other: Judgement) -> bool:
        """Compare the tensor and the size of the error, or else the words and the line."""
        if self.status != other.status:
            return False
        if self.out_of_bounds and other.out_of_bounds:
            (name, size), (other_name, other_size) = self.out_of_bounds, other.out_of_bounds
            return name == other_name and max(size, other_size) <= SAME_SIZE * min(size, other_size)
        mine, others = (_NUMBERS.sub("#", each.message.partition("\n\n")[0]) for each in (self, other))
        return mine == others


@dataclass(frozen=True)
class Judge:
    adapter: Adapter
    device: str
    limits: Collection[str] = ()  # the features that the package says it lacks
    required: Collection[str] = ()
    precision: Precision | None = None
    before_each_call: Callable[[], None] = lambda: None
    gap_log: gaps.Log | None = None

    def __call__(self, spec: Spec) -> Judgement:
        if reason := self.refusal(spec):
            return Judgement("unsupported", reason)
        if spec.fp8 and "fp8" not in self.required and not quantising.has("fp8"):
            return Judgement("skipped", "this GPU, or this torch, has no fp8")
        try:
            try:
                trial = Trial(self.adapter, spec, inputs.make(spec), self.device, self.before_each_call)
                errors, plain = examine(trial, self.precision)
            finally:
                self._wait()
        except (DeviceLostError, UselessReferenceError):
            raise
        except Exception as error:
            return self._after_a_gap(error) or self._after(error, spec)
        return self._after_a_gap(None) or Judgement("passed", errors=errors, plain_errors=plain)

    def _after_a_gap(self, error: Exception | None) -> Judgement | None:
        met = self.gap_log.take() if self.gap_log else []
        gap = gaps.in_the_way(met, error, has_compared_values=isinstance(error, WrongError))
        return Judgement("unsupported", f"{CANNOT_EMULATE} {gap}") if gap else None

    def refusal(self, spec: Spec) -> str | None:
        """Say why the case is unsupported, where that is known with no call."""
        if reason := self.adapter.lacks(spec):
            return reason
        try:
            self.adapter.function(spec.form)
        except NotImplementedError as error:
            return str(error)
        if declared := [feature for feature in spec.features(self.adapter.name) if feature in self.limits]:
            return f"the package declares that it lacks {declared[0]}"
        return None

    def _after(self, error: Exception, spec: Spec) -> Judgement:
        if isinstance(error, NoRoomError):
            return Judgement("skipped", str(error))
        if isinstance(error, WrongError):
            out_of_bounds = (error.name, error.size) if isinstance(error, OutOfBoundsError) else None
            return Judgement("failed", str(error), out_of_bounds=out_of_bounds, evidence=error.evidence)
        what = clip(failures.cause(error).partition("\n")[0], 500)
        if exhaustion.tell_of(error, spec.id):
            return Judgement("skipped", what)
        if isinstance(error, NotImplementedError) and refusals.is_on_purpose(error):
            return Judgement("unsupported", clip(str(error) or "NotImplementedError", 500))
        is_tentative = any(each in self.adapter.tentative and each not in self.required for each in spec.features())
        if is_tentative and (refusals.is_on_purpose(error) or failures.place(error) is None):  # or torch's own
            return Judgement("unsupported", what)
        cause = failures.first_paragraph(what, failures.place(error))
        return Judgement("failed", f"{cause}\n\n{clip(traceback.format_exc(), 2500)}", evidence=[evidence_of(error)])

    def _wait(self) -> None:
        if self.device == "cuda":
            try:
                torch.cuda.synchronize()
            except RuntimeError as error:
                raise DeviceLostError(str(error).partition("\n")[0]) from error
