"""The bench stage, through the command line."""

import csv
import io
import json

import pytest

# A time that the source decides, with a little noise, so that no test depends on a clock.
BENCH = """
    import json, random
    for name, milliseconds in {"=steady": 1.0, "moving": %s}.items():
        print(json.dumps({"id": name, "value": milliseconds * random.uniform(1, 1.002), "unit": "ms"}))
"""


def with_bench(project, milliseconds, **options):
    bench = {"run": "python -S bench.py", "parser": "json"} | options
    return project.configure(tests={}, benches={"b": bench}).write({"bench.py": BENCH % milliseconds})


def verdicts(done):
    return {change["id"]: change["verdict"] for change in done.result["changes"]}


def test_benchmarks_run_on_the_cpu_but_never_time_the_interpreter(project):
    benches = {"plain": "echo 12.5 ms", "kernel": "python -c 'import small_kernels as k; k.double(); print(99.9)'"}
    done = project.add("small_kernels.py").configure(tests={}, benches=benches).run(platform="cpu")
    assert (done.code, done.result["device"]) == (0, "cpu")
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
    assert (done.code, timed) == (code, {"PyTorch math"} if code else {"PyTorch math", "mine"})
    assert {gap["status"] for gap in done.result["gaps"]} == ({"wrong"} if code else set())


def test_a_slowdown_against_the_base_is_measured_again_and_fails(project):
    with_bench(project, 2.0).commit({})
    done = with_bench(project, 2.2).run("--stage bench --against HEAD", "cpu")
    assert (done.code, verdicts(done)) == (1, {"b: =steady": "unchanged", "b: moving": "slower"})
    assert done.result["changes"][1]["measured_again"]
    assert done.result["changes"][1]["slowdown"] == pytest.approx(0.1, abs=0.003)
    assert "moving" in done.last_line
    assert "2.2" in (project.root / "bench.py").read_text()


def test_stored_runs_are_compared_kept_in_the_history_and_exported(project, tmp_path):
    options = f"--stage bench --history {tmp_path}/history.jsonl"
    base = with_bench(project, 2.0, repeat=5).run(options, "cpu")
    head = with_bench(project, 3.0, repeat=5).run(f"{options} --baseline {base.folder}", "cpu")
    assert (base.code, head.code, verdicts(head)["b: moving"]) == (0, 1, "slower")
    assert head.result["trends"][1]["values"] == pytest.approx([2, 3], rel=0.003)
    assert project.fa_ci(f"compare {base.folder} {head.folder}").code == 1
    assert project.fa_ci(f"compare {base.folder} {head.folder} --min-effect 0.6").code == 0

    def export(form):
        return project.fa_ci(f"report {base.folder} --format {form}").stdout

    record = json.loads(export("pytorch-v3"))[1]
    assert (record["schema_version"], record["model"]["name"]) == ("v3", "b: moving")
    assert record["metric"]["benchmark_values"] == pytest.approx([2000] * 5, rel=0.003)
    assert [each["value"] for each in json.loads(export("github-action-benchmark"))] == pytest.approx([1, 2], rel=0.003)
    assert [row["samples"] for row in csv.DictReader(io.StringIO(export("csv")))] == ["5", "5"]
