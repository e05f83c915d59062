"""Which tests a project's own settings give pytest."""

import configparser
import re
from pathlib import Path

from fa_ci.config import project
from fa_ci.errors import UsageError

_SECTIONS = {"pytest.ini": "pytest", ".pytest.ini": "pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
_CHOOSE_THE_TESTS = ("testpaths", "norecursedirs", "python_files")
_A_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")


def chooses_its_tests(root: Path) -> bool:
    """Say whether plain `pytest` is told what to collect. A folder on its command line would override that."""
    own = project.setting(root, "tool", "pytest") or {}
    tables = [own, own.get("ini_options", {})]
    tables += [project.read_toml(root / name).get("pytest", {}) for name in ("pytest.toml", ".pytest.toml")]
    tables += [_section(root / name, section) for name, section in _SECTIONS.items()]
    options = " ".join(str(table.get("addopts", "")) for table in tables)
    return any(key in table for table in tables for key in _CHOOSE_THE_TESTS) or bool(
        re.search("--ignore|--doctest", options)
    )


def ignored_by_the_makefile(root: Path) -> list[str]:
    """Return what the Makefile's `test` tells pytest to leave out."""
    file = root / "Makefile"
    text = file.read_text("utf-8-sig", "replace").replace("\\\n", " ") if file.is_file() else ""
    recipe = re.search(r"^tests?:.*\n((?:\t.*\n?)+)", text, re.MULTILINE)
    calls = [line for line in recipe[1].splitlines() if "pytest" in line] if recipe else []
    named = re.findall(r"--ignore[= ]\s*([\w./-]+)", calls[0]) if len(calls) == 1 else []
    return [each.rstrip("/") for each in named if (root / each).exists()]


def _section(file: Path, name: str) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(file, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise UsageError(f"cannot read {file}: {' '.join(str(error).split())}") from None
    return dict(parser[name]) if name in parser else {}


def test_folders_beside(folder: str, files: list[Path]) -> list[str]:
    """Return the other folders that hold files which are named like tests."""
    return sorted({str(file.parent) for file in files if _A_TEST_FILE.fullmatch(file.name) and file.parts[0] != folder})
