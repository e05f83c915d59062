import pytest

from tests.support.emulation import run_checks

SLOW = [
    pytest.param("rocm7.2", f"--triton {each} --arch gfx90a", marks=pytest.mark.slow)
    for each in ("3.0", "3.2", "3.3.1", "3.4", "3.5.1", "3.7.1", "3.8", "3.9")
]


@pytest.mark.parametrize(("platform", "options"), [("rocm6.0", "--triton 3.1.0"), *SLOW])
def test_unmodified_gpu_code_runs_for_amd(project, platform, options):
    assert run_checks(project, platform, options, "hip gfx90a") == {"passed"}


@pytest.mark.slow
def test_unmodified_gpu_code_runs_for_an_mi300(project):
    assert run_checks(project, "rocm7.2", "--triton 3.6.0", "hip gfx942") == {"passed"}


def test_the_cpu_platform_pretends_nothing(project):
    test = "import small_kernels, torch\ndef test_cpu():\n    assert small_kernels.double().device.type == 'cpu'\n"
    done = project.add("small_kernels.py").write({"test_a.py": test}).configure().run(platform="cpu")
    assert done.code == 0
    assert done.result["device"] == "cpu"


def test_the_bundled_kernels_pass(project):
    done = project.run()
    assert done.code == 0, done.output
    passed = [case["suite"] for case in done.result["tests"] if case["status"] == "passed"]
    assert min(passed.count("kernels"), passed.count("conformance")) >= 20
    assert {kernel["arch"] for kernel in done.result["kernels"]} == {"gfx90a", "gfx942"}
    assert done.stage("bench")["status"] == "skipped"
    assert done.result["benchmarks"] == []


@pytest.mark.slow
def test_the_bundled_kernels_serve(project):
    done = project.run("--package fa-kernels-serving --stage test")
    assert done.code == 0, done.output
    assert [case["suite"] for case in done.result["tests"] if case["status"] == "passed"].count("serving") >= 20


@pytest.mark.slow
@pytest.mark.parametrize("triton", ["3.2", "3.6", "3.9"])
def test_the_bundled_kernels_pass_on_other_releases(project, triton):
    done = project.run(f"--triton {triton} --stage test", "rocm7.2")
    assert done.code == 0, done.output
    assert done.result["environment"]["triton"].startswith(triton)
    assert "41 of 41 features checked" in done.last_line


def test_triton_can_be_imported_before_torch(project):
    project.write({"test_it.py": "import triton\nimport torch\ndef test_it(): assert torch.cuda.is_available()\n"})
    assert project.configure().run().statuses == {"test_it": "passed"}


def test_without_the_sanitizer_a_stray_access_raises(project):
    project.add("small_kernels.py", "emulated_checks.py")
    done = project.configure(
        tests={"unit": "pytest emulated_checks.py -k 'stray or past_the_end'"},
        env={"EXPECTED": "hip gfx90a"},
        sanitize=False,
    ).run()
    assert done.code == 0, done.output


def test_tensors_of_the_host_and_of_the_gpu_mix_only_where_they_do_on_a_gpu(project):
    done = project.add("two_devices.py").configure(tests={"unit": "pytest two_devices.py"}).run(platform="cuda13.0")
    assert done.code == 0, done.output
    assert len(done.statuses) > 40


def test_a_torch_that_undoes_a_patch_is_named_and_blamed_on_the_machine(project):
    undoing = """
        import threading
        start = threading.Thread._bootstrap_inner
        import torch
        threading.Thread._bootstrap_inner = start
        from fa_ci.worker.probe import check_emulation
        print(check_emulation())
    """
    done = project.write({"undo.py": undoing}).configure().fa_ci("shell --platform rocm7.2 -- python undo.py")
    assert "in another thread" in done.last_line, done.output
    assert "on torch 2." in done.last_line
    assert "is_the_machines=True" in done.last_line
