"""Saves the answers of this machine's GPU: `python record.py catalogue|supplement FILE.json.xz`."""

import importlib
import json
import lzma
import multiprocessing
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import triton
from running import CRASHED, attempt

PROCESSES = 15
OPERATIONS = importlib.import_module(sys.argv[1]).OPERATIONS


def work(share, folder):
    for number, operation in list(enumerate(OPERATIONS.values()))[share::PROCESSES]:
        file = Path(folder, str(number))
        if not file.exists():
            file.write_text(json.dumps({"type": CRASHED, "data": ""}))  # stays if the process dies
            file.write_text(json.dumps(attempt(operation).as_json()))


def work_to_the_end(share, folder):
    """Start again after a crash of the compiler or a fault on the GPU."""
    for _ in OPERATIONS:
        process = multiprocessing.get_context("spawn").Process(target=work, args=(share, folder))
        process.start()
        process.join()
        if process.exitcode == 0:
            return


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor(PROCESSES) as pool:
            list(pool.map(work_to_the_end, range(PROCESSES), [folder] * PROCESSES))
        answers = {name: json.loads(Path(folder, str(at)).read_text()) for at, name in enumerate(OPERATIONS)}
    with lzma.open(sys.argv[2], "wt") as file:
        json.dump({"gpu": torch.cuda.get_device_name(), "triton": triton.__version__, "answers": answers}, file)
