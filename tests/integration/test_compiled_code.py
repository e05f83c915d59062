"""Running the code that Triton generates for AMD's GPUs, and what that finds."""

import json
import shutil

import pytest

from tests.support.helpers import PASSING, PROGRAMS, ROOT, Project, assert_prints, example

pytestmark = pytest.mark.usefixtures("own_python")

TARGETS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")
RELEASES = ("3.1.0", "3.2.0", "3.3.1", "3.4.0", "3.5.1", "3.7.1", "3.8.0", "3.9.0")
RUNNING_SUM = """
    import torch, triton, triton.language as tl
    from settings import WIDTH, helpers

    @triton.jit
    def starts(Lengths, Starts, chunks):
        rows, reached = tl.arange(0, 16), tl.zeros([16], tl.float32)
        for chunk in range(chunks):
            tl.store(Starts + chunk * 16 + rows, reached)
            reached += tl.sum(tl.load(Lengths + helpers.tile(chunk, rows, WIDTH)), 1)
        tl.store(Starts + chunks * 16 + rows, reached)

    starts[(1,)](torch.rand(3, 16, 256, device="cuda"), torch.empty(4, 16, device="cuda"), 3)
"""
MODULES_OF_THE_RUNNING_SUM = {
    "settings.py": "import helpers, triton.language as tl\nWIDTH = tl.constexpr(256)\n",
    "helpers.py": """
        import triton, triton.language as tl
        @triton.jit
        def tile(chunk, rows, WIDTH: tl.constexpr):
            return (chunk * 16 + rows[:, None]) * WIDTH + tl.arange(0, WIDTH)[None, :]
    """,
}


def with_programs(project):
    shutil.copytree(PROGRAMS / "compiled", project.root, dirs_exist_ok=True)
    return project


def errors(done):
    return [each for each in done.result["findings"] if each["severity"] == "error"]


def slowly(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("arch", "triton"),
    [
        ("gfx950", "3.6.0"),
        *(slowly(arch, "3.6.0") for arch in TARGETS if arch != "gfx950"),
        *(slowly("gfx942", release) for release in RELEASES),
    ],
)
def test_the_language_gives_the_values_of_torch(project, arch, triton):
    options = f"--arch {arch} --triton {triton} --execute compiled --out {{out}}"
    done = with_programs(project).fa_ci(f"sanitize {options} -- pytest test_language.py test_instructions.py")
    assert done.code == 0, done.output
    assert list(done.statuses.values()).count("passed") > 55
    assert {each["outcome"] for each in done.result["code_checks"]} == {"ran"}
    assert f"Kernels got their values from the LLVM IR that Triton generates for {arch}." in done.result["left_out"]


@pytest.fixture(scope="module")
def faults(tmp_path_factory, torch_python):
    """This runs as a package, and names its Triton, so that no other release is tried."""
    project = with_programs(Project(tmp_path_factory.mktemp("faults") / "project"))
    project.configure(tests={"unit": "pytest test_faults.py"})
    return project, project.run("--stage test --triton 3.6.0", "rocm7.2")


@pytest.mark.xdist_group("faults")
def test_each_fault_gives_its_finding_and_nothing_else_gives_any(faults):
    _, done = faults
    assert set(done.statuses.values()) == {"passed"}, done.output
    kinds = {name: [] for name in done.statuses}
    for finding in errors(done):
        kinds[finding["test"].partition("::")[2]].append(finding["kind"].replace("-", "_"))
    for name, found in kinds.items():
        assert len(found) == (not name.startswith("test_nothing")), name
        assert all(name.startswith(f"test_{kind}") for kind in found), name
    assert done.code == 1
    assert "LLVM's back end and the hardware were not checked" in done.stdout


@pytest.mark.xdist_group("faults")
def test_a_fault_says_what_avoids_it_and_whose_it_is(faults):
    _, done = faults
    by_kernel = {each["kernel"]: each for each in errors(done)}
    assert {name: each["avoided_by"] for name, each in by_kernel.items()} == {
        "_product": "kpack=1",
        "packed": "kpack=1",
        "_ping_pong": "num_stages=1",
        "none_fits": "num_stages=1",
        "_remainders": "",
        "_read_past_the_end": "",
        "_read_the_neighbour": "",
    }
    assert (
        "Triton 3.6.0 for gfx942, and M=32 N=16 K=16 num_warps=1 num_stages=2 kpack=2"
        in by_kernel["_product"]["message"]
    )
    race = by_kernel["_ping_pong"]
    assert race["statement"].endswith(("[None, :])", "columns)"))
    assert "overwrites at test_faults.py:" in race["message"]
    assert "divides an integer by 0 at test_faults.py:" in by_kernel["_remainders"]["message"]


@pytest.mark.xdist_group("faults")
def test_the_script_of_a_fault_needs_nothing_but_triton_and_fails_on_the_compiled_code(faults, project):
    _, done = faults
    script = done.folder / next(each["script"] for each in errors(done) if each["kernel"] == "_product")
    imported = {
        line.split()[1].partition(".")[0] for line in script.read_text().splitlines() if line.startswith("import")
    }
    assert imported <= {"os", "pathlib", "types", "torch", "triton"}
    again = project.fa_ci(f"sanitize --arch gfx942 --execute compiled -- python {script}")
    assert "Tensor-likes are not close" in again.stdout
    script.write_text(script.read_text().replace("kpack=2,", ""))
    mended = project.fa_ci(f"sanitize --arch gfx942 --execute compiled -- python {script}")
    assert mended.code == 0, mended.output


@pytest.mark.slow
@pytest.mark.xdist_group("faults")
def test_accepted_faults_pass(faults):
    project, done = faults
    project.configure(tests={"unit": "pytest test_faults.py"}, known_failures="known.yaml")
    assert project.fa_ci(f"accept {done.folder} --reason Reported.").code == 0
    again = project.run("--stage test --triton 3.6.0", "rocm7.2")
    assert again.code == 0, again.output


@pytest.mark.slow
def test_another_release_is_named_where_no_setting_helps(project):
    project.write({"main.py": RUNNING_SUM, **MODULES_OF_THE_RUNNING_SUM})
    (fault,) = errors(project.fa_ci("sanitize --arch gfx942 --out {out} -- python main.py"))
    assert (fault["kind"], fault["avoided_by"]) == ("miscompile", "Triton 3.9.0")


def test_a_crash_of_the_compiler_gets_a_setting_that_compiles(project):
    launch = "product(tile=(16, 16, 16), matrix_instr_nonkdim=32)"
    with_programs(project).write({"main.py": f"from plain_kernels import *\n{launch}\n"})
    (crash,) = errors(project.fa_ci("sanitize --arch gfx90a --triton 3.1.0 --out {out} -- python main.py"))
    assert (crash["kind"], crash["avoided_by"]) == ("compiler-crash", "matrix_instr_nonkdim=0")
    project.write({"main.py": f"from plain_kernels import *\nsoftmax(num_warps=32)\n{launch}\n"})
    done = project.fa_ci("check --arch gfx90a --triton 3.1.0 -- python main.py")
    assert_prints(done.stdout, ["Fits with num_warps=16", "Compiles and fits with matrix_instr_nonkdim=0"])


@pytest.mark.parametrize(
    ("arch", "triton"), [("gfx942", "3.6.0"), slowly("gfx950", "3.9.0"), slowly("gfx1201", "3.8.0")]
)
def test_every_deleted_barrier_is_reported(project, arch, triton):
    line = f"sanitize --arch {arch} --triton {triton} --out {{out}} -- python without_barriers.py"
    log = (with_programs(project).fa_ci(line).folder / "test.log").read_text()
    kernels = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert [each["intact"] for each in kernels] == [[], [], []], log
    for each in kernels:
        assert len(each["without_each"]) >= 2
        assert all(kinds == ["shared-memory-race"] for kinds in each["without_each"]), each


@pytest.mark.slow
@pytest.mark.parametrize(("arch", "triton"), [("gfx950", "3.9.0"), ("gfx1100", "3.3.1"), ("gfx1201", "3.5.1")])
def test_random_configurations_raise_no_alarm(project, arch, triton):
    done = with_programs(project).fa_ci(
        f"sanitize --arch {arch} --triton {triton} --execute compiled -- pytest test_drawn.py"
    )
    assert done.code == 0, done.output


@pytest.mark.slow
def test_the_bundled_kernels_conform_from_compiled_code(project):
    done = project.fa_ci("conform fa_kernels --execute compiled --require all", PYTHONPATH=str(ROOT / "kernels"))
    assert done.code == 0, done.output


def test_the_readmes_upgrade_is_refused_for_wrong_numbers(project):
    shutil.copytree(ROOT / "examples/wrong_numbers", project.root, dirs_exist_ok=True)
    line, shown = example("README.md", "upgrade")
    done = project.fa_ci(line)
    assert done.code == 1, done.output
    assert_prints(done.stdout, shown)


@pytest.mark.slow
def test_bisect_names_the_release_that_brought_the_race(project):
    with_programs(project).configure(tests={"unit": "pytest test_faults.py -k ping_pong"})
    done = project.fa_ci("bisect --platform rocm7.2 --good 3.2.0 --bad 3.6.0")
    assert done.last_line.endswith("the first bad Triton release is 3.3.0"), done.output


@pytest.mark.parametrize(
    "line",
    [
        "sanitize --execute compiled -- pytest",
        "sanitize --arch gfx908 --execute compiled -- pytest",
        "run --platform cuda13.0 --execute compiled",
    ],
)
def test_compiled_code_is_refused_where_it_cannot_run(project, line):
    done = project.write({"test_a.py": PASSING}).configure().fa_ci(line)
    assert done.code == 2
    assert "--execute compiled needs an emulated AMD GPU" in done.stderr
