"""Runs every operation on this machine's GPU, and saves the answers: `python record.py h100.json.xz`."""

import json
import lzma
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
import triton
from catalogue import OPERATIONS
from running import REFUSED, run


def answer(name):
    try:
        found = run(OPERATIONS[name])
    except Exception as error:
        torch.cuda.synchronize()  # a fault on the GPU is no refusal, and raises again here
        return {"type": REFUSED, "data": "", "error": str(error).strip().splitlines()[-1][:200]}
    return {"type": found.type, "data": found.data.hex()}


if __name__ == "__main__":
    with ProcessPoolExecutor(mp_context=get_context("spawn"), max_workers=15) as pool:
        answers = dict(zip(OPERATIONS, pool.map(answer, OPERATIONS, chunksize=8), strict=True))
    with lzma.open(sys.argv[1], "wt") as file:
        json.dump({"gpu": torch.cuda.get_device_name(), "triton": triton.__version__, "answers": answers}, file)
