"""How the time and memory of merging and reporting grow with the number of tests.

    python scripts/trial_scale.py [--tests 50000]

It runs `fa-ci report --out` on 20 shards with that many made-up tests, 1 in 100 of them failed, and on ten times as
many. Each figure is the best of three. It exits with 1 if either grows more than twelvefold.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fa_ci.records.result import FORMAT, Case, Result, Stage
from fa_ci.store.result_folder import ResultFolder

SHARDS = 20


def write_shards(home: Path, tests: int) -> None:
    for index in range(SHARDS):
        result = Result(FORMAT, "failed", "rocm6.0", "mine", "host", "gpu", shard=f"{index + 1}/{SHARDS}")
        result.stages, result.splits = [Stage("test", "failed", reason="unit: some failed")], {"unit": ["same"]}
        for number in range(index, tests, SHARDS):
            case = Case(f"tests/test_flash_attn.py::test_output[{number}-128-True-mha-dtype0]", "passed", "unit", 0.01)
            if number % 100 == 0:
                case.status, case.message = "failed", f"assert {number} <= 2 * error\n\n" + "a line of traceback\n" * 30
            result.tests.append(case)
        (home / str(index)).mkdir(parents=True)
        ResultFolder(home / str(index)).save(result)


def report(shards: Path, out: Path, tests: int) -> tuple[float, float]:
    start = time.monotonic()
    command = [sys.executable, "-m", "fa_ci", "report", str(shards), "--out", str(out)]
    _, _, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    seconds = time.monotonic() - start
    with (out / "junit.xml").open() as junit:
        if f'tests="{tests}"' not in junit.read(2000):
            sys.exit(f"The report does not hold {tests:,} tests.")
    return seconds, usage.ru_maxrss / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tests", type=int, default=50_000)
    least, figures = parser.parse_args().tests, []
    for tests in (least, 10 * least):
        with tempfile.TemporaryDirectory() as home:
            write_shards(Path(home, "shards"), tests)
            runs = [report(Path(home, "shards"), Path(home, f"out{turn}"), tests) for turn in range(3)]
        figures.append([min(column) for column in zip(*runs, strict=True)])
        print(f"{tests:,} tests: {figures[-1][0]:.1f} s, {figures[-1][1]:.0f} MiB", flush=True)
    growth = [large / small for small, large in zip(*figures, strict=True)]
    print(f"{growth[0]:.1f} times the time, {growth[1]:.1f} times the memory")
    return int(max(growth) > 12)


if __name__ == "__main__":
    sys.exit(main())
