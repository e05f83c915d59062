"""Compiled extensions: built here by the real nvcc, and as they are published."""

import re

import pytest

from tests.support.check import rows

NVCC = [f"nvidia-{part}==13.0.*" for part in ("cuda-nvcc", "cuda-runtime", "cuda-crt", "nvvm", "cuda-cccl")]
SOURCE = """
    template <int N> __global__ void sums(float* x) {
        float held[N];
        for (int i = 0; i < N; i++) held[i] = x[i * 32 + threadIdx.x];
        __syncthreads();
        for (int i = 0; i < N; i++) x[i * 32 + threadIdx.x] = held[i] * held[N - 1 - i];
    }
    template __global__ void sums<64>(float*);
"""


SITE_PACKAGES = "$(python -c 'import site; print(site.getsitepackages()[0])')"


def build(project, options, folder="."):
    toolkit = "$(python -c 'import nvidia.cu13 as it; print(it.__path__[0])')"
    install = f'"{toolkit}/bin/nvcc" -shared -Xcompiler -fPIC --cudart none {options} sums.cu -o "{folder}/libsums.so"'
    project.write({"sums.cu": SOURCE}).configure(requires=NVCC, install=install, tests={})
    return project.run("--arch sm_80 --arch sm_100", "cuda13.0")


def test_code_for_sm_80_alone_fails_on_sm_100(project):
    done = build(project, "-gencode arch=compute_80,code=sm_80", SITE_PACKAGES)
    assert done.code == 1
    assert "the extension libsums cannot run on sm_100" in done.last_line
    assert rows(done, "name", "arch", "compiler", "status") == [
        ("sums", "sm_80", "nvcc", "fits"),
        ("libsums", "sm_100", "nvcc", "error"),
    ]
    assert "dynamic shared memory is unknown" in done.stdout


@pytest.mark.slow
def test_ptx_serves_later_gpus_and_new_spills_are_compared(project):
    before, after = build(project, "-arch sm_80"), build(project, "-arch sm_80 -maxrregcount 32")
    assert before.code == 0, before.output
    assert "For sm_100, libsums.so has only the PTX of sm_80" in before.stdout
    assert re.search(
        r"registers \d+ -> 32, spills 0 -> [1-9]", project.fa_ci(f"compare {before.folder} {after.folder}").stdout
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "held", "missing"), [("rocm7.2", "gfx942", "gfx908"), ("cuda13.0", "sm_121", None)]
)
def test_the_libraries_of_bitsandbytes(project, platform, held, missing):
    install = "pip install --no-deps bitsandbytes==0.49.0"
    archs = [held, missing] if missing else [held]
    project.configure({"mine": {"extends": platform, "archs": archs}}, install=install, tests={})
    done = project.run(platform="mine")
    assert {arch for arch, status in rows(done, "arch", "status") if status == "fits"} == {held}
    assert [arch for arch, status in rows(done, "arch", "status") if status == "error"] == archs[1:]
