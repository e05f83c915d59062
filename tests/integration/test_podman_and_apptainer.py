"""The real Podman and the real Apptainer of `scripts/test-podman.sh`."""

import json
import os
import pwd
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from fa_ci.config.load import load
from fa_ci.engines.apptainer.session import ApptainerSession
from fa_ci.engines.base import Purpose, open_engine
from fa_ci.engines.containers.runtime import ContainerSpec
from fa_ci.engines.podman import container, options
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.errors import InfrastructureError
from fa_ci.execution.commands import Command
from fa_ci.execution.host_session import HostSession
from fa_ci.machine.gpus import Gpu
from fa_ci.store.cache import Cache
from tests.support.engine import BASE, LOCAL
from tests.support.helpers import PASSING, ROOT, Project, buildable, tiny_triton, wait_for

HOME = os.environ.get("FA_CI_TEST_ENGINES")
pytestmark = pytest.mark.skipif(not HOME, reason="no private Podman: run scripts/test-podman.sh, as .ci/run does")
IMAGES = {"podman": BASE, "apptainer": f"{HOME}/base.sif"}
ON_PODMAN, ON_APPTAINER = (pytest.mark.xdist_group(name) for name in IMAGES)


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    monkeypatch.setenv("PATH", f"{HOME}/bin:{os.environ['PATH']}")


@pytest.fixture(params=[pytest.param("podman", marks=ON_PODMAN), pytest.param("apptainer", marks=ON_APPTAINER)])
def name(request):
    return request.param


def local(name, **settings):
    return {"local": LOCAL | {"image": IMAGES[name]} | settings}


@pytest.fixture
def quick(small_wheels, name, tmp_path_factory, monkeypatch):
    """The settings of a platform whose image is built quickly. With the real torch it takes minutes."""
    monkeypatch.setenv("FA_CI_CACHE", str(tmp_path_factory.getbasetemp() / "cache-of-small-wheels"))
    # That torch cannot be emulated. The requirement gives the image another key than any with the real one.
    return local(name, extends="cpu", requires=["wheel"])


def podman(*words):
    return subprocess.check_output(["podman", *words], text=True)


def processes_with(word):
    return subprocess.run(["pgrep", "--full", word], capture_output=True).stdout.split()


def test_a_package_is_installed_and_tested_on_the_pin(project, name, quick):
    test = """
        import mine, os, triton
        def test_inside():
            assert mine.ANSWER == 42
            assert triton.__version__ == "3.1.0"
            assert os.environ["ODD"] == "$HOME `id` 'a',\\nb"
            assert "OF_THE_CALLER" not in os.environ
            assert not os.path.exists(os.environ["ONLY_OUTSIDE"])
    """
    env = {"ODD": "$HOME `id` 'a',\nb", "ONLY_OUTSIDE": str(ROOT / "README.md")}
    project.write(buildable() | {"tests/test_a.py": test}).configure(quick, source=".", module="mine", env=env)
    first, second = (project.run(f"--engine {name}", "local", OF_THE_CALLER="1") for _ in range(2))
    assert first.code == 0, first.output
    assert first.result["engine"] == name
    assert first.result["environment"]["image_id"]
    assert second.stage("image")["reason"].startswith("cached")
    assert second.stage("install")["reason"].startswith("cached")
    shell = project.fa_ci(
        f"shell --platform local --engine {name} -- python -c 'import mine; print(mine.ANSWER); exit(5)'"
    )
    assert shell.code == 5
    assert shell.stdout == "42\n"
    doctor = project.fa_ci(f"doctor --platform local --engine {name}")
    assert doctor.code == 0, doctor.output
    assert name.title() in doctor.stdout


def test_a_killed_run_leaves_nothing(project, name, quick):
    sleeper = f"sleep 600.{os.getpid()}"
    project.configure(quick, tests={"unit": f"setsid {sleeper} & {sleeper}"})
    process = project.start(f"run --platform local --engine {name} --out {{out}}")
    wait_for(lambda: process.poll() is not None or len(processes_with(f"^{sleeper}")) == 2)
    assert process.poll() is None, project.finish(process).output
    process.kill()
    assert project.finish(process).result["verdict"] == "error"
    wait_for(lambda: not processes_with(sleeper), 30)
    if name == "podman":
        wait_for(lambda: not podman("ps", "--all", "--quiet"), 30)


@pytest.mark.slow
def test_the_bundled_kernels_pass(project, name):
    done = project.configure(local(name)).run(f"--package fa-kernels --engine {name}", "local")
    assert done.code == 0, done.output
    assert {kernel["arch"] for kernel in done.result["kernels"]} == {"gfx90a", "gfx942"}


@pytest.mark.slow
def test_a_commit_is_built_and_pinned(project, name, tmp_path):
    triton = Project(tmp_path / "triton")
    commit = triton.commit(tiny_triton(".", f"MARK = '{tmp_path}'"))
    project.write({"test_a.py": "def test_it():\n    from triton import MARK\n"})
    pin = {"commit": "main", "repository": triton.root.as_uri()}
    done = project.configure(local(name, triton=pin)).run(f"--engine {name}", "local")
    assert done.code == 0, done.output
    assert done.result["environment"]["triton_commit"] == commit


@pytest.mark.slow
@ON_PODMAN
def test_podman_pushes_what_apptainer_pulls_and_prune_removes_both(project, registry, tmp_path, monkeypatch):
    address = "{}:{}".format(*registry.address)
    plain_http = f'[[registry]]\nlocation = "{address}"\ninsecure = true\n'
    Path(HOME, "home/.config/containers/registries.conf.d/loopback.conf").write_text(plain_http)
    monkeypatch.setenv("FA_CI_CACHE", str(tmp_path / "cache"))
    project.configure(local("podman", registry=f"{address}/images", requires=["pip"]))
    pushed = project.fa_ci("build --platform local --engine podman --push")
    assert pushed.code == 0, pushed.output
    for engine in IMAGES:
        line = f"--engine {engine} --image {pushed.last_line} --stage image"
        done = project.run(line, "local", APPTAINER_NO_HTTPS="1")
        assert done.code == 0, done.output
        assert done.stage("image")["reason"].startswith("cached")  # the image has the pin, so nothing is added
        assert project.run(f"{line} --triton 3.2.0", "local").code == 2
    (record, *_) = (file.read_text() for file in (tmp_path / "cache/images-podman").iterdir() if file.suffix != ".lock")
    assert project.fa_ci("prune --max-size 0").code == 0
    assert subprocess.run(["podman", "image", "exists", record]).returncode == 1
    assert not list((tmp_path / "cache").glob("apptainer/*"))


@pytest.mark.slow
@ON_APPTAINER
def test_apptainer_needs_no_root():
    """That user cannot open /dev/fuse here, so the image is unpacked."""
    python = "/usr/bin/python{}.{}".format(*sys.version_info)  # fa-ci's own can be in root's home
    if not os.path.exists(python):
        pytest.skip("the system has no Python that can use fa-ci's libraries")
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        project = Project(Path(folder, "mine")).write(
            {"test_a.py": f"import os\ndef test_it(): assert os.getuid() == {nobody.pw_uid}"}
        )
        project.configure(local("apptainer"))
        env = os.environ | {"HOME": folder, "FA_CI_CACHE": f"{folder}/cache"}
        env["PYTHONPATH"] = f"{ROOT}:{sysconfig.get_path('purelib')}"
        done = subprocess.run(
            [python, "-m", "fa_ci", "run", "--platform", "local"],
            cwd=project.root,
            env=env,
            user=nobody.pw_uid,
            group=nobody.pw_gid,
            extra_groups=[],
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "apptainer engine" in done.stdout


@ON_PODMAN
def test_podman_gets_the_options_of_both_vendors(tmp_path):
    platform = load().platform("ngc25.09")
    platform = platform.model_copy(update={"container": platform.container.model_copy(update={"gpus": None})})
    spec = ContainerSpec(BASE, "0", options.words(platform, [Gpu(0, "sm_100")]))
    created = podman("create", *container.arguments(spec)).strip()
    (found,) = json.loads(podman("inspect", created))
    podman("rm", created)
    assert found["HostConfig"]["Privileged"]
    assert found["HostConfig"]["IpcMode"] == "host"
    assert {each["Name"]: each["Soft"] for each in found["HostConfig"]["Ulimits"]}["RLIMIT_STACK"] == 67108864
    assert "NVIDIA_DRIVER_CAPABILITIES=all" in found["Config"]["Env"]
    assert {"--device=/dev/kfd", "--device=/dev/dri"} <= set(
        options.words(load().platform("rocm6.0"), [Gpu(0, "gfx90a")])
    )
    assert options.words(load().platform("rocm6.0"), []) == []


@ON_PODMAN
def test_podman_refuses_a_gpu_that_it_cannot_give():
    spec = ContainerSpec(BASE, "0", options.words(load().platform("cuda12.8"), [Gpu(0, "sm_90", uuid="GPU-a")]))
    with pytest.raises(InfrastructureError, match=r"nvidia\.com/gpu=GPU-a"), container.Container(spec, Cache()):
        pass


@ON_PODMAN
def test_a_gpu_is_not_asked_of_podmans_docker_socket(project, nvidia):
    nvidia(80000)
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "podman.sock")
        with subprocess.Popen(["podman", "system", "service", "--time=60", f"unix://{socket}"]) as service:
            wait_for(socket.exists, 30)
            done = project.configure({"cuda12.8": {"image": BASE}}).run(
                "--engine docker", "cuda12.8", DOCKER_HOST=f"unix://{socket}"
            )
            service.terminate()
    assert done.code == 3
    assert "Use --engine podman" in done.last_line


@ON_APPTAINER
@pytest.mark.parametrize(("arch", "flag"), [("sm_90", "--nv"), ("gfx942", "--rocm")])
def test_apptainer_asks_for_each_vendors_gpu(tmp_path, arch, flag):
    with HostSession() as host:
        session = ApptainerSession(
            host=host,
            image=Path(IMAGES["apptainer"]),
            home=tmp_path,
            writable=[],
            readable={},
            variables={},
            gpus=[Gpu(0, arch)],
        )
        said = []
        session.run(Command(["sh", "-c", "echo path=$LD_LIBRARY_PATH"], Path("/")), said.append)
    assert flag in session.options()
    assert ("/.singularity.d/libs" in "".join(said)) == (flag == "--nv")


@pytest.mark.slow
@ON_APPTAINER
def test_apptainer_with_no_gpu_to_give_is_an_error_and_a_bad_image_is_not_the_packages_fault(project, nvidia):
    nvidia(80000)
    project.write({"test_a.py": PASSING, "bad.sif": "no image"})
    platforms = {"gpu": {"extends": "cuda12.8", "image": IMAGES["apptainer"], "triton": "3.1.0"}}
    project.configure(platforms | {"bad": {"extends": "gpu", "image": "bad.sif"}})
    no_gpu, bad = project.run("--device gpu", "gpu"), project.run(platform="bad")
    assert no_gpu.code == 3
    assert "the GPU cannot be used" in no_gpu.last_line
    assert bad.code == 3
    assert "Apptainer could not start" in bad.last_line
    assert project.run("--engine podman", "bad").code == 2


@ON_APPTAINER
def test_apptainer_tells_triton_where_nvidias_driver_is(tmp_path):
    platform = load().platform("ngc25.06")
    purpose = Purpose(platform_name="ngc", platform=platform, cache=Cache(), image=IMAGES["apptainer"])
    said = []
    with open_engine("apptainer", purpose).session(PlatformEnv(None, None), [tmp_path], [Gpu(0, "sm_100")]) as session:
        session.run(Command(["sh", "-c", 'test -d "$TRITON_LIBCUDA_PATH" && echo found'], Path("/")), said.append)
    assert "found" in "".join(said).split()
