"""Holds what an implementation makes of one case against the reference."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from fa_ci.records.apis import Precision
from fa_ci.worker import measuring
from fa_ci.worker.apis.call import WrongError
from fa_ci.worker.conformance import bounds, dropout, inputs, reference
from fa_ci.worker.conformance.calls import Answer, Trial
from fa_ci.worker.conformance.reference import Reference
from fa_ci.worker.conformance.rounding import Rounding, quantised_ways

Errors = dict[str, float]  # by tensor: the error's root mean square, as a share of the tensor's

_REPORTED = ("out", "dq", "dk", "dv")
_ALL_BUT_ZERO = 1e-6  # as a gradient is with one key. A share of that would mean nothing


@dataclass
class _References:
    exact: Reference
    plain: Reference
    quantised: list[Reference]


def examine(trial: Trial, precision: Precision | None) -> tuple[Errors, Errors]:
    """Raise `WrongError`, or return the implementation's errors and those of plain PyTorch."""
    spec = trial.spec
    torch.manual_seed(dropout.SEED)
    answer = trial()
    following = trial() if spec.dropout else None
    keep = dropout.kept(trial) if spec.dropout else None
    ways = [Rounding(), Rounding(inputs.dtype_of(spec)), *quantised_ways(spec, precision)]
    exact, plain, *quantised = (reference.compute(spec, trial.inputs, trial.device, keep, each) for each in ways)
    _compare(trial, answer, _References(exact, plain, quantised))
    if keep and following:
        dropout.check_choice(spec, keep, exact.weights)
        if spec.lse:
            dropout.check_reported(answer.dropout_mask, keep, exact.weights)
        if dropout.can_differ(spec, exact.weights) and _same(answer, following, "out"):
            raise WrongError("two calls in a row dropped the same weights")
    if spec.dropout or spec.deterministic or spec.splits:
        torch.manual_seed(dropout.SEED)
        again = trial()
        # Only `deterministic` promises the same gradients: atomic sums come in any order.
        for name in answer.tensors if spec.deterministic else ["out"]:
            if not _same(answer, again, name):
                raise WrongError(f"{name} differs between two calls with the same inputs and seed")
    return _errors(answer.tensors, exact), _errors(plain.tensors, exact)


def _errors(tensors: dict[str, torch.Tensor], exact: Reference) -> Errors:
    found = {}
    for name in _REPORTED:
        if name in tensors and (size := bounds.root_mean_square(exact.tensors[name])) > _ALL_BUT_ZERO:
            error = bounds.root_mean_square(tensors[name].double() - exact.tensors[name])
            found[name] = float(f"{error / size:.3g}")
    return found


def _same(first: Answer, second: Answer, name: str) -> bool:
    return torch.equal(first.tensors[name].float().nan_to_num(), second.tensors[name].float().nan_to_num())


def _compare(trial: Trial, answer: Answer, references: _References) -> None:
    """Raise the first tensor's error, with the evidence of all. An excuse for the output is none for a gradient."""
    errors: list[WrongError] = []
    for name, actual in answer.tensors.items():
        try:
            _compare_one(trial, name, actual, references)
        except WrongError as error:
            error.evidence[0].part, error.evidence[0].cause = name, str(error) if errors else ""
            errors.append(error)
    if errors:
        errors[0].evidence = [each.evidence[0] for each in errors]
        raise errors[0]


def _compare_one(trial: Trial, name: str, actual: torch.Tensor, references: _References) -> None:
    spec, exact, plain = trial.spec, references.exact, references.plain
    copied = {"new values": trial.inputs.new_v} | ({} if spec.rotary else {"new keys": trial.inputs.new_k})
    if name in copied:
        found, expected = actual.float(), copied[name].to(trial.device).float()
        if not torch.equal(found, expected):
            message = f"the cache does not hold the {name} where cache_seqlens points"
            raise WrongError(message, measuring.of_a_difference(found, expected))
    elif name == "lse":
        _compare_lse(trial, actual, references)
    else:
        # The gradient of sinks can come in a coarser dtype than the case's.
        dtype = torch.bfloat16 if actual.dtype == torch.bfloat16 else inputs.dtype_of(spec)
        quantised = [each.tensors[name] for each in references.quantised]
        noise = exact.noise[name] * _coarseness(references, inputs.dtype_of(spec)) if name in exact.noise else None
        bounds.check(name, actual, exact.tensors[name], plain.tensors[name], dtype, noise, quantised)


def _coarseness(references: _References, dtype: torch.dtype) -> float:
    """Return how much further off a quantised output is than a rounded one. The backward pass reads it back."""
    exact = references.exact.tensors["out"]
    rounded = bounds.root_mean_square(exact) * torch.finfo(dtype).eps / 2
    errors = [bounds.root_mean_square(each.tensors["out"] - exact) for each in references.quantised]
    return max(*errors, rounded) / rounded if errors and rounded > 0 else 1.0


def _compare_lse(trial: Trial, actual: torch.Tensor, references: _References) -> None:
    spec, slopes = trial.spec, trial.inputs.slopes
    has_no_keys = references.exact.tensors["lse"] == float("inf")  # on those rows, implementations differ
    exact, plain, *quantised = (
        each.tensors["lse"].masked_fill(has_no_keys, 0)
        for each in (references.exact, references.plain, *references.quantised)
    )

    def check(values: torch.Tensor) -> None:
        bounds.check("lse", values.masked_fill(has_no_keys, 0), exact, plain, inputs.dtype_of(spec), None, quantised)

    try:
        check(actual)
    except WrongError as error:
        if slopes is None or not spec.causal:
            raise
        # Under a causal mask, flash-attn adds slope * key, which is ALiBi's bias plus slope * position.
        sizes = zip(spec.q, spec.k, inputs.padding(spec), slopes.expand(len(spec.q), -1), strict=True)
        shift = torch.cat([(torch.arange(q)[:, None] + k + spec.new - hidden - q) * own for q, k, hidden, own in sizes])
        try:
            check(actual - shift.to(trial.device))
        except WrongError:
            raise error from None
