"""`doctor`, and sharing GPUs. The GPUs here are a script in nvidia-smi's place, or a tree like sysfs."""

import json

from fa_ci.machine import gpu_locks
from tests.support.engine import LOCAL


def examine(project, options):
    done = project.fa_ci(f"doctor --format json {options}")
    return done.code, {
        check["name"]: f"{check['status']}: {check['detail']}" for check in json.loads(done.stdout)["checks"]
    }


def test_with_no_gpu_a_machine_can_emulate_and_no_more(project, engine):
    code, checks = examine(project.configure({"local": LOCAL}), f"--platform local --engine {engine}")
    assert code == 0
    assert checks["gpu"][:7] == "warning"
    assert checks["gpu memory"][:7] == "skipped"
    assert checks["kernel"].startswith("ok: a small attention kernel is right under emulation")
    assert ("Docker" in checks["engine"]) == (engine == "docker")
    done = project.fa_ci(f"doctor --platform local --engine {engine} --device gpu")
    assert done.code == 3
    assert done.last_line == "NOT READY for local: machine"


def test_an_engine_that_is_down_and_a_kernel_that_is_late_fail(project):
    code, checks = examine(project, "--platform rocm6.0 --engine docker")
    assert code == 3
    assert checks["machine"].startswith("failed: no Docker engine answers")
    code, checks = examine(project, "--platform rocm6.0 --deadline 0.05")
    assert code == 3
    assert checks["kernel"].startswith("failed: Python hung for 0.05 s")


def test_the_wrong_gpu_or_a_filled_one_fails(project, nvidia):
    nvidia(80_000, 900)
    code, checks = examine(project, "--platform cuda12.8 --quick")
    assert code == 0
    assert checks["gpu"] == "ok: 2 × NVIDIA H100 (sm_90), driver 580.1"
    assert checks["gpu memory"][:7] == "warning"
    nvidia(900)
    code, checks = examine(project, "--platform cuda12.8 --arch B200")
    assert checks["gpu"].startswith("failed: the GPU here is sm_90, not sm_100")
    assert code == 3
    assert checks["gpu memory"][:33] == "failed: GPU 0: 900 of 81,559 MiB "
    assert checks["kernel"][:7] == "skipped"
    done = project.configure().run("--arch B200 --device gpu", "cuda12.8")
    assert done.code == 3
    assert done.stage("image")["reason"][:34] == "the GPU here is sm_90, not sm_100."


def test_a_run_installs_first_and_then_waits_for_its_gpu(project, nvidia, own_python):
    project.configure(timeouts={"queue": 2, "verify": 1})
    with gpu_locks.take(nvidia(80_000), 1, 60, len):
        done = project.run("--device gpu", "native")
    assert done.code == 3
    assert done.stage("install")["status"] == "passed"
    assert "Waiting for a GPU" in done.stdout
    assert "other runs kept the GPUs for 2 s" in done.last_line
