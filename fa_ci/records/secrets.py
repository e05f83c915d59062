"""Masks secrets. Text comes in through logs and through the worker's records, and both pass through here."""

import os
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

T = TypeVar("T")

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEY|PAT)($|_)", re.I)
_USER_INFO = re.compile(r"://([^/\s@]+)@")
_SHORTEST_SECRET = 8  # masking `1` or `true` would only garble the log
_SHORTEST_PIECE = 12
# The fields of records that hold free text. Ids and paths are left whole, because fa-ci looks things up by them.
_FREE_TEXT = {"message", "error", "fault", "what", "why", "gap", "needs_gpu", "facts"}
_FREE_TEXT |= {"source", "test", "statement", "cause", "part"}


class Redactor:
    """Masks the credentials in URLs, and the values of variables whose names say that they are secret."""

    def __init__(self, *settings: Mapping[str, str]) -> None:
        self._secrets: set[str] = set()
        for each in (os.environ, *settings):
            for name, value in each.items():
                self._learn(name, value)

    def _learn(self, name: str, value: str) -> None:
        found = [info.partition(":")[2] or info for info in _USER_INFO.findall(value)]
        found += map(unquote, list(found))
        if _SECRET_NAME.search(name):
            found += value.splitlines()
        self._secrets |= {secret for secret in found if len(secret) >= _SHORTEST_SECRET}

    def __call__(self, text: str) -> str:
        text = text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair; no file can
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        for secret in self._secrets:
            text = _without_pieces(text, secret)
        return _USER_INFO.sub(lambda match: match[0] if match[1] == "git" else "://***@", text)

    def within(self, record: T) -> T:
        """Mask the free text of a record, and of the records that it holds, in place."""
        fields: dict[str, Any] = vars(record) if is_dataclass(record) else {}
        for name, value in fields.items():
            if name in _FREE_TEXT and value:
                fields[name] = self(value) if isinstance(value, str) else {key: self(value[key]) for key in value}
            else:
                for inner in value if isinstance(value, list) else [value]:
                    self.within(inner)
        return record


def _without_pieces(text: str, secret: str) -> str:
    """Mask the start and the end of a secret that somebody else has cut short, as pytest does with long values."""
    if len(secret) <= _SHORTEST_PIECE:
        return text
    for length in range(len(secret) - 1, _SHORTEST_PIECE - 1, -1):
        if secret[:_SHORTEST_PIECE] not in text and secret[-_SHORTEST_PIECE:] not in text:
            break
        text = text.replace(secret[:length], "***").replace(secret[-length:], "***")
    return text
