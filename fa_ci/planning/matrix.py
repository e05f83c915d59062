"""From a matrix's rows to the requests that they stand for."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from fa_ci.config import routing
from fa_ci.config.model import Config, look_up
from fa_ci.config.routing import Exclusion, MatrixRow
from fa_ci.errors import UsageError, suggest
from fa_ci.request import Request

MAX_COMBINATIONS = 10_000  # of one row, before its excludes


@dataclass(frozen=True)
class Entry:
    """A job before it is sharded and routed."""

    request: Request
    row: MatrixRow


def rows_for(config: Config, matrix: str, repository: str, inputs: Mapping[str, str]) -> list[MatrixRow]:
    """Return the matrix's rows for this repository, with `inputs` laid over them."""
    rows = look_up("matrix", matrix, config.matrices)
    own = [row for row in rows if row.repository and routing.names(row.repository, repository)]
    chosen = own or [row for row in rows if not row.repository]
    if platforms := _listed(inputs.get("platform")):
        chosen = [each for name in platforms for each in on_platform(config, chosen, name)]
    if packages := _listed(inputs.get("package")):
        chosen = [row.model_copy(update={"package": packages}) for row in chosen]
    if inputs.get("tier", "quick") not in ("quick", "full"):
        raise UsageError(f"unknown tier '{inputs['tier']}'. {suggest(inputs['tier'], ['quick', 'full'])}")
    given = {"tier": inputs.get("tier"), "triton": _listed(inputs.get("triton"))}
    return [row.model_copy(update={key: value for key, value in given.items() if value}) for row in chosen]


def _listed(text: str | None) -> tuple[str, ...]:
    return tuple((text or "").replace(",", " ").split())


def on_platform(config: Config, rows: Sequence[MatrixRow], name: str) -> list[MatrixRow]:
    """Return the rows for one platform. A platform that no row has gets the settings of the first."""
    config.platform(name)
    having = [row for row in rows if name in row.platform]
    borrowed = [row.model_copy(update={"arch": (), "exclude": ()}) for row in rows[:1]]
    return [row.model_copy(update={"platform": (name,)}) for row in having or borrowed]


def expand(config: Config, rows: Sequence[MatrixRow]) -> Iterator[Entry]:
    for row in rows:
        choices = _flag_choices(config, row)
        arch_names, tritons = row.arch or (None,), row.triton or (None,)
        count = (
            len(row.platform)
            * len(arch_names)
            * len(tritons)
            * sum(math.prod(map(len, each)) for each in choices.values())
        )
        if count > MAX_COMBINATIONS:
            raise UsageError(f"a row of the matrix has {count:,} combinations. The limit is {MAX_COMBINATIONS:,}.")
        builds = [(package, flags) for package, each in choices.items() for flags in itertools.product(*each)]
        for platform, (package, flags), arch, triton in itertools.product(row.platform, builds, arch_names, tritons):
            archs = (config.target(arch),) if arch else ()
            vendor = config.platform(platform).vendor
            named = tuple(target.arch for target in archs)
            request = Request(platform, package=package, archs=named, triton=triton, flags=flags, **row.options)
            # A row can list both vendors, and each platform takes its own architectures.
            suits = all(vendor in (target.vendor, "native") for target in archs)
            if suits and not any(_excludes(config, each, request) for each in row.exclude):
                yield Entry(request, row)


def _flag_choices(config: Config, row: MatrixRow) -> dict[str, list[list[str]]]:
    """Return by package, the settings that each of its flags takes."""
    packages = {name: config.package(name).flags for name in row.package or config.own_packages()}
    declared = {name: flag for flags in packages.values() for name, flag in flags.items()}
    for name in [*row.flags, *(name for each in row.exclude for name in each.flags)] if declared else ():
        look_up("flag", name, declared)
    return {
        package: [[f"{name}={value}" for value in row.flags.get(name, flag.values)] for name, flag in flags.items()]
        for package, flags in packages.items()
    }


def _excludes(config: Config, exclusion: Exclusion, request: Request) -> bool:
    keys: list[tuple[Sequence[str], Sequence[str | None]]] = [
        (exclusion.platform, [request.platform]),
        (exclusion.package, [request.package]),
        ([config.target(name).arch for name in exclusion.arch], request.archs),
        (exclusion.triton, [request.triton]),
        *(([f"{name}={value}" for value in values], request.flags) for name, values in exclusion.flags.items()),
    ]
    named = [not set(wanted).isdisjoint(actual) for wanted, actual in keys if wanted]
    return bool(named) and all(named)


def selected_by(config: Config, rows: Sequence[MatrixRow], word: str) -> list[Entry]:
    """Return what `ciflow/WORD` asks for: all, a vendor, a platform, or an architecture or product."""
    if platform := next((name for name in config.platforms if name.lower() == word), None):
        return list(expand(config, on_platform(config, rows, platform)))
    entries = list(expand(config, rows))
    with suppress(UsageError):
        arch = config.target(word).arch
        return [
            replace(each, request=replace(each.request, archs=(arch,)))
            for each in entries
            if any(config.target(name).arch == arch for name in _archs(config, each.request))
        ]
    return [each for each in entries if word in ("all", config.platform(each.request.platform).vendor)]


def _archs(config: Config, request: Request) -> Sequence[str]:
    return request.archs or config.platform(request.platform).archs
