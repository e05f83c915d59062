"""What a Python environment holds, read from its metadata without importing any of it."""

from __future__ import annotations

import json
from dataclasses import dataclass

# Each of these provides `import triton`.
TRITON_DISTRIBUTIONS = ("triton", "pytorch-triton", "pytorch-triton-rocm", "triton-rocm", "amd-triton")


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    site: str
    digest: str  # of its list of files: tells two builds of one version apart

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Survey:
    executable: str
    python: str
    abi: str
    path: str  # the PATH that it was started with
    fingerprint: str  # changes when anything is installed or removed
    torch_vendor: str | None
    distributions: list[Distribution]  # those that fa-ci cares about, in import order

    @classmethod
    def parse(cls, text: str) -> Survey:
        fields = json.loads(text)
        return cls(**fields | {"distributions": [Distribution(**each) for each in fields["distributions"]]})

    def find(self, *names: str) -> Distribution | None:
        return next((each for each in self.distributions if each.name in names), None)

    @property
    def torch(self) -> Distribution | None:
        return self.find("torch")

    @property
    def triton(self) -> Distribution | None:
        return self.find(*TRITON_DISTRIBUTIONS)
