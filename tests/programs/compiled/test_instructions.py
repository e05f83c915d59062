"""Single instructions in hand-written LLVM IR, with no Triton. The expected values follow AMD's documents."""

import itertools

import numpy as np
import pytest
import torch

from fa_ci.worker.executors.compiled import programs, running
from fa_ci.worker.executors.reports import Cause, RaceKind

START = """
define amdgpu_kernel void @kernel(ptr addrspace(1) %a, ptr addrspace(1) %b, ptr addrspace(1) %c) {
  %item = call i32 @llvm.amdgcn.workitem.id.x()
"""


def lanes_of(instruction_set):
    return 32 if "rdna" in instruction_set else 64


def run(body, arrays, instruction_set="cdna3", waves=1, seconds=20):
    """Return the report, and the last of the three arrays as the kernel leaves it."""
    lines = "".join(
        f"{'' if line.endswith(':') else '  '}{line}\n" for line in map(str.strip, body.strip().splitlines())
    )
    generated = programs.Generated(f"{START}{lines}  ret void\n}}\n", waves, lanes_of(instruction_set), 4096)
    program = programs.build(generated, instruction_set, lambda lines: None)
    memory = {each.ctypes.data: each.reshape(-1).view(np.uint8) for each in arrays}
    report, written = running.run(program, (1, 1, 1), [each.ctypes.data for each in arrays], memory, seconds=seconds)
    last = arrays[-1]
    return report, np.frombuffer(written.get(last.ctypes.data, last.tobytes()), last.dtype).reshape(last.shape)


def per_item(computation, given=None, kind="i32", instruction_set="cdna3", waves=1, seconds=20):
    """Each work-item gets `%given`, by default 100 plus its number, and stores `%result`."""
    count = waves * lanes_of(instruction_set)
    given = np.arange(100, 100 + count, dtype=np.int32) if given is None else given
    body = f"""
        %from = getelementptr i32, ptr addrspace(1) %a, i32 %item
        %given = load {kind}, ptr addrspace(1) %from
        {computation.strip()}
        %to = getelementptr i32, ptr addrspace(1) %c, i32 %item
        store i32 %result, ptr addrspace(1) %to
    """
    report, results = run(
        body, [given, np.zeros(count, np.int32), np.zeros(count, np.int32)], instruction_set, waves, seconds
    )
    return report, results.tolist()


# By instruction: its GPU, its side and depth, and the lane and the element of A[i][k] and of D[i][j]. B[k][j] lies as
# A[j][k] does. The rules are those of AMD's matrix instruction calculator, and for RDNA 4 of published HIP kernels.
def cdna_factor(side, in_a_lane):
    return lambda i, k: [(side * (k // in_a_lane) + i, k % in_a_lane)]


def sums_of_32(i, j):
    return (32 * (i // 4)) % 64 + j, 4 * (i // 8) + i % 4


def sums_of_16(i, j):
    return 16 * (i // 4) + j, i % 4


MATRIX_INSTRUCTIONS = {
    "mfma.f32.32x32x8f16": ("cdna3", torch.float16, 32, 8, cdna_factor(32, 4), sums_of_32),
    "mfma.f32.16x16x16bf16.1k": ("cdna2", torch.bfloat16, 16, 16, cdna_factor(16, 4), sums_of_16),
    "mfma.f32.32x32x2f32": ("cdna3", torch.float32, 32, 2, cdna_factor(32, 1), sums_of_32),
    "mfma.i32.16x16x32.i8": ("cdna3", torch.int8, 16, 32, cdna_factor(16, 8), sums_of_16),
    "mfma.f32.32x32x16.fp8.fp8": ("cdna3", torch.float8_e4m3fnuz, 32, 16, cdna_factor(32, 8), sums_of_32),
    "mfma.f32.16x16x32.bf8.bf8": ("cdna4", torch.float8_e5m2, 16, 32, cdna_factor(16, 8), sums_of_16),
    "mfma.f64.16x16x4f64": ("cdna3", torch.float64, 16, 4, cdna_factor(16, 1), lambda i, j: (16 * (i % 4) + j, i // 4)),
    "wmma.f32.16x16x16.f16": (
        *("rdna3", torch.float16, 16, 16),
        lambda i, k: [(i, k), (i + 16, k)],
        lambda i, j: (16 * (i % 2) + j, i // 2),
    ),
    "wmma.f32.16x16x16.bf16": (
        *("rdna4", torch.bfloat16, 16, 16),
        lambda i, k: [(16 * (k // 8) + i, k % 8)],
        lambda i, j: (16 * (i // 8) + j, i % 8),
    ),
}


@pytest.mark.parametrize("name", MATRIX_INSTRUCTIONS)
def test_the_layout_of_a_matrix_instruction(name):
    instruction_set, dtype, side, depth, places_of_factor, place_of_sum = MATRIX_INSTRUCTIONS[name]
    of_sums = {torch.int8: torch.int32, torch.float64: torch.float64}.get(dtype, torch.float32)
    torch.manual_seed(0)
    a, b, c = (torch.randint(-7, 8, (side, width)).double() for width in (depth, depth, side))

    def in_registers(matrix, places, dtype):
        held = {place: matrix[at] for at in itertools.product(*map(range, matrix.shape)) for place in places(*at)}
        lanes, elements = (each + 1 for each in max(held))
        registers = torch.tensor([[held[lane, at] for at in range(elements)] for lane in range(lanes)])
        return registers.to(dtype).view(torch.uint8).numpy()

    def sums(matrix):
        return in_registers(matrix, lambda i, j: [place_of_sum(i, j)], of_sums)

    arrays = [in_registers(a, places_of_factor, dtype), in_registers(b, places_of_factor, dtype), sums(c)]
    factor, count = f"<{arrays[0].shape[1] // 4} x i32>", arrays[2].shape[1] // of_sums.itemsize
    total = f"<{count} x {'double' if of_sums == torch.float64 else 'i32'}>"
    kinds = {"a": factor, "b": factor, "c": total}
    loads = "\n".join(
        f"%{each}.at = getelementptr {kind}, ptr addrspace(1) %{each}, i32 %item\n"
        f"%{each}.own = load {kind}, ptr addrspace(1) %{each}.at"
        for each, kind in kinds.items()
    )
    controls = ", i32 0, i32 0, i32 0" if name.startswith("mfma") else ""
    operands = f"{factor} %a.own, {factor} %b.own, {total} %c.own{controls}"
    body = f"{loads}\n%d = call {total} @llvm.amdgcn.{name}({operands})\nstore {total} %d, ptr addrspace(1) %c.at"
    report, found = run(body, arrays, instruction_set)
    assert report.interruption is None
    assert np.array_equal(found, sums(a @ b.T + c + 0))


def dpp(control, rows=15, banks=15, zeros="false"):
    controls = f"i32 {control}, i32 {rows}, i32 {banks}, i1 {zeros}"
    return f"%result = call i32 @llvm.amdgcn.update.dpp.i32(i32 -1, i32 %given, {controls})"


def swap(lanes, half):
    both = f"%both = call {{ i32, i32 }} @llvm.amdgcn.permlane{lanes}.swap(i32 %given, i32 %item, i1 false, i1 false)"
    return f"{both}\n%result = extractvalue {{ i32, i32 }} %both, {half}"


@pytest.mark.parametrize(
    ("computation", "of_lane"),
    [
        (dpp(0x112), lambda lane: 98 + lane if lane % 16 >= 2 else -1),  # row_shr:2
        (dpp(0x101, zeros="true"), lambda lane: 101 + lane if lane % 16 < 15 else 0),  # row_shl:1
        (dpp(0x1B, banks=5), lambda lane: 100 + (lane ^ 3) if lane // 4 % 2 == 0 else -1),  # quad_perm:[3,2,1,0]
        (dpp(0x142, rows=10), lambda lane: 99 + lane // 16 * 16 if lane // 16 % 2 else -1),  # row_bcast:15
        ("%result = call i32 @llvm.amdgcn.ds.swizzle(i32 %given, i32 16415)", lambda lane: 100 + (lane ^ 16)),
        ("%result = call i32 @llvm.amdgcn.ds.bpermute(i32 %item, i32 %given)", lambda lane: 100 + lane // 4),
        (swap(32, 0), lambda lane: 100 + lane if lane < 32 else lane - 32),
        (swap(16, 1), lambda lane: lane if lane // 16 % 2 else 116 + lane),
    ],
)
def test_a_move_between_lanes(computation, of_lane):
    assert per_item(computation)[1] == list(map(of_lane, range(64)))


def test_lanes_come_together_again_after_a_loop_that_they_leave_one_by_one():
    computation = """
        br label %loop
        loop:
        %round = phi i32 [ 0, %0 ], [ %next, %body ]
        %is_done = icmp eq i32 %round, %item
        br i1 %is_done, label %after, label %body
        after:
        %votes = call i64 @llvm.amdgcn.ballot.i64(i1 true)
        %count = call i64 @llvm.ctpop.i64(i64 %votes)
        br label %end
        body:
        %next = add i32 %round, 1
        br label %loop
        end:
        %result = trunc i64 %count to i32
    """
    assert per_item(computation)[1] == [64] * 64


@pytest.mark.parametrize(
    ("instruction_set", "clamps", "expected"),
    [
        ("cdna3", 0, [0x48, 0x7F, 0x80, 0x80]),
        ("cdna3", 1, [0x48, 0x7F, 0x7F, 0xFF]),
        ("cdna4", 1, [0x40, 0x77, 0x7E, 0xFE]),
    ],
)
def test_the_mode_register_decides_what_becomes_of_too_large_a_value_in_fp8(instruction_set, clamps, expected):
    computation = f"""
        call void @llvm.amdgcn.s.setreg(i32 1473, i32 {clamps})
        %result = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float %given, float 0.0, i32 0, i1 false)
    """
    given = np.resize(np.array([2, 240, 1000, -1000], np.float32), 64)
    assert per_item(computation, given, "float", instruction_set=instruction_set)[1][:4] == expected


def test_divisions_that_would_trap_a_cpu_give_a_value():
    given = np.resize(np.array([0, -1, 2], np.int32), 64)
    report, results = per_item("%result = sdiv i32 -2147483648, %given", given)
    assert report.interruption is None
    assert results[1:3] == [-(2**31), -(2**30)]


def test_an_unknown_intrinsic_is_a_gap_only_where_it_is_reached():
    computation = """
        %is_reached = icmp eq i32 %given, REACHED
        br i1 %is_reached, label %strange, label %end
        strange:
        call void @llvm.amdgcn.made.up()
        br label %end
        end:
        %result = add i32 %given, 0
    """
    assert per_item(computation.replace("REACHED", "7"))[0].interruption is None
    interruption = per_item(computation.replace("REACHED", "107"))[0].interruption
    assert (interruption.cause, interruption.subject) == (Cause.GAP, "llvm.amdgcn.made.up")


@pytest.mark.parametrize(
    ("computation", "words"),
    [
        ("br label %again\nagain:\nbr label %again\nend:\n%result = add i32 0, 0", "has not ended"),
        ("%wild = inttoptr i64 8 to ptr addrspace(4)\n%result = load i32, ptr addrspace(4) %wild", "crashes"),
        (
            "%far = getelementptr i32, ptr addrspace(1) %a, i64 -99999999\n%result = load i32, ptr addrspace(1) %far",
            "read",
        ),
    ],
)
def test_a_hang_or_a_crash_costs_one_launch(computation, words):
    assert words in per_item(computation, seconds=0.3 if words == "has not ended" else 60)[0].interruption.subject
    assert per_item("%result = add i32 %given, 1")[1][0] == 101


WAIT, BARRIER = 'fence syncscope("workgroup") release', "call void @llvm.amdgcn.s.barrier()"
PLACES = """
    %other = xor i32 %item, 64
    %own.at = getelementptr i32, ptr addrspace(3) @global_smem, i32 %item
    %other.at = getelementptr i32, ptr addrspace(3) @global_smem, i32 %other
"""
WRITE, READ = "store i32 %given, ptr addrspace(3) %own.at", "%result = load i32, ptr addrspace(3) %other.at"
OVERWRITE = "store i32 %item, ptr addrspace(3) %own.at"
COPY = "call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) %own.at, i32 4, i32 0, i32 0)"
WAIT_FOR_COPIES = "call void @llvm.amdgcn.s.waitcnt(i32 3952)"


@pytest.mark.parametrize(
    ("steps", "race"),
    [
        ([WRITE, WAIT, BARRIER, READ, WAIT, BARRIER, OVERWRITE], None),
        ([WRITE, WAIT, READ], RaceKind.READ_AND_WRITE),
        ([WRITE, BARRIER, READ], RaceKind.READ_AND_WRITE),
        ([WRITE, WAIT, BARRIER, READ, OVERWRITE], RaceKind.READ_AND_WRITE),
        ([WRITE, WAIT, BARRIER, READ, BARRIER, OVERWRITE], RaceKind.OPEN_READ),
        ([WRITE, WAIT, BARRIER, READ, "%used = add i32 %result, 1", BARRIER, OVERWRITE], None),
        ([WRITE, "store i32 %item, ptr addrspace(3) %other.at", WAIT, BARRIER, READ], RaceKind.TWO_WRITES),
        (["store i32 5, ptr addrspace(3) @global_smem", WRITE.replace("%given", "5"), WAIT, BARRIER, READ], None),
        ([COPY, WAIT_FOR_COPIES, BARRIER, READ], None),
        ([COPY, WAIT, BARRIER, READ], RaceKind.UNFINISHED_COPY),
    ],
)
def test_two_waves_in_shared_memory(steps, race):
    report, results = per_item("\n".join([PLACES.strip(), *steps]), instruction_set="cdna4", waves=2)
    assert [each.kind for each in report.shared_memory_races][:1] == ([race] if race is not None else [])
    assert race is not None or results[0] in (164, 5)
