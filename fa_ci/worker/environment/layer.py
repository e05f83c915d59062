"""Makes a virtual environment that also sees all that the Python running this script sees.

    python layer.py FOLDER [FIRST...]

FIRST are folders that shadow the packages below.
"""

import importlib.metadata
import importlib.util
import os
import re
import shlex
import site
import sys
import sysconfig
import venv
from pathlib import Path

# Puts the worker on the path even where a command sets PYTHONPATH for itself.
HOOK = (
    'import os, sys; _ = os.environ.get("FA_CI_WORKER"); '
    '_ and (_ in sys.path or sys.path.insert(0, _), __import__("fa_ci.worker.boot"))'
)
TRITON_REQUIREMENT = re.compile(r"^Requires-Dist: *(pytorch[-_]|amd[-_])?triton([-_]rocm)?(?![\w.-]).*\n", re.M | re.I)


def main(folder: Path, first: list[str]) -> None:
    venv.EnvBuilder(symlinks=True, with_pip=importlib.util.find_spec("pip") is None).create(folder)
    packages = folder / "lib" / f"python{sysconfig.get_python_version()}" / "site-packages"
    below = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        below.insert(0, site.getusersitepackages())
    below += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    shown = [*first, *shim_torch(folder), *filter(os.path.isdir, below)]
    # FIRST may not exist yet. `addsitedir` puts it on the path all the same, and follows lower layers' own links.
    # pip isolates a build by reading this file again with no `known_paths`, and removing all that it then adds.
    lines = [f"import site; site.addsitedir({path!a}, locals().get('known_paths'))" for path in shown]
    (packages / "_fa_ci.pth").write_text("\n".join([*lines, HOOK]) + "\n")
    for entry in importlib.metadata.entry_points(group="console_scripts"):
        write_script(folder / "bin" / entry.name, entry.module, entry.attr)


def shim_torch(folder: Path) -> list[str]:
    """Show pip a torch that asks for no Triton. Else whatever depends on torch would undo the pin."""
    try:
        torch = importlib.metadata.distribution("torch")
    except importlib.metadata.PackageNotFoundError:
        return []
    metadata, removed = TRITON_REQUIREMENT.subn("", torch.read_text("METADATA") or "")
    if not removed:
        return []
    info = folder / "fa-ci-shims" / f"torch-{torch.version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(metadata, encoding="utf-8")
    (info / "entry_points.txt").write_text(torch.read_text("entry_points.txt") or "", encoding="utf-8")
    return [str(info.parent)]


def write_script(script: Path, module: str, function: str | None) -> None:
    """Give this layer its own copy of a command.

    A lower layer's `pytest` or `pip` would start the lower layer's Python.
    """
    if script.exists() or not function:
        return
    # To sh, the second line runs Python on this file; to Python it is a string. A shebang cannot hold spaces.
    script.write_text(
        f"#!/bin/sh\n'''exec' {shlex.quote(str(script.with_name('python')))} \"$0\" \"$@\"\n' '''\n"
        f"import sys\nfrom {module} import {function.partition('.')[0]}\n"
        f"if __name__ == '__main__':\n    sys.exit({function}())\n",
        encoding="utf-8",
    )
    script.chmod(0o755)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
