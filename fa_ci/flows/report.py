"""Gathers the results of many jobs into one overview, and keeps it as a folder."""

import re
import shutil
import tempfile
import webbrowser
from collections.abc import Sequence
from pathlib import Path

from fa_ci.analysis.merge import merge
from fa_ci.engines.cache import Cache
from fa_ci.errors import FaCiError, UsageError
from fa_ci.flows import history, stored
from fa_ci.github import api, comments
from fa_ci.planning.expected import with_missing
from fa_ci.planning.plans import BASELINE, Plan
from fa_ci.records.history import FILE as HISTORY
from fa_ci.reports import folder, markdown, wording
from fa_ci.reports.overview import Overview

RUNS = "runs"
_MARK = ".fa-ci"


def gather(paths: Sequence[Path], plan: Plan | None, out: Path | None) -> Overview:
    """With a plan, a folder that is absent only means that its jobs are missing."""
    earlier = (out / RUNS).resolve() if out else None
    files = [file for file in stored.files(paths) if not (earlier and file.is_relative_to(earlier))]
    if plan:
        return Overview(with_missing(plan, merge([folder.load(file) for file in files])), plan.remarks)
    for path in paths:
        if not any(file.is_relative_to(path.resolve()) for file in files):
            raise UsageError(f"there is no {folder.RESULT} in {path}. Name a folder that fa-ci wrote.")
    return Overview(stored.runs(files))


def make_room(out: Path) -> None:
    in_the_way = [name for name in (RUNS, folder.RESULT, *folder.RENDERERS) if (out / name).exists()]
    if in_the_way and not (out / RUNS / _MARK).exists():
        raise UsageError(f"{out} holds a {in_the_way[0]} that no report made. Choose another folder for --out.")
    shutil.rmtree(out / RUNS, ignore_errors=True)
    (out / RUNS).mkdir(parents=True)
    (out / RUNS / _MARK).touch()


def add_to_history(overview: Overview, file: Path | None, plan_path: Path | None, out: Path | None) -> None:
    """In a workflow, the history comes with the baseline and goes on with the merged results."""
    if file is None and plan_path and out:
        file, inherited = out / HISTORY, plan_path / BASELINE / HISTORY
        if inherited.is_file() and not file.exists():
            shutil.copy(inherited, file)
    if file:
        history.add(overview.results, file)


def show(overview: Overview, out: Path | None) -> str:
    """What was done."""
    if out is None:
        out = Path(tempfile.mkdtemp(prefix="report-", dir=Cache().folder("results")))
        folder.render(overview, out)
    address = (out / "report.html").resolve().as_uri()
    return f"Opened {address}" if webbrowser.open(address) else f"No browser was found. Open {address}"


def keep(overview: Overview, out: Path) -> None:
    """The folder serves as a baseline, and can be reported again."""
    width = len(str(len(overview.results)))
    for number, result in enumerate(overview.results, 1):
        name = re.sub(r"[^\w.]+", "-", f"{number:0{width}}-{wording.title(result)}")[:100].strip("-.")
        (out / RUNS / name).mkdir()
        folder.ResultFolder(out / RUNS / name).save(result)
    folder.render(overview, out)


def comment(overview: Overview, plan: Plan) -> str:
    """What was done. A fork's token cannot write, and that changes no verdict."""
    token = api.token()
    if plan.pull_request is None:
        return ""
    if not token:
        return "No comment was made: GITHUB_TOKEN is not set."
    try:
        return comments.keep_up_to_date(api.Api(token), plan, markdown.parts(overview, brief=True))
    except FaCiError as error:
        return f"No comment was made: {error}"
