"""Build flags, what a build is told, and wheels from another machine."""

import json
import shutil
import uuid

import pytest
import yaml

from fa_ci.config.load import load
from tests.support.engine import LOCAL, in_docker
from tests.support.helpers import PASSING, buildable

SETUP = """
    import os
    from setuptools import Extension, setup
    macros = [("FAST", os.environ["FAST"]), ("SAFE", "1")]  # it forgets to pass SAFE on
    setup(name="mine", version="1.0", ext_modules=[Extension("native", ["native.c"], define_macros=macros)])
"""
PROBE = "python -c 'import ctypes, importlib.util as u; print(ctypes.CDLL(u.find_spec(\"native\").origin).%s())'"
FLAGS = {name: {"values": [1, 0], "probe": PROBE % name.lower()} for name in ("FAST", "SAFE")}
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def compiled(project, **package):
    source = f"// {uuid.uuid4()}\nint fast(void) {{ return FAST; }}\nint safe(void) {{ return SAFE; }}\n"
    project.write({"setup.py": SETUP, "native.c": source, "test_a.py": PASSING})
    return project.configure(**{"source": ".", "flags": FLAGS, "wheel": True} | package)


def extend(project, **sections):
    return project.write({"fa-ci.yaml": (project.root / "fa-ci.yaml").read_text() + yaml.safe_dump(sections)})


@pytest.mark.slow
@needs_compiler
def test_the_matrix_builds_each_combination_and_fails_a_flag_that_is_ignored(project, tmp_path):
    row = {"platform": "cpu", "stages": "verify", "exclude": [{"flags": {"FAST": 0, "SAFE": 0}}]}
    extend(compiled(project), matrices={"pr": [row]})
    plan = json.loads(project.fa_ci(f"plan --repository a/b --format json --out {tmp_path}/plan").stdout)
    runs = {
        " ".join(job["flags"]): project.fa_ci(f"job {tmp_path}/plan {job['id']} --out {{out}}") for job in plan["jobs"]
    }
    assert {flags: done.code for flags, done in runs.items()} == {
        "FAST=1 SAFE=1": 0,
        "FAST=1 SAFE=0": 1,
        "FAST=0 SAFE=1": 0,
    }
    assert "the build ignored SAFE=0: its probe says 1" in runs["FAST=1 SAFE=0"].last_line
    folders = " ".join(str(done.folder) for done in runs.values())
    merged = project.fa_ci(f"report {folders} --plan {tmp_path}/plan")
    assert merged.code == 1
    assert "no result arrived" not in merged.output
    again = project.run("--flag FAST=0 --stage verify", "cpu")
    assert again.result["flags"] == {"FAST": "0", "SAFE": "1"}
    assert again.stage("install")["reason"][:6] == "cached"


def test_a_probe_cannot_pass_by_reading_the_flag_back(project):
    project.configure(source=".", install="true", flags={"FAST": {"values": ["on"], "probe": "echo ${FAST:-unset}"}})
    assert "its probe says unset" in project.run("--stage verify", "cpu").last_line


@pytest.mark.parametrize(
    ("package", "options", "message"),
    [
        ({}, "--flag FSAT=1", "unknown flag 'FSAT'"),
        ({}, "--flag FAST=2", "one of: 1, 0"),
        ({"flags": {}}, "--flag FAST=1", "declares no `flags`"),
        ({"source": {"path": "."}, "wheel": False}, "", "`flags` need a build"),
        ({"env": {"FAST": 1}}, "", "both `flags` and `env`"),
        ({"job_memory": "9"}, "", "a size such as 9g"),
    ],
)
def test_a_wrong_flag_is_explained(project, package, options, message):
    done = compiled(project, **package).run(f"{options} --dry-run", "cpu")
    assert done.code == 2, done.output
    assert message in done.stderr


@pytest.mark.parametrize(
    ("platform", "archs", "told"),
    [
        ("cuda12.8", "--arch H100 --arch 8.6", "[8.6;9.0] [80;90] [] [] 1"),
        ("rocm7.2", "--arch gfx942", "[] [] [gfx942] [gfx942] 1"),
    ],
)
def test_architectures_and_jobs_reach_the_build(project, platform, archs, told):
    command = (
        'echo "[$TORCH_CUDA_ARCH_LIST] [$FLASH_ATTN_CUDA_ARCHS] [$GPU_ARCHS] [$PYTORCH_ROCM_ARCH] $MAX_JOBS"; exit 1'
    )
    project.configure({platform: {"triton": "3.6.0"}}, source=".", install=command, job_memory="9000g")
    assert told in project.run(f"{archs} --stage install", platform, MAX_JOBS="").stage("install")["log_tail"]


@needs_compiler
@pytest.mark.slow
def test_wheels_are_built_elsewhere_and_fit_only_their_build(project, tmp_path, own_python):
    compiled(project)
    built = project.fa_ci("build --platform native --flag FAST=0 --out {out}", FA_CI_CACHE=str(tmp_path / "builder"))
    assert built.code == 0, built.output
    assert "for another source" in project.run(f"--wheels {built.folder}", "native").last_line
    done = project.run(f"--wheels {built.folder} --flag FAST=0", "native", CFLAGS="--no-such-flag")
    assert done.code == 0, done.output
    assert done.stage("install")["reason"][:8] == "prebuilt"
    failed = project.fa_ci("build --platform native --out {out}", CFLAGS="--no-such-flag")
    assert "on another machine did not pass" in project.run(f"--wheels {failed.folder}", "native").last_line


@in_docker
@pytest.mark.slow
def test_a_plan_builds_wheels_on_the_build_runner(project, tmp_path, api, image, registry):
    platform = LOCAL | {"registry": "{}:{}/images".format(*registry.address)}
    project.write(buildable() | {"test_a.py": PASSING, "mark": str(uuid.uuid4())})
    project.configure({"local": platform}, source=".", wheel=True, module="mine")
    runners = [{"repository": "*", "labels": "gpu", "engine": "docker", "device": "emulate"}]
    extend(project, runners=runners, matrices={"pr": [{"platform": "local", "shards": 2}]})
    plan = json.loads(project.fa_ci(f"plan --repository a/b --format json --out {tmp_path}/plan").stdout)
    (build,) = plan["builds"]
    assert project.fa_ci(f"job {tmp_path}/plan {build['id']}", FA_CI_CACHE=str(tmp_path / "builder")).code == 0
    done = project.fa_ci(f"job {tmp_path}/plan {plan['jobs'][0]['id']} --out {{out}}")
    assert done.code == 0, done.output
    assert done.stage("install")["reason"][:8] == "prebuilt"


def test_pytorch_has_four_builds_and_its_probe_knows_a_cpu_build(project):
    plan = json.loads(project.fa_ci("plan --repository a/b --matrix pytorch --format json").stdout)
    assert len({tuple(job["flags"]) for job in plan["jobs"] if job["platform"] == "rocm7.2"}) == 4
    script = " && ".join(flag.probe for flag in load().package("pytorch").flags.values())
    done = project.configure().fa_ci(f'shell --platform rocm6.0 -- sh -c "{script} && python -m pip show torch"')
    is_for_a_gpu = "nvidia" in done.stdout.partition("Requires:")[2].lower()
    assert [line for line in done.stdout.splitlines() if line.isdigit()] == [str(int(is_for_a_gpu))] * 2, done.output


@pytest.mark.slow
def test_a_package_that_is_torch_may_replace_it_and_is_held_to_its_flags(project):
    flags = {name: flag.model_dump(mode="json") for name, flag in load().package("pytorch").flags.items()}
    wheel = 'pip download --no-deps --dest "$FA_CI_WHEELS" torch==2.13.0'
    project.configure(source=".", wheel=wheel, flags=flags, module="torch.nn.functional")
    off = project.run("--stage verify --flag USE_FLASH_ATTENTION=0 --flag USE_MEM_EFF_ATTENTION=0", "cpu")
    if "its probe says 1" in off.last_line:
        pytest.skip("this index has no CPU build of torch")
    assert off.code == 0, off.output
    assert "ignored USE_FLASH_ATTENTION=1" in project.run("--stage verify", "cpu").last_line
