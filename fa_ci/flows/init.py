"""`fa-ci init`: a first `fa-ci.yaml` and a workflow, from what the project's folder shows."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from fa_ci.config import project, pytest_settings
from fa_ci.config.load import load
from fa_ci.errors import FaCiError, UsageError
from fa_ci.flows import collecting
from fa_ci.flows.collecting import Findings
from fa_ci.github import caller
from fa_ci.github.caller import Origin
from fa_ci.planning import suiting
from fa_ci.planning.suiting import Choice
from fa_ci.reports import phrases
from fa_ci.reports.progress import Progress
from fa_ci.sources import git, trees

_NOT_THE_PACKAGE = re.compile(r"tests?(_.*)?|.*_test|bench.*|docs?|examples?|scripts?|setup|conftest|noxfile")

_TEMPLATE = """\
# Laid over fa-ci's bundled platforms and packages, which `fa-ci list` shows.
version: 1
packages:
  {name}:
    source: {source}
    requires: {requires}  # beside torch, Triton, numpy and pytest
    {module}
    # api: flash-attn  # or flash-attn-3, flash-attn-4, sdpa or an adapter's file: turns on the built-in checks
    # env: {{MY_BACKEND: TRUE}}
    compile: tests  # or commands: compiles the Triton kernels that they launch, for each architecture
    known_failures: known-failures.yaml  # `fa-ci accept` writes it
    budget: 5m  # for compiling and testing. What has changed goes first
    explore: true  # also runs the tests on inputs that they do not list
    tests:
      unit:
        run: {tests}{ignored}
    # benches:
    #   kernels: {{run: python bench.py, parser: triton}}

{platforms}# With no rule, GitHub's own runners emulate every job.
# runners:
#   - {{repository: OWNER/NAME, vendor: rocm, labels: [self-hosted, rocm]}}
"""


def set_up(config_file: Path, origin_text: str | None, progress: Progress | None) -> list[str]:
    """Write the files that are not there yet, and say what was done. With no `progress`, no test is collected."""
    origin = Origin.parse(origin_text) if origin_text else Origin.of_this_install()
    here = Path.cwd()
    root = Path(git.ask(here, "rev-parse", "--show-toplevel") or here)
    project.read_toml(config_file.resolve().parent / "pyproject.toml")  # all that follows would pass over a broken one
    choices = _choose_platforms(config_file.resolve().parent)
    folder = config_file.resolve().parent
    ignored = dict.fromkeys(pytest_settings.ignored_by_the_makefile(folder), "The Makefile's `test` leaves it out")
    found = Findings(
        f"pytest {_folder_of_tests(folder)}".strip(), project.beside_the_platform(project.dependencies(folder)), ignored
    )
    files = {config_file: starter(folder, choices, found)}
    if origin and not (root / caller.WORKFLOWS / caller.CALLER).exists():
        remote_head = git.ask(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD") or ""
        branch = remote_head.removeprefix("origin/") or git.ask(root, "symbolic-ref", "--short", "HEAD") or "main"
        named = Path(os.path.relpath(config_file.resolve(), root))
        workflows = caller.files(origin, branch, None if named == Path("fa-ci.yaml") else named)
        files |= {Path(os.path.relpath(root / name, here)): text for name, text in workflows.items()}
    new = {file: text for file, text in files.items() if not os.path.lexists(file)}
    if not new:
        advice = "Move it away to get a new one." if origin else "For a workflow, pass --from URL@REF."
        raise UsageError(f"{config_file} exists already, and is left as it is. {advice}")
    for file, text in new.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    lines = [f"Wrote {file}." if file in new else f"Kept {file} as it is." for file in files]
    if origin is None:
        lines.append("No workflow was written, since this fa-ci did not come from git. Pass --from URL@REF.")
    elif origin.url.startswith("file:") and len(files) > 1:
        lines.append(f"The workflow installs fa-ci from {origin.url}, which only this machine has. See --from.")
    lines += [choice.warning for choice in choices if choice.warning]
    if config_file in new and progress:
        lines += _collect(config_file, choices, found, progress)
    lines += _tests_left_out(folder) if config_file in new else []
    return [*lines, f"Look it over, then try: fa-ci run --platform {choices[0].platforms[0]}"]


def _collect(config_file: Path, choices: Sequence[Choice], found: Findings, progress: Progress) -> list[str]:
    """Complete the configuration with what collecting the tests shows. If that cannot be done, it stays as it is."""
    config, folder, lines = load(config_file), config_file.resolve().parent, []
    for platform in (choice.platforms[0] for choice in choices):
        try:
            collecting.collect(config, platform, folder, found, progress)
        except FaCiError as error:
            lines.append(f"The tests were not collected for {platform}, so `requires` may be incomplete: {error}")
    config_file.write_text(starter(folder, choices, found), encoding="utf-8")
    lines += [
        f"Collected {phrases.plural(count, 'test')} for {platform}." for platform, count in found.tests.items() if count
    ]
    if found.ignored:
        lines.append(f"The suite ignores {phrases.some(list(found.ignored))}. {config_file} says why.")
    return lines + found.problems


def _choose_platforms(root: Path) -> list[Choice]:
    """Return a choice for each vendor, with one that meets all requirements first."""
    bundled, needed = load().platforms, project.dependencies(root)
    choices = [suiting.choose(bundled, vendor, needed + project.extra(root, vendor)) for vendor in ("rocm", "cuda")]
    return sorted(choices, key=lambda choice: bool(choice.warning))


def _platforms(choices: Sequence[Choice]) -> str:
    pins = [f"  {choice.platforms[0]}: {{triton: {choice.triton}}}" for choice in choices if choice.triton]
    newest = ", ".join(choice.platforms[0] for choice in choices)
    every = ", ".join(name for choice in choices for name in choice.platforms)
    lines = ["# The project asks for a Triton that no bundled platform has.", "platforms:", *pins, ""] if pins else []
    lines += [
        "# The platforms whose Triton and torch meet the project's requirements. Pull requests get the newest.",
        "matrices:",
        f"  pr: [{{platform: [{newest}]}}]",
        f"  nightly: [{{platform: [{every}], tier: full, budget: 5h, timeout_minutes: 360}}]",
    ]
    return "\n".join(lines) + "\n\n"


def starter(root: Path, choices: Sequence[Choice], found: Findings) -> str:
    ignored = [f"\n          - {json.dumps(path)}  # {' '.join(why.split())}" for path, why in found.ignored.items()]
    name = re.sub(r"[^\w.+-]+", "-", str(project.setting(root, "project", "name") or root.name)).strip(".+-")
    module = _module(root, name.replace("-", "_"))
    return _TEMPLATE.format(
        name=name or "my-attention",
        source=_source(root),
        requires=json.dumps(found.requires),
        ignored="\n        ignore:" + "".join(ignored) if ignored else "",
        platforms=_platforms(choices),
        module=f"module: {module}" if module else "# module: my_attention  # the name to import",
        tests=found.command,
    )


def _folder_of_tests(root: Path) -> str:
    """Return none where pytest is to find the tests by itself."""
    found = next((folder for folder in ("tests", "test") if (root / folder).is_dir()), "")
    return "" if pytest_settings.chooses_its_tests(root) else found


def _tests_left_out(root: Path) -> list[str]:
    folder = _folder_of_tests(root)
    others = pytest_settings.test_folders_beside(folder, trees.source_files(root)) if folder else []
    return (
        [f"The suite runs {folder}/ alone. Add those that it should have too: {phrases.some(others)}."]
        if others
        else []
    )


def _source(root: Path) -> str:
    submodules = ", submodules: true" if (root / ".gitmodules").exists() else ""
    if project.is_buildable(root):
        return f"{{folder: .{submodules}}}" if submodules else "."
    return f"{{path: .{submodules}}}  # imported with no build"


def _module(root: Path, likely: str) -> str | None:
    places = [root / "src", root] if project.is_buildable(root) else [root]
    packages = [init.parent.name for place in places for init in sorted(place.glob("*/__init__.py"))]
    modules = [file.stem for place in places for file in sorted(place.glob("*.py"))]
    names = [name for name in packages + modules if name.isidentifier() and not _NOT_THE_PACKAGE.fullmatch(name)]
    return likely if likely in names else next(iter(names), None)
