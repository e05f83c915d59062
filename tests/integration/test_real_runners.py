"""What real images, runners and repositories do, that a plain machine does not."""

import base64
import functools
import http.server
import io
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
import yaml

from fa_ci.config.load import load
from fa_ci.engines.base import Purpose, open_engine
from fa_ci.environments import pip_settings
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.execution.commands import Command
from fa_ci.machine.gpus import Gpu
from fa_ci.store.cache import Cache
from tests.support.engine import BASE, HOST, LOCAL, in_docker
from tests.support.helpers import PASSING, ROOT, Project, buildable, make_wheel


def derive(api, name, *lines, base=BASE):
    dockerfile = io.BytesIO("\n".join([f"FROM {base}", *lines]).encode())
    assert not [
        each for each in api.build(fileobj=dockerfile, tag=name, network_mode="none", rm=True) if b'"error"' in each
    ]
    return name


def step(name):
    jobs = yaml.safe_load((ROOT / ".github/workflows/pipeline.yml").read_text())["jobs"]
    return [
        "bash",
        "-e",
        "-c",
        next(each["run"] for each in jobs["run"]["steps"] if each.get("name", "").startswith(name)),
    ]


@pytest.mark.slow
def test_an_isolated_build_sees_no_layer(project):
    """pip 24.0 is one of those that took a layer's packages along."""
    files = buildable()
    files["setup.py"] = "import importlib.util\nassert not importlib.util.find_spec('torch')\n" + files["setup.py"]
    files["pyproject.toml"] = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    done = project.write(files).configure(requires=["pip==24.0"], install="pip install .").run("--stage install")
    assert done.code == 0, done.output


def test_the_cute_package_does_without_the_extension_and_times_only_its_own_column(project):
    table = "FWD (ms / TFLOPS)\n hdim causal batch seqlen FA2 FA4\n 128 True 4 8192 3.0/350 1.0/1050"
    files = {"flash_attn/__init__.py": "import flash_attn_2_cuda", "flash_attn/cute/__init__.py": ""}
    bench = {"attention": {"run": f"echo '{table}'", "repeat": 1}}
    project.write(files).configure(extends="flash-attention-cute", requires=[], tests={}, benches=bench)
    done = project.run(platform="cpu")
    assert done.code == 0, done.output
    assert {(each["backend"], each["peer"]) for each in done.result["benchmarks"]} == {("FA2", True), ("FA4", False)}


@pytest.mark.slow
@in_docker
def test_an_image_with_the_other_vendors_torch_is_named_and_no_credential_helper_is_asked(
    project, api, small_wheels, tmp_path
):
    make_wheel(tmp_path, "torch", "2.13.0+small", {"torch/__init__.py": "", "torch/version.py": "cuda = '12.8'"})
    (tmp_path / "config.json").write_text('{"credsStore": "absent", "auths": {"registry.invalid": {}}}')
    project.configure({"local": LOCAL | {"requires": ["pip>=23"]}})
    done = project.run("--engine docker --stage image", "local", DOCKER_CONFIG=str(tmp_path))
    assert done.code == 0, done.output
    assert "is built for cuda, and local is a rocm platform" in done.stdout
    pull = project.run("--engine docker --image 127.0.0.1:1/absent --stage image", "local", DOCKER_CONFIG=str(tmp_path))
    assert pull.code == 3
    assert "credential helper failed" in pull.last_line


@in_docker
@pytest.mark.slow
def test_an_image_that_lacks_git_and_a_compiler_gets_them(project, api, small_wheels):
    base = derive(api, "fa-ci-test-no-git:1", "RUN dpkg --purge git gcc")
    project.configure({"local": LOCAL | {"image": base}})
    done = project.fa_ci("shell --platform local -- sh -c 'git --version && cc --version'")
    assert done.stdout.startswith("git version"), done.output
    assert "Free Software Foundation" in done.stdout


@in_docker
def test_nvidias_entry_point_runs_and_its_variable_is_there_from_the_start(api, tmp_path):
    script = "/opt/nvidia/nvidia_entrypoint.sh"
    image = derive(
        api, "fa-ci-test-ngc:1", f"RUN mkdir /opt/nvidia && echo 'touch /linked' >{script} && chmod +x {script}"
    )
    platform = load().platform("ngc25.06")
    no_driver_needed = platform.container.model_copy(update={"gpus": None, "ulimits": {}})
    platform = platform.model_copy(update={"container": no_driver_needed, "network": "none"})
    engine = open_engine("docker", Purpose(platform_name="ngc", platform=platform, cache=Cache()))
    said = []
    with engine.session(PlatformEnv(None, None, image_id=image), [tmp_path], [Gpu(0, "sm_100")]) as session:
        outcome = session.run(Command(["cat", "/linked", "/proc/1/environ"], Path("/")), said.append)
    assert outcome.code == 0
    assert "NVIDIA_DRIVER_CAPABILITIES=all" in "".join(said)


@pytest.mark.slow
@in_docker
def test_a_runner_in_a_container_finds_the_folder_that_it_shares(image, tmp_path):
    """Its own Python, fa-ci and pip's settings are mounted for reading, and the engine does not see its home."""
    work = tmp_path / "_work"
    project = Project(work / "mine").write({"test_a.py": PASSING})
    project.configure({"local": LOCAL | {"image": image, "triton": "image"}})
    pip = pip_settings.for_container()
    readable = {path: path for path in (ROOT, sys.base_prefix, sys.prefix)} | pip.mounts
    docker = ["docker", "--host", HOST, "run", "--rm", "--network=host", f"--workdir={project.root}"]
    docker += [f"--volume={path}:{inside}:ro" for inside, path in readable.items()]
    docker += [f"--volume={work}:{work}", f"--volume={HOST.removeprefix('unix://')}:/run/private.sock"]
    docker += [f"--env={name}={value}" for name, value in pip.variables.items()]
    docker.append("--env=DOCKER_HOST=unix:///run/private.sock")
    run = [BASE, sys.executable, "-m", "fa_ci", "run", "--platform=local", "--engine=docker"]
    lost = subprocess.run([*docker, *run], capture_output=True, text=True)
    assert lost.returncode == 3, lost.stdout + lost.stderr
    assert "the Docker engine does not see" in lost.stdout
    (work / "_temp").mkdir()
    found = subprocess.run([*docker, f"--env=RUNNER_TEMP={work}/_temp", *run], capture_output=True, text=True)
    assert found.returncode == 0, found.stdout + found.stderr
    assert f"Results: {work}/_fa-ci/results" in found.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="it becomes another user")
def test_roots_files_in_the_workspace_are_noticed_before_the_checkout():
    with tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryDirectory() as programs:
        for name in ("bash", "id", "find"):  # so there is neither sudo nor Docker to mend it with
            Path(programs, name).symlink_to(shutil.which(name))
        os.chmod(programs, 0o755)
        os.chown(workspace, 4321, 4321)
        take_back = functools.partial(
            subprocess.run, step("Take back"), cwd=workspace, user=4321, env={"PATH": programs}, capture_output=True
        )
        assert take_back().returncode == 0
        Path(workspace, "build").mkdir()
        assert b"::error::The workspace holds another user's files" in take_back().stdout


def test_fa_ci_is_installed_from_a_private_repository(tmp_path):
    origin = Project(tmp_path / "origin")
    origin.commit(buildable())
    origin.git("clone", "--quiet", "--bare", ".", tmp_path / "fa-ci.git")
    origin.git("--git-dir", tmp_path / "fa-ci.git", "update-server-info")

    class Private(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'x-access-token:s3cr3t').decode()}":
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="private"')
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Private, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"PYTHON": sys.executable, "RUNNER_TEMP": str(tmp_path / "temp"), "GITHUB_OUTPUT": os.devnull}
        env |= {"FROM": f"http://127.0.0.1:{server.server_port}/fa-ci.git@main", "FROM_TOKEN": "s3cr3t"}
        done = subprocess.run(step("Install fa-ci"), env=os.environ | env, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    assert subprocess.run([tmp_path / "temp/tool/bin/python", "-c", "import mine"]).returncode == 0
    assert "s3cr3t" not in done.stdout + done.stderr
    assert subprocess.run(["grep", "-rq", "s3cr3t", tmp_path / "temp"]).returncode == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="it gives a folder to another user")
def test_a_job_container_reads_a_checkout_that_the_runners_user_owns(project, own_python):
    project.configure({"pod": LOCAL | {"triton": "image"}}).commit({"test_a.py": PASSING})
    commit = project.git("rev-parse", "HEAD")
    os.chown(project.root, 1001, 1001)
    path = f"{own_python.parent}:{os.environ['PATH']}"
    done = project.run("--engine job-container --stage install", "pod", FA_CI_IMAGE=BASE, PATH=path)
    assert done.code == 0, done.output
    assert done.result["environment"]["package_commit"] == commit
