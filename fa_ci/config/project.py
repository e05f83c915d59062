"""What a Python project says about itself in its `pyproject.toml`, or in the files that came before that."""

import ast
import configparser
import json
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from fa_ci.errors import UsageError
from fa_ci.records.survey import TRITON_DISTRIBUTIONS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PLATFORMS_OWN = {"torch", "numpy", *TRITON_DISTRIBUTIONS}


def read_toml(file: Path) -> dict[str, Any]:
    """A file that is not there has no keys."""
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.exists() else {}
    except UnicodeError:
        raise UsageError(f"cannot read {file}: it is not UTF-8, which TOML has to be. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {file}: {error}. Mend it, and try again.") from None


def setting(root: Path, table: str, key: str) -> Any:
    """Return a value of `pyproject.toml`, or None. If the file is broken, pip will say how."""
    try:
        return read_toml(root / "pyproject.toml")[table][key]
    except (UsageError, KeyError, TypeError):
        return None


def requirements(root: Path, table: str, key: str) -> list[str]:
    """Return a list of `pyproject.toml`, without what the platform provides."""
    return beside_the_platform(parsed(setting(root, table, key)))


def beside_the_platform(wanted: Iterable[Requirement]) -> list[str]:
    return [str(each) for each in wanted if canonicalize_name(each.name) not in _PLATFORMS_OWN]


def dependencies(root: Path) -> list[Requirement]:
    """Return what the project needs to run, from the first file that says. None of its code is run."""
    if declared := setting(root, "project", "dependencies"):
        return parsed(declared)
    for read in (_from_setup_py, _from_setup_cfg, _from_requirements_txt):
        with suppress(OSError, ValueError, SyntaxError, KeyError, configparser.Error):
            if found := parsed(read(root)):
                return found
    return []


def extra(root: Path, name: str) -> list[Requirement]:
    extras = setting(root, "project", "optional-dependencies")
    return parsed(extras.get(name)) if isinstance(extras, dict) else []


def groups(root: Path) -> dict[str, list[Requirement]]:
    """Return the optional requirements by the name of their extra, their group or their file."""
    tables = [
        setting(root, "project", "optional-dependencies"),
        read_toml(root / "pyproject.toml").get("dependency-groups"),
    ]
    found = {name: parsed(texts) for table in tables if isinstance(table, dict) for name, texts in table.items()}
    for file in sorted(
        [*root.glob("*requirements*.txt"), *root.glob("requirements/*.txt"), *root.glob("test*/requirements*.txt")]
    ):
        with suppress(OSError, ValueError):
            found[file.relative_to(root).as_posix()] = parsed(_lines_of(file))
    return found


def _from_setup_py(root: Path) -> list[str]:
    for node in ast.walk(ast.parse((root / "setup.py").read_bytes())):
        if isinstance(node, ast.keyword) and node.arg == "install_requires":
            return list(ast.literal_eval(node.value))
    return []


def _from_setup_cfg(root: Path) -> list[str]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(root / "setup.cfg", encoding="utf-8-sig")
    return parser["options"]["install_requires"].splitlines()


def _from_requirements_txt(root: Path) -> list[str]:
    return _lines_of(root / "requirements.txt")


def _lines_of(file: Path) -> list[str]:
    data = file.read_bytes()
    return [re.sub(r"(^|\s)#.*", "", line) for line in data.decode(json.detect_encoding(data)).splitlines()]


def parsed(texts: object) -> list[Requirement]:
    """Pass over what is no requirement, such as one of pip's options."""
    found = []
    for text in texts if isinstance(texts, list) else ():
        with suppress(InvalidRequirement):
            found.append(Requirement(str(text).strip()))
    return found


def is_buildable(root: Path) -> bool:
    declared = setting(root, "project", "name") or setting(root, "build-system", "requires")
    return bool(declared) or (root / "setup.py").exists()
