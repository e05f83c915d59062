"""Keeps messages to a size that a result can hold."""

from fa_ci.records.secrets import Redactor

MESSAGE_LIMIT = 4000


def clip(text: str, limit: int = MESSAGE_LIMIT) -> str:
    """Keep both ends of a long text, because the cause tends to be at one of them."""
    if len(text) <= limit:
        return text
    text = Redactor()(text)  # first, because a secret that has been cut can no longer be recognised
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-limit // 2 :]}"
