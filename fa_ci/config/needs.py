"""Which distribution provides a module that a project's tests import.

Only what the project declares, or what is well known, is ever installed. Any stranger can publish a name.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fa_ci.config import project

_NAMED_OTHERWISE = {"yaml": "pyyaml", "sklearn": "scikit-learn", "PIL": "pillow", "xdist": "pytest-xdist"}
_WELL_KNOWN = {
    *("einops", "expecttest", "hypothesis", "matplotlib", "packaging", "pandas", "parameterized", "psutil", "scipy"),
    *("tabulate", "tqdm", "transformers", *_NAMED_OTHERWISE.values()),
}
_PLUGINS_BY_OPTION = {
    r"-n|--dist|--numprocesses": "pytest-xdist",
    r"--cov": "pytest-cov",
    r"--timeout": "pytest-timeout",
    r"--reruns": "pytest-rerunfailures",
    r"--benchmark": "pytest-benchmark",
    r"--instafail": "pytest-instafail",
}
PLUGINS_BY_MARK = {"flaky": "pytest_rerunfailures", "asyncio": "pytest_asyncio"}
_FOR_TESTS = re.compile(r"test|dev|^ci$")
_EXTRA = re.compile(r"""(?: and )?extra == ["']([^"']+)["'](?: and )?""")


class Declared:
    def __init__(self, root: Path, of_the_build: Sequence[Requirement], have: Iterable[str]) -> None:
        self._have = {canonicalize_name(each.name) for each in project.parsed(list(have))} | {"pytest"}
        self._by_group: dict[str, list[Requirement]] = {"": []}
        for each in of_the_build:
            extra = _EXTRA.search(str(each.marker))
            plain = project.parsed([_EXTRA.sub("", str(each)).rstrip("; ")])
            self._by_group.setdefault(extra[1] if extra else "", []).extend(plain)
        for name, requirements in project.groups(root).items():
            self._by_group.setdefault(name, []).extend(requirements)

    def to_run(self) -> list[str]:
        return self._new(self._by_group[""])

    def for_tests(self, modules: Collection[str]) -> list[str]:
        """Return those of the requirements for tests or for development that these modules come from."""
        groups = [each for name, each in self._by_group.items() if _FOR_TESTS.search(name)]
        return self._new(each for group in groups for each in group if _provides(each, modules))

    def providing(self, modules: Collection[str]) -> list[str]:
        candidates = [
            *(each for group in self._by_group.values() for each in group),
            *map(Requirement, sorted(_WELL_KNOWN)),
        ]
        return self._new(each for each in candidates if _provides(each, modules))

    def plugins_for(self, output: str) -> list[str]:
        """Return the plugins whose options pytest has refused."""
        refused = " ".join(re.findall(r"unrecognized arguments:(.*)", output))
        return self._new(
            Requirement(name) for option, name in _PLUGINS_BY_OPTION.items() if re.search(f" ({option})", refused)
        )

    def _new(self, requirements: Iterable[Requirement]) -> list[str]:
        first_of_each = {canonicalize_name(each.name): each for each in reversed(list(requirements))}
        new = [each for name, each in sorted(first_of_each.items()) if name not in self._have and not each.url]
        return project.beside_the_platform(new)


def _provides(requirement: Requirement, modules: Collection[str]) -> bool:
    return canonicalize_name(requirement.name) in {
        canonicalize_name(_NAMED_OTHERWISE.get(each, each)) for each in modules
    }
