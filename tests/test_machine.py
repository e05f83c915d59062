"""`doctor`, and sharing GPUs. The GPUs here are a script in nvidia-smi's place, or a tree like sysfs."""

import json
import os
import threading
from contextlib import ExitStack

import pytest

from fa_ci.errors import InfrastructureError
from fa_ci.machine import capacity, devices, gpu_locks, gpus
from tests.engine import LOCAL
from tests.helpers import Project, wait_for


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


def examine(project, options):
    done = project.fa_ci(f"doctor --format json {options}")
    return done.code, {
        check["name"]: f"{check['status']}: {check['detail']}" for check in json.loads(done.stdout)["checks"]
    }


def test_with_no_gpu_a_machine_can_emulate_and_no_more(project, engine):
    code, checks = examine(project.configure({"local": LOCAL}), f"--platform local --engine {engine}")
    assert (code, checks["gpu"][:7], checks["gpu memory"][:7]) == (0, "warning", "skipped")
    assert checks["kernel"].startswith("ok: a small attention kernel is right in the interpreter, on no GPU")
    assert ("Docker" in checks["engine"]) == (engine == "docker")
    done = project.fa_ci(f"doctor --platform local --engine {engine} --device gpu")
    assert (done.code, done.last_line) == (3, "NOT READY for local: machine")


def test_an_engine_that_is_down_and_a_kernel_that_is_late_fail(project):
    code, checks = examine(project, "--platform rocm6.0 --engine docker")
    assert (code, checks["machine"].startswith("failed: no Docker engine answers")) == (3, True)
    code, checks = examine(project, "--platform rocm6.0 --deadline 0.05")
    assert (code, checks["kernel"].startswith("failed: Python hung for 0.05 s")) == (3, True)


def test_the_wrong_gpu_or_a_filled_one_fails(project, nvidia):
    nvidia(80_000, 900)
    code, checks = examine(project, "--platform cuda12.8 --quick")
    assert (code, checks["gpu"], checks["gpu memory"][:7]) == (
        0,
        "ok: 2 × NVIDIA H100 (sm_90), driver 580.1",
        "warning",
    )
    nvidia(900)
    code, checks = examine(project, "--platform cuda12.8 --arch B200")
    assert checks["gpu"].startswith("failed: the GPU here is sm_90, not sm_100")
    assert (code, checks["gpu memory"][:33], checks["kernel"][:7]) == (
        3,
        "failed: GPU 0: 900 of 81,559 MiB ",
        "skipped",
    )
    done = project.configure().run("--arch B200 --device gpu", "cuda12.8")
    assert (done.code, done.stage("image")["reason"][:34]) == (3, "the GPU here is sm_90, not sm_100.")


def test_amd_gpus_their_memory_and_their_nodes_are_found(tmp_path):
    Project(tmp_path).write(
        {
            "nodes/0/properties": "gfx_target_version 0\n",
            "nodes/1/properties": "gfx_target_version 90402\nunique_id 255\ndrm_render_minor 128\n",
            "nodes/2/properties": "gfx_target_version 90402\nunique_id 256\ndrm_render_minor 136\n",
            "drm/renderD136/device/mem_info_vram_total": "1000\n",
            "drm/renderD136/device/mem_info_vram_used": "900\n",
            "pci/a/class": "0x120000\n",
            "pci/a/vendor": "0x1002\n",
            "pci/b/class": "0x040300\n",
            "pci/b/vendor": "0x10de\n",
            "dev/kfd": "",
            "dev/dri/renderD128": "",
        }
    )
    first, second = gpus.amd(tmp_path / "nodes", tmp_path / "drm")
    assert (gpus.memory([first, second]), gpus.on_the_bus(tmp_path / "pci")) == ({second: (100, 1000)}, {"rocm"})
    assert list(gpus.showing_only([second]).values()) == ["1", "0", "0"]
    assert devices.examine(devices.of([first], tmp_path / "dev"))[0] == "ok"
    with pytest.raises(InfrastructureError, match="renderD136 missing"):
        devices.examine(devices.of([second], tmp_path / "dev"))


def test_runs_take_different_gpus_or_wait_their_turn(nvidia):
    here, notes, third = nvidia(70_000, 80_000, 500), [], []

    def wait():
        with gpu_locks.take(here, 1, 60, notes.append) as taken:
            third.extend(taken)

    with ExitStack() as first, gpu_locks.take(here, 1, 60, notes.append) as (freest,):
        (other,) = first.enter_context(gpu_locks.take(here, 1, 60, notes.append))
        assert (freest.index, other.index, notes) == (1, 0, [])
        with pytest.raises(InfrastructureError, match="other runs kept the GPUs"), gpu_locks.take(here, 1, 0.1, len):
            pass
        (waiter := threading.Thread(target=wait)).start()
        wait_for(lambda: notes, 30)
        first.close()
        waiter.join()
    assert third == [other]


def test_a_gpu_that_another_program_fills_is_refused(nvidia, monkeypatch):
    monkeypatch.setattr(gpu_locks, "GRACE_SECONDS", 0)
    with pytest.raises(InfrastructureError, match="another program fills GPU 0"), gpu_locks.take(nvidia(9), 1, 60, len):
        pass


def test_a_run_installs_first_and_then_waits_for_its_gpu(project, nvidia, own_python):
    project.configure(timeouts={"queue": 2, "verify": 1})
    with gpu_locks.take(nvidia(80_000), 1, 60, len):
        done = project.run("--device gpu", "native")
    assert (done.code, done.stage("install")["status"]) == (3, "passed")
    assert "Waiting for a GPU" in done.stdout
    assert "other runs kept the GPUs for 2 s" in done.last_line


@pytest.mark.parametrize(
    ("groups", "limit"), [("0::/a/b\n", "a/memory.max"), ("4:memory:/a/b\n0::/\n", "memory/a/memory.limit_in_bytes")]
)
def test_a_cgroups_limit_counts_as_the_machines_memory(tmp_path, groups, limit):
    files = {
        "proc/self/cgroup": groups,
        "proc/meminfo": "MemAvailable:  8 kB\n",
        "sys/fs/cgroup/a/b/memory.max": "max\n",
    }
    assert capacity.memory(Project(tmp_path).write(files).root) == 8192
    assert capacity.memory(Project(tmp_path).write({f"sys/fs/cgroup/{limit}": "5000\n"}).root) == 5000
    assert (capacity.jobs(1 << 20, limit=1 << 20), capacity.jobs(1 << 60)) == (1, 1)
