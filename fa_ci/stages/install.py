"""The install stage: the package and what it requires, as cached layers on the platform's environment."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from fa_ci.config import project
from fa_ci.engines import failures, requirements, sources, trees
from fa_ci.engines.base import PyEnv
from fa_ci.engines.cache import digest
from fa_ci.engines.pythons import Workshop, layer
from fa_ci.engines.sources import Tree
from fa_ci.errors import PackageError
from fa_ci.stages import building
from fa_ci.stages.context import Installed, Run
from fa_ci.stages.launcher import shell

DEFAULT_COMMAND = "pip install --no-build-isolation --no-deps ."
_PYTEST_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")


def run(run: Run) -> str:
    package = run.job.package
    tree = None if package.source.pypi else sources.from_folder_or_git(package.source, run.cache, run.log)
    env = _with_requirements(run, run.base.env, package.requires)
    tree = tree or _release(run, env, str(package.source.pypi))
    run.result.environment.package_commit = tree.commit
    run.result.environment.package_edited = tree.edited
    copy = run.scratch / "src"
    if package.is_built:
        command = _command(run, tree)
        # Such a build sees the platform's torch, but has no back end.
        if "--no-build-isolation" in command + (building.wheel_command(run.job) if package.wheel else ""):
            env = _with_requirements(run, env, project.requirements(tree.root, "build-system", "requires"))
        wheels, state = (
            building.wheels(run, tree, env.key, partial(_make_wheels, run, env, tree))
            if package.wheel
            else (None, "built")
        )
        key = digest(env.key, tree.key, command, building.settings(run), wheels)
        state = "cached" if run.cache.has("packages", key) else state
        folder = run.cache.ensure("packages", key, partial(_build, run, env, tree, command, wheels))
        trees.duplicate(folder / "src", copy)
        run.installed = Installed(key, layer(env, folder), copy, (copy, folder))
    else:
        state = "copied"
        tree.copy_to(copy, history=False)
        run.installed = Installed(digest(env.key, tree.key), env, copy, (copy,))
    _fence_pytest(copy)
    commit = f", commit {tree.commit[:12]}{' with edits' if tree.edited else ''}" if tree.commit else ""
    summary = run.log.redact(f"{state} from {package.source}{commit}")
    run.log.line(summary)
    return summary


def leave_unbuilt(run: Run) -> None:
    """As much as can be had after a failed install: the requirements if they install, and the source."""
    package = run.job.package
    env, copy = run.base.env, run.scratch / "src"
    copy.mkdir(exist_ok=True)
    with suppress(PackageError):
        env = _with_requirements(run, env, package.requires)
    with suppress(PackageError):
        pypi = package.source.pypi
        tree = _release(run, env, pypi) if pypi else sources.from_folder_or_git(package.source, run.cache, run.log)
        tree.copy_to(copy, history=True)
    run.installed = Installed(env.key, env, copy, (copy,))


@contextmanager
def _workshop(run: Run, folders: Sequence[Path]) -> Iterator[Workshop]:
    with run.placement.engine.session(run.base, [run.scratch, *folders], run.placement.gpus, downloads=True) as session:
        variables = {name: value for name, value in run.variables.items() if name != "PATH"}
        variables["GIT_CEILING_DIRECTORIES"] = str(run.cache.root)
        yield Workshop(session, run.log, run.worker, run.scratch, variables)


def _with_requirements(run: Run, parent: PyEnv, wanted: Sequence[str]) -> PyEnv:
    if not wanted:
        return parent
    survey = run.base.survey
    kept = [f"{each.name}=={each.version}" for each in (survey.torch, survey.triton) if each]

    def build(folder: Path) -> None:
        with _workshop(run, [*parent.folders, folder]) as workshop:
            env = workshop.make_layer(parent, folder)
            constraints = kept + requirements.limits_of(survey)
            workshop.pip(
                env, ["install", *wanted], f"install {', '.join(wanted)}", constraints=constraints, blame=PackageError
            )

    return layer(parent, run.cache.ensure("envs", digest(parent.key, sorted(wanted)), build))


def _release(run: Run, env: PyEnv, requirement: str) -> Tree:
    # A command of the user's, or a build of wheels, expects a project to build.
    source_only = bool(run.job.package.install or run.job.package.wheel)

    def download(folder: Path) -> None:
        with _workshop(run, env.folders) as workshop:
            sources.download_release(requirement, folder, workshop, env, source_only=source_only)

    return sources.from_release(
        run.cache.ensure("sources", digest(requirement, run.base.survey.abi, source_only), download)
    )


def _command(run: Run, tree: Tree) -> str:
    if run.job.package.install:
        return run.job.package.install
    if run.job.package.wheel:
        return building.INSTALL_WHEELS
    if tree.wheel:
        return f"pip install --no-deps {shlex.quote(f'../{tree.wheel.name}')}"
    if not any((tree.root / name).exists() for name in ("pyproject.toml", "setup.py")):
        raise PackageError(
            f"{tree.root} has no pyproject.toml or setup.py to build from. "
            "Write `source: {path: DIR}` to import it as it is, or give an `install` command."
        )
    return DEFAULT_COMMAND


def _make_wheels(run: Run, parent: PyEnv, tree: Tree, entry: Path) -> None:
    with run.cache.scratch() as folder:
        _build(run, parent, tree, building.wheel_command(run.job), entry, folder, "build")


def _build(
    run: Run, parent: PyEnv, tree: Tree, command: str, wheels: Path | None, folder: Path, verb: str = "install"
) -> None:
    tree.copy_to(folder / "src", history=True)
    if tree.wheel:
        (folder / tree.wheel.name).hardlink_to(tree.wheel)
    variables = building.variables(run) | ({building.WHEELS_VARIABLE: str(wheels)} if wheels else {})
    run.log.line(f"The build gets {' '.join(f'{name}={value}' for name, value in (run.job.flags | variables).items())}")
    with _workshop(run, [*parent.folders, folder, *filter(None, [wheels])]) as workshop:
        env = workshop.make_layer(parent, folder)
        # torch and Triton are left free: if the command replaces one, verify is to say so.
        variables["PIP_CONSTRAINT"] = workshop.constrain(requirements.limits_of(run.base.survey))
        outcome = workshop.run(env, shell(command), cwd=folder / "src", **variables)
    if outcome.code:
        raise failures.explain(f"{verb} the package", outcome, PackageError)


def _fence_pytest(copy: Path) -> None:
    """pytest looks for settings in all parent folders, and the cache can lie inside another project."""
    if not any((parent / name).exists() for parent in copy.parents for name in (*_PYTEST_SETTINGS, "conftest.py")):
        return
    last_resort = copy / "setup.cfg"
    text = last_resort.read_bytes() if last_resort.exists() else b""
    if b"[tool:pytest]" not in text:
        last_resort.write_bytes(text + b"\n[tool:pytest]\n")
