"""Puts what a package requires into a layer, at the releases that a run with no cache would get."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fa_ci.environments import moving_targets, new_releases, requirements
from fa_ci.environments.additions import Additions
from fa_ci.environments.layers import Installer, layer
from fa_ci.environments.new_releases import Answer
from fa_ci.environments.python_env import PyEnv
from fa_ci.errors import PackageError
from fa_ci.reports import phrases
from fa_ci.runs.context import PreparedRun
from fa_ci.store.cache import digest


@contextmanager
def installer_for(run: PreparedRun, folders: Sequence[Path]) -> Iterator[Installer]:
    with run.placement.engine.session(
        run.platform_env, [run.scratch, *folders], run.placement.gpus, downloads=True
    ) as session:
        variables = {name: value for name, value in run.variables.items() if name != "PATH"}
        variables["GIT_CEILING_DIRECTORIES"] = str(run.cache.root)
        yield Installer(session, run.log, run.worker, run.scratch, variables)


def additions_for(run: PreparedRun) -> Additions:
    return Additions(
        run.cache, run.platform_env, lambda folder: installer_for(run, [*run.platform_env.env.folders, folder])
    )


def environment(run: PreparedRun) -> PyEnv:
    """An image keeps the releases that it was built with. Newer ones of the platform's `requires` go on top of it."""
    of_platform = [text for text in run.job.platform.requires if moving_targets.is_unpinned(text)]
    env = with_requirements(run, run.platform_env.env, of_platform, options=["--upgrade"])
    return with_requirements(run, env, run.job.package.requires)


def with_requirements(run: PreparedRun, parent: PyEnv, wanted: Sequence[str], options: Sequence[str] = ()) -> PyEnv:
    if not wanted:
        return parent
    survey = run.platform_env.survey
    limits = [f"{each.name}=={each.version}" for each in (survey.torch, survey.triton) if each]
    limits += requirements.limits_of(survey)
    key = digest(parent.key, options, sorted(moving_targets.resolve(wanted, run.cache, run.log, run.result)))
    releases = _releases(run, parent, key, wanted, options, limits)

    def build(folder: Path) -> None:
        with installer_for(run, [*parent.folders, folder]) as installer:
            env = installer.make_layer(parent, folder)
            arguments, action = ["install", *options, *wanted], f"install {', '.join(wanted)}"
            installer.pip(env, arguments, action, constraints=limits + (releases or []), blame=PackageError)

    folder = run.cache.ensure("envs", digest(key, releases), build)
    if releases is not None:
        Answer(releases).remember(run.cache, key)
    return layer(parent, folder)


def _releases(
    run: PreparedRun, parent: PyEnv, key: str, wanted: Sequence[str], options: Sequence[str], limits: Sequence[str]
) -> list[str] | None:
    """Return None if pip cannot say, and never could. The install then shows why."""
    last = Answer.last(run.cache, key)
    exact = {canonicalize_name(Requirement(text).name) for text in wanted if not moving_targets.is_unpinned(text)}
    can_move = [each for each in last.releases if new_releases.name_of(each) not in exact] if last else []
    if last and not can_move and not options:
        return last.releases
    with installer_for(run, parent.folders) as installer:
        found = new_releases.resolved(installer, parent, [*options, *wanted], limits)
    if found is None and run.cache.has("envs", digest(key, last and last.releases)):
        run.result.leave_out("releases-from-cache", names=phrases.some(can_move or wanted))
        return last.releases if last else None
    return found


def package_layer(
    run: PreparedRun, parent: PyEnv, key: str, command: str, build: Callable[[Path], None]
) -> tuple[Path, bool]:
    """Return the layer of an install command, and whether it was cached.

    What the command has brought along can have new releases too. Then it runs again.
    """
    last = Answer.last(run.cache, key)
    if last and run.cache.has("packages", last.layer):
        folder = run.cache.ensure("packages", last.layer, build)
        now = _newer(run, layer(parent, folder), last.asked_about)
        if now is None:
            run.result.leave_out("releases-from-cache", names=phrases.some(last.asked_about))
        if now is None or now == last.releases:
            return folder, True
        own_key = digest(last.layer, now)
    else:
        own_key = last.layer if last else key
    is_cached = run.cache.has("packages", own_key)
    folder = run.cache.ensure("packages", own_key, build)
    answer = Answer([], own_key, new_releases.brought_along(folder, command))
    replace(answer, releases=_newer(run, layer(parent, folder), answer.asked_about) or []).remember(run.cache, key)
    return folder, is_cached


def _newer(run: PreparedRun, env: PyEnv, names: Sequence[str]) -> list[str] | None:
    if not names:
        return []
    with installer_for(run, env.folders) as installer:
        return new_releases.newer(installer, env, names)
