"""Reading LLVM IR, and ordering its blocks."""

import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.worker.executors.compiled import flow, locations, syntax


def kernel(*lines):
    body = "\n".join(line if line.endswith(":") else f"  {line}" for line in lines)
    return syntax.read(f"define amdgpu_kernel void @kernel(i32 inreg %0) #0 {{\n{body}\n}}\n").functions[0]


def literal_in(kind, text):
    return kernel(f"%1 = fadd {kind} %x, {text}, !dbg !3").blocks[""][0].text.rpartition(" ")[2]


@pytest.mark.parametrize(
    ("kind", "text", "exact"),
    [
        ("float", "-inf", "0xFFF0000000000000"),
        ("float", "+qnan", "0x7FF8000000000000"),
        ("float", "f0x3FB8AA3B", "0x3FF7154760000000"),
        ("half", "-qnan", "0xHFE00"),
        ("half", "1.000000e-01", "0xH2E66"),
        ("bfloat", "+nan(0x3F)", "0xR7FFF"),
        ("bfloat", "1.000980e-01", "0xR3DCD"),
        ("double", "1.000000e-01", "0x3FB999999999999A"),
        ("float", "0x3FF7154760000000", "0x3FF7154760000000"),
    ],
)
def test_the_floats_of_newer_releases_are_written_exactly(kind, text, exact):
    assert literal_in(kind, text) == exact


@given(st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_a_short_decimal_gives_the_float_that_it_stands_for(value):
    assert struct.unpack(">d", bytes.fromhex(literal_in("float", f"{value:.8e}")[2:])) == (value,)


def test_a_call_loses_its_attributes_and_keeps_its_constants():
    place = "getelementptr (i8, ptr addrspace(3) @global_smem, i32 16)"
    line = f"%1 = tail call noundef range(i32 0, 9) i32 @f(ptr addrspace(3) nonnull {place}, <2 x i8> <i8 1, i8 2>) #4"
    operation = kernel(line).blocks[""][0].operation
    assert (operation.name, operation.result) == ("f", "i32")
    assert [each.value for each in operation.operands] == [place.replace("@global_smem", "null"), "<i8 1, i8 2>"]


def test_a_location_leads_through_inlined_calls_and_escaped_paths():
    text = """
!1 = !DIFile(filename: "caf\\C3\\A9.py", directory: "/a b")
!2 = distinct !DISubprogram(name: "k", scope: !1, file: !1, line: 3)
!3 = !DILocation(line: 7, column: 4, scope: !2)
!4 = !DILocation(line: 20, scope: !2, inlinedAt: !3)
"""
    assert list(locations.Locations(text).lines_of(4)) == [("/a b/café.py", 20), ("/a b/café.py", 7)]


@pytest.mark.parametrize("seed", range(20))
def test_the_exits_of_nested_loops_come_after_them_however_the_blocks_are_listed(seed):
    successors = {
        "outer": ["inner", "end"],
        "inner": ["body", "latch"],
        "body": ["rare", "inner_latch"],
        "rare": ["inner_latch"],
        "inner_latch": ["inner"],
        "latch": ["outer"],
        "end": [],
    }
    draw, lines = random.Random(seed), ["br label %outer"]
    for label in draw.sample(list(successors), len(successors)):
        targets = ", ".join(f"label %{each}" for each in draw.sample(successors[label], len(successors[label])))
        lines += [f"{label}:", f"br {targets}" if targets else "ret void"]
    assert flow.Graph(kernel(*lines)).order() == ["", *successors]
