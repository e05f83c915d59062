"""Reads the debug information of LLVM IR."""

import re
from collections.abc import Iterator


class Locations:
    """The lines of source behind the numbers of debug locations."""

    def __init__(self, text: str) -> None:
        self._nodes = {int(number): node for number, node in re.findall(r"^!(\d+) = (.*)", text, re.MULTILINE)}

    def lines_of(self, number: int) -> Iterator[tuple[str, int]]:
        """Give a file and a line, and then those of each call that it was inlined at."""
        while number in self._nodes:
            scope = self._field(number, "scope")
            file = self._nodes.get(self._field(scope, "file"), "")
            if path := re.search(r'filename: "([^"]*)", directory: "([^"]*)"', file):
                yield _unescaped(f"{path[2]}/{path[1]}"), self._field(number, "line")
            number = self._field(number, "inlinedAt")

    def _field(self, number: int, name: str) -> int:
        found = re.search(rf"\b{name}: !?(\d+)", self._nodes.get(number, ""))
        return int(found[1]) if found else -1


def _unescaped(text: str) -> str:
    return re.sub(rb"\\([0-9A-F]{2})", lambda found: bytes.fromhex(found[1].decode()), text.encode()).decode()
