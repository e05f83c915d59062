"""What a change can reach, by the source alone."""

import textwrap

import pytest

from fa_ci.analysis import definitions
from fa_ci.analysis.impact import Impact
from fa_ci.analysis.uses import Uses
from fa_ci.records.selection import UNSURE, distance_in

KERNELS = """
import triton
import triton.language as tl

SCALE = tl.constexpr(2)

@triton.jit
def helper(x):
    return x * SCALE

@triton.jit
def double(X):
    '''Doubles.'''
    tl.store(X, helper(tl.load(X)))

@triton.jit
def triple(X):
    tl.store(X, tl.load(X) * 3)

def twice(x):
    double[(1,)](x)

def thrice(x):
    triple[(1,)](x)
"""
PROJECT = {
    "src/pkg/__init__.py": "from .kernels import twice\nfrom pkg.kernels import *\n",
    "src/pkg/kernels.py": KERNELS,
    "tests/test_a.py": "import pkg\ndef test_twice(): pkg.twice(1)\ndef test_thrice(): pkg.kernels.thrice(1)\n",
}


def focus_after(edits, more=None):
    before = {name: textwrap.dedent(text) for name, text in (PROJECT | (more or {})).items()}
    now = before | {name: before.get(name, "").replace(old, new) if old else new for name, (old, new) in edits.items()}
    trees = {name: definitions.parse(text.encode()) for name, text in now.items() if name.endswith(".py")}
    impact = Impact(Uses({name: tree and definitions.of_a_file(name, tree) for name, tree in trees.items()}))
    for name in edits:
        impact.add(name, before[name].encode() if name in before else None)
    return impact.focus(leaves_out_the_rest=True)


def reached(focus, *tests):
    tests = tests or ("test_a.py::test_twice", "test_a.py::test_thrice[1]")
    return [each for each in tests if not focus.leaves_out_the_rest or focus.is_reached_by(f"tests/{each}", None)]


@pytest.mark.parametrize(
    ("old", "new", "kernels", "tests"),
    [
        ("* 3)", "* 4)", ["triple"], ["test_a.py::test_thrice[1]"]),
        ("x * SCALE", "x + SCALE", ["double", "helper"], ["test_a.py::test_twice"]),
        ("constexpr(2)", "constexpr(5)", ["double", "helper"], ["test_a.py::test_twice"]),
        ("triple[(1,)]", "triple[(2,)]", [], ["test_a.py::test_thrice[1]"]),
        ("* 3)", "* 3  # a comment\n    )", [], []),
        ("Doubles.", "Other words.", [], []),
        ("def thrice(x):\n    triple[(1,)](x)", "", [], ["test_a.py::test_thrice[1]"]),
    ],
)
def test_an_edit_reaches_its_kernels_and_their_tests(old, new, kernels, tests):
    focus = focus_after({"src/pkg/kernels.py": (old, new)})
    assert (focus.kernels, reached(focus)) == (kernels, tests)


@pytest.mark.parametrize(
    "files",
    [
        {"tests/test_b.py": "def test_b():\n    from pkg import thrice as other\n    other(1)"},
        {"tests/test_b.py": "import pkg.kernels as all_of_it\ndef test_b(name): getattr(all_of_it, name)(1)"},
        {"tests/test_b.py": "import importlib\ndef test_b(name): importlib.import_module(name).run()"},
        {"tests/test_b.py": "import pytest, pkg\n@pytest.mark.parametrize('f', [pkg.thrice])\ndef test_b(f): f(1)"},
        {"tests/test_b.py": "def test_b(run): run('tools/go.py')", "tools/go.py": "import pkg\npkg.thrice(1)"},
        {
            "tests/test_b.py": "def test_b(made): pass",
            "tests/conftest.py": "import pytest, pkg\n@pytest.fixture\ndef made(): pkg.thrice(1)",
        },
        {
            "tests/test_b.py": "def test_b(): pass",
            "conftest.py": "import pytest, pkg\n@pytest.fixture(autouse=True)\ndef any(): pkg.thrice(1)",
        },
        {"tests/test_b.py": "from base import test_b", "tests/base.py": "import pkg\ndef test_b(): pkg.thrice(1)"},
        {
            "tests/test_b.py": "import torch, pkg.ops\ndef test_b(): torch.ops.pkg.by_three(1)",
            "src/pkg/ops.py": "import torch, pkg\n@torch.library.custom_op('pkg::by_three')\ndef _op(x): pkg.thrice(x)",
        },
        {
            "tests/test_b.py": "from pkg.ops import op\ndef test_b(): op(1).backward()",
            "src/pkg/ops.py": "import pkg\nop = make()\ndef back(g): pkg.thrice(g)\nop.register_autograd(back)",
        },
        {
            "tests/test_b.py": "from pkg.ops import ALL\ndef test_b(name): ALL[name](1)",
            "src/pkg/ops.py": "import pkg\nALL = {}\ndef known(f):\n    ALL[f.__name__] = f\n"
            "@known\ndef one(x): pkg.thrice(x)",
        },
        {"tests/test_b.py": "import pkg.new\ndef test_b(): pass", "src/pkg/new.py": "syntax of a later Python"},
    ],
)
def test_a_way_that_the_source_hides_is_not_lost(files):
    focus = focus_after({"src/pkg/kernels.py": ("* 3)", "* 4)")}, files)
    assert reached(focus, "test_b.py::test_b") == ["test_b.py::test_b"]


def test_the_tests_of_a_class_stand_apart_and_can_be_inherited():
    base = "import pkg\nclass TestA:\n    def test_2(self): pkg.twice(1)\n    def test_3(self): pkg.thrice(1)\n"
    focus = focus_after({"src/pkg/kernels.py": ("* 3)", "* 4)")}, {"tests/test_b.py": f"{base}class TestB(TestA): ..."})
    tests = [f"test_b.py::{name}" for name in ("TestA::test_2", "TestA::test_3", "TestB::test_3")]
    assert reached(focus, *tests) == tests[1:]
    assert distance_in(focus.distances, f"tests/{tests[1]}") < UNSURE


@pytest.mark.parametrize(("file", "count"), [("README.md", 0), ("setup.py", 2), ("csrc/a.cu", 2), ("../fa-ci.yaml", 2)])
def test_any_other_file_reaches_every_test_unless_it_is_for_people(file, count):
    assert len(reached(focus_after({file: ("", "new = 1")}))) == count


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("A = 1\nB = A * 2\n", "B = A * 2\nA = 1\n"),
        ("except ImportError", "except KeyError"),
        ("def __getattr__(name): return 1\n", ""),
    ],
)
def test_an_edit_of_how_a_module_is_imported_reaches_its_importers(old, new):
    module = (
        "A = 1\nB = A * 2\ntry:\n    import absent\nexcept ImportError:\n    pass\ndef __getattr__(name): return 1\n"
    )
    more = {"src/pkg/extra.py": module, "tests/test_b.py": "import pkg.extra\ndef test_it(): pass\n"}
    assert reached(focus_after({"src/pkg/extra.py": (old, new)}, more), "test_b.py::test_it") == ["test_b.py::test_it"]


@pytest.mark.parametrize(
    "made",
    [
        "def late(X): tl.store(X, 7)\nlate = triton.jit(late)",
        "def late(X): tl.store(X, 7)\nkernel = own_way_to_compile(late)",
        "@jit\ndef late(X): tl.store(X, 7)",
        "def factory():\n    def late(X): tl.store(X, 7)\n    return triton.jit(late)",
    ],
)
def test_a_kernel_is_known_however_it_gets_to_triton(made):
    more = {"src/pkg/late.py": f"import triton.language as tl\n{made}\ndef launch(x, BLOCK: tl.constexpr): f(7)"}
    assert focus_after({"src/pkg/late.py": ("7)", "8)")}, more).kernels == ["late"]
