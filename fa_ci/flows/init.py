"""A first `fa-ci.yaml`, from what the project's folder shows."""

import json
import re
from pathlib import Path

from fa_ci.config import project
from fa_ci.errors import UsageError

_NOT_THE_PACKAGE = re.compile(r"tests?(_.*)?|.*_test|bench.*|docs?|examples?|scripts?|setup|conftest|noxfile")

_TEMPLATE = """\
# Laid over fa-ci's bundled platforms and packages, which `fa-ci list` shows.
version: 1
packages:
  {name}:
    source: {source}
    requires: {requires}  # beside torch, Triton, numpy and pytest
    {module}
    # api: flash-attn  # or sdpa: turns on the built-in checks of that interface
    # env: {{MY_BACKEND: TRUE}}
    # compile: tests  # or commands: compiles the Triton kernels that they launch, for each architecture
    tests:
      unit:
        run: {tests}
        # emulate: {tests} -k small  # a smaller selection, for runs with no GPU
    # benches:
    #   kernels: {{run: python bench.py, parser: triton}}
"""


def write_config(file: Path) -> None:
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(starter(file.resolve().parent))
    except FileExistsError:
        raise UsageError(f"{file} exists already, and is left as it is. Move it away to get a new one.") from None


def starter(root: Path) -> str:
    name = re.sub(r"[^\w.+-]+", "-", str(project.setting(root, "project", "name") or root.name)).strip(".+-")
    module = _module(root, name.replace("-", "_"))
    return _TEMPLATE.format(
        name=name or "my-attention",
        source="." if project.is_buildable(root) else "{path: .}  # imported with no build",
        requires=json.dumps(project.requirements(root, "project", "dependencies")),
        module=f"module: {module}" if module else "# module: my_attention  # the name to import",
        tests=next((f"pytest {folder}" for folder in ("tests", "test") if (root / folder).is_dir()), "pytest"),
    )


def _module(root: Path, likely: str) -> str | None:
    places = [root / "src", root] if project.is_buildable(root) else [root]
    packages = [init.parent.name for place in places for init in sorted(place.glob("*/__init__.py"))]
    modules = [file.stem for place in places for file in sorted(place.glob("*.py"))]
    names = [name for name in packages + modules if name.isidentifier() and not _NOT_THE_PACKAGE.fullmatch(name)]
    return likely if likely in names else next(iter(names), None)
