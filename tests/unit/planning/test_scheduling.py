import pytest
import yaml

from fa_ci.config.load import load
from fa_ci.errors import UsageError
from fa_ci.planning import job as jobs
from fa_ci.planning import triggers
from fa_ci.planning.scheduling import Planner
from tests.support.events import pull_request

GPUS = [
    {"repository": "acme/attention", "vendor": "rocm", "labels": ["self-hosted", "rocm"]},
    {"repository": "ACME/*", "arch": "h100", "labels": ["h100"]},
    {"repository": "acme/*", "role": "build", "labels": ["big-cpu"]},
]


@pytest.fixture
def plan(tmp_path):
    def make(repository="acme/attention", matrix="pr", event=None, registry=None, options=None, **config):
        (tmp_path / "fa-ci.yaml").write_text(yaml.safe_dump(config))
        planner = Planner(load(tmp_path / "fa-ci.yaml"), repository, triggers.read(event or {}, repository), registry)
        return planner.plan(matrix, options or {})

    return make


def places(plan):
    return {(job.platform, *job.archs, *job.labels, job.device) for job in plan.jobs}


@pytest.mark.parametrize(
    ("repository", "matrix", "expected"),
    [
        ("rocm/Flash-Attention", "pr", {("rocm6.4", "linux-mi300-gpu-1", "gpu")}),
        (
            "pytorch/pytorch-integration-testing",
            "benchmark",
            {("ngc25.06", "linux.dgx.b200.8", "gpu"), ("ngc25.09", "linux.dgx.b200.8", "gpu")},
        ),
        (
            "PyTorch/pytorch",
            "microbenchmark",
            {
                ("cuda13.2", "sm_80", "mt-l-x86iavx512-11-125-a100", "gpu"),
                ("cuda13.2", "sm_90", "mt-l-x86iamx-22-225-h100", "gpu"),
                ("cuda13.2", "sm_100", "mt-l-x86iamx-22-225-b200", "gpu"),
            },
        ),
        ("pytorch-fan/x", "pr", {("rocm6.0", "ubuntu-latest", "emulate"), ("cuda12.8", "ubuntu-latest", "emulate")}),
    ],
)
def test_the_bundled_rules(plan, repository, matrix, expected):
    assert places(plan(repository, matrix)) == expected


@pytest.mark.parametrize("matrix", ["benchmark", "microbenchmark"])
def test_benchmarks_are_listed_and_not_started_without_a_gpu(plan, matrix):
    made = plan("some/one", matrix)
    assert made.jobs == []
    assert bool(made.skipped)
    assert made.is_idle
    assert not plan("some/one", matrix, pull_request("some/one")).is_idle  # a merge must not pass on nothing


@pytest.mark.parametrize("repository", ["ROCm/flash-attention", "someone/Flash-Attention"])
def test_a_workflow_tests_its_own_checkout_and_not_the_bundled_commit(plan, repository):
    job = plan(repository, options={"package": "rocm-flash-attention", "platform": "rocm6.0"}).jobs[0]
    source = jobs.resolve(load(), job.request(None)).package.source
    assert source.git is None
    assert source.ref is None
    assert "--source ." in job.command


def test_lists_expand_and_excludes_take_away(plan):
    row = {
        "platform": ["rocm7.2", "cuda13.0", "cpu"],
        "arch": ["mi300x", "9.0", "sm_100"],
        "triton": ["3.6.0", "3.7.1"],
        "exclude": [{"arch": "b200", "triton": "3.6.0"}],
        "shards": 2,
    }
    made = plan(matrices={"pr": [row, row, {"platform": "cpu"}]}, runners=[{"repository": "*", "labels": "gpu"}])
    assert [(*job.archs, job.triton) for job in made.jobs if job.shard == "2/2"] == [
        ("gfx942", "3.6.0"),
        ("gfx942", "3.7.1"),
        ("sm_90", "3.6.0"),
        ("sm_90", "3.7.1"),
        ("sm_100", "3.7.1"),
    ]
    assert len({job.id for job in made.jobs}) == 11
    assert made.jobs[-1].labels == ["ubuntu-latest"]


@pytest.mark.parametrize(
    "event",
    [
        pull_request("stranger/attention"),
        pull_request(None),
        {"workflow_run": {"head_repository": {"full_name": "x/y"}}},
    ],
)
def test_a_fork_is_emulated_on_a_hosted_runner(plan, event):
    own_cpu = {"repository": "*", "labels": ["our-cpu"], "device": "emulate"}
    made = plan(event=event, runners=[*GPUS, own_cpu], registry="ghcr.io/acme/images")
    assert {(*job.labels, job.device) for job in made.jobs} == {("ubuntu-latest", "emulate")}
    assert made.builds == []
    assert "fork" in made.notes[0]


def test_a_gpu_is_kept_for_an_own_branch_and_for_a_fork_that_a_rule_allows(plan):
    assert {job.device for job in plan(event=pull_request("ACME/Attention"), runners=GPUS).jobs} == {"gpu"}
    allowed = plan(event=pull_request("x/y"), runners=[GPUS[0] | {"forks": True}, GPUS[1]])
    assert {(job.platform, job.device) for job in allowed.jobs} == {("rocm6.0", "gpu"), ("cuda12.8", "emulate")}


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (pull_request(labels=["bug", "ciflow/rocm"]), {("rocm6.0",)}),
        (pull_request(labels=["ciflow/rocm7.2", "ciflow/H100"]), {("rocm7.2",), ("cuda12.8", "sm_90")}),
        (pull_request(labels=["ciflow/trunk", "ciflow/"]), {("rocm6.0",), ("cuda12.8",)}),
        ({"ref": "refs/tags/ciflow/cuda/123"}, {("cuda12.8",)}),
        ({"ref": "refs/heads/ciflow/cuda/123"}, {("rocm6.0",), ("cuda12.8",)}),
        ({"inputs": {"platform": "rocm6.4, cpu", "triton": ""}}, {("rocm6.4",), ("cpu",)}),
        ({"client_payload": {"platform": "cuda13.0"}}, {("cuda13.0",)}),
    ],
)
def test_labels_tags_and_inputs_choose_platforms(plan, event, expected):
    assert {(job.platform, *job.archs) for job in plan(event=event).jobs} == expected


def test_what_a_label_leaves_out_is_said_and_makes_no_baseline(plan):
    made = plan(event={"ref": "refs/tags/ciflow/rocm/1"})
    assert [each.name for each in made.skipped] == ["fa-kernels on cuda12.8"]
    assert made.is_trial
    assert plan(options={"triton": "3.6.0"}).series != plan().series == made.series


def test_each_image_is_built_once_and_only_with_a_registry(plan):
    assert plan(runners=GPUS).builds == []
    made = plan(runners=GPUS, registry="ghcr.io/Acme/images")
    assert [(each.platform, each.labels, each.registry) for each in made.builds] == [
        (platform, ["big-cpu"], "ghcr.io/acme/images") for platform in ("rocm6.0", "cuda12.8")
    ]
    assert [job.build for job in made.jobs] == [each.id for each in made.builds for _ in range(2)]
    assert all("--engine docker --device gpu" in job.command for job in made.jobs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"matrix": "nigthly"}, "Did you mean 'nightly'"),
        ({"options": {"tier": "ful"}}, "Did you mean 'full'"),
        ({"matrices": {"pr": [{"platform": ["rocm6.0", "cpu"], "shards": 129}]}}, "more than 256 jobs"),
        ({"matrices": {"pr": [{"platform": ["cpu"] * 101, "triton": ["3.6.0"] * 100}]}}, "10,100 combinations"),
        ({"matrices": {"pr": [{"platform": "rocm6.0", "arch": "sm_90"}]}}, "has no job"),
        ({"matrices": {"pr": [{"platform": "cpu", "exclude": [{"platform": "gpu"}]}]}}, r"yaml:\d+: .*exclude\[0\]"),
        ({"runners": [{"repository": "acme", "labels": "x"}]}, "OWNER/NAME"),
    ],
)
def test_mistakes_are_explained(plan, arguments, message):
    with pytest.raises(UsageError, match=message):
        plan(**arguments)


def test_pytorchs_commit_is_built_once_and_timed_on_pods(plan):
    made = plan("pytorch/pytorch", "microbenchmark")
    (build,) = made.builds
    assert build.archs == ("sm_80", "sm_90", "sm_100")
    assert build.engine == "job-container"
    assert build.timeout_minutes > 12 * 60
    assert {(job.package, job.source, job.build, job.prebuilt) for job in made.jobs} == {
        ("pytorch-attention", ".", build.id, True)
    }
    assert all("--gpus=all" in job.container_options for job in made.jobs)


def test_an_image_for_pods_is_built_on_a_runner_with_an_engine(plan):
    (build,) = plan("pytorch/pytorch", "microbenchmark", registry="ghcr.io/pytorch/images").builds
    assert build.labels == ["linux.12xlarge.memory"]
    assert build.engine == "docker"


def test_a_jobs_container_asks_for_devices_only_with_a_gpu(plan):
    on_gpu, emulated = (
        plan(runners=[{"labels": "pod", "engine": "job-container", "device": device}]).jobs[0].container_options
        for device in ("gpu", "emulate")
    )
    assert "--device=/dev/kfd --device=/dev/dri" in on_gpu
    assert "--device" not in emulated


def test_rules_for_slurm_and_for_github_do_not_mix(tmp_path):
    rules = [{"vendor": "cuda", "slurm": {"partition": "gpu", "options": ["--mem 64G"]}, "engine": "apptainer"}]
    (tmp_path / "fa-ci.yaml").write_text(yaml.safe_dump({"runners": rules}))
    config = load(tmp_path / "fa-ci.yaml")
    submitted = Planner(config, "a/b", for_slurm=True).plan("pr", {})
    assert {(job.platform, job.engine, job.sbatch) for job in submitted.jobs} == {
        ("cuda12.8", "apptainer", ("--partition=gpu", "--gres=gpu:1", "--mem", "64G")),
        ("rocm6.0", "host", ()),
    }
    assert {tuple(job.labels) for job in Planner(config, "a/b").plan("pr", {}).jobs} == {("ubuntu-latest",)}
