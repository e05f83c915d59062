"""The workflows, from plan to final check, under act. GitHub's own actions have stand-ins."""

import io
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from fa_ci.environments import pip_settings
from tests.support.engine import BASE, HOST, LOCAL, in_docker
from tests.support.helpers import PASSING, PROGRAMS, ROOT, Project, buildable

TOOLS = os.pathsep.join([str(ROOT / ".cache/tools/bin"), os.environ["PATH"]])
STAND_INS = {"actions/upload-artifact": "upload", "actions/download-artifact": "download"}
TESTS = """
    import pytest, small_kernels
    @pytest.mark.parametrize("n", range(6))
    def test_number(n):
        small_kernels.double()
        assert n != {}
"""


def tool(name):
    return shutil.which(name, path=TOOLS) or pytest.skip(f"{name} is missing: `make lint-workflows` installs it")


@dataclass
class Acted:
    jobs: dict
    log: str
    artifacts: Path

    def merged(self):
        return [json.loads(file.read_text()) for file in sorted(self.artifacts.glob("*/runs/*/result.json"))]


def for_containers(project, runners, shared):
    """Let act's containers reach the artifacts, fa-ci's repository and pip's index, each at its own path."""
    home, pip = project.root.parent, pip_settings.for_container()
    paths = [home / "act/artifacts", home / "fa-ci", *pip.mounts.values()]
    variables = {name: str(pip.mounts.get(value, value)) for name, value in pip.variables.items()}
    if shared:  # a runner that has the private engine's socket, and one folder in common with it
        paths += [shared, HOST.removeprefix("unix://")]
        variables["DOCKER_HOST"] = HOST
    options = " ".join(f"-v {path}:{path}" for path in paths)
    # act gives a job that has a `container` only that job's own options.
    pipeline = project.root / ".github/workflows/fa-ci-pipeline.yml"
    pipeline.write_text(pipeline.read_text().replace("  options: ", f"  options: {options} "))
    words = ["--pull=false", "--network=host", "--container-options", options]
    words += [f"--env={name}={value}" for name, value in variables.items()]
    return words + [f"--platform={label}={image}" for label, image in runners.items()]


def act(project, github, workflow, runners=None, shared=None, **inputs):
    home = project.root.parent / "act"
    shutil.rmtree(home, ignore_errors=True)
    (home / "artifacts").mkdir(parents=True)
    command = [tool("act"), "workflow_dispatch", "--json", "-W", f".github/workflows/{workflow}"]
    command += ["-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-", "--no-cache-server"]
    command += ["--action-offline-mode", "--action-cache-path", home / "cache", "-s", "GITHUB_TOKEN=a-test-token"]
    command += ["--env", f"GITHUB_API_URL={github.url}", "--env", f"ARTIFACTS={home / 'artifacts'}"]
    command += [word for name, value in inputs.items() for word in ("--input", f"{name}={value}")]
    if runners:
        command += for_containers(project, runners, shared)
    for name, tag in set(
        re.findall(r"uses: ([\w/-]+)@(v[\d.]+)", (ROOT / ".github/workflows/pipeline.yml").read_text())
    ):
        command += ["--local-repository", f"{name}@{tag}={PROGRAMS / 'actions' / STAND_INS.get(name, 'nothing')}"]
    own = {"ACT_DISABLE_VERSION_CHECK": "1", "XDG_CONFIG_HOME": str(home)}
    if runners:
        own["DOCKER_HOST"] = HOST
    done = subprocess.run(command, cwd=project.root, env=os.environ | own, capture_output=True, text=True, timeout=1500)
    lines = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    jobs = {line["job"].strip().split("/", 2)[-1]: line["jobResult"] for line in lines if "jobResult" in line}
    return Acted(jobs, "".join(f"{line['msg'].rstrip()}\n" for line in lines) + done.stderr, home / "artifacts")


@pytest.fixture
def this_repository(tmp_path):
    """The working tree, as a repository of its own."""
    copy = Project(tmp_path / "fa-ci")
    listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in (name for name in listed.split("\0") if (ROOT / name).is_file()):
        (copy.root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy.root / name)
    copy.commit({})
    copy.git("remote", "add", "origin", "https://github.com/acme/fa-ci")
    return copy


@pytest.fixture
def users_repository(tmp_path, this_repository):
    project = Project(tmp_path / "attention")
    project.add("small_kernels.py").commit({"attention.py": "", "tests/test_a.py": TESTS.format(-1)})
    project.git("remote", "add", "origin", "https://github.com/acme/attention")
    assert project.fa_ci(f"init --from {this_repository.root.as_uri()}@main").code == 0
    config = yaml.safe_load((project.root / "fa-ci.yaml").read_text())
    config["matrices"]["pr"][0]["shards"] = 2
    project.commit({"fa-ci.yaml": yaml.safe_dump(config)})
    return project


def test_a_repository_that_init_set_up_passes_in_two_shards(users_repository, github):
    done = act(users_repository, github, "fa-ci.yml", platform="rocm6.0")
    assert done.jobs.get("verdict") == "success", done.log
    assert list(done.jobs.values()) == ["success"] * 4
    (run,) = done.merged()
    assert run["shards"] == 2
    assert len(run["tests"]) == 6
    assert run["device"] == "emulated"
    assert run["environment"]["package_commit"] == users_repository.git("rev-parse", "HEAD")


@pytest.mark.slow
def test_a_planted_failure_turns_the_check_red(users_repository, github):
    users_repository.commit({"tests/test_a.py": TESTS.format(3)})
    done = act(users_repository, github, "fa-ci.yml", platform="rocm6.0")
    # act keeps one result for a whole matrix, so the passing shard's is not looked at.
    assert done.jobs["plan"] == "success", done.log
    assert done.jobs["verdict"] == "failure"
    assert [case["id"] for case in done.merged()[0]["tests"] if case["status"] == "failed"] == [
        "tests/test_a.py::test_number[3]"
    ]


@pytest.mark.slow
def test_a_job_that_never_ran_turns_the_check_red(users_repository, github):
    config = (users_repository.root / "fa-ci.yaml").read_text()
    users_repository.commit({"fa-ci.yaml": config + "runners: [{repository: acme/*, labels: [absent]}]\n"})
    done = act(users_repository, github, "fa-ci.yml", platform="rocm6.0")
    assert done.jobs["verdict"] == "failure", done.log
    assert "no result arrived" in done.merged()[0]["reason"]


@pytest.mark.slow
def test_an_input_that_is_meant_for_the_shell_turns_the_check_red(users_repository, github, tmp_path):
    done = act(users_repository, github, "fa-ci.yml", platform=f"$(touch${{IFS}}{tmp_path}/reached)")
    assert done.jobs["plan"] == "failure", done.log
    assert done.jobs.get("verdict") == "failure"
    assert "unknown platform" in done.log
    assert not (tmp_path / "reached").exists()


@pytest.mark.slow
def test_this_repository_passes_in_two_shards(this_repository, github):
    done = act(this_repository, github, "tests.yml", platform="rocm6.0")
    assert done.jobs.get("verdict") == "success", done.log
    assert list(done.jobs.values()) == ["success"] * 4
    (run,) = done.merged()
    assert run["package"] == "fa-kernels"
    assert run["shards"] == 2
    assert {kernel["arch"] for kernel in run["kernels"]} == {"gfx90a", "gfx942"}


@pytest.mark.slow
@pytest.mark.parametrize("workflow", ["benchmark.yml", "microbenchmark.yml"])
def test_benchmarks_start_nothing_where_there_is_no_gpu(this_repository, github, workflow):
    done = act(this_repository, github, workflow)
    assert {name: result for name, result in done.jobs.items() if result != "skipped"} == {"plan": "success"}, done.log
    assert "a benchmark needs a GPU" in done.log


@pytest.mark.parametrize(
    ("origin", "uses"),
    [
        ("https://github.com/acme/fa-ci.git@v1", "acme/fa-ci/.github/workflows/pipeline.yml@v1"),
        ("git@github.com:acme/fa-ci.git@release/1", "acme/fa-ci/.github/workflows/pipeline.yml@release/1"),
        ("git+https://git.example.com/tools/fa-ci@main", "./.github/workflows/fa-ci-pipeline.yml"),
    ],
)
def test_init_writes_a_caller_that_actionlint_accepts(project, origin, uses):
    project.commit({"tests/test_a.py": PASSING, "fa-ci.yaml": "# mine\n"})
    assert project.fa_ci(f"init --from {origin}").code == 0
    caller = yaml.safe_load((project.root / ".github/workflows/fa-ci.yml").read_text())["jobs"]["fa-ci"]
    assert caller["uses"] == uses
    assert caller["with"]["from"][:8] == "https://"
    assert (project.root / "fa-ci.yaml").read_text() == "# mine\n"
    assert subprocess.run([tool("actionlint")], cwd=project.root).returncode == 0


@pytest.mark.parametrize(
    "origin", ["https://github.com/a/b", "git@github.com:a/b", "https://me@host/a", "https://me:s3cr3t@host/a/b@v1"]
)
def test_init_refuses_an_origin_with_no_ref_or_with_a_token(project, origin):
    done = project.fa_ci(f"init --from {origin}")
    assert done.code == 2
    assert project.snapshot() == {}
    assert "s3cr3t" not in done.output


def with_rules(project, rules, platform, **package):
    config = yaml.safe_load((project.root / "fa-ci.yaml").read_text())
    next(iter(config["packages"].values())).update(package)
    config |= {"runners": rules, "platforms": {"local": platform}, "matrices": {"pr": [{"platform": "local"}]}}
    project.commit({"fa-ci.yaml": yaml.safe_dump(config)})


JOB_CONTAINER = {"labels": ["pod"], "engine": "job-container", "device": "emulate"}


@pytest.mark.slow
@in_docker
def test_a_job_runs_in_the_platforms_image(users_repository, github, image):
    """The base image has Triton 3.1.0, so the pin goes on top of it. A job of its own builds the wheels.

    The workspace is given to another user, as it is on a real runner.
    """
    inside = (
        "import os, mine, triton\ndef test_it(): assert os.path.exists('/.dockerenv') and triton.__version__ == '3.2.0'"
    )
    users_repository.write(buildable() | {"tests/test_a.py": inside})
    rules = [JOB_CONTAINER, JOB_CONTAINER | {"role": "build"}]
    with_rules(
        users_repository,
        rules,
        LOCAL | {"image": image, "triton": "3.2.0"},
        source=".",
        wheel=True,
        module="mine",
        compile=False,
    )
    pipeline, trust = users_repository.root / ".github/workflows/fa-ci-pipeline.yml", "run: git config --global"
    assert trust in pipeline.read_text()
    pipeline.write_text(pipeline.read_text().replace(trust, "run: chown -R 1001 . && git config --global"))
    done = act(users_repository, github, "fa-ci.yml", runners={"pod": "-self-hosted"})
    assert done.jobs.get("verdict") == "success", done.log
    (run,) = done.merged()
    assert run["engine"] == "job-container"
    assert run["environment"]["image_id"] == image
    assert run["environment"]["triton"] == "3.2.0"
    assert run["stages"][1]["reason"].startswith("prebuilt")


@pytest.mark.slow
@in_docker
def test_a_job_runs_in_the_built_image_by_digest(users_repository, github, image, registry, monkeypatch):
    monkeypatch.delenv("PIP_FIND_LINKS")
    repository = "{}:{}/images".format(*registry.address)
    platform = LOCAL | {"image": image, "triton": "image", "registry": repository}
    with_rules(users_repository, [JOB_CONTAINER], platform)
    done = act(users_repository, github, "fa-ci.yml", runners={"pod": "-self-hosted"})
    assert done.jobs.get("verdict") == "success", done.log
    (run,) = done.merged()
    assert run["environment"]["image_id"].startswith(f"{repository}@sha256:")
    assert run["stages"][0]["reason"].startswith("cached")


@pytest.mark.slow
@in_docker
def test_a_runner_that_is_a_container_with_no_venv(users_repository, github, image, api, tmp_path):
    dockerfile = io.BytesIO(f"FROM {BASE}\nRUN rm -r /usr/lib/python3*/venv /usr/lib/python3*/ensurepip".encode())
    list(api.build(fileobj=dockerfile, tag="fa-ci-test-runner:1", network_mode="none", rm=True))
    caller = users_repository.root / ".github/workflows/fa-ci.yml"
    caller.write_text(caller.read_text().replace("matrix: pr", f"matrix: pr\n      cache: {tmp_path}/common/cache"))
    rules = [{"labels": ["dgx"], "engine": "docker", "device": "emulate"}]
    with_rules(users_repository, rules, LOCAL | {"image": image, "triton": "image"})
    (tmp_path / "common").mkdir()
    done = act(
        users_repository, github, "fa-ci.yml", runners={"dgx": "fa-ci-test-runner:1"}, shared=tmp_path / "common"
    )
    assert done.jobs.get("verdict") == "success", done.log
    assert done.merged()[0]["engine"] == "docker"
    assert (tmp_path / "common/cache/images").is_dir()
