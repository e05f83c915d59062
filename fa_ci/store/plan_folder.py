"""The folder of a plan: `plan.json`, and beside it the baseline and what the build jobs made."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

from fa_ci.errors import UsageError
from fa_ci.planning import plan_file
from fa_ci.planning.plan_file import Plan
from fa_ci.store import files


def clear(out: Path) -> None:
    """Make room for a plan, where only an earlier one is in the way."""
    if (out / plan_file.FILE).exists() or (out / plan_file.BASELINE).exists():
        try:
            load(out)
        except UsageError:
            raise UsageError(f"{out} holds files that are not fa-ci's plan. Choose another folder for --out.") from None
        shutil.rmtree(out / plan_file.BASELINE, ignore_errors=True)
    out.mkdir(parents=True, exist_ok=True)


def as_json(plan: Plan) -> str:
    return json.dumps(asdict(plan), indent=1) + "\n"


def load(path: Path) -> Plan:
    return files.read(path / plan_file.FILE if path.is_dir() else path, Plan, plan_file.FORMAT)


def save(plan: Plan, out: Path) -> None:
    files.write(out / plan_file.FILE, as_json(plan))
