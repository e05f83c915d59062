"""Finds the caller's variables that can shape a build on the host, so that they become part of its key.

Taking all would rebuild for every new terminal or workflow run. So a variable counts if compilers read it, or if
the build's command or scripts mention its name.
"""

import re
from pathlib import Path

from fa_ci.execution.host_session import inherited
from fa_ci.sources.packages import Tree

_OF_TOOLCHAINS = re.compile(
    r"CC|CXX|CPATH|LIBRARY_PATH|\w*FLAGS(_APPEND)?|CMAKE_\w+|(CUDA|ROCM|HIP)_(HOME|PATH)|CUDACXX|SETUPTOOLS_\w+"
)
_NEVER = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PATH|HOME|TERM|COLUMNS|LINES|HOSTNAME|TMPDIR|MAX_JOBS|MAKEFLAGS|MFLAGS|MAKELEVEL"
    r"|(GITHUB|RUNNER|ACTIONS|SSH|SLURM|XDG|FA_CI|PYTEST)_\w+|\w+_VISIBLE_DEVICES|\w*TOKEN"
)
_SCRIPTS = re.compile(r"(?!test_).*\.(py|sh|cmake|toml|cfg|mk|in)|CMakeLists\.txt|Makefile|meson\.build")


def of(tree: Tree, command: str) -> dict[str, str]:
    variables = {name: value for name, value in inherited().items() if not _NEVER.fullmatch(name)}
    used = {name for name in variables if _OF_TOOLCHAINS.fullmatch(name)} | _mentioned(command, set(variables))
    for path in tree.files:
        if _is_a_script(path) and (tree.root / path).is_file():
            used |= _mentioned((tree.root / path).read_text("latin-1"), variables.keys() - used)
    return {name: variables[name] for name in sorted(used)}


def _is_a_script(path: Path) -> bool:
    return bool(_SCRIPTS.fullmatch(path.name)) and not path.parts[0].startswith(".")


def _mentioned(text: str, names: set[str]) -> set[str]:
    return {name for name in names if name in text and re.search(rf"\b{re.escape(name)}\b", text)}
