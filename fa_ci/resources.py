"""Finds the folders that ship with fa-ci."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def bundled(name: str) -> Path:
    """Find a folder such as `matrices`. In a wheel it is inside the package, and in a checkout beside it."""
    installed = PACKAGE / "bundled" / name
    return installed if installed.is_dir() else PACKAGE.parent / name
