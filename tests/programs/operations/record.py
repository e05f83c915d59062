"""Runs every operation on this machine's GPU, and saves the answers: `python record.py FILE.json.xz`."""

import json
import lzma
import multiprocessing
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import triton
from catalogue import OPERATIONS
from running import CRASHED, attempt

PROCESSES = 15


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
    with lzma.open(sys.argv[1], "wt") as file:
        json.dump({"gpu": torch.cuda.get_device_name(), "triton": triton.__version__, "answers": answers}, file)
