"""Failures that share a cause are shown once, and are told from those that do not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis import causes
from fa_ci.records.result import Case, Kernel, Result, Stage
from fa_ci.reports import markdown
from fa_ci.reports.overview import Overview


def described(message):
    return causes.describe("failed", message)


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("off by 0.001", "off by 0.002", True),
        ("off by 0.001", "off by 0.1", False),
        ("off by 0.001", "off by nan", False),
        ("off by 9e-4", "off by 0.0011", True),
        ("needs 98304 bytes", "needs 131072 bytes", False),
        ("no /tmp/a/x.py at 0x7f00", "no /var/b/x.py at 0x7e11", True),
        ("KeyError\nat a.py:3: f()", "KeyError\nat a.py:9: f()", True),
        ("KeyError\nat a.py:3: f()", "KeyError\nat a.py:3: g()", False),
    ],
)
def test_the_same_failure_has_the_same_words_and_size(first, second, is_same):
    assert causes.is_same(described(first), described(second)) == is_same


@given(st.text())
def test_any_failure_is_one_line_and_equals_itself(message):
    line = described(message)
    assert line.splitlines() == [line]
    assert causes.is_same(line, line)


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


def test_a_real_failure_shows_the_size_of_the_error_and_the_kernels_own_line(project):
    tests = """
        import pytest, torch, triton, triton.language as tl
        @triton.jit
        def broken(pointer):
            tl.store(pointer, tl.zeros([3], tl.float32))
        @pytest.mark.parametrize("number", range(8))
        def test_raises(number):
            broken[(1,)](torch.ones(1, device="cuda"))
        def test_differs():
            torch.testing.assert_close(torch.ones(4), torch.full([4], 1.25))
    """
    done = project.write({"test_a.py": tests}).configure().run(platform="rocm7.2")
    text = (done.folder / "summary.md").read_text()
    assert "8 tests, for one cause" in text
    assert "at test_a.py:5: tl.store(pointer" in text
    assert "Greatest absolute difference: 0.25" in text
    assert "triton/" not in text
