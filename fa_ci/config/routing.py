"""Which jobs there are, and which runners take them."""

from typing import Literal

from pydantic import Field

from fa_ci.config.fields import Many, Model
from fa_ci.config.platforms import Vendor


class RunnerRule(Model):
    repository: str
    labels: Many[str] = Field(min_length=1)
    vendor: Vendor | None = None
    arch: str | None = None
    role: Literal["run", "build"] = "run"
    engine: Literal["auto", "docker", "host"] = "auto"
    device: Literal["gpu", "emulate"] = "gpu"


class MatrixRow(Model):
    platform: Many[str] = Field(min_length=1)
    package: Many[str] = ()
    arch: Many[str] = ()
    shards: int = Field(default=1, ge=1)
