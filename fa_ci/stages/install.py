"""The install stage: the package and what it requires, as cached layers on the platform's environment."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from fa_ci.config import project
from fa_ci.environments import build_variables, requirements
from fa_ci.environments.layers import copy_of_empty, layer
from fa_ci.environments.python_env import PyEnv
from fa_ci.errors import PackageError
from fa_ci.execution import failures
from fa_ci.execution.commands import Outcome, shell
from fa_ci.planning.job import Job
from fa_ci.records.variables import WORKER_VARIABLE
from fa_ci.runs.context import Installed, InstalledRun, PreparedRun
from fa_ci.runs.placement import Placement
from fa_ci.sources import changes, packages, trees
from fa_ci.sources.changes import Changes
from fa_ci.sources.packages import SourceChangedError, Tree
from fa_ci.stages import building, requiring
from fa_ci.store.cache import digest, remove

OWN_LAYER = "layer"  # in the run's scratch folder
_RESTARTS = 2
DEFAULT_COMMAND = "pip install --no-build-isolation --no-deps ."
_PYTEST_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")


def run(run: PreparedRun) -> tuple[InstalledRun, str]:
    """Start again if the source changes between its hashing and its copying, as it does under `git switch`."""
    for _ in range(_RESTARTS):
        try:
            return _install(run)
        except SourceChangedError:
            run.log.line("The source has changed meanwhile. Starting again.")
            remove(run.scratch / "src")
    return _install(run)


def with_a_layer_of_its_own(run: InstalledRun) -> InstalledRun:
    """Give the run a layer in its scratch folder, so that what its commands install lasts only for this run."""
    below = run.installed.env

    def make(folder: Path) -> None:
        with requiring.installer_for(run, [*below.folders, folder]) as installer:
            installer.make_layer(below, folder)

    empty = layer(below, run.cache.ensure("envs", digest(below.key, "empty"), make))
    return replace(run, installed=replace(run.installed, env=copy_of_empty(empty, run.scratch / OWN_LAYER)))


def _install(run: PreparedRun) -> tuple[InstalledRun, str]:
    package = run.job.package
    tree = None if package.source.pypi else packages.from_folder_or_git(package.source, run.cache, run.log)
    changed = _changes(run, tree) if tree else None
    env = requiring.environment(run)
    tree = tree or _release(run, env, str(package.source.pypi))
    run.result.environment.package_commit = tree.commit
    run.result.environment.package_edited = tree.edited
    run.result.environment.source_digest = None if package.source.pypi else tree.contents
    installed, state = _build_and_copy(run, env, tree) if package.is_built else _only_copy(run, env, tree)
    installed = replace(installed, files=tree.files, changes=changed)
    _fence_pytest(installed.copy)
    commit = f", commit {tree.commit[:12]}{' with edits' if tree.edited else ''}" if tree.commit else ""
    summary = f"{state} from {package.source}{commit}"
    run.log.line(summary)
    return InstalledRun(**vars(run), installed=installed), summary


def _changes(run: PreparedRun, tree: Tree) -> Changes | None:
    if run.job.request.changed is None:
        return None if run.job.package.replaces_torch else changes.uncommitted(tree)
    found = changes.since(tree, run.job.request.changed)
    run.result.changed_since = found.base
    return found


def _only_copy(run: PreparedRun, env: PyEnv, tree: Tree) -> tuple[Installed, str]:
    copy = run.scratch / "src"
    tree.copy_to(copy)
    return Installed(key=digest(env.key, tree.key), env=env, copy=copy, own_folders=(copy,)), "copied"


def _build_and_copy(run: PreparedRun, env: PyEnv, tree: Tree) -> tuple[Installed, str]:
    """Return what was installed, and a word for how it came to be there."""
    command = _command(run, tree)
    wheel_command = building.wheel_command(run.job) if run.job.package.wheel else ""
    if "--no-build-isolation" in command + wheel_command:  # such a build sees the platform's torch, but no back end
        env = requiring.with_requirements(run, env, project.requirements(tree.root, "build-system", "requires"))
    callers = {} if run.placement.engine.runs_images else build_variables.of(tree, f"{command} {wheel_command}")
    surroundings = digest(env.key, callers)
    wheels, state = None, "built"
    if wheel_command:
        wheels, state = building.wheels(run, tree, surroundings, partial(_make_wheels, run, env, tree))
    key = digest(surroundings, tree.key, command, building.settings(run), wheels)
    folder, is_cached = requiring.package_layer(
        run, env, key, command, partial(_build, run, env, tree, command, wheels)
    )
    trees.duplicate(folder / "src", run.scratch / "src")
    copy = run.scratch / "src" / tree.inner
    return Installed(
        key=folder.name, env=layer(env, folder), copy=copy, own_folders=(copy, folder)
    ), "cached" if is_cached else state


def describe(job: Job, placement: Placement) -> Iterator[str]:
    package = job.package
    yield f"source: {package.source}"
    if package.requires:
        yield f"requires: {', '.join(package.requires)}"
    for name, value in (job.platform.env | package.env | job.flags).items():
        yield f"{name}={value}"
    if package.wheel:
        yield f"wheels from {job.request.wheels}" if job.request.wheels else f"$ {building.wheel_command(job)}"
    yield f"$ {_chosen_command(job) or DEFAULT_COMMAND}" if package.is_built else "imported with no build"


def leave_unbuilt(run: PreparedRun) -> InstalledRun:
    """Provide what can be had after a failed install: the requirements if they install, and the source."""
    package = run.job.package
    env, copy = run.platform_env.env, run.scratch / "src"
    copy.mkdir(exist_ok=True)
    with suppress(PackageError):
        env = requiring.environment(run)
    with suppress(PackageError):
        pypi = package.source.pypi
        tree = _release(run, env, pypi) if pypi else packages.from_folder_or_git(package.source, run.cache, run.log)
        copy = tree.copy_with_history(copy)
    return InstalledRun(**vars(run), installed=Installed(key=env.key, env=env, copy=copy, own_folders=(copy,)))


def _release(run: PreparedRun, env: PyEnv, requirement: str) -> Tree:
    # A command of the user's, or a build of wheels, expects a project to build.
    source_only = bool(run.job.package.install or run.job.package.wheel)

    def download(folder: Path) -> None:
        with requiring.installer_for(run, env.folders) as installer:

            def pip(arguments: list[str]) -> Outcome:
                return installer.run(env, [env.python, "-m", "pip", *arguments])

            packages.download_release(requirement, folder, run.scratch, pip, source_only=source_only)

    return packages.from_release(
        run.cache.ensure("sources", digest(requirement, run.platform_env.survey.abi, source_only), download)
    )


def _chosen_command(job: Job) -> str | None:
    """Return the install command, if the configuration decides it."""
    if job.package.install:
        return job.package.install
    return building.INSTALL_WHEELS if job.package.wheel else None


def _command(run: PreparedRun, tree: Tree) -> str:
    if chosen := _chosen_command(run.job):
        return chosen
    if tree.wheel:
        return f"pip install --no-deps {shlex.quote(f'../{tree.wheel.name}')}"
    if not any((tree.root / name).exists() for name in ("pyproject.toml", "setup.py")):
        raise PackageError(
            f"{tree.root} has no pyproject.toml or setup.py to build from. "
            "Write `source: {path: DIR}` to import it as it is, or give an `install` command."
        )
    return DEFAULT_COMMAND


def _make_wheels(run: PreparedRun, parent: PyEnv, tree: Tree, entry: Path) -> None:
    with run.cache.scratch() as folder:
        _build(run, parent, tree, building.wheel_command(run.job), entry, folder, "build")


def _build(
    run: PreparedRun, parent: PyEnv, tree: Tree, command: str, wheels: Path | None, folder: Path, verb: str = "install"
) -> None:
    source = tree.copy_with_history(folder / "src")
    if tree.wheel:
        (folder / tree.wheel.name).hardlink_to(tree.wheel)
    variables = building.variables(run) | ({building.WHEELS_VARIABLE: str(wheels)} if wheels else {})
    run.log.line(f"The build gets {' '.join(f'{name}={value}' for name, value in (run.job.flags | variables).items())}")
    with requiring.installer_for(run, [*parent.folders, folder, *filter(None, [wheels])]) as installer:
        env = installer.make_layer(parent, folder)
        # torch and Triton are left free: if the command replaces one, verify is to say so.
        variables["PIP_CONSTRAINT"] = installer.constrain(requirements.limits_of(run.platform_env.survey))
        if vendor := building.vendor(run):
            variables |= vendor | {WORKER_VARIABLE: str(run.worker)}
        outcome = installer.run(env, shell(command), cwd=source, **variables)
    if outcome.code:
        raise failures.explain(f"{verb} the package", outcome, PackageError)


def _fence_pytest(copy: Path) -> None:
    """Keep pytest from using the settings of another project.

    pytest looks for settings in all parent folders, and the cache can lie inside another project.
    """
    if not any((parent / name).exists() for parent in copy.parents for name in (*_PYTEST_SETTINGS, "conftest.py")):
        return
    last_resort = copy / "setup.cfg"
    text = last_resort.read_bytes() if last_resort.exists() else b""
    if b"[tool:pytest]" not in text:
        last_resort.write_bytes(text + b"\n[tool:pytest]\n")
