"""Masks secrets, on the host and in the worker alike."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEY|PAT)($|_)", re.I)
_USER_INFO = re.compile(r"://([^/\s@]+)@")
_SHORTEST_SECRET = 8  # masking `1` or `true` would only garble the log
_SHORTEST_PIECE = 12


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


def _without_pieces(text: str, secret: str) -> str:
    """Mask the start and the end of a secret that somebody else has cut short, as pytest does with long values."""
    if len(secret) <= _SHORTEST_PIECE:
        return text
    for length in range(len(secret) - 1, _SHORTEST_PIECE - 1, -1):
        if secret[:_SHORTEST_PIECE] not in text and secret[-_SHORTEST_PIECE:] not in text:
            break
        text = text.replace(secret[:length], "***").replace(secret[-length:], "***")
    return text
