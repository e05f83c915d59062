"""`fa-ci check`, with real compilers."""

import re

import pytest
from packaging.version import Version

from fa_ci.config.load import load
from fa_ci.resources import bundled
from tests.support.check import check, rows

pytestmark = pytest.mark.usefixtures("own_python")
THREE_STAGES = "attend(BLOCK_M=128, BLOCK_N=64, num_warps=8, num_stages=3)\n"


@pytest.mark.slow
def test_three_stages_overflow_on_amd_from_triton_3_2(project):
    done = check(project, THREE_STAGES + "double()", "--arch mi300x --triton 3.1 --triton 3.2 --triton 3.6")
    assert done.code == 1
    found = rows(done, "name", "triton", "shared_bytes", "status", "fix", "fix_shared_bytes")
    assert [row[1:] for row in found if row[0] == "attention"] == [
        ("3.1.0", 32768, "fits", {}, None),
        ("3.2.0", 98304, "overflows", {"num_stages": "2"}, 65536),
        ("3.6.0", 81920, "overflows", {"num_stages": "2"}, 49152),
    ]
    assert [row[3] for row in found if row[0] == "_double"] == ["fits"] * 3  # launched after the overflow
    first = done.result["kernels"][0]
    assert first["source"].startswith("small_kernels.py:")
    assert first["settings"] == {"DIM": "128", "BLOCK_M": "128", "BLOCK_N": "64", "num_warps": "8", "num_stages": "3"}
    assert first["registers"] > 0
    assert done.result["tests"] == []
    assert sorted(path.name for path in project.root.iterdir()) == ["program.py", "small_kernels.py"]


@pytest.mark.slow
def test_an_unguarded_fix_changes_nvidia_and_a_guarded_one_does_not(project):
    options = "--arch gfx942 --arch sm_90 --triton 3.2"
    before = check(project, THREE_STAGES, options)
    unguarded = check(project, THREE_STAGES.replace("=3", "=1"), options)
    guarded = check(project, "\n\n" + THREE_STAGES.replace("=3", "=1 if torch.version.hip else 3"), options)
    assert before.code == 1
    assert unguarded.code == 0
    assert guarded.code == 0
    leaked, contained = (project.fa_ci(f"compare {before.folder} {after.folder}") for after in (unguarded, guarded))
    assert "NVIDIA: 1 of 1 configuration changed" in leaked.stdout
    assert "overflows -> fits, num_stages 3 -> 1, shared 98,304 -> 32,768" in leaked.stdout
    assert "NVIDIA: unchanged" in contained.stdout
    assert contained.code == 0
    assert project.fa_ci(f"compare {guarded.folder} {before.folder}").code == 1


@pytest.mark.parametrize(
    ("triton", "switch", "kernel"),
    [
        ("3.6", "", "_hopper_forward"),
        pytest.param("3.9", "", "_hopper_forward", marks=pytest.mark.slow),
        pytest.param("3.6", "0", "_forward", marks=pytest.mark.slow),
        pytest.param("3.2", "", "_forward", marks=pytest.mark.slow),
    ],
)
def test_the_hopper_path_is_compiled_where_it_would_run(project, triton, switch, kernel):
    program = f"""
import os, sys
sys.path.append({str(bundled("kernels"))!r})
os.environ["FA_KERNELS_HOPPER"] = {switch!r}
from fa_kernels import flash_attn_func
for length in (256, 999):
    flash_attn_func(*torch.zeros(3, 1, length, 2, 128, dtype=torch.float16, device="cuda"))
"""
    done = check(project, program, f"--arch h100 --triton {triton}")
    is_gluon = kernel == "_hopper_forward"
    assert rows(done, "name", "status", "gluon") == [(kernel, "fits", is_gluon)], done.output
    assert done.result["kernels"][0]["spills"] <= (4 if is_gluon else 0)  # those four lie outside the loop over keys
    assert done.result["kernels"][0]["launch"] == "float16[1,256,2,128]"
    assert ("The values of _hopper_forward were not checked" in done.output) == is_gluon


def test_a_reinterpreted_tensor_is_named_by_the_type_that_the_kernel_sees(project):
    program = """
import small_kernels
bits = triton.reinterpret(torch.zeros(16, dtype=torch.int16, device="cuda"), tl.float16)
small_kernels._double[(1,)](bits, bits, 16)
"""
    assert rows(check(project, program, "--arch h100 --triton 3.6"), "launch") == [("fp16[16]",)]


@pytest.mark.slow
def test_a_wrong_guard_gives_rocm_the_tiles_of_an_h100(project):
    program = THREE_STAGES.replace("=3", "=3 if torch.cuda.get_device_capability() >= (9, 0) else 1")
    done = check(project, program, "--arch gfx90a --arch sm_80 --triton 3.2")
    assert rows(done, "arch", "status") == [("gfx90a", "overflows"), ("sm_80", "fits")]


@pytest.mark.parametrize("triton", [pytest.param("3.2", marks=pytest.mark.slow), "3.6"])
def test_every_autotune_configuration_is_seen_for_every_shape(project, triton):
    program = """
configs = [triton.Config({"BLOCK_M": 32, "BLOCK_N": 128}, num_stages=stages) for stages in (3, 2)]
tuned = triton.autotune(configs, key=["length"])(attention)
attend(tuned, 16)
attend(tuned, 128)
assert tuned.best_config is configs[1]
"""
    warned = check(project, program, f"--arch sm_86 --triton {triton}")
    assert rows(warned, "status", "tolerated") == [("fits", False)] * 2 + [("overflows", True), ("fits", False)]
    assert warned.code == 0
    assert "warning" in warned.last_line
    failed = check(project, program + "attend(tuned, 256)", f"--arch sm_86 --triton {triton}")
    assert failed.code == 1
    assert rows(failed, "status", "tolerated")[4:] == [("overflows", False)] * 2


def test_a_compiler_crash_and_a_compile_error_are_findings(project):
    program = """
import os, signal
from triton.backends.amd.compiler import HIPBackend
lower = HIPBackend.make_llir
def crashing(module, metadata, options):
    if options.num_warps == 2:
        os.kill(os.getpid(), signal.SIGFPE)
    return lower(module, metadata, options)
HIPBackend.make_llir = staticmethod(crashing)
double(num_warps=2)
double(block=24)
double()
"""
    done = check(project, program, "--arch gfx942")
    assert done.code == 1
    assert rows(done, "status") == [("error",), ("error",), ("fits",)]
    assert done.result["incomplete"] == []
    crash, error, _ = (message.partition("\n")[0] for (message,) in rows(done, "message"))
    assert "SIGFPE" in crash
    assert "power of 2" in error


def test_a_script_that_stops_at_a_comparison_is_named_in_a_warning(project):
    done = check(project, "assert double().fill_(0).sum() == 32\ndouble(block=64)", "--arch h100")
    assert done.code == 0, done.output
    assert "warning: 1 stopped early" in done.last_line
    assert "it compares values that no kernel wrote, at program.py:4" in " ".join(done.stdout.split())


def test_only_a_stop_that_a_gpu_would_make_too_is_red(project):
    tests = """
from small_kernels import *
def test_shape():
    assert double().shape == (3,)
def test_raises():
    double().no_such_method()
def test_for_another_gpu():
    assert torch.cuda.get_device_capability() == (8, 0)
"""
    done = check(project.write({"test_a.py": tests}), "", "--arch h100", "pytest test_a.py")
    assert done.code == 1
    tolerated = {each["what"].rpartition("::")[2]: each["tolerated"] for each in done.result["incomplete"]}
    assert tolerated == {"test_shape": False, "test_raises": False, "test_for_another_gpu": True}


@pytest.mark.parametrize(
    ("program", "message"), [("", "no Triton kernel was launched"), ("import absent", "No module named")]
)
def test_a_program_that_launches_nothing_fails(project, program, message):
    done = check(project, program, "--arch h100")
    assert done.code == 1
    assert message in done.last_line


@pytest.mark.slow
def test_children_and_kernels_launched_by_hand_are_seen(project, own_python):
    program = """
import small_kernels, subprocess, sys
x = torch.ones(64, device="cuda")
compiled = small_kernels._double.warmup(x, x, 64, grid=(1,))
small_kernels._double.warmup(x, x, 8, grid=(1,))
compiled._init_handles()
assert compiled.n_regs > 0
compiled[1, 1, 1](x, x, 64)
subprocess.run([sys.executable, "-c", "import small_kernels; small_kernels.double()"], check=True)
"""
    done = check(project, program, "--arch h100 --triton 3.2", f"{own_python} program.py")
    assert done.code == 0
    assert [(settings["BLOCK"], triton) for settings, triton in rows(done, "settings", "triton")] == [
        ("64", "3.2.0"),
        ("16", "3.2.0"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "triton", ["3.0.0", "3.1.0", "3.2.0", "3.3.1", "3.4.0", "3.5.1", "3.6.0", "3.7.1", "3.8.0", "3.9.0"]
)
def test_every_release_compiles_for_every_target_that_it_knows(project, triton):
    archs = [
        arch
        for arch, spec in load().targets.items()
        if Version(spec.first_triton) <= Version(triton) <= Version(spec.last_triton or triton)
    ]
    if triton == "3.3.1":
        archs.remove("sm_75")  # that compiler crashes on an fp16 product there, and `check` says so
    program = (
        'attend(triton.autotune([triton.Config({"BLOCK_M": 32, "BLOCK_N": 32}, num_stages=1)], key=[])(attention), 32)'
    )
    done = check(project, program, f"--triton {triton} " + " ".join(f"--arch {arch}" for arch in archs))
    assert done.code == 0, done.output
    assert [
        (arch, shared > 0, registers > 0) for arch, shared, registers in rows(done, "arch", "shared_bytes", "registers")
    ] == [(arch, True, True) for arch in archs]


@pytest.mark.slow
def test_a_full_shared_memory_fits_with_nothing_to_spare_and_spills_are_compared(project):
    full = check(project, THREE_STAGES.replace("=3", "=2"), "--arch gfx942 --triton 3.2")
    assert full.code == 0
    assert bool(re.search(r" 65,536 +0 +\d+ +0 +fits", full.stdout))
    spilling = check(
        project, "attend(BLOCK_M=128, BLOCK_N=64, num_warps=1, num_stages=1)", "--arch gfx942 --triton 3.2"
    )
    assert re.search(r"spills 0 -> [1-9]", project.fa_ci(f"compare {full.folder} {spilling.folder}").stdout)


def test_a_program_that_catches_an_overflow_goes_on_to_its_smaller_tiles(project, own_python):
    program = """
        import small_kernels, triton
        for stages in (3, 1):
            try:
                small_kernels.attend(BLOCK_M=128, BLOCK_N=64, num_warps=8, num_stages=stages)
                break
            except triton.runtime.errors.OutOfResources:
                continue
    """
    project.add("small_kernels.py").write({"a.py": program})
    done = project.fa_ci("check --arch gfx942 --out {out} -- python a.py")
    assert done.code == 0, done.output
    assert [kernel["status"] for kernel in done.result["kernels"]] == ["overflows", "fits"]
