"""Python environments as layers: each is a virtual environment that also sees the one below it.

pip never removes anything from a lower layer, so the image and the user's environment stay as they are.
"""

import itertools
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fa_ci.environments import pip_settings
from fa_ci.environments.python_env import PyEnv
from fa_ci.errors import FaCiError, InfrastructureError, UsageError
from fa_ci.execution import failures, retrying
from fa_ci.execution.commands import Command, Outcome, Session, run_logged
from fa_ci.execution.log import Log
from fa_ci.records.survey import Survey

LAYOUT = 3  # part of every layer's key: raise it when what a layer holds changes
_PIP = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1", "PIP_USER": "0", "PIP_ROOT_USER_ACTION": "ignore"}


def layer(parent: PyEnv, folder: Path) -> PyEnv:
    """Return the layer in the cache entry `folder`, whether or not it is built yet."""
    return PyEnv(folder.name, f"{folder}/env/bin/python", f"{folder}/env/bin:{parent.path}", (*parent.folders, folder))


def copy_of_empty(empty: PyEnv, folder: Path) -> PyEnv:
    """Copy a layer that holds nothing, to have one that can be thrown away. That is far quicker than making one."""
    original = empty.folders[-1]
    shutil.copytree(original / "env", folder / "env", symlinks=True)
    for script in (folder / "env/bin").iterdir():
        if not script.is_symlink():
            script.write_bytes(script.read_bytes().replace(os.fsencode(original), os.fsencode(folder)))
    below = empty.path.partition(":")[2]
    return PyEnv(
        key=empty.key, python=f"{folder}/env/bin/python", path=f"{folder}/env/bin:{below}", folders=empty.folders
    )


@dataclass(frozen=True)
class Installer:
    """Builds and inspects environments in one session."""

    session: Session
    log: Log
    worker: Path
    scratch: Path
    variables: Mapping[str, str] = field(default_factory=dict)

    def run(self, env: PyEnv, argv: Sequence[str], *, cwd: Path | None = None, **variables: str) -> Outcome:
        """Run a command in `env`, and again after a fault of the network."""
        command = Command(argv, cwd or self.scratch, _PIP | env.variables | dict(self.variables) | variables)
        return retrying.retry(lambda: self._attempt(env, command), failures.is_transient, self.log)

    def _attempt(self, env: PyEnv, command: Command) -> Outcome:
        """pip says the same of a name that does not exist and of an index that fails. Only its debug log tells."""
        outcome = run_logged(self.session, command, self.log)
        missing = re.search(r"the requirement ([\w.-]+).*\(from versions: none\)", outcome.tail)
        if not outcome.code or not missing or failures.cause(outcome.tail):
            return outcome
        index = [f"--index-url={url}" for word, url in itertools.pairwise(command.argv) if word == "--index-url"]
        ask = [env.python, "-m", "pip", "-vv", "index", "versions", *index, missing[1]]
        answer = run_logged(self.session, replace(command, argv=ask), self.log)
        if not answer.code:  # the index has it now, so it was down a moment ago
            return run_logged(self.session, command, self.log)
        return replace(outcome, tail=answer.tail) if failures.cause(answer.tail) else outcome

    def _pip(self, env: PyEnv, arguments: Sequence[str], constraints: Sequence[str]) -> Outcome:
        return self.run(env, [env.python, "-m", "pip", *arguments], PIP_CONSTRAINT=self.constrain(constraints))

    def ask_pip(self, env: PyEnv, arguments: Sequence[str], constraints: Sequence[str]) -> str | None:
        """Return what pip prints, or None if it fails or misses an index. It gives up soon, since there is a cache."""
        variables = _PIP | env.variables | dict(self.variables) | {"PIP_CONSTRAINT": self.constrain(constraints)}
        details = self.scratch / "pip.log"  # only this shows an index that answers with an error
        details.unlink(missing_ok=True)
        variables |= {"PIP_RETRIES": "1", "PIP_QUIET": "0", "PIP_LOG": str(details)}
        argv, chunks = [env.python, "-m", "pip", *arguments], list[str]()
        outcome = self.session.run(Command(argv, self.scratch, variables), chunks.append)
        printed = "".join(chunks)
        self.log.line(f"$ {shlex.join(argv)}\n{printed}")
        return None if outcome.code or failures.has_missed_an_index(details.read_text(errors="replace")) else printed

    def survey(self, python: str, variables: Mapping[str, str]) -> Survey | None:
        """Inspect a Python. Return None if it does not start or is too old for the worker."""
        chunks: list[str] = []
        argv = [python, str(self.worker / "fa_ci/worker/environment/survey.py")]
        outcome = self.session.run(Command(argv, self.scratch, variables), chunks.append)
        found = re.search(r'^\{"executable".*', "".join(chunks), re.MULTILINE)
        if outcome.code or not found:
            self.log.line(f"{python} cannot be used:\n{''.join(chunks)}")
            return None
        return Survey.parse(found[0])

    def inspect(self, env: PyEnv) -> Survey:
        survey = self.survey(env.python, env.variables)
        if survey is None:
            raise InfrastructureError(f"the environment of {env.python} does not start. Remove it from the cache.")
        return survey

    def make_layer(self, parent: PyEnv, folder: Path, *, first: Sequence[Path] = (), python_path: str = "") -> PyEnv:
        """Make a layer in `folder`. `first` are folders that shadow the parent's packages."""
        script = self.worker / "fa_ci/worker/environment/layer.py"
        outcome = self.run(
            parent, [parent.python, str(script), str(folder / "env"), *map(str, first)], PYTHONPATH=python_path
        )
        if outcome.code:
            raise failures.explain(f"make a Python environment from {parent.python}", outcome, InfrastructureError)
        return layer(parent, folder)

    def pip(
        self,
        env: PyEnv,
        arguments: Sequence[str],
        action: str,
        *,
        constraints: Sequence[str] = (),
        blame: type[FaCiError] = InfrastructureError,
    ) -> None:
        outcome = self._pip(env, arguments, constraints)
        if outcome.code:
            raise failures.explain(action, outcome, blame)

    def constrain(self, constraints: Sequence[str]) -> str:
        """Return a value for `PIP_CONSTRAINT`. It takes the place of an image's own, which can forbid the pin."""
        lines = list(constraints)
        for name in pip_settings.read().get("constraint", "").split():
            if Path(name).is_file():
                lines.append(Path(name).read_text())
        file = self.scratch / "constraints.txt"
        file.write_text("\n".join(lines) + "\n")
        return file.as_uri()  # pip splits the variable at spaces

    def install_triton(self, env: PyEnv, release_or_wheel: str | Path, *arguments: str) -> None:
        is_wheel = isinstance(release_or_wheel, Path)
        requirement = str(release_or_wheel) if is_wheel else f"triton=={release_or_wheel}"
        install = ["install", "--no-deps", "--ignore-installed", "--only-binary", ":all:"]
        outcome = self._pip(env, [*install, *arguments, requirement], ())
        # pip lists the releases that exist only if it reached an index.
        if known := re.search(r"\(from versions: (\d[^)]*)\)", outcome.tail):
            usable = ", ".join(release for release in known[1].split(", ") if int(release.partition(".")[0]) >= 3)
            raise UsageError(f"Triton {release_or_wheel} is not published for this Python. These are: {usable}.")
        if outcome.code:
            raise failures.explain(f"install {requirement}", outcome, InfrastructureError)
