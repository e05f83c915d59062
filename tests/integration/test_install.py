"""Sources, the install stage and the verify stage, on the host engine."""

import subprocess
import uuid

import pytest

from tests.support.helpers import PASSING, ROOT, Project, make_wheel, tiny_triton
from tests.support.install import ANSWER


def test_a_git_source_with_a_submodule_at_a_pull_requests_commit(project, tmp_path):
    library, upstream = Project(tmp_path / "library"), Project(tmp_path / "upstream")
    library.commit({"mine.py": "ANSWER = 42\n"})
    upstream.commit({})
    upstream.git("submodule", "add", "../library", "third_party")
    commit = upstream.commit({"test_a.py": ANSWER})
    upstream.git("update-ref", "refs/pull/86/head", commit)
    upstream.git("reset", "--hard", "HEAD~")
    source = {"git": upstream.root.as_uri(), "ref": commit, "submodules": True}
    done = project.configure(source=source, install=False, env={"PYTHONPATH": "third_party"}).run()
    assert done.code == 0
    assert done.result["environment"]["package_commit"] == commit
    assert project.run("--ref no-such-branch").code == 2


@pytest.mark.slow
def test_a_published_wheel(project, tmp_path):
    make_wheel(tmp_path, "fa-ci-test-wheel", "1.0", {"mine.py": "ANSWER = 42\n", "test_a.py": ANSWER})
    project.run("--stage image")
    project.configure(source={"pypi": "fa-ci-test-wheel==1.0"}, module="mine")
    assert project.run(PIP_FIND_LINKS=str(tmp_path), PIP_NO_INDEX="1").statuses == {"test_answer": "passed"}


def test_a_failed_install_is_the_packages_and_is_not_kept(project):
    project.write({"test_a.py": PASSING}).configure(source=".", install="echo 'error: no such header'; exit 7")
    for done in (project.run(), project.run()):
        assert done.code == 1
        assert done.stage("install")["status"] == "failed"
        assert done.stage("test")["status"] == "skipped"
        assert "no such header" in done.last_line


@pytest.mark.parametrize(
    ("name", "version", "module", "message"),
    [
        ("triton", "3.6.0", "triton", "replaced the pinned Triton"),
        ("triton", "3.1.0", "triton", "replaced the pinned Triton"),
        ("pytorch-triton-rocm", "3.1.0", "triton", "Triton is doubled"),
        ("torch", "2.0.0", "torch", "changed torch"),
        ("vendored", "1.0", "triton", "triton is imported from"),
    ],
)
def test_verify_sees_what_an_install_did(project, name, version, module, message):
    wheel = make_wheel(project.root, name, version, {f"{module}/__init__.py": f"__version__ = '{version}'\n"})
    install = f"PIP_CONSTRAINT= pip install --no-deps --force-reinstall {wheel.name}"
    done = project.write({"test_a.py": PASSING}).configure(source=".", install=install).run()
    assert done.code == 1
    assert done.stage("install")["status"] == "passed"
    assert done.stage("verify")["status"] == "failed"
    assert message in done.last_line


@pytest.mark.parametrize(
    ("module", "message"), [("pytest", "not what was installed"), ("absent", "cannot be imported")]
)
def test_verify_wants_the_module_from_the_source(project, module, message):
    done = project.write({"test_a.py": PASSING}).configure(module=module).run()
    assert done.code == 1
    assert done.stage("verify")["status"] == "failed"
    assert message in done.last_line


@pytest.mark.slow
def test_verify_is_repeated_for_a_new_file_only_if_that_could_shadow_a_library(project):
    assert project.write({"test_a.py": PASSING}).configure().run().code == 0
    unchanged = project.write({"test_b.py": PASSING, "notes.txt": ""}).run()
    assert "verified earlier" in (unchanged.folder / "verify.log").read_text()
    shadowed = project.write({"triton.py": ""}).run()
    assert "verified earlier" not in (shadowed.folder / "verify.log").read_text()


def test_a_shadowed_triton_is_no_conflict_and_torch_does_not_bring_it_back(project, own_python, tmp_path):
    """The user's torch asks for its own Triton, as every CUDA build does."""
    users = tmp_path / "env"
    subprocess.run([own_python, ROOT / "fa_ci/worker/environment/layer.py", users], check=True)
    metadata = next(users.glob("lib/*/site-packages")) / "torch-2.13.0.dist-info/METADATA"
    metadata.parent.mkdir()
    metadata.write_text("Metadata-Version: 2.1\nName: torch\nVersion: 2.13.0\nRequires-Dist: triton==3.6.0\n")
    wheel = make_wheel(tmp_path, "needs-torch", "1.0", {"needs_torch.py": ""}, ["torch"])
    project.write({"test_a.py": "import needs_torch\n" + PASSING}).configure(
        requires=[f"needs-torch @ {wheel.as_uri()}"]
    )
    done = project.run(FA_CI_PYTHON=str(users / "bin/python"))
    assert done.code == 0
    assert done.result["environment"]["triton"] == "3.1.0"


def test_native_needs_no_network(project, own_python):
    done = project.write({"test_a.py": PASSING}).configure().run(platform="native", PIP_NO_INDEX="1", PIP_FIND_LINKS="")
    assert done.code == 0
    assert done.result["device"] == "cpu"
    assert done.result["environment"]["triton"] == "3.6.0"
    assert "pip install" not in (done.folder / "image.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("layout", [pytest.param("python"), "."])
def test_a_commit_is_built_once(project, tmp_path, layout):
    triton = Project(tmp_path / "triton")
    commit = triton.commit(tiny_triton(layout, f"MARK = '{uuid.uuid4()}'"))
    platform = {"extends": "rocm6.0", "triton": {"commit": commit[:10], "repository": str(triton.root)}}
    project.write({"test_a.py": "from triton import MARK\n" + PASSING}).configure({"pinned": platform})
    first, second = project.run(platform="pinned"), project.run(platform="pinned")
    assert first.code == 0
    assert second.code == 0
    assert second.result["environment"]["triton_commit"] == commit
    assert ["pip wheel" in (done.folder / "image.log").read_text() for done in (first, second)] == [True, False]


def test_a_withdrawn_download_is_infrastructure(project, tmp_path):
    triton = Project(tmp_path / "triton")
    commit = triton.commit({"setup.py": "raise SystemExit('HTTP Error 409: Public access is not permitted')"})
    done = project.configure({"rocm6.0": {"triton": {"commit": commit, "repository": str(triton.root)}}}).run()
    assert done.code == 3
    assert done.stage("image")["status"] == "error"
    assert "withdrawn" in done.last_line
