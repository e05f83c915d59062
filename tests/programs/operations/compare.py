"""Emulates the recorded operations, and holds each answer against the GPU's: `python compare.py FILE.json.xz`.

It prints each difference that `listed.py` does not explain, and exits with 1 if there is one.
"""

import json
import lzma
import sys
import warnings
from collections import Counter

import catalogue
import listed
import numpy as np
import supplement
import torch
from operands import TYPES
from running import CRASHED, REFUSED, Answer, attempt, operands_of


def unequal(operation, found, expected):
    """Return which of the values differ by more than the operation allows. Any NaN equals any other."""
    ours, theirs = found.values, expected.values
    if "float" not in expected.type:
        return ours != theirs
    same = (ours == theirs) & (np.signbit(ours) == np.signbit(theirs))
    if operation.steps:
        limits = torch.finfo(TYPES[expected.type])
        size = np.maximum(np.abs(theirs), max(operation.floor, limits.tiny))
        same |= np.isfinite(theirs) & (np.abs(ours - theirs) <= operation.steps * limits.eps * size)
    return ~(same | (np.isnan(ours) & np.isnan(theirs)))


def differences(operation, found, expected):
    """Yield the name of each listed difference that shows, and a description of what is left."""
    if found.type == REFUSED and expected.type in (REFUSED, CRASHED):
        return
    if found.type != expected.type:
        name = "A crash of the GPU or of its compiler" if expected.type == CRASHED else None
        yield name, f"{found.type} {found.error}, not {expected.type} {expected.error}"
        return
    left = unequal(operation, found, expected)
    operands = [each.cpu().double().numpy() for each in operands_of(operation)]
    for name, explained in listed.of_values(operation, operands, found, expected):
        if (left & explained).any():
            yield name, ""
        left = left & ~explained
    if left.any():
        examples = [
            f"{[float(each[at]) for each in operands]} gives {found.values[at]}, not {expected.values[at]}"
            for at in np.flatnonzero(left)[:2]
        ]
        yield None, f"{left.sum()} values: {'; '.join(examples)}"


def main(file):
    with lzma.open(file, "rt") as stream:
        recorded = json.load(stream)
    counts = Counter()
    operations = catalogue.OPERATIONS | supplement.OPERATIONS
    for name, answer in recorded["answers"].items():
        operation, expected = operations[name], Answer.from_json(answer)
        found = list(differences(operation, attempt(operation), expected))
        for kind, description in found:
            if kind is None:
                print(f"{name}\n    {description}")
        counts.update([kind or "not listed" for kind, _ in found] or ["same"])
    print(json.dumps(counts))
    return 1 if counts["not listed"] else 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of overflows, and of what Triton means to refuse one day
    sys.exit(main(sys.argv[1]))
