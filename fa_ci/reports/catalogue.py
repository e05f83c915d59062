"""The configuration as tables, for `fa-ci list`."""

from collections.abc import Callable

from fa_ci.config.model import Config
from fa_ci.reports.tables import Table


def table(config: Config, section: str, redact: Callable[[str], str]) -> Table:
    columns, rows = {"platforms": _platforms, "packages": _packages, "targets": _targets}[section](config)
    return Table(section.capitalize(), columns, [list(map(redact, row)) for row in rows])


def _platforms(config: Config) -> tuple[list[str], list[list[str]]]:
    rows = []
    for name, each in config.platforms.items():
        pin = each.triton
        triton = "as installed" if pin.is_images_own and each.vendor == "native" else str(pin)
        triton += f" (stand-in {pin.stand_in})" * bool(pin.stand_in)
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
