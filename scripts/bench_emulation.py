"""Times emulation beside an earlier commit's and beside torch: `python scripts/bench_emulation.py [COMMIT]`.

It needs no GPU. Both versions run the workloads of `emulation_workloads.py` on one core, with every check on. It exits
with 1 if a target is missed.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAST_WITH_THE_INTERPRETER = "0e93c14"
KINDS_OF_KERNEL = ("attention", "recurrence", "wide rows")
LEAST_GAIN, LEAST_MEAN_GAIN, MOST_TIMES_TORCH = 25, 80, 6
LEAST_GFLOPS_OF_COMPILED_CODE = 4


def times_under(source: Path, scratch: Path) -> dict[str, float]:
    times = scratch / "times.json"
    fa_ci = [sys.executable, "-m", "fa_ci", "sanitize", "--arch", "sm_90", "--triton", "3.6.0"]
    workloads = ["python", str(ROOT / "scripts/emulation_workloads.py"), str(times)]
    subprocess.run([*fa_ci, "--", *workloads], cwd=source, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
    return json.loads(times.read_text())


def gflops_of_compiled_code(scratch: Path) -> float:
    fa_ci = [
        sys.executable,
        "-m",
        "fa_ci",
        "sanitize",
        "--arch",
        "gfx942",
        "--triton",
        "3.6.0",
        "--execute",
        "compiled",
    ]
    workload = ["python", str(ROOT / "tests/programs/compiled/speed.py"), str(scratch / "gflops")]
    subprocess.run([*fa_ci, "--", *workload], cwd=ROOT, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
    return float((scratch / "gflops").read_text())


def main(commit: str = LAST_WITH_THE_INTERPRETER) -> int:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x"], cwd=scratch, input=archive, check=True)
        before, now = times_under(scratch, scratch), times_under(ROOT, scratch)
        gflops = gflops_of_compiled_code(scratch)
    print(f"\n{'Milliseconds':<20}{commit:>12}{'now':>12}{'gain':>10}")
    for name, seconds in now.items():
        print(f"{name:<20}{1000 * before[name]:>12.2f}{1000 * seconds:>12.2f}{before[name] / seconds:>10.1f}")
    gains = [before[name] / now[name] for name in KINDS_OF_KERNEL]
    mean, times_torch = statistics.geometric_mean(gains), now["attention"] / now["attention in torch"]
    print(f"\nThe kernels' least gain is {min(gains):.0f}, and the geometric mean is {mean:.0f}.")
    print(f"Attention takes {times_torch:.1f} times as long as torch's in fp32. The target is {MOST_TIMES_TORCH}.")
    print(f"From compiled code, it has {gflops:.1f} GFLOP/s. The target is {LEAST_GFLOPS_OF_COMPILED_CODE}.")
    is_fast = commit != LAST_WITH_THE_INTERPRETER or (min(gains) >= LEAST_GAIN and mean >= LEAST_MEAN_GAIN)
    return 0 if is_fast and times_torch <= MOST_TIMES_TORCH and gflops >= LEAST_GFLOPS_OF_COMPILED_CODE else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
