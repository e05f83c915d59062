import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
PASSING = "def test_passes():\n    assert 1 + 1 == 2\n"


@dataclass
class Done:
    code: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def last_line(self):
        return self.stdout.strip().splitlines()[-1]

    @property
    def result(self):
        return json.loads((self.folder / "result.json").read_text())

    def stage(self, name):
        return next(stage for stage in self.result["stages"] if stage["name"] == name)

    @property
    def statuses(self):
        return {case["id"].rpartition("::")[2]: case["status"] for case in self.result["tests"]}


class Project:
    """A user's folder."""

    def __init__(self, root):
        self.root = root
        self.runs = 0
        root.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text))
        return self

    def add(self, *programs):
        for name in programs:
            shutil.copy(PROGRAMS / name, self.root)
        return self

    def configure(self, platforms=None, **package):
        """One package, `mine`: by default this folder, with no build and its tests in pytest."""
        mine = {"source": {"path": "."}, "tests": {"unit": "pytest"}} | package
        config = {"version": 1, "platforms": platforms or {}, "packages": {"mine": mine}}
        return self.write({"fa-ci.yaml": yaml.safe_dump(config)})

    def start(self, line, **env):
        """`{out}` in `line` becomes a new folder beside the project."""
        self.runs += 1
        self.out = self.root.parent / f"out{self.runs}"
        words = [word.replace("{out}", str(self.out)) for word in shlex.split(line)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-m", "fa_ci", *words], cwd=self.root, env=os.environ | env, **pipes)

    def finish(self, process):
        stdout, stderr = process.communicate(timeout=1500)
        return Done(process.returncode, stdout, stderr, self.out)

    def fa_ci(self, line, **env):
        return self.finish(self.start(line, **env))

    def run(self, options="", platform="rocm6.0", **env):
        return self.fa_ci(f"run --platform {platform} --out {{out}} {options}", **env)

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.root, text=True).strip()

    def commit(self, files, message="change"):
        if not (self.root / ".git").exists():
            self.git("init", "--quiet", "--initial-branch", "main")
        self.write(files).git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def snapshot(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}


def buildable(name="mine"):
    return {
        "setup.py": f"from setuptools import setup\nsetup(name='{name}', version='1.0', py_modules=['{name}'])\n",
        f"{name}.py": "ANSWER = 42\n",
    }


def tiny_triton(layout, body=""):
    """The files of a Triton that builds in a moment. `layout` is the folder of its setup.py."""
    setup = "from setuptools import setup\nsetup(name='triton', version='3.0.0', packages=['triton'])\n"
    return {
        f"{layout}/setup.py": setup,
        f"{layout}/triton/__init__.py": f"__version__ = '3.0.0'\n{body}\n",
    }


def make_wheel(folder, name, version, files, requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    contents = files | {
        f"{stem}.dist-info/METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in contents.items():
            wheel.writestr(member, "".join(f"{each},,\n" for each in contents) if member.endswith("RECORD") else text)
    return path


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def assert_prints(output, shown):
    """Each of the manual's lines must be in the output. `...` stands for anything."""
    for line in shown:
        pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
        assert re.search(pattern, output), f"`{line}` is not printed:\n{output}"


def example(page, start):
    """Return the arguments of the one command that a page shows with this start, and the lines below it."""
    (found,) = re.findall(
        rf"^\$ fa-ci ({re.escape(start)}.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    )
    arguments, *shown = found.splitlines()
    return arguments, shown
