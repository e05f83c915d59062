"""The base model and the field types that the configuration's sections share."""

import re
from typing import Annotated, Any, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    TypeAdapter,
)

T = TypeVar("T")


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise ValueError(f"expected {expected}, not '{text}'")
        return text

    return AfterValidator(check)


def _requirement(text: str) -> str:
    try:
        Requirement(text)
    except InvalidRequirement:
        raise ValueError(f"expected a pip requirement such as einops or numpy<2, not '{text}'") from None
    return text


def normal_arch(text: str) -> str:
    """Return the usual spelling of an architecture. `9.0`, `90`, `SM90` and `sm_90a` are all `sm_90`."""
    name = text.strip().lower()
    nvidia = re.fullmatch(r"(?:sm[_ -]?)?(\d{1,2})\.?(\d)a?", name)
    return f"sm_{nvidia[1]}{nvidia[2]}" if nvidia else name.partition(":")[0]


def off_or_text(value: Any) -> Any:
    """Take `false` and its like for switching a command off. As a command it would be of no use."""
    return False if isinstance(value, str) and value.lower() in ("false", "no", "off", "skip", "none") else value


def switch_or_text(value: Any) -> Any:
    return True if isinstance(value, str) and value.lower() in ("true", "yes", "on") else off_or_text(value)


Name = Annotated[str, matching(r"\w[\w.+-]*", "a name of letters, digits, '.', '+', '-' and '_'")]
Command = Annotated[str, matching(r".*\S.*", "a command")]
GitRef = Annotated[str, matching(r"[^\s:-][^\s:]*", "a commit, branch or tag")]
GitUrl = Annotated[str, matching(r"[^\s-].*", "a git URL or a folder")]
PipRequirement = Annotated[str, AfterValidator(_requirement)]
VariableName = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]
Variables = dict[VariableName, str]
FlagValue = Annotated[str, matching(r"\S+", "a value with no spaces")]
Seconds = Annotated[float, Field(gt=0, le=30 * 86400)]
Many = Annotated[tuple[T, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


def in_bytes(size: str) -> int:
    """Read a size such as `4g`, `1.5 GB` or `512MiB`. As in Docker, every unit is a power of 1024."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(?:i?b)?|b)?", size.lower())
    if not found:
        raise ValueError(f"expected a size such as 4g, not '{size}'")
    return int(TypeAdapter(ByteSize).validate_python(f"{found[1]}{found[2]}ib" if found[2] else found[1]))


def _size(text: str) -> str:
    in_bytes(text)
    return text


Size = Annotated[str, AfterValidator(_size)]
