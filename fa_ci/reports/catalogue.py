"""The configuration as tables, for `fa-ci list`."""

from collections.abc import Callable

from fa_ci.config.model import Config
from fa_ci.reports.table import Table


def table(config: Config, section: str, redact: Callable[[str], str]) -> Table:
    makers = {
        "platforms": _platforms,
        "packages": _packages,
        "targets": _targets,
        "runners": _runners,
        "matrices": _matrices,
        "grids": _grids,
    }
    columns, rows = makers[section](config)
    return Table(section.capitalize(), columns, [list(map(redact, row)) for row in rows])


def _platforms(config: Config) -> tuple[list[str], list[list[str]]]:
    rows = []
    for name, each in config.platforms.items():
        pin = each.triton
        triton = "as installed" if pin.is_images_own and each.vendor == "native" else str(pin)
        if pin.stand_in:
            triton += f" (stand-in {pin.stand_in})"
        rows.append([name, " ".join(each.archs), triton, each.image or "none"])
    return ["name", "architectures", "Triton", "image"], rows


def _packages(config: Config) -> tuple[list[str], list[list[str]]]:
    rows = [[name, each.description or str(each.source)] for name, each in config.packages.items()]
    return ["name", "what it is"], rows


def _targets(config: Config) -> tuple[list[str], list[list[str]]]:
    rows = [
        [
            name,
            f"{each.shared_bytes:,}",
            f"{each.first_triton} to {each.last_triton}" if each.last_triton else f"from {each.first_triton}",
            " ".join(each.products),
        ]
        for name, each in config.targets.items()
    ]
    return ["name", "shared bytes", "Triton", "products"], rows


def _runners(config: Config) -> tuple[list[str], list[list[str]]]:
    rows = [
        [
            rule.repository,
            " ".join(filter(None, [rule.vendor, rule.arch])) or "any",
            "builds" if rule.role == "build" else f"{rule.device}{', forks too' if rule.forks else ''}",
            ", ".join(rule.labels),
        ]
        for rule in config.runners
    ]
    return ["repository", "for", "takes", "labels"], rows


def _matrices(config: Config) -> tuple[list[str], list[list[str]]]:
    rows = [
        [
            name,
            row.repository or "any",
            " ".join([*row.platform, *row.arch]),
            " ".join(row.package or config.own_packages()),
            str(row.shards),
        ]
        for name, each in config.matrices.items()
        for row in each
    ]
    return ["name", "repository", "platforms", "packages", "shards"], rows


def _grids(config: Config) -> tuple[list[str], list[list[str]]]:
    found = {name: [problem for row in rows for problem in row.problems()] for name, rows in config.grids.items()}
    rows = [[name, f"{len(each):,}", " ".join(dict.fromkeys(p.variant for p in each))] for name, each in found.items()]
    return ["name", "cases", "variants"], rows
