"""The Docker engine, against the private engine of `scripts/test-engine.sh`."""

import base64
import functools
import grp
import http.server
import json
import os
import threading
import uuid
from pathlib import Path

import pytest
import yaml

from fa_ci.config.load import load
from fa_ci.engines.base import Purpose, open_engine
from fa_ci.engines.docker import container, options
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.execution.commands import Command
from fa_ci.machine.gpus import Gpu
from fa_ci.store.cache import Cache
from tests.support.engine import BASE, IN_DOCKER, LOCAL
from tests.support.helpers import PASSING, Project, buildable, make_wheel, tiny_triton, wait_for

pytestmark = [*IN_DOCKER, pytest.mark.usefixtures("api")]


def created(api, platform, gpus):
    spec = container.ContainerSpec(BASE, platform.container.user, options.host_options(platform, gpus))
    name = container.create(api, spec)
    try:
        found = api.inspect_container(name)
    finally:
        api.remove_container(name)
    return found["HostConfig"]


@pytest.mark.slow
def test_the_bundled_kernels_pass_in_a_container(project, image):
    done = project.configure({"local": LOCAL}).run("--package fa-kernels --stage test", "local")
    assert done.code == 0, done.output
    assert done.result["engine"] == "docker"
    environment = done.result["environment"]
    assert environment["triton"] == "3.1.0"
    assert environment["triton_stands_in_for"] is None
    assert environment["image_id"][:7] == "sha256:"


@pytest.mark.slow
def test_editing_the_package_builds_no_image_and_nothing_is_left(project, image, api):
    test = "import mine, os\ndef test_inside():\n    assert os.path.exists('/.dockerenv') and mine.ANSWER == 42\n"
    project.write(buildable() | {"tests/test_a.py": test}).configure({"local": LOCAL}, source=".", module="mine")
    first = project.run(platform="local")
    edited = project.write({"mine.py": "ANSWER = 41"}).run(platform="local")
    assert first.code == 0
    assert edited.code == 1
    assert edited.stage("image")["reason"].startswith(f"cached {image}")
    shell = project.fa_ci("shell --platform local -- python -c 'import mine; print(mine.ANSWER); exit(5)'")
    assert shell.code == 5
    assert shell.stdout == "41\n"
    wait_for(lambda: not api.containers(all=True), 30)


@pytest.mark.parametrize("name", ["cuda12.8", "cpu"])
def test_the_other_dockerfiles_build(project, image, name):
    project.configure({name: {"image": image, "network": "host", "triton": "image"}})
    done = project.fa_ci(f"shell --platform {name} -- sh -c 'command -v python'")
    assert done.code == 0, done.output
    assert done.stdout.startswith("/opt/fa-ci/")


def test_auto_pulls_nothing(project):
    assert "host engine" in project.fa_ci("run --platform rocm6.0 --dry-run").last_line


@pytest.mark.parametrize("layout", ["python", "."])
@pytest.mark.slow
def test_a_commit_pin_replaces_the_images_triton_and_keeps_its_torch(project, image, tmp_path, layout):
    triton = Project(tmp_path / "triton")
    commit = triton.commit(tiny_triton(layout, f"MARK = '{uuid.uuid4()}'"))
    pinned = LOCAL | {"image": image, "triton": {"commit": "main", "repository": triton.root.as_uri()}}
    test = """
        import importlib.metadata, torch
        from triton import MARK
        def test_one_of_each():
            names = [each.name for each in importlib.metadata.distributions()]
            assert names.count("triton") == 1
    """
    done = project.write({"test_a.py": test}).configure({"pinned": pinned}).run(platform="pinned")
    assert done.code == 0, done.output
    assert done.result["environment"]["triton_commit"] == commit
    assert "torch==" not in (done.folder / "image.log").read_text()


def test_credentials_reach_the_download_and_stay_out_of_the_image(project, image, api, tmp_path):
    secret, name = uuid.uuid4().hex, f"private{uuid.uuid4().hex}"
    (tmp_path / "simple" / name).mkdir(parents=True)
    make_wheel(tmp_path / "simple" / name, name, "1.0", {f"{name}.py": ""})

    class Index(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            known = self.headers["Authorization"] == f"Basic {base64.b64encode(f'me:{secret}'.encode()).decode()}"
            super().do_GET() if known else self.send_error(401)

    platform = LOCAL | {"image": image, "triton": "image", "requires": [name]}
    project.write({"test_a.py": f"import {name}, os\ndef test_clean(): assert 'PIP_INDEX_URL' not in os.environ"})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Index, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:{secret}@127.0.0.1:{server.server_port}/simple"
        done = project.configure({"private": platform}).run(platform="private", PIP_INDEX_URL=url)
        server.shutdown()
    assert done.code == 0, done.output
    built = done.result["environment"]["image_id"]
    assert secret not in json.dumps([api.history(built), api.inspect_image(built)])
    assert not any(secret in file.read_text() for file in done.folder.iterdir())
    search = f"shell --platform private -- sh -c 'grep -rl {secret} /etc /root $(dirname $(command -v python))/..'"
    assert project.fa_ci(search).stdout == ""


def test_a_killed_run_leaves_no_container(project, image, api):
    project.write({"test_a.py": PASSING}).configure({"local": LOCAL}, tests={"unit": "sleep 600"})
    process = project.start("run --platform local --out {out}")
    wait_for(lambda: (project.out / "test.log").exists() and api.containers())
    process.kill()
    assert project.finish(process).result["verdict"] == "error"
    wait_for(lambda: not api.containers(all=True), 30)


@pytest.mark.slow
def test_a_plans_image_is_built_once_and_used_by_digest(project, tmp_path, registry, api):
    repository = "{}:{}/images".format(*registry.address)
    project.configure({"local": LOCAL | {"registry": repository, "requires": ["pip"]}})
    routing = {
        "runners": [{"repository": "*", "labels": "x", "engine": "docker", "device": "emulate"}],
        "matrices": {"pr": [{"platform": "local", "stages": "image"}]},
    }
    project.write({"fa-ci.yaml": (project.root / "fa-ci.yaml").read_text() + yaml.safe_dump(routing)})
    plan = json.loads(project.fa_ci(f"plan --repository a/b --format json --out {tmp_path}/plan").stdout)
    build, job = (f"job {tmp_path}/plan {plan[kind][0]['id']}" for kind in ("builds", "jobs"))
    assert project.fa_ci(job).code == 3
    pushed = project.fa_ci(build)
    name = pushed.last_line
    assert pushed.code == 0, pushed.output
    assert name.startswith(f"{repository}@sha256:")
    image = api.inspect_image(name)["Id"]
    api.remove_image(image, force=True)  # as on another runner
    again = project.fa_ci("build --platform local --push")
    assert again.last_line == name
    assert image not in api.images(quiet=True)
    done = project.fa_ci(f"{job} --out {{out}}")
    assert done.code == 0, done.output
    assert done.result["environment"]["image_id"] == image
    assert project.run(f"--image {name} --triton 3.2.0 --stage image", "local").code == 2
    registry.kill()
    registry.wait()

    class Refusing(http.server.BaseHTTPRequestHandler):
        def send_error(self, code, *_):
            super().send_error(403)

    with http.server.ThreadingHTTPServer(registry.address, Refusing) as refusing:
        threading.Thread(target=refusing.serve_forever, daemon=True).start()
        assert project.fa_ci("build --platform local --push").code == 3
        assert project.run(f"--image {repository}:absent --stage image", "local").code == 3
        refusing.shutdown()


def test_the_options_of_the_amd_workflow(api):
    found = created(api, load().platform("rocm6.0"), [Gpu(0, "gfx90a")])
    assert [device["PathOnHost"] for device in found["Devices"]] == ["/dev/kfd", "/dev/dri"]
    assert str(grp.getgrnam("video").gr_gid) in found["GroupAdd"]
    assert found["SecurityOpt"] == ["seccomp=unconfined"]


@pytest.mark.parametrize(("user", "number"), [(load().platform("rocm6.0").container.user, "0"), ("1234", "1234")])
def test_commands_run_as_the_platforms_user(api, user, number):
    chunks, spec = [], container.ContainerSpec(BASE, user, {"network_mode": "none"})
    with container.Container(api, spec, Cache()) as inside:
        inside.run(Command(["id", "-u"], Path("/")), chunks.append)
    assert "".join(chunks).strip() == number


def test_the_options_of_the_b200_workflow(api):
    platform, gpus = load().platform("ngc25.06"), [Gpu(0, "sm_100", uuid="GPU-a")]
    found = created(api, platform, gpus)
    assert [(each["DeviceIDs"], each["Capabilities"]) for each in found["DeviceRequests"]] == [(["GPU-a"], [["gpu"]])]
    assert {each["Name"]: each["Soft"] for each in found["Ulimits"]} == {"memlock": -1, "stack": 67108864}
    assert found["IpcMode"] == "host"
    assert options.host_options(platform, gpus)["environment"] == {"NVIDIA_DRIVER_CAPABILITIES": "all"}
    assert not found["Privileged"]
    assert created(api, load().platform("ngc25.09"), gpus)["Privileged"]


@pytest.mark.parametrize("name", ["rocm6.0", "ngc25.06"])
def test_emulation_asks_for_no_device(api, name):
    found = created(api, load().platform(name), [])
    assert not any(found[key] for key in ("Devices", "DeviceRequests", "GroupAdd", "Ulimits", "SecurityOpt"))


def test_a_container_gets_only_its_own_render_node_and_counts_from_it(api, tmp_path):
    (tmp_path / "dri").mkdir()
    for name in ("renderD128", "renderD136"):
        os.mknod(tmp_path / "dri" / name, 0o020666, os.makedev(1, 3))
    platform = load().platform("rocm6.0")
    with_these_nodes = platform.container.model_copy(update={"devices": (str(tmp_path / "dri"),)})
    platform = platform.model_copy(update={"container": with_these_nodes, "network": "none"})
    engine = open_engine("docker", Purpose(platform_name="pod", platform=platform, cache=Cache()))
    second, said = Gpu(1, "gfx942", sysfs=Path("/sys/class/drm/renderD136/device")), []
    with engine.session(PlatformEnv(None, None, image_id=BASE), [], [second]) as session:
        session.run(Command(["sh", "-c", f"ls {tmp_path}/dri; echo $ROCR_VISIBLE_DEVICES"], Path("/")), said.append)
    assert "".join(said).split() == ["renderD136", "0"]
