"""Calling conventions: the bundled ones, a user's adapter, and what happens to a case that is refused."""

import shutil
from pathlib import Path

import pytest

from tests.support.helpers import PROGRAMS, ROOT

CAUSAL_ONLY = """
    import plain_attention

    def flash_attn_with_kvcache(q, k_cache, v_cache, k=None, causal=False, block_table=None, **options):
        if k is not None or not causal:
            raise NotImplementedError
        options |= {"causal": True, "block_table": block_table}
        out = plain_attention.flash_attn_with_kvcache(q, k_cache, v_cache, **options)
        return %s
"""
SMALL = {"heads": "4/2", "batch": 9, "length": 640}
SERVING = [
    {"dim": 16, "variant": "sinks"} | SMALL | {"batch": 1},
    {"dim": 24, "v_dim": 16, "variant": "causal"} | SMALL | {"batch": 1},
    {"kind": "decode", "dim": 576, "v_dim": 512} | SMALL | {"heads": "2/1"},
    {"kind": "mixed", "dim": 16, "variant": ["causal", "freed-pages"]} | SMALL,
    {"kind": "mixed", "dim": 16, "dtype": "fp8"} | SMALL,
]


@pytest.fixture
def serving(project, own_python):
    shutil.copytree(PROGRAMS / "serving", project.root, dirs_exist_ok=True)
    return project.add("plain_attention.py")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "function", "feature"),
    [
        pytest.param("like_flash_attn_3", "flash_attn_with_kvcache", "fp8"),
        ("like_flash_attn_4", "flash_attn_varlen_func", "sinks"),
    ],
)
def test_a_correct_package_of_a_later_release_is_recognised_and_passes(serving, module, function, feature):
    done = serving.fa_ci(f"conform {module} --out {{out}} --require all --require {feature} --require mla-decode")
    assert done.code == 0, done.output
    assert set(done.statuses.values()) == {"passed"}
    assert {case["features"][0] for case in done.result["tests"] if "mixed-batch" in case["features"]} == {function}


def test_a_refused_case_is_tried_in_a_form_that_runs(serving):
    line = "conform mine --out {out} --unsupported positional-arguments --require softcap --require paged"
    done = serving.write({"mine.py": CAUSAL_ONLY % "out"}).fa_ci(line)
    assert done.code == 0, done.output
    assert "features checked (not flash_attn_func" in done.last_line
    tried_as = {case["id"]: case["tried_as"] for case in done.result["tests"]}
    assert tried_as["dense:q=20/20,k=45/45,softcap=1.5"] == "kvcache:q=20/20,k=45/45,causal,softcap=1.5"

    done = serving.write({"mine.py": CAUSAL_ONLY % "out if block_table is None else out * 0"}).fa_ci(line)
    assert done.code == 1
    assert all("paged" in case["features"] for case in done.result["tests"] if case["status"] == "failed")


@pytest.mark.slow
def test_a_crash_in_another_form_costs_that_case(serving):
    crashing = CAUSAL_ONLY % '__import__("os").abort() if options.get("num_splits") == 8 else out'
    done = serving.write({"mine.py": crashing}).fa_ci("conform mine --out {out} --unsupported positional-arguments")
    crashed = [case for case, status in done.statuses.items() if status == "crashed"]
    assert crashed
    assert all("causal,splits=8" in case for case in crashed)
    assert "not-run" not in done.statuses.values()


@pytest.mark.slow
def test_an_adapter_serves_a_run_and_the_command_that_repeats_a_failure(serving):
    (serving.root / "ci").mkdir()
    (serving.root / "paged_adapter.py").rename(serving.root / "ci/my adapter.py")
    serving.configure(tests={}, module="serving_core", api="ci/my adapter.py", required=["sinks", "freed-pages"])
    done = serving.run("--stage test", "cpu")
    assert done.code == 0, done.output
    assert list(done.statuses.values()).count("passed") >= 60

    done = serving.run("--stage test", "cpu", BUG="freed-pages-read")
    repeat = next(case["repeat"] for case in done.result["tests"] if case["status"] == "failed").removeprefix("fa-ci ")
    assert "out holds" in serving.fa_ci(repeat, BUG="freed-pages-read").stdout
    assert serving.fa_ci(repeat).code == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("def paged(q, k, v, block_tables): ...", "Did you mean 'block_table'?"),
        pytest.param("def paged(q, k, v, page_table): ...", "Did you mean 'block_table'?", marks=pytest.mark.slow),
        ("import torch\ndef dense(q, k, v)", "adapter.py:2: expected ':'"),
        pytest.param(
            "def attention(q, k, v): ...",
            "defines none of the functions dense, varlen, kvcache, paged",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "UNSUPPORTED = ['backwards']\ndef dense(q, k, v): ...", "Did you mean 'backward'?", marks=pytest.mark.slow
        ),
        ("DTYPE = torch.float16\ndef dense(q, k, v): pass", "adapter.py:1: NameError"),
        ("def dense(q, k, v): return attend(q, k, v)", "adapter.py:1: NameError"),
        ("def dense(q, k, v): pass\ndef varlenn(q, k, v): pass", "Did you mean 'varlen'?"),
    ],
)
def test_a_mistake_in_an_adapter_is_named(serving, text, said):
    done = serving.write({"adapter.py": text}).fa_ci("conform serving_core --api adapter.py")
    assert done.code == 2
    assert said in done.last_line


@pytest.mark.parametrize("options", ["", "--dry-run"])
def test_an_adapter_that_is_not_there_is_refused_before_any_work(project, options):
    done = project.configure(module="mine", api="absent.py").run(options, platform="cpu")
    assert done.code == 2
    assert "no such file" in done.stderr


@pytest.mark.slow
def test_compare_shows_a_loss_of_accuracy_that_is_within_the_bounds(serving):
    line = "conform like_flash_attn_4 --out {out} --case dense:q=40,k=40"
    base, head = serving.fa_ci(line), serving.fa_ci(line, COARSE_WEIGHTS="1")
    (case,) = base.result["tests"]
    assert head.code == 0
    assert 0 < case["errors"]["out"] < case["plain_errors"]["out"]
    worse = serving.fa_ci(f"compare {base.folder} {head.folder}")
    assert worse.code == 0
    assert "less accurate" in worse.last_line
    assert "Accuracy: no loss" in serving.fa_ci(f"compare {head.folder} {base.folder}").stdout


def test_the_smallest_case_fails_as_the_first_did(serving):
    module = """
        import torch
        def scaled_dot_product_attention(q, k, v):
            out = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float()).to(q.dtype)
            return out * (0 if k.shape[2] == 1 else 1.02)
    """
    done = serving.write({"mine.py": module}).fa_ci("conform mine --out {out} --case sdpa:q=70,k=70,heads=1")
    assert done.result["tests"][0]["repeat"].endswith("sdpa:q=1,k=2,heads=1")


@pytest.mark.slow
def test_an_sdpa_that_asserts_equal_dims_fails_only_where_mla_is_required(serving):
    module = """
        import torch
        def scaled_dot_product_attention(q, k, v):
            assert q.shape[-1] == v.shape[-1]
            return torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float()).to(q.dtype)
    """
    line = "conform mine --case sdpa:q=4,k=4 --case sdpa:q=4,k=4,dim=192,v_dim=128 --out {out}"
    done = serving.write({"mine.py": module}).fa_ci(line)
    assert (done.code, list(done.statuses.values())) == (0, ["passed", "unsupported"])
    done = serving.fa_ci(f"{line} --require mla-prefill")
    assert (done.code, list(done.statuses.values())) == (1, ["passed", "failed"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "api", "bug", "wrong", "timed"),
    [
        pytest.param("like_flash_attn_4", "flash-attn-4", "", [], 6),
        pytest.param("like_flash_attn_4", "flash-attn-4", "sink-in-base-2", ["d16-sinks-b1-h4x2-s640"], 5),
        pytest.param(
            "like_flash_attn_3", "flash-attn-3", "fp8-v-scale-ignored", ["mixed-d16-none-b9-h4x2-s640-fp8"], 4
        ),
        ("serving_core", "paged_adapter.py", "freed-pages-read", ["mixed-d16-freed-pages-b9-h4x2-s640"], 4),
    ],
)
def test_the_microbenchmark_checks_and_times_serving_kernels(serving, module, api, bug, wrong, timed):
    serving.configure(tests={}, module=module, api=api, grids="mine", peers="none")
    with (serving.root / "fa-ci.yaml").open("a") as file:
        file.write(f"grids: {{mine: {SERVING}}}\n")
    done = serving.run("--stage bench", "cpu", BUG=bug, OMP_NUM_THREADS="1")
    assert done.code == len(wrong), done.output
    assert [gap["id"] for gap in done.result["gaps"] if gap["status"] != "unsupported"] == wrong
    assert len({each["id"] for each in done.result["benchmarks"]}) == timed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "module", "adapter", "more", "passes", "causes"),
    [
        ("vllm==0.35.0", "vllm_kernels", "vllm_unified.py", {}, 60, {"dim-under-16"}),
        ("sageattention==1.0.6", "sageattention", "sage.py", {"precision": "int8"}, 15, {"non-causal"}),
    ],
)
def test_published_kernels_run_through_the_example_adapters(project, release, module, adapter, more, passes, causes):
    project.add("published/vllm_kernels.py")
    api = str(Path(ROOT, "examples/adapters", adapter))
    install = f"pip install --no-deps {release}"
    project.configure(source=".", install=install, tests={}, module=module, api=api, env={"PYTHONPATH": "."}, **more)
    done = project.run("--stage test --arch h100 --triton 3.6.0", "cuda12.8")
    assert list(done.statuses.values()).count("passed") >= passes, done.output
    failed = [set(case["features"]) for case in done.result["tests"] if case["status"] == "failed"]
    assert failed
    assert all(causes <= features for features in failed)


REFUSING = """
import torch
def flash_attn_func(q, k, v, softmax_scale=None, causal=False, softcap=0.0, window_size=None, pack_gqa=None):
    assert not softcap, "softcap is not supported"
    if causal:
        1 - torch.ones(1, dtype=torch.bool)  # torch says that this is not supported
    if window_size:
        q & q  # and this is a NotImplementedError
    return torch.nn.functional.scaled_dot_product_attention(*(x.transpose(1, 2) for x in (q, k, v))).transpose(1, 2)
"""


def test_an_error_of_torch_is_no_refusal(project, own_python):
    cases = " ".join(f"--case dense:q=5,k=5{option}" for option in ("", ",softcap=9", ",causal", ",left=1"))
    done = project.write({"mine.py": REFUSING}).fa_ci(f"conform mine --jobs 1 --out {{out}} {cases}")
    assert list(done.statuses.values()) == ["passed", "unsupported", "failed", "failed"]


@pytest.mark.slow
def test_a_shard_has_not_lost_the_forms_that_other_shards_try(project):
    adapter = """
        import torch
        UNSUPPORTED = ["backward", "grouped-heads", "unequal-lengths", "empty", "huge-offsets", "value-dim"]
        def dense(q, k, v, causal):
            if not causal:
                raise NotImplementedError
            heads_first = (each.transpose(1, 2).float() for each in (q, k, v))
            out = torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=True)
            return out.transpose(1, 2).to(q.dtype)
    """
    project.write({"adapter.py": adapter, "mine.py": ""}).configure(module="mine", api="adapter.py", tests={})
    base = project.run("--stage test", "cpu")
    assert any(case["tried_as"] for case in base.result["tests"])
    assert project.run(f"--stage test --shard 1/2 --baseline {base.folder} --strict", "cpu").result["lost"] == []
