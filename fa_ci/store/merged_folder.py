"""The folder that `fa-ci report --out` leaves: the merged runs, and the reports on all of them."""

import re
import shutil
from pathlib import Path

from fa_ci.errors import UsageError
from fa_ci.reports import wording
from fa_ci.reports.overview import Overview
from fa_ci.store import result_folder

RUNS = "runs"
MARK = ".fa-ci"


def forget(out: Path) -> None:
    """Remove an earlier report, so that it cannot pass for one that then fails."""
    if (out / RUNS / MARK).exists():
        for name in result_folder.RENDERERS:
            (out / name).unlink(missing_ok=True)
        make_room(out)


def make_room(out: Path) -> None:
    in_the_way = [name for name in (RUNS, result_folder.RESULT, *result_folder.RENDERERS) if (out / name).exists()]
    if in_the_way and not (out / RUNS / MARK).exists():
        raise UsageError(f"{out} holds a {in_the_way[0]} that no report made. Choose another folder for --out.")
    shutil.rmtree(out / RUNS, ignore_errors=True)
    (out / RUNS).mkdir(parents=True)
    (out / RUNS / MARK).touch()


def keep(overview: Overview, out: Path) -> None:
    """Write the folder. It serves as a baseline, and can be reported again."""
    width = len(str(len(overview.results)))
    for number, result in enumerate(overview.results, 1):
        name = re.sub(r"[^\w.]+", "-", f"{number:0{width}}-{wording.title(result)}")[:100].strip("-.")
        (out / RUNS / name).mkdir()
        result_folder.ResultFolder(out / RUNS / name).save(result)
    result_folder.render(overview, out)
