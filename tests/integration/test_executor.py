"""The executor of emulated kernels: its launches, its build, its cache and what can go wrong in it."""

import ctypes
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from fa_ci.worker.executors import building
from fa_ci.worker.executors.compiled import apart, running
from fa_ci.worker.executors.source import interface
from tests.support.helpers import PASSING, PROGRAMS, ROOT, wait_for
from tests.support.sanitizer import TWINS, check_twins, with_kernels

WARNINGS = ("-Wall", "-Wextra", "-Wno-unused-parameter", "-Wno-missing-field-initializers", "-Werror")


@pytest.mark.parametrize(
    ("platform", "options"),
    [
        ("cuda13.0", ""),
        ("rocm6.0", ""),
        *(pytest.param("cuda13.0", f"--triton {each}", marks=pytest.mark.slow) for each in ("3.0", "3.4", "3.9")),
    ],
)
def test_every_way_to_launch(project, platform, options):
    project.add("executor/launching.py").configure(tests={"unit": "pytest launching.py"})
    done = project.run(f"--stage test {options}", platform)
    statuses = list(done.statuses.values())
    assert set(statuses) <= {"passed", "skipped"}, done.output
    assert statuses.count("passed") >= 16
    assert {each["kind"] for each in done.result["findings"]} <= {"refused-launch"}


def test_a_crash_or_an_endless_loop_costs_one_test(project):
    project.add("executor/trouble.py").configure(tests={"unit": {"run": "pytest trouble.py", "timeout": 10}})
    assert project.run(platform="cpu").statuses == {
        "test_before": "passed",
        "test_endless": "timeout",
        "test_crash": "crashed",
        "test_after": "passed",
    }


def test_ctrl_c_reaches_python_inside_an_endless_kernel(project, own_python):
    program = """
        import os, signal, threading, trouble
        trouble.count_to(4)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            trouble.count_to(5)
        except KeyboardInterrupt:
            assert trouble.count_to(6) == 6
    """
    done = project.add("executor/trouble.py").write({"main.py": program}).fa_ci("sanitize -- python main.py")
    assert done.code == 0, done.output


def test_ctrl_c_ends_a_run_inside_an_endless_kernel(project, own_python):
    process = project.add("executor/trouble.py").start("sanitize --out {out} -- pytest trouble.py")
    wait_for((project.root / "looping").exists)
    process.send_signal(signal.SIGINT)
    done = project.finish(process)
    assert done.code == 128 + signal.SIGINT
    assert done.statuses["test_before"] == "passed"


def test_with_no_c_compiler_the_machine_is_blamed(project, own_python, tmp_path):
    project.write({"test_a.py": PASSING})
    done = project.fa_ci("sanitize -- pytest", CC="no-such-compiler", FA_CI_CACHE=str(tmp_path / "cache"))
    assert done.code == 3
    assert "apt install gcc" in done.output


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("tl.core.tensor.__mul__ = tl.core.tensor.__add__", "known-answer test"),
        ("del triton.runtime.autotuner.Autotuner._bench", "cannot adapt this version of triton"),
    ],
)
def test_a_triton_that_has_changed_is_not_trusted(project, own_python, tmp_path, change, words):
    real = Path(subprocess.getoutput(f"'{own_python}' -c 'import triton; print(triton.__path__[0])'"))
    subprocess.run([own_python, ROOT / "fa_ci/worker/environment/layer.py", tmp_path / "env"], check=True)
    (site,) = tmp_path.glob("env/lib/python*/site-packages")
    for folder in (real, *real.parent.glob("triton-*.dist-info")):
        shutil.copytree(folder, site / folder.name, copy_function=os.symlink)
    start = site / "triton/__init__.py"
    start.unlink()
    start.write_text(f"{(real / start.name).read_text()}\nimport triton, triton.language as tl\n{change}\n")
    done = project.write({"test_a.py": PASSING}).fa_ci("sanitize -- pytest", FA_CI_PYTHON=f"{tmp_path}/env/bin/python")
    assert done.code == 3
    assert words in done.output


@pytest.mark.slow
def test_a_cached_program_is_never_stale(project, own_python):
    kernels = """
        import torch, triton, triton.language as tl, settings
        from settings import scaled
        @triton.jit
        def kernel(X, amount=DEFAULT):
            tl.store(X, scaled(amount) + settings.OFFSET)
        x = torch.zeros(1, device="cuda")
        kernel[(1,)](x)
        assert x.item() == EXPECTED, x
    """
    settings = """
        import os, triton, triton.language as tl
        OFFSET, FACTOR = (tl.constexpr(float(os.environ[name])) for name in ("OFFSET", "FACTOR"))
        @triton.jit
        def scaled(x):
            return x OPERATOR FACTOR
    """
    for default, operator, factor, offset, expected in [
        (2.0, "*", 3, 1, 7),
        (2.0, "*", 3, 5, 11),
        (2.0, "*", 4, 5, 13),
        (2.0, "-", 4, 5, 3),
        (8.0, "-", 4, 5, 9),
    ]:
        main = kernels.replace("DEFAULT", str(default)).replace("EXPECTED", str(expected))
        project.write({"main.py": main, "settings.py": settings.replace("OPERATOR", operator)})
        done = project.fa_ci("sanitize -- python main.py", FACTOR=str(factor), OFFSET=str(offset))
        assert done.code == 0, done.output


@pytest.mark.parametrize("compiler", ["gcc", "clang", "aarch64-linux-gnu-gcc"])
@pytest.mark.parametrize(
    ("sources", "entry"),
    [(interface.SOURCES, b"resume_launch"), (apart.SOURCES, b"run_launch")],
    ids=["source", "compiled"],
)
def test_the_c_builds_with_no_warning(compiler, sources, entry, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    building.build(sources, tmp_path / "executor.so", [compiler], WARNINGS)
    assert entry in (tmp_path / "executor.so").read_bytes()


def test_python_and_c_agree_on_the_sizes_of_what_they_share(monkeypatch, tmp_path):
    monkeypatch.setenv("FA_CI_EXECUTOR_CACHE", str(tmp_path))
    _, *in_c = (ctypes.c_int64 * 5).in_dll(interface.library(), "structure_sizes")
    structures = (interface.Argument, interface.Fact, interface.Launch)
    assert in_c == [8 * interface.INSTRUCTION_WORDS, *map(ctypes.sizeof, structures)]
    of_compiled_code = (ctypes.c_int64 * 3).in_dll(
        ctypes.CDLL(str(building.library_of(apart.SOURCES))), "structure_sizes"
    )
    assert list(of_compiled_code) == list(map(ctypes.sizeof, (running.Race, running.Region, running.Launch)))


@pytest.fixture(scope="module")
def under_the_address_sanitizer(tmp_path_factory):
    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")  # it must find C++'s exceptions at its start
    ]
    variables = {
        "CC": "gcc -g -fsanitize=address",
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",  # Python frees little at its end
        "FA_CI_EXECUTOR_CACHE": tmp_path_factory.mktemp("executors"),
    }
    return shlex.join(["env", *(f"{name}={value}" for name, value in variables.items())])


@pytest.mark.xdist_group("address-sanitizer")
def test_the_checks_pass_under_the_address_sanitizer(project, own_python, under_the_address_sanitizer):
    done = with_kernels(project).fa_ci(f"sanitize --out {{out}} -- {under_the_address_sanitizer} {TWINS}")
    assert len(done.statuses) > 80, done.output
    check_twins(done)


@pytest.mark.xdist_group("address-sanitizer")
def test_compiled_code_runs_under_the_address_sanitizer(project, own_python, under_the_address_sanitizer):
    shutil.copytree(PROGRAMS / "compiled", project.root, dirs_exist_ok=True)
    tests = "pytest test_instructions.py test_language.py::test_attention test_language.py::test_atomics"
    done = project.fa_ci(
        f"sanitize --arch gfx942 --execute compiled --out {{out}} -- {under_the_address_sanitizer} {tests}"
    )
    assert set(done.statuses.values()) == {"passed"}, done.output
    assert done.code == 0, done.output


@pytest.mark.slow
@pytest.mark.xdist_group("address-sanitizer")
def test_the_operations_pass_under_the_address_sanitizer(project, under_the_address_sanitizer):
    comparing = f"python {PROGRAMS}/operations/compare.py {ROOT}/tests/outputs/operations/h100-3.6.0.json.xz"
    shell = "shell --platform cuda13.0 --arch sm_90 --triton 3.6.0"
    done = project.configure().fa_ci(f"{shell} -- {under_the_address_sanitizer} {comparing}")
    assert done.code == 0, done.output
