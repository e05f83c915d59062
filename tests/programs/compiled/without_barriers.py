"""Deletes each barrier of three kernels in turn, and prints what the sanitizer says of each as a line of JSON."""

import dataclasses
import functools
import json
import re
from unittest import mock

import plain_kernels
import torch

from fa_ci.records.events import Found, of_kind
from fa_ci.worker.exploring import trials
from fa_ci.worker.launches import compiling
from fa_ci.worker.sanitizer.compiled import avoiding, checking

BARRIER = re.compile(r"^ .*call void @llvm\.amdgcn\.s\.barrier(\.signal)?\(.*\n", re.MULTILINE)
KERNELS = {
    "softmax": plain_kernels.softmax,
    "product": functools.partial(plain_kernels.product, sizes=(64, 64, 256), tile=(64, 64, 32)),
    "attention": functools.partial(plain_kernels.attention, length=128, tile=(128, 32), is_causal=False),
}
generate = functools.cache(lambda specialisation: compiling._generate(specialisation, specialisation.options))


def findings_without(kernel, position):
    """Return the kinds of error, and how many barriers there are."""
    counts = []

    def program_of(specialisation):
        generated = generate(specialisation)
        barriers = list(BARRIER.finditer(text := generated.llvm_ir))
        counts.append(len(barriers))
        if position is not None:
            text = text[: barriers[position].start()] + text[barriers[position].end() :]
        edited = dataclasses.replace(generated, llvm_ir=text)
        return compiling._for_the_host(edited, specialisation.target, specialisation)

    torch.manual_seed(0)
    checking._configurations.clear()
    with (
        trials.aside() as events,
        mock.patch.object(checking, "_is_paused", False),
        mock.patch.object(compiling, "program_of", program_of),
        mock.patch.object(avoiding, "search", lambda *_: None),
    ):
        kernel()
    return [each.finding.kind for each in of_kind(Found, events) if each.finding.severity == "error"], counts[0]


for name, kernel in KERNELS.items():
    intact, count = findings_without(kernel, None)
    without_each = [findings_without(kernel, position)[0] for position in range(count)]
    print(json.dumps({"kernel": name, "intact": intact, "without_each": without_each}))
