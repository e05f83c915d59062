"""`fa-ci explore`, and `explore: true`, on a package whose own tests pass."""

import shlex
import shutil

import pytest

from tests.support.helpers import PROGRAMS


@pytest.fixture
def rows(project, own_python):
    shutil.copytree(PROGRAMS / "exploring", project.root, dirs_exist_ok=True)
    return project


def again(project, command):
    words = shlex.split(command)
    return project.fa_ci(shlex.join([words[1], *(["--out", "{out}"] if words[1] == "explore" else []), *words[2:]]))


def varied(done):
    return [each for each in done.result["findings"] if each["varied"]]


def test_each_kind_of_fault_is_found_repeated_and_accepted(rows):
    done = rows.fa_ci("explore --out {out} -- python -m pytest")
    assert done.code == 1
    assert set(done.statuses.values()) == {"passed"}
    found = {
        (each["kind"], each["severity"], each["kernel"], each["test"].partition("::")[2].partition("[")[0]): each
        for each in done.result["findings"]
    }
    assert found.keys() >= {
        ("layout-dependent", "error", "Scale", "test_scale"),
        ("layout-dependent", "error", "row_sums", "test_sums"),
        ("layout-dependent", "warning", "doubled", "test_a_helper"),
        ("out-of-bounds", "error", "sum_rows", "test_sums"),
        ("wrong-when-varied", "warning", "sum_rows", "test_whole_tiles"),
        ("wrong-when-varied", "warning", "scale_rows", "test_first_tile"),
    }, done.output
    late = found["wrong-when-varied", "warning", "sum_rows", "test_whole_tiles"]
    assert "tl.arange" in late["statement"]
    assert late["row"] == "width=17"
    assert [each["variation"] for each in again(rows, late["repeat"]).result["findings"]] == ["width from 16 to 17"]
    assert again(rows, found["layout-dependent", "error", "Scale", "test_scale"]["repeat"]).code == 1
    assert rows.fa_ci(f"accept {shlex.quote(str(done.folder))}").code == 0
    assert rows.fa_ci("explore -- python -m pytest").code == 0


def test_a_mended_package_gives_no_finding(rows):
    done = rows.fa_ci("explore --out {out} -- python -m pytest", MENDED="1")
    assert (done.code, varied(done)) == (0, []), done.output
    assert {each["kind"] for each in done.result["explorations"] if each["tried"]} == {"layouts", "parameters"}


def test_a_run_explores_and_an_old_fault_does_not_block_a_change(rows):
    rows.configure(explore=True, tests={"unit": "python -m pytest -k 'scale or sums'"}).commit({})
    done = rows.run("--stage test", "rocm7.2")
    assert done.code == 1
    finding = next(each for each in varied(done) if each["kind"] == "layout-dependent")
    assert "depends on how a tensor lies" in again(rows, finding["repeat"]).stderr
    kernels = rows.root / "rows/kernels.py"
    kernels.write_text(kernels.read_text().replace("tl.arange(0, BLOCK)", "tl.arange(0, BLOCK) + 0"))
    changed = rows.run("--stage test --changed HEAD", "rocm7.2")
    assert changed.code == 0, changed.output
    assert {each["excused"] for each in varied(changed) if each["severity"] == "error"} == {True}
