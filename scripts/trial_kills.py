"""Kills runs at random moments, two at a time, and looks for what they leave behind.

    python scripts/trial_kills.py [--runs 100] [--seed 0] [--image NAME] [--engine docker]

With --image, a base image with Python, every other pair runs in that engine. The cache is
a new one. It exits with 1 if a process, container, lease or unfinished entry stays, if a result is unreadable or
wrongly green, or if the run after the last kill does not pass.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from fa_ci.engines.containers.runtime import CACHE_LABEL
from fa_ci.store import leases, result_folder
from fa_ci.store.cache import SCRATCH, Cache

SETUP = "from setuptools import setup\nsetup(name='mine', version='1.0', py_modules=['mine'])\n"
TESTS = """
import subprocess, time, mine, pytest

@pytest.mark.parametrize("number", range(4))
def test_with_a_daemon(number):
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    time.sleep(0.5)
"""
PATIENCE_SECONDS = 30


class Trial:
    def __init__(self, home: Path, image: str | None, engine: str) -> None:
        self.home, self.cache = home, Cache()
        self.lister = engine if image and engine in ("docker", "podman") else None
        self.root = home / "package"
        self.root.mkdir()
        platform = {"vendor": "cpu", "triton": "3.1.0"} | ({"image": image, "network": "host"} if image else {})
        package = {"source": ".", "module": "mine", "tests": {"unit": "pytest"}}
        (self.root / "fa-ci.yaml").write_text(json.dumps({"platforms": {"p": platform}, "packages": {"mine": package}}))
        (self.root / "setup.py").write_text(SETUP)
        (self.root / "test_mine.py").write_text(TESTS)

    def start_pair(self, engine: str, name: str) -> dict[Path, "subprocess.Popen[bytes]"]:
        """On a new source, so that both want the same new entry of the cache."""
        (self.root / "mine.py").write_text(f"NAME = {name!r}\n")
        command = [sys.executable, "-m", "fa_ci", "run", "--platform", "p", "--engine", engine, "--out"]
        outs = [self.home / f"{name}-{side}" for side in "ab"]
        quiet = subprocess.DEVNULL
        return {out: subprocess.Popen([*command, out], cwd=self.root, stdout=quiet, stderr=quiet) for out in outs}

    def whole_run(self, engine: str, name: str) -> float:
        start = time.monotonic()
        for out, process in self.start_pair(engine, name).items():
            if process.wait():
                sys.exit(f"A run that nobody killed did not pass: {result_folder.load(out).reason}")
        return time.monotonic() - start

    def leftovers(self) -> list[str]:
        root = self.cache.root
        found = [str(path) for path in (*root.glob(f"{SCRATCH}/*"), *root.glob("*/*/.building"))]
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if process.name != str(os.getpid()) and any(
                    bytes(root) in (process / name).read_bytes() for name in ("environ", "cmdline")
                ):
                    found.append(f"process {process.name}: {(process / 'cmdline').read_bytes()[:100]!r}")
        for stamp in leases.stamps(root):
            with stamp.alone() as is_free:
                if not is_free:
                    found.append(f"lease {stamp.file.name}")
        if self.lister:
            ours = [self.lister, "ps", "--all", "--quiet", f"--filter=label={CACHE_LABEL}={self.cache.identity}"]
            found += [f"container {each}" for each in subprocess.check_output(ours, text=True).split()]
        return found

    def settle(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while found := self.leftovers():
            if time.monotonic() > deadline:
                sys.exit("Left behind:\n" + "\n".join(found))
            time.sleep(0.2)


def last_stage(out: Path, code: int, number: signal.Signals) -> str:
    """Of a run that was sent a signal, after checking what it left."""
    if not (out / result_folder.RESULT).exists():
        return "start-up"
    result = result_folder.load(out)
    if result.verdict == "passed" and [case.status for case in result.tests] == ["passed"] * 4:
        return "the end"
    if result.verdict != "error" or code not in (-number, 128 + number):
        sys.exit(f"After {number.name} a run exited with {code}, as {result.verdict}: {result.reason}")
    return next((stage.name for stage in result.stages if stage.status == "error"), "between stages")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--image")
    parser.add_argument("--engine", default="docker", choices=["docker", "podman", "apptainer"])
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    engines = ["host", arguments.engine] if arguments.image else ["host"]
    killed: list[tuple[str, str, str]] = []
    with tempfile.TemporaryDirectory() as home:
        os.environ["FA_CI_CACHE"] = f"{home}/cache"
        trial = Trial(Path(home), arguments.image, arguments.engine)
        seconds = {engine: min(trial.whole_run(engine, name) for name in ("cold", "warm")) for engine in engines}
        pairs = 0
        while len(killed) < arguments.runs:
            engine, start = engines[(pairs := pairs + 1) % len(engines)], time.monotonic()
            moments, sent = sorted(rng.uniform(0, seconds[engine]) for _ in range(2)), []
            for moment, (out, process) in zip(moments, trial.start_pair(engine, f"pair{pairs}").items(), strict=True):
                time.sleep(max(start + moment - time.monotonic(), 0))
                if process.poll() is None:
                    process.send_signal(number := rng.choice([signal.SIGINT, signal.SIGTERM, *[signal.SIGKILL] * 2]))
                    sent.append((out, process, number))
                elif process.returncode:
                    sys.exit(f"A run failed beside one that was killed: {result_folder.load(out).reason}")
            killed += [(engine, number.name, last_stage(out, each.wait(120), number)) for out, each, number in sent]
            trial.settle()
        for engine in engines:
            trial.whole_run(engine, f"pair{pairs}")
        trial.settle()
    print(f"{len(killed)} runs were killed and left nothing behind, and the next run passed.")
    for column in zip(*killed, strict=True):
        print(" ", ", ".join(f"{name}: {count}" for name, count in Counter(column).most_common()))


if __name__ == "__main__":
    main()
