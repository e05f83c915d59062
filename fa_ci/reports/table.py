"""A table as plain text cells, for every format to draw in its own way."""

import re
from dataclasses import dataclass

_NUMERIC = re.compile(r"[-+\d.,e%]*( of \d+)?")


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]

    def is_numeric(self, column: int) -> bool:
        return bool(self.rows) and all(_NUMERIC.fullmatch(row[column]) for row in self.rows)
