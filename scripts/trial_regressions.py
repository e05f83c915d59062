"""How often `fa-ci run --against` raises a false alarm, and how often it finds a planted slowdown.

    python scripts/trial_regressions.py [--same 5] [--planted 10] [--slowdown 0.03]

It runs in a Python with torch, on this machine's GPU, or else on its CPU. The package is the bundled kernels
behind a wrapper that can add a wait to the forward pass of one case. It exits with 1 on a false alarm, or if
fewer than 9 in 10 planted slowdowns are found.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from fa_ci.config.grids import GridRow
from fa_ci.engines import gpus
from fa_ci.resources import bundled

GPU_GRID = {"dim": [64, 128], "variant": ["none", "causal"], "length": [512, 1024, 2048, 3000, 4096], "tokens": 16384}
CPU_GRID = {"dim": [64, 128], "variant": ["none", "causal"], "length": [256, 384], "tokens": 768}

WRAPPER = """
import functools, statistics, time
import torch
from planted import CASE, SHARE

if torch.cuda.is_available():
    from fa_kernels import flash_attn_func as attend
else:
    def attend(q, k, v, causal):
        heads_first = (each.transpose(1, 2) for each in (q, k, v))
        return torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=causal).transpose(1, 2)

CYCLES = []


def milliseconds(call):
    flush = torch.empty(128 << 20, dtype=torch.int32, device="cuda")
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(20)]
    for start, end in events:
        flush.zero_(), start.record(), call(), end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in events)


def flash_attn_func(q, k, v, causal=False):
    start = time.perf_counter()
    out = attend(q, k, v, causal=causal)
    if [q.shape[1], q.shape[3], causal] == CASE and q.is_cuda:
        if not CYCLES:
            share = SHARE * milliseconds(functools.partial(attend, q, k, v, causal=causal))
            CYCLES.append(int(1e6 * share / milliseconds(functools.partial(torch.cuda._sleep, 1_000_000))))
        torch.cuda._sleep(CYCLES[0])
    elif [q.shape[1], q.shape[3], causal] == CASE:
        end = start + (1 + SHARE) * (time.perf_counter() - start)
        while time.perf_counter() < end:
            pass
    return out
"""


def set_up(root: Path, grid: dict[str, Any]) -> None:
    package = {"source": {"path": "."}, "module": "wrapper", "api": "flash-attn", "grids": "trial"}
    package |= {"env": {"PYTHONPATH": str(bundled("kernels"))}}
    (root / "fa-ci.yaml").write_text(json.dumps({"packages": {"wrapper": package}, "grids": {"trial": [grid]}}))
    (root / "wrapper.py").write_text(WRAPPER)
    (root / "planted.py").write_text("CASE, SHARE = None, 0\n")
    author = ["-c", "user.name=trial", "-c", "user.email=trial@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "base"]):
        subprocess.run(["git", *command], cwd=root, check=True)


def against_base(root: Path) -> list[dict[str, Any]]:
    out, start = root.parent / "out", time.monotonic()
    options = [
        "--platform",
        "native",
        "--stage",
        "bench",
        "--against",
        "HEAD",
        "--history",
        str(root.parent / "history"),
    ]
    command = [sys.executable, "-m", "fa_ci", "run", *options, "--out", str(out)]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    changes = json.loads((out / "result.json").read_text())["changes"] if done.returncode in (0, 1) else []
    if not changes or done.returncode != any(change["verdict"] == "slower" for change in changes):
        sys.exit(done.stdout + done.stderr)
    again = sum(change["measured_again"] for change in changes)
    verdicts = dict(Counter(change["verdict"] for change in changes))
    print(f"{time.monotonic() - start:.0f} s, exit {done.returncode}: {verdicts}, {again} measured again", flush=True)
    return changes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--same", type=int, default=5, help="runs of the package against itself")
    parser.add_argument("--planted", type=int, default=10, help="runs with one slow case, another each time")
    parser.add_argument("--slowdown", type=float, default=0.03)
    arguments = parser.parse_args()
    grid = GPU_GRID | {"hidden": 2048} if gpus.find("native") else CPU_GRID | {"hidden": 256}
    problems = list(GridRow.model_validate(grid).problems())
    innocent: list[dict[str, Any]] = []
    found = 0
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "package")
        root.mkdir()
        set_up(root, grid)
        for _ in range(arguments.same):
            innocent += against_base(root)
        for trial in range(arguments.planted):
            problem = problems[trial * 7 % len(problems)]
            case = [problem.length, problem.dim, problem.is_causal]
            (root / "planted.py").write_text(f"CASE, SHARE = {case}, {arguments.slowdown}\n")
            for change in against_base(root):
                if (change["id"], change["metric"]) == (problem.id, "forward time"):
                    found += change["verdict"] == "slower"
                    print(f"  planted in {problem.id}: {change['slowdown']:+.1%}, {change['verdict']}", flush=True)
                else:
                    innocent.append(change)
    verdicts = Counter(change["verdict"] for change in innocent)
    largest = max((abs(change["slowdown"] or 0) for change in innocent), default=0)
    print(f"{len(innocent)} comparisons of the same code: {dict(verdicts)}; the largest difference was {largest:.1%}")
    print(f"{found} of {arguments.planted} planted slowdowns of {arguments.slowdown:.0%} were found")
    return int(verdicts["slower"] > 0 or found < 0.9 * arguments.planted)


if __name__ == "__main__":
    sys.exit(main())
