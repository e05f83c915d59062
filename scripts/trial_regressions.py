"""How often `fa-ci run --against` raises a false alarm, and how often it finds a planted slowdown.

    python scripts/trial_regressions.py [--same 1] [--planted 1] [--slowdown 0.03] [--whole-calls]

It runs in a Python with torch, on this machine's GPU, or else on its CPU. The package is the bundled kernels behind a
wrapper that can add a wait to a forward pass. A run against itself times 100 cases; a planted run slows down ten.
It exits with 1 on a false alarm, or if fewer than 9 in 10 planted slowdowns are found.

With --whole-calls, both runs have ten short cases and the wait is in Python, so only a whole call's time shows it.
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

from fa_ci.machine import gpus
from fa_ci.resources import bundled

WRAPPER = """
import functools, statistics, time
import torch
from planted import IN_PYTHON, SHARE

if torch.cuda.is_available():
    from fa_kernels import flash_attn_func as attend
else:
    def attend(q, k, v, causal):
        heads_first = (each.transpose(1, 2) for each in (q, k, v))
        return torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=causal).transpose(1, 2)

CYCLES = {}


def calibrate(call):
    # By its effect on the call, since the clocks under load and the cost of one more launch are not known.
    flush, cycles = torch.empty(128 << 20, dtype=torch.int32, device="cuda"), 50_000
    for _ in range(3):
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(60)]
        for at, (start, end) in enumerate(events):
            flush.zero_(), start.record(), call(), at % 2 and torch.cuda._sleep(cycles), end.record()
        torch.cuda.synchronize()
        times = [start.elapsed_time(end) for start, end in events]
        effect = statistics.median(slow / plain - 1 for plain, slow in zip(times[::2], times[1::2]))
        cycles = int(cycles * SHARE / max(effect, SHARE / 4))
    return cycles


def flash_attn_func(q, k, v, causal=False):
    start = time.perf_counter()
    out = attend(q, k, v, causal=causal)
    if SHARE and not IN_PYTHON:
        if (case := (q.shape, causal)) not in CYCLES:
            CYCLES[case] = calibrate(functools.partial(attend, q, k, v, causal=causal))
        torch.cuda._sleep(CYCLES[case])
    elif SHARE:
        end = start + (1 + SHARE) * (time.perf_counter() - start)
        while time.perf_counter() < end:
            pass
    return out
"""


def grids(*, on_gpu: bool) -> dict[str, list[dict[str, Any]]]:
    unit, size = (128, {"tokens": 16384, "hidden": 2048}) if on_gpu else (16, {"tokens": 768, "hidden": 256})
    same = {"dim": [64, 128], "variant": ["none", "causal"], "length": [unit * n for n in range(2, 27)]}
    lengths = [unit * n for n in (12, 16, 20, 24, 32)]
    planted = [{"dim": 64, "variant": "none", "length": lengths}, {"dim": 128, "variant": "causal", "length": lengths}]
    short = {"dim": [64, 128], "variant": "causal", "length": [128, 256, 384, 512, 1024], "batch": 2, "heads": "8/8"}
    return {
        "same": [same | size | {"tokens": size["tokens"] // 2}],
        "planted": [row | size for row in planted],
        "short": [short],
    }


def plant(root: Path, share: float, *, in_python: bool) -> None:
    (root / "planted.py").write_text(f"SHARE = {share}\nIN_PYTHON = {in_python}\n")


def set_up(root: Path, *, on_gpu: bool) -> None:
    package = {"source": {"path": "."}, "module": "wrapper", "api": "flash-attn"}
    package |= {"env": {"PYTHONPATH": str(bundled("kernels"))}}
    config = {"packages": {"wrapper": package}, "grids": grids(on_gpu=on_gpu)}
    (root / "fa-ci.yaml").write_text(json.dumps(config))
    (root / "wrapper.py").write_text(WRAPPER)
    plant(root, 0, in_python=False)
    author = ["-c", "user.name=trial", "-c", "user.email=trial@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "base"]):
        subprocess.run(["git", *command], cwd=root, check=True)


def against_base(root: Path, grid: str, out: Path) -> list[dict[str, Any]]:
    start = time.monotonic()
    options = ["--platform", "native", "--stage", "bench", "--grid", grid, "--against", "HEAD"]
    command = [sys.executable, "-m", "fa_ci", "run", *options, "--history", str(root.parent / "history")]
    done = subprocess.run([*command, "--out", str(out)], cwd=root, capture_output=True, text=True)
    changes = json.loads((out / "result.json").read_text())["changes"] if done.returncode in (0, 1) else []
    if not changes or done.returncode != any(change["verdict"] == "slower" for change in changes):
        sys.exit(done.stdout + done.stderr)
    again = sum(change["measured_again"] for change in changes)
    verdicts = dict(Counter(change["verdict"] for change in changes))
    print(f"{time.monotonic() - start:.0f} s, exit {done.returncode}: {verdicts}, {again} measured again", flush=True)
    return changes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--same", type=int, default=1, help="runs of the package against itself")
    parser.add_argument("--planted", type=int, default=1, help="runs with ten slow cases")
    parser.add_argument("--slowdown", type=float, help="0.03 by default, and 0.2 for whole calls")
    parser.add_argument("--whole-calls", action="store_true", help="try the gate on whole calls; it needs a GPU")
    parser.add_argument("--out", type=Path, help="keep the runs' results here")
    arguments = parser.parse_args()
    on_gpu = bool(gpus.find("native"))
    if arguments.whole_calls and not on_gpu:
        parser.error("whole calls are timed only on a GPU, and this machine shows none")
    if arguments.whole_calls:
        same_grid, planted_grid, metric, slowdown = "short", "short", "forward whole call", 0.2
    else:
        same_grid, planted_grid, metric, slowdown = "same", "planted", "forward time", 0.03
    if arguments.slowdown is not None:
        slowdown = arguments.slowdown
    innocent: list[dict[str, Any]] = []
    guilty: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        root, out = Path(folder, "package"), (arguments.out or Path(folder)).absolute()
        root.mkdir()
        set_up(root, on_gpu=on_gpu)
        for number in range(arguments.same):
            innocent += against_base(root, same_grid, out / f"same-{number}")
        plant(root, slowdown, in_python=arguments.whole_calls or not on_gpu)
        for number in range(arguments.planted):
            for change in against_base(root, planted_grid, out / f"planted-{number}"):
                if change["metric"] == metric:
                    guilty.append(change)
                elif change["metric"].startswith("backward"):
                    innocent.append(change)
    for change in guilty:
        print(f"  planted in {change['id']}: {change['slowdown']:+.1%}, {change['verdict']}")
    verdicts, found = Counter(each["verdict"] for each in innocent), sum(each["verdict"] == "slower" for each in guilty)
    largest = max((abs(change["slowdown"] or 0) for change in innocent), default=0)
    print(f"{len(innocent)} comparisons of the same code: {dict(verdicts)}; the largest difference was {largest:.1%}")
    print(f"{found} of {len(guilty)} planted slowdowns of {slowdown:.0%} were found")
    return int(verdicts["slower"] > 0 or found < 0.9 * len(guilty))


if __name__ == "__main__":
    sys.exit(main())
