"""What a Python project says about itself in its `pyproject.toml`."""

import sys
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fa_ci.records.survey import TRITON_DISTRIBUTIONS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PLATFORMS_OWN = {"torch", "numpy", *TRITON_DISTRIBUTIONS}


def setting(root: Path, table: str, key: str) -> Any:
    """None also if the file is broken: pip will say how."""
    try:
        return tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))[table][key]
    except (OSError, KeyError, TypeError, ValueError):
        return None


def requirements(root: Path, table: str, key: str) -> list[str]:
    """Without those that the platform provides."""
    try:
        wanted = [Requirement(text) for text in setting(root, table, key) or ()]
    except (TypeError, ValueError):
        return []
    return [str(each) for each in wanted if canonicalize_name(each.name) not in _PLATFORMS_OWN]


def is_buildable(root: Path) -> bool:
    declared = setting(root, "project", "name") or setting(root, "build-system", "requires")
    return bool(declared) or (root / "setup.py").exists()
