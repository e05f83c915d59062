"""The kernels that `torch.compile` generates, with the real Inductor."""

import json
import shutil
import subprocess

import pytest

from tests.support.check import check, rows
from tests.support.helpers import ROOT, Project, assert_prints, example

H100 = json.loads((ROOT / "tests/outputs/flex-h100.json").read_text())["cases"]
FLEX = """
from torch.nn.attention.flex_attention import flex_attention
q = torch.randn(1, 2, 256, 256, device="cuda", dtype=torch.bfloat16)
"""


def flex_kernels(done):
    return [kernel for kernel in done.result["kernels"] if kernel["name"].startswith("flex_")]


@pytest.mark.slow
@pytest.mark.parametrize("case", H100)
def test_flex_attention_has_the_figures_of_an_h100(project, own_python, case):
    done = project.add("compilers/flex_cases.py").fa_ci(
        f"check --arch h100 --out {{out}} -- python flex_cases.py {case}"
    )
    assert done.code == 0, done.output
    kernels = flex_kernels(done)
    assert [kernel["name"] for kernel in kernels] == ["flex_attention", "flex_attention_backward", "flex_decoding"]
    for kernel, on_the_gpu in zip(kernels, H100[case].values(), strict=True):
        options = [int(kernel["settings"][name]) for name in ("num_warps", "num_stages")]
        assert [*options, kernel["shared_bytes"], kernel["registers"], kernel["spills"]] == on_the_gpu
        assert kernel["compiler"] == "inductor"
        assert kernel["source"].startswith("flex_cases.py:")


@pytest.mark.slow
def test_an_overflow_comes_with_options_that_fit(project, own_python):
    call = "torch.compile(flex_attention)(q, q, q, kernel_options={})"
    options = {"BLOCK_M": 128, "BLOCK_N": 128, "num_stages": 3}
    done = check(project, f"double(){FLEX}{call.format(options)}", "--arch a10g")
    assert done.code == 1
    assert "flex_attention on sm_86 with Triton 3.6.0 needs" in done.last_line
    overflow = flex_kernels(done)[0]
    fix = {name: int(value) for name, value in overflow["fix"].items()}
    assert f"Fits with kernel_options={json.dumps(fix)}" in done.stdout
    fixed = check(project, FLEX + call.format(options | fix), "--arch a10g")
    assert fixed.code == 0
    assert [kernel["shared_bytes"] for kernel in flex_kernels(fixed)] == [overflow["fix_shared_bytes"]]


@pytest.mark.slow
def test_indices_that_a_skipped_kernel_would_write_stop_nothing(project, own_python):
    program = """
@torch.compile
def most(scores, chosen):
    return scores.scatter_reduce(1, chosen % 4, scores * 2, "prod")  # torch's own operator gets the indices
for _ in range(20):
    scores, chosen = torch.ones(16, 4, device="cuda"), torch.ones(16, 4, dtype=torch.int64, device="cuda")
    torch.full((16, 4), 10**9, device="cuda")
    most(scores, chosen)
"""
    done = check(project, program, "--arch h100")
    assert done.code == 0, done.output
    assert done.result["incomplete"] == []


def test_a_function_that_dynamo_gives_up_on_sees_its_tensors_as_they_are(project, own_python):
    program = """
import torch
@torch.compile(backend="eager")
def describe(x):
    raise ValueError(x.ndim, tuple(x.shape), x.dtype, (x + 1).sum().item())
try:
    describe(torch.ones(2, 3, device="cuda"))
except ValueError as error:
    assert error.args == (2, (2, 3), torch.float32, 12), error.args
double()
"""
    project.add("small_kernels.py").write({"program.py": "from small_kernels import double" + program})
    done = project.fa_ci("sanitize -- python program.py")
    assert done.code == 0, done.output


@pytest.mark.slow
def test_inductors_retry_is_a_warning(project, own_python):
    options = {"BLOCK_M": 64, "BLOCK_N": 64, "num_stages": 4}
    done = check(project, f"{FLEX}torch.compile(flex_attention)(q, q, q, kernel_options={options})", "--arch a10g")
    assert done.code == 0, done.output
    assert [(each["status"], each["retried"]) for each in flex_kernels(done)] == [("overflows", True), ("fits", False)]
    assert "Inductor retries them with one stage" in done.last_line


def test_compiled_functions_are_compiled_and_run(project):
    project.add("compilers/compiled_functions.py")
    done = project.configure(compile="tests", tests={"unit": "pytest compiled_functions.py"}).run(
        "--arch gfx942", "rocm7.2"
    )
    assert done.code == 0, done.output
    assert list(done.statuses.values()) == ["passed"] * 4
    compilers = dict(rows(done, "name", "compiler"))
    assert compilers["add_one"] == "triton"
    assert compilers["flex_attention_backward"] == compilers["pointwise_tanh"] == "inductor"
    assert done.result["incomplete"] == []
    assert {each["kernel"] for each in done.result["coverage"] if each["ran"]} == set(compilers)


@pytest.mark.slow
def test_a_score_function_that_indexes_past_its_table_is_found(project, own_python):
    program = """
        import torch
        from torch.nn.attention.flex_attention import flex_attention
        q, slopes = torch.randn(1, 4, 128, 16, device="cuda").half(), torch.ones(2, device="cuda")
        torch.compile(flex_attention)(q, q, q, lambda score, batch, head, row, column: score * slopes[head])
    """
    done = project.write({"a.py": program}).fa_ci("sanitize --arch h100 --out {out} -- python a.py")
    assert done.code == 1
    [finding] = done.result["findings"]
    assert finding["kind"] == "out-of-bounds"
    assert finding["kernel"] == "flex_attention"
    assert finding["source"] == "a.py:5"


def test_what_is_not_seen_is_named(project, own_python):
    program = """
import subprocess, sys
double()
x = torch.ones(16, 16, device="cuda")
torch.compile(lambda x: x @ x)(x)
torch.compile(lambda x: torch.compiler.disable(torch.sin)(x))(x)
subprocess.run(["env", "-i", sys.executable, "-c", "import torch, time; time.sleep(1)"], check=True)
subprocess.run([sys.executable, "-c", "import torch"], check=True)
"""
    done = check(project, program, "--arch h100")
    assert done.code == 1
    assert "incomplete: the compiled region at program.py:9 was not seen" in done.last_line
    assert [(each["what"], each["tolerated"]) for each in done.result["incomplete"]] == [
        ("the compiled region at program.py:8", True),
        ("the compiled region at program.py:9", False),
        ("the process `python -c 'import torch, time; time.sleep(1)'`", False),
    ]


def test_a_torch_that_cannot_be_adapted_is_no_pass(project, own_python):
    program = """
import torch._dynamo.variables.tensor
from fa_ci.worker.compilers.inductor import adaptation
with adaptation.attempt("torch._dynamo"):
    torch._dynamo.variables.tensor.a_name_that_a_new_release_has_dropped
double()
try:
    torch.compile(torch.sin)(torch.ones(4, device="cuda"))
except Exception:
    pass
"""
    done = check(project, program, "--arch h100")
    assert done.code == 3
    assert "fa-ci cannot adapt torch._dynamo of torch 2." in done.last_line


@pytest.mark.slow
def test_max_autotune_compiles_every_choice(project, own_python):
    done = check(project, f"{FLEX}torch.compile(flex_attention, mode='max-autotune')(q, q, q)", "--arch h100")
    assert done.code == 0, done.output
    assert {kernel["status"] for kernel in flex_kernels(done)} == {"fits", "overflows"}


@pytest.mark.slow
def test_attn_gym_compiles_for_three_gpus_and_agrees_with_eager(project):
    platforms = {"three": {"extends": "cuda13.0", "archs": ["sm_90", "sm_86"]}}
    project.add("compilers/gym.py").configure(
        platforms, requires=["attn-gym==0.0.17"], compile="tests", tests={"gym": "pytest gym.py"}
    )
    for done in (project.run(platform="three"), project.run("--arch gfx942", "rocm7.2")):
        assert done.code == 0, done.output
        assert list(done.statuses.values()) == ["passed"] * 12
        assert len(flex_kernels(done)) >= 24


@pytest.mark.skipif(
    not shutil.which("micromamba") and not shutil.which("conda"), reason="torch 2.5.1 needs conda-forge"
)
@pytest.mark.parametrize(
    ("option", "needed"), [("", 81920), pytest.param("--one-stage", 16384, marks=pytest.mark.slow)]
)
@pytest.mark.xdist_group("torch 2.5.1")
def test_the_readmes_overflow_of_flex_attention(tmp_path, option, needed):
    subprocess.run(["make", "--quiet", ".cache/torch-2.5.1/.installed"], cwd=ROOT, check=True)
    project = Project(shutil.copytree(ROOT / "examples/flex_incident", tmp_path / "example"))
    line, shown = example("README.md", "check")
    python = str(ROOT / ".cache/torch-2.5.1/bin/python")
    done = project.fa_ci(f"{line.replace('check', 'check --out {out}')} {option}", FA_CI_PYTHON=python)
    assert done.code == (0 if option else 1), done.output
    assert [kernel["shared_bytes"] for kernel in flex_kernels(done)] == [16384, needed]
    assert_prints(done.stdout, [] if option else shown)


@pytest.mark.slow
@pytest.mark.parametrize(("switch", "code"), [("0", 0), ("1", 1)])
def test_an_eager_reference_is_no_fault_and_a_dynamo_that_is_turned_off_is(project, own_python, switch, code):
    program = """
        import small_kernels, torch
        small_kernels.double()
        f, x = torch.compile(lambda x: x.sin() + 1), torch.ones(8, device="cuda")
        with torch.compiler.set_stance("force_eager"):
            f(x)
        f(x)
    """
    project.add("small_kernels.py").write({"a.py": program})
    done = project.fa_ci("check --arch h100 -- python a.py", TORCHDYNAMO_DISABLE=switch)
    assert done.code == code, done.output
    assert ("TORCHDYNAMO_DISABLE=1" in done.last_line) == bool(code)
