"""Keeps what was submitted as it was, since a job can start hours later, with another branch checked out."""

import shutil
from dataclasses import replace
from pathlib import Path

from fa_ci.config.model import Config
from fa_ci.config.packages import Package, Source
from fa_ci.execution.log import Log
from fa_ci.planning.job import resolve
from fa_ci.planning.plan_file import Plan
from fa_ci.records.secrets import Redactor
from fa_ci.sources import packages
from fa_ci.store.cache import CACHE_TAG, Cache, remove

_FOLDER = "submitted"  # beside the plan
_CONFIG = "configuration.json"


def keep(config: Config, plan: Plan, home: Path) -> list[str]:
    """Copy the configuration and all that it names in the checkout, and turn each branch into its commit.

    Return what each job is going to test.
    """
    forget(home)
    folder = home / _FOLDER
    folder.mkdir(mode=0o700)  # a configuration's variables can be secret
    (folder / CACHE_TAG).touch()  # so that no copy of the checkout takes it along
    kept: dict[str, Package] = {}
    revisions: dict[tuple[str, str | None], tuple[Source, str]] = {}
    for at, job in enumerate(plan.jobs):
        if (job.package, job.ref) not in revisions:
            source = resolve(config, job.request(None)).package.source
            revisions[job.package, job.ref] = _as_it_is_now(source, folder / str(at))
        source, _ = revisions[job.package, job.ref]
        if job.package not in kept:
            kept[job.package] = _with_copies_of_its_files(config.package(job.package), folder / f"{at}-files")
        if job.ref is None:
            kept[job.package] = kept[job.package].model_copy(update={"source": source})
        plan.jobs[at] = replace(job, ref=job.ref and (source.ref or job.ref))
    whole = config.model_copy(update={"packages": config.packages | kept})
    (folder / _CONFIG).write_text(whole.model_dump_json(exclude_defaults=True), encoding="utf-8")
    return [f"{name}: {what}" for (name, _), (_, what) in revisions.items()]


def configuration(home: Path) -> Config | None:
    file = home / _FOLDER / _CONFIG
    return Config.model_validate_json(file.read_bytes()) if file.exists() else None


def forget(home: Path) -> None:
    remove(home / _FOLDER)


def _as_it_is_now(source: Source, copy: Path) -> tuple[Source, str]:
    if source.pypi:
        return source, source.pypi
    tree = packages.from_folder_or_git(source, Cache(), Log(None, Redactor(), lambda text: None))
    what = (
        f"commit {tree.commit[:12]}{' with edits' if tree.edited else ''}"
        if tree.commit
        else "its files as they are now"
    )
    if source.ref or source.git:
        return source.model_copy(update={"ref": tree.commit}), what
    return source.model_copy(update={"path" if source.path else "folder": tree.copy_with_history(copy)}), what


def _with_copies_of_its_files(package: Package, folder: Path) -> Package:
    folder.mkdir()
    package.check_adapter()
    changes: dict[str, object] = {}
    if package.adapter:
        changes["api"] = str(shutil.copyfile(package.adapter, folder / package.adapter.name))
    if package.known_failures:
        changes["known_failures"] = folder / package.known_failures.name
        if package.known_failures.exists():
            shutil.copyfile(package.known_failures, folder / package.known_failures.name)
    return package.model_copy(update=changes)
