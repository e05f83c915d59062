"""What the tests of machine share."""

import os

import pytest

from fa_ci.machine import gpus
from tests.support.helpers import Project


@pytest.fixture
def nvidia(tmp_path, monkeypatch):
    """Gives the machine H100s with these free MiB."""

    def fit(*free):
        listed = "".join(f"{at}, 9.0, NVIDIA H100, GPU-{at}, 580.1, 700.00\n" for at in range(len(free)))
        memory = "".join(f"GPU-{at}, {each}, 81559\n" for at, each in enumerate(free))
        script = f'#!/bin/sh\ncase "$1" in *memory*) printf "{memory}";; *) printf "{listed}";; esac\n'
        (Project(tmp_path / "bin").write({"nvidia-smi": script}).root / "nvidia-smi").chmod(0o755)
        return gpus.find("cuda")

    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("FA_CI_GPU_LOCKS", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return fit
