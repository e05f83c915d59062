import csv
import io
from xml.etree import ElementTree

import pytest

from fa_ci.records.result import Case, Kernel, Result
from fa_ci.reports import exports, html, junit, left_out, markdown
from fa_ci.reports.overview import Overview
from tests.support.reports import result_with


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
    ("device", "gpu_arch", "is_said"), [("emulated", "sm_90", True), ("gpu", "sm_80", True), ("gpu", "sm_90", False)]
)
def test_a_gluon_kernel_is_unchecked_except_on_its_gpu(device, gpu_arch, is_said):
    kernels = [Kernel(name, "sm_90", "3.6.0", 1, 2, "fits", gluon=name == "fast") for name in ("plain", "fast")]
    result = Result(1, "passed", "cuda13.0", "mine", "host", device, kernels=kernels)
    result.environment.gpu_arch = gpu_arch
    note = "The values of fast were not checked for sm_90: Gluon kernels run only on their GPU."
    assert left_out.notes(result) == [note] * is_said


def test_a_cell_of_the_csv_is_never_a_formula():
    rows = list(csv.DictReader(io.StringIO(exports.as_csv(Overview([result_with('=1+1,"x"')])))))
    assert rows[0]["id"] == '\'=1+1,"x"'
    assert rows[0]["median"] == "1.5"
