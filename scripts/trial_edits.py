"""Makes seeded one-line edits of a project's kernels, and shows what `fa-ci run --changed HEAD` says of each.

    python scripts/trial_edits.py FOLDER RESULTS --wrong 10 --harmless 4 -- --platform rocm7.2

FOLDER is a clean checkout with its `fa-ci.yaml`. RESULTS is a long run of it: only lines that this has run are
edited, since no test could catch a fault elsewhere. Each edit is made in a copy, and is run with no earlier record.
"""

import argparse
import ast
import json
import os
import queue
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

WRONG = (
    (" + ", " - "),
    (" - ", " + "),
    (" * ", " + "),
    (" / ", " * "),
    (" < ", " > "),
    (" >= ", " > "),
    (" += ", " -= "),
)
HARMLESS = ((r"^(\s+)(\w+) = (tl\.program_id\(.*\))$", r"\1\2 = \3 + 0"), (r"= (\w+) \* (\w+)$", r"= \2 * \1"))


@dataclass(frozen=True)
class Edit:
    kernel: str
    file: str
    line: int
    text: str
    is_wrong: bool


def lines_run(folder: Path, results: Path) -> Iterator[tuple[str, str, int, str]]:
    """Yield the kernel, the file, the number and the text of each line of a kernel that has run."""
    for kernel in json.loads((results / "result.json").read_text())["coverage"]:
        for key, unrun in kernel["unrun_lines"].items():
            name, _, ending = key.partition(" at ")
            file = next((each for each in folder.rglob(Path(ending).name) if each.as_posix().endswith(ending)), None)
            source = file.read_text() if file else ""
            for function in ast.walk(ast.parse(source)):
                if file and isinstance(function, ast.FunctionDef) and function.name == name:
                    for node in ast.walk(function):
                        if not isinstance(node, ast.Assign | ast.AugAssign | ast.Expr):
                            continue
                        if node.lineno not in unrun and not isinstance(node.value, ast.Constant):
                            text = source.splitlines()[node.lineno - 1].partition("  #")[0]
                            yield kernel["kernel"], str(file.relative_to(folder)), node.lineno, text


def edits(folder: Path, results: Path, seed: int, wrong: int, harmless: int) -> list[Edit]:
    """Each kernel gets an edit before any gets a second."""
    chance, lines, chosen = random.Random(seed), sorted(set(lines_run(folder, results))), []
    for count, rules, is_wrong in ((wrong, WRONG, True), (harmless, HARMLESS, False)):
        by_kernel: dict[str, list[Edit]] = {}
        for kernel, file, line, text in chance.sample(lines, len(lines)):
            for old, new in rules:
                changed = text.replace(old, new, 1) if is_wrong else re.sub(old, new, text)
                if changed != text:
                    by_kernel.setdefault(kernel, []).append(Edit(kernel, file, line, changed, is_wrong))
        turns = [(at, chance.random(), each) for own in by_kernel.values() for at, each in enumerate(own)]
        chosen += [each for _, _, each in sorted(turns, key=lambda each: each[:2])[:count]]
    return chance.sample(chosen, len(chosen))


def judge(edit: Edit, folder: Path, options: list[str], cores: "queue.Queue[str]", keep: Path) -> None:
    own, out = cores.get(), keep / f"{edit.kernel}-{edit.line}-{'wrong' if edit.is_wrong else 'harmless'}"
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, folder.name), symlinks=True)
        lines = (copy / edit.file).read_text().splitlines()
        before, lines[edit.line - 1] = lines[edit.line - 1], edit.text
        (copy / edit.file).write_text("\n".join(lines) + "\n")
        command = [sys.executable, "-m", "fa_ci", "run", "--changed", "HEAD", "--out", str(out), *options]
        done = subprocess.run(["taskset", "-c", own, *command], cwd=copy, capture_output=True, text=True)
    cores.put(own)
    result = json.loads((out / "result.json").read_text())
    seconds = sum(each["seconds"] for each in result["stages"] if each["name"] in ("compile", "test"))
    last_line = done.stdout.strip().rpartition("\n")[2]
    print(
        f"{'wrong' if edit.is_wrong else 'harmless'} {result['verdict']} {seconds:.0f} s, "
        f"{'named' if edit.kernel in last_line else 'NOT NAMED'}: {edit.file}:{edit.line}: "
        f"{before.strip()[:70]} -> {edit.text.strip()[:70]}\n    {last_line.partition('GPU): ')[2][:330]}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--wrong", type=int, default=10)
    parser.add_argument("--harmless", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(tempfile.gettempdir(), "fa-ci-edits"))
    parser.add_argument("options", nargs="*", help="of `fa-ci run`")
    asked = parser.parse_intermixed_args()
    available = sorted(os.sched_getaffinity(0))
    cores: queue.Queue[str] = queue.Queue()  # each run gets two
    for first, second in zip(available[::2], available[1::2], strict=False):
        cores.put(f"{first},{second}")
    folder = asked.folder.resolve()
    with ThreadPoolExecutor(cores.qsize()) as pool:
        chosen = edits(folder, asked.results, asked.seed, asked.wrong, asked.harmless)
        list(pool.map(lambda edit: judge(edit, folder, asked.options, cores, asked.out.resolve()), chosen))


if __name__ == "__main__":
    main()
