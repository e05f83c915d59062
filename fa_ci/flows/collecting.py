"""Has pytest collect a new project's tests in the real environment, to learn what they need and which cannot run."""

import ast
import re
from dataclasses import dataclass, field, replace
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement

from fa_ci.analysis import definitions, diagnose
from fa_ci.config import needs, project
from fa_ci.config.model import Config
from fa_ci.errors import PackageError
from fa_ci.execution import failures
from fa_ci.execution.commands import Outcome, shell
from fa_ci.planning.job import Job, resolve
from fa_ci.records.result import BROKEN
from fa_ci.records.suites import SuiteOrders
from fa_ci.reports import wording
from fa_ci.reports.progress import Progress
from fa_ci.request import Request
from fa_ci.runs import suites
from fa_ci.runs.context import InstalledRun
from fa_ci.runs.opening import blank_result, open_run
from fa_ci.runs.placement import place
from fa_ci.stages import image, install

_MOST_ROUNDS = 6


@dataclass
class Findings:
    command: str
    requires: list[str]
    ignored: dict[str, str]  # each file or folder, with the reason
    tests: dict[str, int] = field(default_factory=dict)  # how many were collected, by platform
    problems: list[str] = field(default_factory=list)


def collect(config: Config, platform: str, root: Path, found: Findings, progress: Progress) -> None:
    """Add to the findings until nothing more can be learnt. A requirement that does not install is dropped again."""
    job = resolve(config, Request(platform, device="emulate"))
    refused: set[str] = set()
    works: list[str] | None = None
    for _ in range(_MOST_ROUNDS):
        tried = list(found.requires)
        try:
            wanted = _one_round(_with(job, found), config, root, found, refused, progress)
        except PackageError:
            if works is None:
                raise
            added = [each for each in tried if each not in works]
            refused.update(added[-1:])
            found.requires = [each for each in tried if each not in refused]
            continue
        works = tried
        if not wanted:
            return
        found.requires += wanted


def _with(job: Job, found: Findings) -> Job:
    return replace(job, package=job.package.model_copy(update={"requires": tuple(found.requires)}))


def _one_round(
    job: Job, config: Config, root: Path, found: Findings, refused: set[str], progress: Progress
) -> list[str]:
    """Return the requirements to add. If there are none, the findings are complete for this platform."""
    placement = place(config, job)
    with open_run(job, placement, blank_result(job, placement), progress) as opened, progress.stage("init"):
        progress.note(
            f"Installing for {job.platform_name}" + (f", with {', '.join(found.requires)}" if found.requires else "")
        )
        run, _ = install.run(image.run(opened)[0])
        declared = needs.Declared(root, _metadata_of(run), have=[*found.requires, *refused])
        if wanted := declared.to_run() + declared.for_tests(_imported_by_tests(run, found)):
            return list(dict.fromkeys(wanted))
        tracker = suites.Tracker("", [], run.log, None)
        orders = SuiteOrders(str(run.installed.copy), timeout=0, ignored=list(found.ignored))
        command = shell(f"{found.command} --collect-only --quiet")
        outcome = suites.supervise(run.launcher, command, run.emulation_of_tests, tracker, orders)
    errors = {name: case.message for name, case in tracker.cases.items() if case.status in BROKEN}
    missing = diagnose.missing_modules([*errors.values(), outcome.tail if outcome.code else ""])
    plugins = declared.plugins_for(outcome.tail) if outcome.code else []
    if wanted := plugins + declared.providing(missing):
        return wanted
    folders = {file.parts[0].removesuffix(".py") for file in run.installed.files}
    if found.command.startswith("pytest") and any(name.partition(".")[0] in folders for name in missing):
        found.command = f"python -m {found.command}"  # which lets the tests import from the source's folder
        return _one_round(job, config, root, found, refused, progress)
    _note_the_collection(found, job.platform_name, tracker, errors, outcome)
    return []


def _note_the_collection(
    found: Findings, platform: str, tracker: suites.Tracker, errors: dict[str, str], outcome: Outcome
) -> None:
    """Files are ignored only for the sake of others that work. A suite that ignored all would hide the cause."""
    found.tests[platform] = sum(case.status == "not-run" for case in tracker.sink)
    if errors and found.tests[platform]:
        for name, message in errors.items():
            found.ignored.setdefault(name.partition("::")[0], f"On {platform}: {wording.first_line(message, 100)}")
    elif outcome.code:
        messages = list(errors.values())
        cause = wording.first_line(messages[0], 200) if messages else failures.last_error(outcome)
        cause = diagnose.lack_of_modules(messages or [outcome.tail]) or cause
        found.problems.append(f"pytest collected no test on {platform}: {cause}")


def _metadata_of(run: InstalledRun) -> list[Requirement]:
    """Return what the built package declares. Its `setup.py` may have computed that."""
    folders = [
        info for each in run.installed.own_folders[1:] for info in each.glob("env/lib/*/site-packages/*.dist-info")
    ]
    return project.parsed([text for info in folders for text in Distribution.at(info).requires or ()])


def _imported_by_tests(run: InstalledRun, found: Findings) -> set[str]:
    names: set[str] = set()
    for file in run.installed.files:
        is_a_test = file.suffix == ".py" and re.search(r"(^|/)(tests?/|test_|conftest)", file.as_posix())
        if is_a_test and not any(file.is_relative_to(each) for each in found.ignored):
            tree = definitions.parse((run.installed.copy / file).read_bytes())
            for node in ast.walk(tree) if tree else ():
                if isinstance(node, ast.Import):
                    names.update(each.name for each in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    names.add(node.module or "")
                elif isinstance(node, ast.Attribute) and node.attr in needs.PLUGINS_BY_MARK:
                    names.update([needs.PLUGINS_BY_MARK[node.attr]] if "mark" in ast.unparse(node.value) else [])
    return {name.partition(".")[0] for name in names}
