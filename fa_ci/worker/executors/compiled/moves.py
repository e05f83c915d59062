"""Stand-ins for what a work-item knows of its place, and for moves between the lanes of a wave."""

from __future__ import annotations

import re

from fa_ci.worker.executors.compiled.bodies import AMD, Effect, StandIn, lines, returned, row, widened
from fa_ci.worker.executors.compiled.syntax import Operation

# By intrinsic, the function of `native/lanes.c`.
_MOVES = {
    "ds.bpermute": "backward_permute",
    "ds.permute": "forward_permute",
    "ds.swizzle": "swizzle",
    "readlane": "read_lane",
    "readfirstlane": "read_first_lane",
    "ballot": "ballot",
    "update.dpp": "dpp",
    "permlane16": "permute_in_row",
    "permlanex16": "permute_across_rows",
    "permlane16.swap": "swap_rows",
    "permlane32.swap": "swap_halves",
}
_QUESTIONS = {
    "workitem.id.x": "gpu_item()",
    "wave.id": "gpu_wave()",
    "workgroup.id.x": "gpu_program_id(i32 0)",
    "workgroup.id.y": "gpu_program_id(i32 1)",
    "workgroup.id.z": "gpu_program_id(i32 2)",
    "implicitarg.ptr": "gpu_hidden_arguments()",
    "dispatch.ptr": "gpu_dispatch_packet()",
    "mbcnt.lo": "gpu_count_low_lanes(i32 %a0, i32 %a1)",
    "mbcnt.hi": "gpu_count_high_lanes(i32 %a0, i32 %a1)",
}
_ROOM_FOR_OPERANDS = "%operands = alloca [6 x i64]"


@row(AMD + f"({'|'.join(map(re.escape, _QUESTIONS))})")
def _question(operation: Operation, name: re.Match[str]) -> StandIn:
    return lines(f"%answer = call {operation.result} @{_QUESTIONS[name[1]]}", f"ret {operation.result} %answer")


@row(AMD + r"workitem\.id\.[yz]")
def _other_axes(operation: Operation, name: re.Match[str]) -> StandIn:
    return lines("ret i32 0")


def _put(position: int, value: str) -> str:
    return f"%slot{position} = getelementptr i64, ptr %operands, i32 {position}\nstore i64 {value}, ptr %slot{position}"


@row(AMD + f"({'|'.join(map(re.escape, _MOVES))})")
def _move(operation: Operation, name: re.Match[str]) -> StandIn:
    """Those that start with `ds` go through the queue of shared memory."""
    operands = [
        f"{widened(f'%wide{position}', each.type, f'%a{position}')}\n{_put(position, f'%wide{position}')}"
        for position, each in enumerate(operation.operands)
    ]
    return lines(
        _ROOM_FOR_OPERANDS,
        *operands,
        f"%moved = call i64 @gpu_{_MOVES[name[1]]}(i32 %site, ptr %operands)",
        _as_a_pair(operation.result) if name[1].endswith("swap") else returned(operation.result, "%moved"),
        effect=Effect.MEETS_ITS_WAVE | (Effect.COMES_FROM_SHARED if name[1].startswith("ds.") else Effect.NONE),
    )


def _as_a_pair(kind: str) -> str:
    return f"store i64 %moved, ptr %operands\n%pair = load {kind}, ptr %operands\nret {kind} %pair"


@row(AMD + r"ds\.read\.tr(8|16)\.b64")
def _transposing_read(operation: Operation, name: re.Match[str]) -> StandIn:
    return lines(
        _ROOM_FOR_OPERANDS,
        f"%place = call ptr @gpu_read_shared(i32 %site, {operation.operands[0].type} %a0, i32 8)",
        "%loaded = load i64, ptr %place, align 1",
        _put(0, "%loaded"),
        _put(1, name[1]),
        "%moved = call i64 @gpu_transpose(i32 %site, ptr %operands)",
        returned(operation.result, "%moved"),
        effect=Effect.READS_SHARED | Effect.COMES_FROM_SHARED | Effect.MEETS_ITS_WAVE,
    )
