"""What each variant does to the scores. The positions are tensors that broadcast, as FlexAttention has them."""

from __future__ import annotations

from typing import Any

import torch

from fa_ci.records.problems import PREFIX, SOFTCAP, WINDOW, Problem


def slopes(problem: Problem, head: torch.Tensor) -> torch.Tensor:
    return torch.exp2((head + 1) * (-8.0 / problem.heads))


def changes_scores(problem: Problem) -> bool:
    return problem.variant in ("relative-bias", "head-bias", "alibi", "softcap")


def changed(problem: Problem, score: Any, head: Any, row: Any, column: Any) -> Any:
    if problem.variant == "relative-bias":
        return score + (row - column)
    if problem.variant == "head-bias":
        return score + 2 * head
    if problem.variant == "alibi":
        return score - slopes(problem, head) * (row - column)
    return SOFTCAP * torch.tanh(score / SOFTCAP) if problem.variant == "softcap" else score


def hides_keys(problem: Problem) -> bool:
    if problem.kind == "decode" and problem.new_tokens == 1:  # its one query is the last
        return problem.has_a_window
    return problem.is_causal or problem.variant == "prefix"


def visible(problem: Problem, row: Any, column: Any) -> Any:
    if problem.has_a_window:
        return (column <= row) & (row - column <= WINDOW)
    return (column <= row) | (column < PREFIX) if problem.variant == "prefix" else column <= row


def scores(problem: Problem, plain: torch.Tensor, head: int, first_row: int) -> torch.Tensor:
    """Apply a variant to the scores. `plain` is (rows, keys) of one head."""
    rows = torch.arange(first_row, first_row + len(plain), device=plain.device)[:, None]
    columns = torch.arange(plain.shape[1], device=plain.device)
    result = changed(problem, plain, torch.tensor(head, device=plain.device), rows, columns)
    return result.masked_fill(~visible(problem, rows, columns), float("-inf")) if hides_keys(problem) else result
