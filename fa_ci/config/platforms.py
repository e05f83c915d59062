"""Where a package is checked: vendor, architectures, base image, Triton pin and container options."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from fa_ci.config.fields import GitRef, GitUrl, Many, Model, PipRequirement, Size, Variables, matching
from fa_ci.records.targets import Ability, InstructionSet

TRITON_REPOSITORY = "https://github.com/triton-lang/triton"
_RELEASE = re.compile(r"v?(\d+\.\d+)(\.\d+)?((?:\.?(?:a|b|rc|post|dev)\d+)*(?:\+[\w.]+)?)")

Vendor = Literal["rocm", "cuda", "cpu", "native"]
Version = Annotated[str, matching(r"\d+\.\d+(\.\d+)?", "a version such as 7.2")]


def _release(text: str) -> str:
    match = _RELEASE.fullmatch(text)
    if not match:
        raise ValueError(f"expected a Triton release such as 3.2.0, not '{text}'")
    if int(match[1].partition(".")[0]) < 3:
        raise ValueError(f"Triton {text} is too old: fa-ci needs 3.0 or later")
    return f"{match[1]}{match[2] or '.0'}{match[3]}"


class TritonPin(Model):
    """A release, a commit, or whatever the image holds (`release: image`)."""

    release: Annotated[str, AfterValidator(lambda text: text if text == "image" else _release(text))] | None = None
    commit: GitRef | None = None
    repository: GitUrl = TRITON_REPOSITORY
    stand_in: Annotated[str, AfterValidator(_release)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return {"release" if value == "image" or _RELEASE.fullmatch(value) else "commit": value}

    @model_validator(mode="after")
    def _one_kind(self) -> "TritonPin":
        if (self.release is None) == (self.commit is None):
            raise ValueError("give either `release` (a version, or `image`) or `commit`")
        return self

    @property
    def is_images_own(self) -> bool:
        return self.release == "image"

    @property
    def in_full(self) -> str:
        return f"commit {self.commit} of {self.repository}" if self.commit else str(self)

    def __str__(self) -> str:
        if self.commit:
            return f"commit {self.commit[:12] if re.fullmatch('[0-9a-f]{40}', self.commit) else self.commit}"
        return "the image's own" if self.is_images_own else str(self.release)


class Container(Model):
    """Only `user`, `shm_size` and `memory` apply without a GPU: the others exist to reach one."""

    user: str = "root"
    shm_size: Size | None = None
    memory: Size | None = None
    devices: Many[Annotated[str, matching("/.+", "an absolute path")]] = ()
    groups: Many[str] = ()
    gpus: Literal["all"] | None = None
    ipc: Literal["host", "private", "shareable"] | None = None
    ulimits: dict[str, int] = Field(default_factory=dict)
    security_opt: Many[str] = ()
    cap_add: Many[str] = ()
    privileged: bool = False
    env: Variables = Field(default_factory=dict)

    @property
    def read_at_creation(self) -> dict[str, str]:
        """Return the variables that NVIDIA's runtime reads, which it does when the container is made."""
        return {name: value for name, value in self.env.items() if name.startswith("NVIDIA_")}


class Platform(Model):
    extends: str | None = None  # Another platform to start from
    description: str = ""  # A note for readers
    vendor: Vendor  # `rocm`, `cuda`, `cpu` or `native`
    archs: Many[str] = ()  # What to compile for. Emulated tests see the first
    # The base image, with Python 3.10 or later: its name, or the path of a SIF file
    image: Annotated[str, matching(r"\w[\w./:@-]*|/[^\n]+", "an image name, or the path of a SIF file")] | None = None
    # Where `build --push` pushes
    registry: Annotated[str, matching(r"\w[\w./:-]*", "a repository such as ghcr.io/acme/fa-ci")] | None = None
    network: str | None = None  # The network of containers
    triton: TritonPin = Field(default_factory=lambda: TritonPin(release="image"))  # The pin; `image` by default
    requires: Many[PipRequirement] = ()  # pip requirements that go into the image
    env: Variables = Field(default_factory=dict)  # Variables for every stage
    container: Container = Field(default_factory=Container)  # Options of its container
    vendor_version: Version | None = None  # Its ROCm or CUDA, if the image's name does not say
    torch_version: Version | None = None  # The same for torch

    @property
    def has_an_image_file(self) -> bool:
        return (self.image or "").startswith("/")

    @property
    def rocm_or_cuda(self) -> str | None:
        return self.vendor_version or self._in_image_name(r"(?:rocm|cuda)[:_-]?")

    @property
    def torch(self) -> str | None:
        return self.torch_version or self._in_image_name(r"(?<!nvidia/)pytorch[:_-](?:release_)?")  # NGC's is a date

    @property
    def python(self) -> str | None:
        return self._in_image_name(r"(?:_py|^python:)")

    def _in_image_name(self, prefix: str) -> str | None:
        found = re.search(prefix + r"(\d+\.\d+(?:\.\d+)?)", self.image or "")
        return found[1] if found else None


class TargetSpec(Model):
    """An architecture's limits. `records.targets.Target` is its twin on the worker's side."""

    products: Many[str] = ()
    device_name: str
    processors: int = Field(gt=0)
    memory_gib: int = Field(default=64, gt=0)
    shared_bytes: int = Field(gt=0)
    warp_size: int = Field(gt=0)
    tensor_memory_columns: int = Field(default=0, ge=0)
    lacks: Many[Ability] = ()
    fp8_type: Literal["float8_e4m3fn", "float8_e4m3fnuz"] = "float8_e4m3fn"
    is_integrated: bool = False
    features: str = ""
    l2_mib: int = 8
    threads_per_processor: int = 2048
    clock_mhz: int = 2000
    memory_clock_mhz: int = 2000
    memory_bus_bits: int = 4096
    instruction_set: InstructionSet | None = None
    first_triton: Annotated[str, AfterValidator(_release)] = "3.0.0"
    last_triton: Annotated[str, AfterValidator(_release)] | None = None
