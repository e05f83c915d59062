"""Reports, stored results, logs and what is read of the machine."""

import csv
import io
import itertools
import json
import os
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis.compare import compare
from fa_ci.engines.docker.options import group_ids
from fa_ci.errors import PackageError, UsageError
from fa_ci.execution.log import Log, Redactor
from fa_ci.machine import gpus
from fa_ci.records.result import Benchmark, BenchOutput, Case, Kernel, Result, Stage
from fa_ci.reports import differences, exports, html, junit, markdown, wording
from fa_ci.reports.overview import Overview
from fa_ci.store import result_folder


def result_with(text="", **fields):
    contents = {
        "stages": [Stage("test", "failed", reason=text)],
        "tests": [Case(text, "failed", "unit", message=text, repeat=text)],
        "kernels": [Kernel(text, "gfx942", "3.2.0", 98304, 65536, "overflows", settings={text: text}, message=text)],
        "benchmarks": [Benchmark(text, text, "time", "ms", False, [1.0, 2.0])],
        "bench_outputs": [BenchOutput(text, text)],
    }
    return Result(1, "failed", "rocm6.0", "mine", "host", "emulated", reason=text, **contents | fields)


@given(text=st.text())
def test_a_result_comes_back_whole_and_its_junit_is_well_formed(tmp_path_factory, text):
    place, result = result_folder.ResultFolder(tmp_path_factory.mktemp("result")), result_with(text)
    place.finish(result)
    assert result_folder.load(place.path) == result
    assert ElementTree.parse(place.path / "junit.xml").getroot().get("failures") == "3"


def test_users_text_stays_text():
    result = result_with("<script>alert(1)</script> | [link](http://x) @someone\n```\n# heading")
    assert "<script>alert" not in html.render(Overview([result]))
    outside_fences = "".join(markdown.render(Overview([result])).split("````")[::2])
    for markup in ("<script>", "[link](", "@someone", "\n# heading"):
        assert markup not in outside_fences


def test_junit_is_red_without_a_failed_test_and_names_the_device():
    root = ElementTree.fromstring(junit.render(result_with(stages=[], tests=[Case("a", "passed", "unit")])))
    assert root.get("failures") == "1"
    assert all(".emulated." in case.get("classname") for case in root.iter("testcase"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "no result of fa-ci"),
        ('{"format": 2}', "Upgrade fa-ci"),
        ('{"format": 1}', "verdict"),
        ('{"verdict": "failed", "verdict": "passed"}', "'verdict' is repeated"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_a_file_that_is_no_result_is_explained(tmp_path, text, message):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        result_folder.load(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_and_junit_files_are_read_as_windows_saves_them(tmp_path, encoding):
    result_folder.ResultFolder(tmp_path).save(result := result_with("é"))
    (tmp_path / "result.json").write_text((tmp_path / "result.json").read_text(), encoding, newline="\r\n")
    (tmp_path / "junit.xml").write_text('<testsuite>\r\n<testcase name="é"/></testsuite>', encoding)
    assert (result_folder.load(tmp_path), [case.id for case in junit.read(tmp_path / "junit.xml")]) == (result, ["é"])


@pytest.mark.parametrize(
    ("text", "message"), [("<a>" * 101, "100 deep"), ('<!DOCTYPE a [<!ENTITY e "e">]><a/>', "Entit")]
)
def test_a_junit_file_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "junit.xml").write_text(text)
    with pytest.raises(PackageError, match=message):
        list(junit.read(tmp_path / "junit.xml"))


def test_a_result_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "result.json").open("wb") as file:
        file.truncate(result_folder.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="larger than the limit"):
        result_folder.load(tmp_path)


@pytest.mark.parametrize(
    ("device", "gpu_arch", "is_said"), [("emulated", "sm_90", True), ("gpu", "sm_80", True), ("gpu", "sm_90", False)]
)
def test_a_gluon_kernel_is_unchecked_except_on_its_gpu(device, gpu_arch, is_said):
    kernels = [Kernel(name, "sm_90", "3.6.0", 1, 2, "fits", gluon=name == "fast") for name in ("plain", "fast")]
    result = Result(1, "passed", "cuda13.0", "mine", "host", device, kernels=kernels)
    result.environment.gpu_arch = gpu_arch
    note = "The values of fast were not checked for sm_90: Gluon kernels run only on their GPU."
    assert wording.left_out(result) == [note] * is_said


@pytest.mark.parametrize(("code", "ending"), [("a", "-> False, the same instructions"), ("b", "-> False")])
def test_a_new_setting_may_leave_the_instructions_alone(code, ending):
    before, after = (
        result_with(kernels=[Kernel("k", "gfx942", "3.6.0", 1, 2, "fits", settings=settings, code=digest)])
        for settings, digest in (({}, "a"), ({"APART": "False"}, code))
    )
    ((change,),) = compare(before, after).kernels.values()
    assert differences._kernel_change(change).endswith(ending)


def test_the_least_that_format_1_promises_loads(tmp_path):
    kernel = {"name": "k", "arch": "sm_90", "triton": "3.6.0", "shared_bytes": 1, "limit_bytes": 2, "status": "fits"}
    least = {"format": 1, "verdict": "passed", "platform": "p", "package": "k", "engine": "host", "device": "gpu"}
    (tmp_path / "result.json").write_text(
        json.dumps(least | {"kernels": [kernel], "tests": [{"id": "t", "status": "passed"}]})
    )
    assert "PASSED" in markdown.render(Overview([result_folder.load(tmp_path)]))


@given(
    st.data(),
    st.lists(
        st.tuples(st.sampled_from(["a", "b"]), st.sampled_from(["sm_90", "gfx942"]), st.integers(1, 4)), unique=True
    ),
)
def test_compare_finds_the_one_kernel_that_changed_in_any_order(data, keys):
    def kernels(spills):
        made = [Kernel(name, arch, "3.6.0", 1, 2, "fits", settings={"n": str(n)}, spills=0) for name, arch, n in keys]
        made.append(Kernel("c", "gfx950", "3.6.0", 1, 2, "fits", spills=spills))
        return result_with(kernels=data.draw(st.permutations(made)))

    changes = [change for each in compare(kernels(0), kernels(40)).kernels.values() for change in each]
    assert [(change.before.spills, change.after.spills) for change in changes] == [(0, 40)]


def test_a_cell_of_the_csv_is_never_a_formula():
    rows = list(csv.DictReader(io.StringIO(exports.as_csv(Overview([result_with('=1+1,"x"')])))))
    assert (rows[0]["id"], rows[0]["median"]) == ('\'=1+1,"x"', "1.5")


@given(st.lists(st.integers(0, 60)))
def test_a_secret_is_masked_however_the_output_is_cut(cuts):
    text = "a s3cr3t-value b\nhttps://me:hunter2@host/ s3cr3t-value"
    log = Log(None, Redactor({"MY_TOKEN": "s3cr3t-value", "TOKENIZER": "https://"}))
    edges = [0, *sorted(cuts), len(text)]
    for start, end in itertools.pairwise(edges):
        log.write(text[start:end])
    log.close()
    assert log.tail == "a *** b\nhttps://***@host/ ***\n"


def test_amd_gpus_are_read_from_sysfs(tmp_path):
    for node, version in enumerate([0, 90010, 90402, 120001]):
        (tmp_path / str(node)).mkdir()
        (tmp_path / str(node) / "properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")
    (tmp_path / "4").mkdir()
    assert [gpu.arch for gpu in gpus.amd(tmp_path)] == ["gfx90a", "gfx942", "gfx1201"]


@pytest.mark.skipif(os.geteuid() != 0, reason="making a device node needs root")
def test_groups_are_the_numbers_of_the_device_nodes(tmp_path):
    os.mknod(tmp_path / "renderD128", 0o020600, os.makedev(1, 3))
    os.chown(tmp_path / "renderD128", 0, 4321)
    assert group_ids([str(tmp_path), str(tmp_path / "absent")], ["no-such-group", "7"]) == ["7", "4321"]
