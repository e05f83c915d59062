"""The bench stage, through the command line."""

import csv
import io
import json
import subprocess
import sys

import pytest

from tests.support.bench import verdicts, with_bench
from tests.support.conformance import in_torch
from tests.support.parsers import check_tables


def test_benchmarks_run_on_the_cpu_but_never_time_an_emulated_kernel(project):
    benches = {"plain": "echo 12.5 ms", "kernel": "python -c 'import small_kernels as k; k.double(); print(99.9)'"}
    done = project.add("small_kernels.py").configure(tests={}, benches=benches).run(platform="cpu")
    assert done.code == 0
    assert done.result["device"] == "cpu"
    assert done.result["bench_outputs"] == [{"name": "plain", "text": "12.5 ms\n"}]
    assert "kernel was skipped" in done.stdout
    assert "12.5 ms" in (done.folder / "summary.md").read_text()


def test_a_bench_that_fails_or_prints_no_row_fails(project):
    benches = {"broken": "echo 1; exit 1", "empty": {"run": "echo no table", "parser": "triton"}}
    done = project.configure(tests={}, benches=benches).run("--stage bench", "cpu")
    assert done.code == 1
    assert "broken: " in done.result["reason"]
    assert "empty: its output has no row" in done.result["reason"]


@pytest.mark.parametrize(("scale", "code"), [(None, 0), (1.0, 1)])
def test_the_microbenchmark_checks_before_it_times(project, scale, code):
    module = f"""
        import functools, torch.nn.functional as F
        scaled_dot_product_attention = functools.partial(F.scaled_dot_product_attention, scale={scale})
    """
    project.write({"mine.py": module}).configure(tests={}, module="mine", api="sdpa")
    done = project.run("--stage bench --peer math", "cpu")
    timed = {each["backend"] for each in done.result["benchmarks"]}
    assert done.code == code
    assert timed == ({"PyTorch math"} if code else {"PyTorch math", "mine"})
    assert {gap["status"] for gap in done.result["gaps"]} == ({"wrong"} if code else set())


@pytest.mark.slow
def test_stored_runs_are_compared_kept_in_the_history_and_exported(project, tmp_path):
    options = f"--stage bench --history {tmp_path}/history.jsonl"
    base = with_bench(project, 2.0, repeat=5).run(options, "cpu")
    head = with_bench(project, 3.0, repeat=5).run(f"{options} --baseline {base.folder}", "cpu")
    assert base.code == 0
    assert head.code == 1
    assert verdicts(head)["b: moving"] == "slower"
    assert head.result["trends"][1]["values"] == pytest.approx([2, 3], rel=0.003)
    assert project.fa_ci(f"compare {base.folder} {head.folder}").code == 1
    assert project.fa_ci(f"compare {base.folder} {head.folder} --min-effect 0.6").code == 0

    def export(form):
        return project.fa_ci(f"report {base.folder} --format {form}").stdout

    record = json.loads(export("pytorch-v3"))[1]
    assert record["schema_version"] == "v3"
    assert "job_id" not in record
    assert record["model"]["name"] == "b: moving"
    assert record["metric"]["benchmark_values"] == pytest.approx([2000] * 5, rel=0.003)
    assert [each["value"] for each in json.loads(export("github-action-benchmark"))] == pytest.approx([1, 2], rel=0.003)
    assert [row["samples"] for row in csv.DictReader(io.StringIO(export("csv")))] == ["5", "5"]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.1.0", "3.6.0"])
def test_real_perf_reports_give_the_same_rows_on_every_triton(project, version):
    bench = {"run": "python perf_reports.py", "parser": "triton"}
    project.add("perf_reports.py").configure(tests={}, requires=["pandas", "matplotlib"], benches={"t": bench})
    done = project.run(f"--stage bench --triton {version}", "cpu")
    rows = {(row["id"][3:], row["backend"]): (row["unit"], *row["samples"]) for row in done.result["benchmarks"]}
    check_tables(rows)
    assert rows["two lines size=3", "Torch"] == ("GB/s", 2.0)
    assert rows["whole shape=(30, 400) layout=thd", "A"] == ("", 2.0)
    assert done.code == 1  # one of its values is NaN
    assert len(rows) == 3 + 2 + 22 + 4


# The worker's clock is replaced by one that the package moves, so that no real time decides.
CLOCKED = """
    import random, time, torch
    now = 0.0
    time.perf_counter = lambda: now
    def scaled_dot_product_attention(q, k, v, **options):
        global now
        now += %s * random.uniform(1, 1.002)
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, **options).detach()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "verdict"), [(0.0105, "unchanged"), (0.012, "slower")])
def test_a_whole_call_gates_too_but_needs_a_larger_slowdown(project, tmp_path, seconds, verdict):
    """Only a GPU times whole calls by itself."""
    start = (
        "from fa_ci.stages.bench.micro import Microbenchmark; from fa_ci.cli.main import main;"
        "Microbenchmark._ways_to_time = lambda *_: [0, 2]; main()"
    )
    project.configure(tests={}, module="mine", api="sdpa").commit({"mine.py": CLOCKED % 0.010})
    project.write({"mine.py": CLOCKED % seconds})
    line = f"run --platform cpu --stage bench --against HEAD --out {tmp_path}/out"
    done = subprocess.run(
        [sys.executable, "-c", start, *line.split()], cwd=project.root, capture_output=True, text=True
    )
    assert "forward whole call in ms" in done.stdout, done.stdout + done.stderr
    changes = json.loads((tmp_path / "out/result.json").read_text())["changes"]
    verdicts = {(each["metric"], each["verdict"]) for each in changes}
    assert verdicts == {("forward time", "slower"), ("forward whole call", verdict)}
    assert [each["head"] for each in changes] == pytest.approx([seconds * 1e3] * 4, rel=0.003)


def test_a_whole_call_of_a_forced_back_end_does_not_pay_for_forcing_it(torch_python):
    script = """
import torch
from unittest import mock
from fa_ci.records.problems import Problem
from fa_ci.worker.microbench import contenders, inputs, timing

flash_was_on = []
def attention(q, k, v, **options):
    flash_was_on.append(torch.backends.cuda.flash_sdp_enabled())
    return q
contenders.scaled_dot_product_attention = attention
problem = Problem(kind="dense", variant="none", batch=1, heads=1, kv_heads=1, length=8, dim=16, dtype="bf16")
call = contenders.peers("cpu", "mine")["math"](inputs.Inputs(problem, "cpu"))
with mock.patch("torch.nn.attention.sdpa_kernel", wraps=torch.nn.attention.sdpa_kernel) as forcing:
    call()
    timing.in_turns({"math": call}, rounds=1, device="cpu", back_to_back=16)
print(len(flash_was_on), any(flash_was_on), forcing.call_count, torch.backends.cuda.flash_sdp_enabled())
"""
    assert in_torch(torch_python, "-c", script) == b"33 False 3 True\n"


@pytest.mark.slow
def test_the_microbenchmark_takes_turns_with_the_base_and_finds_its_slowdown(project):
    project.configure(tests={}, module="mine", api="sdpa").commit({"mine.py": CLOCKED % 0.010})
    done = project.write({"mine.py": CLOCKED % 0.011}).run("--stage bench --against HEAD", "cpu")
    assert done.code == 1, done.output
    assert [change["verdict"] for change in done.result["changes"]] == ["slower", "slower"]
    assert [change["slowdown"] for change in done.result["changes"]] == pytest.approx([0.1, 0.1], abs=0.003)
    times = [each for each in done.result["benchmarks"] if each["metric"] == "forward time"]
    assert [len(each["base_samples"]) for each in times] == [40, 40]  # measured again, with twice the turns


def row(name, value, unit="ms"):
    return f"""echo '{{"id": "{name}", "value": {value}, "unit": "{unit}"}}'\n"""


@pytest.mark.parametrize("value", ["nan", "NaN", "0", "null", '"fast"'])
def test_a_value_that_is_no_measurement_fails(project, value):
    bench = {"run": "sh bench.sh", "parser": "json"}
    project.configure(tests={}, benches={"b": bench}).write({"bench.sh": row("small", 1) + row("large", value)})
    done = project.run("--stage bench", "cpu")
    assert done.code == 1
    assert "large" in done.result["reason"]


@pytest.mark.parametrize(
    ("large", "reason"),
    [(row("large", 10_000, "us"), ""), ("", "the base has this case"), (row("large", 10, "GB/s"), "GB/s")],
)
def test_a_case_that_cannot_be_compared_fails_in_turns_and_is_named_with_a_baseline(project, large, reason):
    project.configure(tests={}, benches={"b": {"run": "sh bench.sh", "parser": "json"}})
    project.commit({"bench.sh": row("small", 1) + row("large", 10)})
    base = project.run("--stage bench", "cpu")
    in_turns = project.write({"bench.sh": row("small", 1) + large}).run("--stage bench --against main", "cpu")
    assert in_turns.code == (1 if reason else 0)
    assert reason in in_turns.result["reason"]
    stored = project.run(f"--stage bench --baseline {base.folder}", "cpu")
    assert stored.code == 0
    assert any("large" in note for note in stored.result["left_out"]) == bool(reason)


def test_comparing_nothing_fails(project):
    project.configure(tests={}, benches={"b": {"run": "sh bench.sh", "parser": "json"}}).commit({"bench.sh": "exit 1"})
    done = project.write({"bench.sh": row("small", 1)}).run("--stage bench --against main", "cpu")
    assert done.code == 1
    assert "no time was compared" in done.result["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "code", "verdict"), [(10.8e-6, 0, "unchanged"), (13e-6, 1, "slower")])
def test_a_short_kernel_is_slower_only_from_two_microseconds(project, seconds, code, verdict):
    """On an H100, one kernel took 10.4 µs in one process and 10.8 µs in another."""
    project.configure(tests={}, module="mine", api="sdpa").commit({"mine.py": CLOCKED % 10.4e-6})
    project.write({"mine.py": CLOCKED % seconds})
    done = project.run("--stage bench --against HEAD", "cpu")
    assert done.code == code
    assert {each["verdict"] for each in done.result["changes"]} == {verdict}
