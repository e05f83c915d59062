"""`fa-ci report`: gathers the results of many jobs into one overview, and keeps it as a folder."""

import shutil
import tempfile
import webbrowser
from collections.abc import Sequence
from pathlib import Path

from fa_ci.analysis.merge import merge
from fa_ci.errors import FaCiError, UsageError
from fa_ci.github import api, comments
from fa_ci.planning.expected import with_missing
from fa_ci.planning.plan_file import BASELINE, Plan
from fa_ci.records.history import FILE as HISTORY
from fa_ci.reports import markdown
from fa_ci.reports.overview import Overview
from fa_ci.store import earlier_runs, history, result_folder
from fa_ci.store.cache import Cache
from fa_ci.store.merged_folder import RUNS


def gather(paths: Sequence[Path], plan: Plan | None, out: Path | None) -> Overview:
    """Load and merge the results. With a plan, a folder that is absent only means that its jobs are missing."""
    earlier = (out / RUNS).resolve() if out else None
    files = [file for file in earlier_runs.files(paths) if not (earlier and file.is_relative_to(earlier))]
    if plan:
        return Overview(with_missing(plan, merge([result_folder.load(file) for file in files])), plan.remarks)
    for path in paths:
        if not any(file.is_relative_to(path.resolve()) for file in files):
            raise UsageError(f"there is no {result_folder.RESULT} in {path}. Name a folder that fa-ci wrote.")
    return Overview(earlier_runs.runs(files))


def add_to_history(overview: Overview, file: Path | None, plan_path: Path | None, out: Path | None) -> None:
    """Add the runs to the history.

    In a workflow, the history comes with the baseline and goes on with the merged results.
    """
    if file is None and plan_path and out:
        home = plan_path if plan_path.is_dir() else plan_path.parent
        file, inherited = out / HISTORY, home / BASELINE / HISTORY
        if inherited.is_file() and not file.exists():
            shutil.copy(inherited, file)
    if file:
        history.add(overview.results, file)


def show(overview: Overview, out: Path | None) -> str:
    """Open the report in a browser, and say what was done."""
    if out is None:
        out = Path(tempfile.mkdtemp(prefix="report-", dir=Cache().folder("results")))
        result_folder.render(overview, out)
    address = (out / "report.html").resolve().as_uri()
    return f"Opened {address}" if webbrowser.open(address) else f"No browser was found. Open {address}"


def comment(overview: Overview, plan: Plan) -> str:
    """Comment on the pull request, and say what was done. A fork's token cannot write, and that changes no verdict."""
    token = api.token()
    if plan.pull_request is None:
        return ""
    if not token:
        return "No comment was made: GITHUB_TOKEN is not set."
    try:
        return comments.keep_up_to_date(api.Api(token), plan, markdown.parts(overview, brief=True))
    except FaCiError as error:
        return f"No comment was made: {error}"
