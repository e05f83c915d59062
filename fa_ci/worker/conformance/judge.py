"""Runs one case and says what became of it."""

from __future__ import annotations

import traceback
from collections.abc import Collection
from dataclasses import dataclass
from types import ModuleType

import torch

from fa_ci.records.conformance import FUNCTIONS, Spec
from fa_ci.records.result import CaseStatus
from fa_ci.records.suites import CANNOT_EMULATE
from fa_ci.records.text import clip
from fa_ci.worker.conformance import bounds, dropout, inputs, reference
from fa_ci.worker.conformance.bounds import UselessReferenceError, WrongError
from fa_ci.worker.conformance.calls import Answer, Call
from fa_ci.worker.conformance.memory import NoRoomError
from fa_ci.worker.conformance.reference import Reference
from fa_ci.worker.emulation import gaps
from fa_ci.worker.tracebacks import failures


class DeviceLostError(Exception):
    """A kernel faulted, and every later call in this process would fail with it."""


@dataclass(frozen=True)
class Judge:
    module: ModuleType
    device: str
    limits: Collection[str]  # the features that the package says it lacks

    def __call__(self, spec: Spec) -> tuple[CaseStatus, str]:
        function = getattr(self.module, FUNCTIONS[spec.function], None)
        if function is None:
            return "unsupported", f"there is no {FUNCTIONS[spec.function]}"
        if declared := [feature for feature in spec.features() if feature in self.limits]:
            return "unsupported", f"the package declares that it lacks {declared[0]}"
        try:
            try:
                _examine(Call(function, spec, inputs.make(spec), self.device))
            finally:
                self._wait()
        except NoRoomError as error:
            return "skipped", str(error)
        except WrongError as error:
            return "failed", str(error)
        except (DeviceLostError, UselessReferenceError):
            raise
        except Exception as error:
            if gap := gaps.behind(error):
                return "unsupported", f"{CANNOT_EMULATE} {gap}"
            if isinstance(error, NotImplementedError):
                return "unsupported", clip(str(error) or "NotImplementedError", 500)
            cause = failures.first_paragraph(clip(failures.cause(error).partition("\n")[0], 500), failures.place(error))
            return "failed", f"{cause}\n\n{clip(traceback.format_exc(), 2500)}"
        return "passed", ""

    def _wait(self) -> None:
        if self.device == "cuda":
            try:
                torch.cuda.synchronize()
            except RuntimeError as error:
                raise DeviceLostError(str(error).partition("\n")[0]) from error


def _examine(call: Call) -> None:
    spec = call.spec
    torch.manual_seed(dropout.SEED)
    answer = call()
    following = call() if spec.dropout else None
    keep = dropout.kept(call) if spec.dropout else None
    exact, plain = (reference.compute(spec, call.inputs, call.device, keep, rounded=each) for each in (False, True))
    _compare(call, answer, exact, plain)
    if keep and following:
        dropout.check_choice(spec, keep, exact.weights)
        if spec.lse:
            dropout.check_reported(answer.dropout_mask, keep, exact.weights)
        if dropout.can_differ(spec, exact.weights) and _same(answer, following, "out"):
            raise WrongError("two calls in a row dropped the same weights")
    if spec.dropout or spec.deterministic or spec.splits:
        torch.manual_seed(dropout.SEED)
        again = call()
        # Only `deterministic` promises the same gradients: atomic sums come in any order.
        for name in answer.tensors if spec.deterministic else ["out"]:
            if not _same(answer, again, name):
                raise WrongError(f"{name} differs between two calls with the same inputs and seed")


def _same(first: Answer, second: Answer, name: str) -> bool:
    return torch.equal(first.tensors[name].float().nan_to_num(), second.tensors[name].float().nan_to_num())


def _compare(call: Call, answer: Answer, exact: Reference, plain: Reference) -> None:
    spec, dtype = call.spec, inputs.dtype_of(call.spec)
    copied = {"new values": call.inputs.new_v} | ({} if spec.rotary else {"new keys": call.inputs.new_k})
    for name, actual in answer.tensors.items():
        if name in copied:
            if not torch.equal(actual.float(), copied[name].to(call.device).float()):
                raise WrongError(f"the cache does not hold the {name} where cache_seqlens points")
        elif name == "lse":
            _compare_lse(spec, actual, exact.tensors[name], plain.tensors[name], call)
        else:
            bounds.check(name, actual, exact.tensors[name], plain.tensors[name], dtype, exact.noise.get(name))


def _compare_lse(spec: Spec, actual: torch.Tensor, exact: torch.Tensor, plain: torch.Tensor, call: Call) -> None:
    has_keys = exact != float("inf")  # on the other rows, implementations differ

    def check(values: torch.Tensor) -> None:
        rows = (each.masked_fill(~has_keys, 0) for each in (values, exact, plain))
        bounds.check("lse", next(rows), next(rows), next(rows), inputs.dtype_of(spec))

    try:
        check(actual)
    except WrongError as error:
        if call.inputs.slopes is None or not spec.causal:
            raise
        # Under a causal mask, flash-attn adds slope * key, which is ALiBi's bias plus slope * position.
        sizes = zip(spec.q, spec.k, inputs.padding(spec), call.inputs.slopes.expand(len(spec.q), -1), strict=True)
        shift = torch.cat(
            [(torch.arange(q)[:, None] + k + spec.new - hidden - q) * slopes for q, k, hidden, slopes in sizes]
        )
        try:
            check(actual - shift.to(call.device))
        except WrongError:
            raise error from None
