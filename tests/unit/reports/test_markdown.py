from fa_ci.records.result import Case, Coverage, Kernel, Result, Stage
from fa_ci.reports import markdown
from fa_ci.reports.overview import Overview


def summary(**contents):
    result = Result(1, "failed", "rocm7.2", "mine", "host", "emulated", stages=[Stage("test", "failed")], **contents)
    return markdown.render(Overview([result]))


def test_one_cause_in_many_tests_makes_a_short_summary():
    message = "TypeError: f() takes 2 arguments\nat mine/ops.py:7: f(1, 2, 3)\n\n" + "a frame of Triton\n" * 150
    text = summary(tests=[Case(f"test[{n}]", "failed", "unit", message=message) for n in range(32)])
    assert len(text) < 2000
    assert "32 tests, for one cause" in text
    assert text.count("TypeError") == 1
    assert "mine/ops.py:7" in text
    assert "a frame of Triton" not in text
    assert text.index("| --- |") < text.index("TypeError")  # the grid


def test_a_kernel_has_one_row_with_its_worst_configuration():
    sizes = {"16": 1024, "64": 49152, "32": 8192}
    kernels = [Kernel("k", "gfx942", "3.6.0", size, 65536, "fits", settings={"BLOCK": n}) for n, size in sizes.items()]
    (row,) = [line for line in summary(kernels=kernels).splitlines() if line.startswith("| k |")]
    assert "| 3 of 3 | BLOCK=64 | 49,152 |" in row


def test_kernels_of_one_name_are_told_apart_by_their_files():
    coverage = [Coverage("fwd", "a.py:3", ran=True), Coverage("fwd", "b.py:5"), Coverage("bwd", "b.py:9")]
    assert "2 of 3 kernels never reached: fwd at b.py:5, bwd." in summary(coverage=coverage)
