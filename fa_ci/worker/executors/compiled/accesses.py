"""Stand-ins for loads, stores, atomics, copies into shared memory, and the waits and barriers between them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fa_ci.worker.executors.compiled.bodies import (
    AMD,
    Effect,
    StandIn,
    UnknownOperationError,
    lines,
    literal,
    row,
)
from fa_ci.worker.executors.compiled.syntax import DESCRIPTOR, Operation, bytes_of, elements_of

_SHARED = "ptr addrspace(3)"
_THE_HOSTS_OWN = ("ptr addrspace(4)", "ptr addrspace(5)")  # constants, and a work-item's private memory
_WIDEST_ACCESS = 1024  # as in `native/runtime.h`
_WAIT_FOR_SHARED = "call void @gpu_wait_for_shared()"
_UPDATES = {"smax": "max", "smin": "min", "swap": "xchg"}


def _size(kind: str) -> int:
    if bytes_of(kind) > _WIDEST_ACCESS:
        raise UnknownOperationError
    return bytes_of(kind)


@dataclass(frozen=True)
class _Pointer:
    type: str
    value: str

    def effect(self, *, writes: bool) -> Effect:
        if self.type == _SHARED:
            return Effect.WRITES_SHARED if writes else Effect.READS_SHARED | Effect.COMES_FROM_SHARED
        return Effect.WRITES_GLOBAL if writes else Effect.READS_GLOBAL

    def on_the_host(self, size: int | str, *, writes: bool) -> str:
        """Return the line that leaves the address on the host in `%place`."""
        if self.type == _SHARED:
            return f"%place = call ptr @gpu_read_shared(i32 %site, {self.type} {self.value}, i32 {size})"
        return f"%place = call ptr @gpu_global(i32 %site, {self.type} {self.value}, i32 {size}, i32 {writes:d})"

    def load(self, kind: str) -> str:
        return f"{self.on_the_host(_size(kind), writes=False)}\n%loaded = load {kind}, ptr %place, align 1"

    def store(self, kind: str, value: str) -> str:
        if self.type != _SHARED:
            return f"{self.on_the_host(_size(kind), writes=True)}\nstore {kind} {value}, ptr %place, align 1"
        write = f"call void @gpu_write_shared(i32 %site, {self.type} {self.value}, ptr %copy, i32 {_size(kind)})"
        return f"store {kind} {value}, ptr %copy\n{write}"


def _pointer(operation: Operation, position: int) -> _Pointer:
    return _Pointer(operation.operands[position].type, f"%a{position}")


@row("load")
def _load(operation: Operation, name: re.Match[str]) -> StandIn | None:
    pointer, kind = _pointer(operation, 0), operation.result
    if pointer.type in _THE_HOSTS_OWN:
        return None
    return lines(pointer.load(kind), f"ret {kind} %loaded", effect=pointer.effect(writes=False))


@row("store")
def _store(operation: Operation, name: re.Match[str]) -> StandIn | None:
    pointer, kind = _pointer(operation, 1), operation.operands[0].type
    if pointer.type in _THE_HOSTS_OWN:
        return None
    return lines(f"%copy = alloca {kind}", pointer.store(kind, "%a0"), "ret void", effect=pointer.effect(writes=True))


@row(r"llvm\.masked\.(load|store)")
def _masked(operation: Operation, name: re.Match[str]) -> StandIn:
    """Triton gives all elements of such an access one condition."""
    position, mask = next((at, each) for at, each in enumerate(operation.operands) if each.type.endswith("x i1>"))
    writes, bits = name[1] == "store", f"i{elements_of(mask.type)[0]}"
    pointer, kind = _pointer(operation, int(writes)), operation.operands[0].type if writes else operation.result
    access = f"{pointer.store(kind, '%a0')}\nret void" if writes else f"{pointer.load(kind)}\nret {kind} %loaded"
    return lines(
        f"%copy = alloca {kind}",
        f"%mask = bitcast {mask.type} %a{position} to {bits}",
        f"switch {bits} %mask, label %some [{bits} -1, label %all {bits} 0, label %none]",
        f"all:\n{access}",
        "none:\nret void" if writes else f"none:\nret {kind} %a{position + 1}",
        "some:\ncall void @gpu_refuse(i32 %site)\nunreachable",
        effect=pointer.effect(writes=writes),
    )


@row(r"atomicrmw \w+|cmpxchg")
def _atomic(operation: Operation, name: re.Match[str]) -> StandIn:
    """In shared memory it counts as a read. So it races with a write, and not with another atomic."""
    pointer, values = _pointer(operation, 0), list(enumerate(operation.operands))[1:]
    operands = ", ".join(f"{each.type} %a{position}" for position, each in values)
    return lines(
        pointer.on_the_host(_size(operation.operands[1].type), writes=True),
        f"%old = {name[0]} ptr %place, {operands}{' monotonic' * len(values)}",
        f"ret {operation.result} %old",
        effect=pointer.effect(writes=True),
    )


@row("addrspacecast")
def _cast(operation: Operation, name: re.Match[str]) -> None:
    """A pointer with no space of its own is taken for one into global memory."""
    if not {operation.result, operation.operands[0].type} <= {"ptr", "ptr addrspace(1)"}:
        raise UnknownOperationError


@row(AMD + r"make\.buffer\.rsrc")
def _descriptor(operation: Operation, name: re.Match[str]) -> StandIn:
    """Its base is in the lower half, and its size in the upper. The stride only steers the cache."""
    base, _, size, _ = operation.operands
    return lines(
        f"%base = ptrtoint {base.type} %a0 to {DESCRIPTOR}",
        f"%size = zext {size.type} %a2 to {DESCRIPTOR}",
        f"%upper = shl {DESCRIPTOR} %size, 64",
        f"%both = or {DESCRIPTOR} %base, %upper",
        f"ret {DESCRIPTOR} %both",
    )


def _in_a_buffer(descriptor: str, offset: str, scalar_offset: str, size: int | str, *, writes: bool) -> str:
    return (
        f"%base = trunc {DESCRIPTOR} {descriptor} to i64\n%upper = lshr {DESCRIPTOR} {descriptor}, 64\n"
        f"%size = trunc {DESCRIPTOR} %upper to i64\n%place = call ptr @gpu_buffer(i32 %site, i64 %base, i64 %size, "
        f"i32 {offset}, i32 {scalar_offset}, i32 {size}, i32 {writes:d})"
    )


@row(AMD + r"raw\.ptr\.buffer\.load")
def _buffer_load(operation: Operation, name: re.Match[str]) -> StandIn:
    kind = operation.result
    place = _in_a_buffer("%a0", "%a1", "%a2", _size(kind), writes=False)
    return lines(
        place, f"%loaded = load {kind}, ptr %place, align 1", f"ret {kind} %loaded", effect=Effect.READS_GLOBAL
    )


@row(AMD + r"raw\.ptr\.buffer\.store")
def _buffer_store(operation: Operation, name: re.Match[str]) -> StandIn:
    kind = operation.operands[0].type
    place = _in_a_buffer("%a1", "%a2", "%a3", _size(kind), writes=True)
    return lines(place, f"store {kind} %a0, ptr %place, align 1", "ret void", effect=Effect.WRITES_GLOBAL)


@row(AMD + r"raw\.ptr\.buffer\.atomic\.(fadd|fmax|fmin|add|sub|and|or|xor|smax|smin|umax|umin|swap)")
def _buffer_atomic(operation: Operation, name: re.Match[str]) -> StandIn:
    kind = operation.result
    return lines(
        _in_a_buffer("%a1", "%a2", "%a3", _size(kind), writes=True),
        f"%old = atomicrmw {_UPDATES.get(name[1], name[1])} ptr %place, {kind} %a0 monotonic",
        f"ret {kind} %old",
        effect=Effect.WRITES_GLOBAL,
    )


@row(AMD + r"raw\.ptr\.buffer\.atomic\.cmpswap")
def _buffer_compare_and_swap(operation: Operation, name: re.Match[str]) -> StandIn:
    kind = operation.result
    return lines(
        _in_a_buffer("%a2", "%a3", "%a4", _size(kind), writes=True),
        f"%both = cmpxchg ptr %place, {kind} %a1, {kind} %a0 monotonic monotonic",
        f"%old = extractvalue {{ {kind}, i1 }} %both, 0",
        f"ret {kind} %old",
        effect=Effect.WRITES_GLOBAL,
    )


def _copy_from_place(place: str, offset: str) -> StandIn:
    """The offset of such an instruction is added to both addresses."""
    return lines(
        place,
        f"%to = getelementptr i8, {_SHARED} %a1, i32 {offset}",
        f"call void @gpu_copy_to_shared(i32 %site, ptr %place, {_SHARED} %to, i32 %a2)",
        "ret void",
        effect=Effect.READS_GLOBAL | Effect.MEETS_ITS_WAVE,
    )


@row(AMD + r"raw\.ptr\.buffer\.load(?:\.async)?\.lds")
def _copy_from_a_buffer(operation: Operation, name: re.Match[str]) -> StandIn:
    place = _in_a_buffer("%a0", "%offset", "%a4", "%a2", writes=False)
    return _copy_from_place(f"%offset = add i32 %a3, %a5\n{place}", "%a5")


@row(AMD + r"(?:global\.load(?:\.async)?\.lds|load(?:\.async)?\.to\.lds\.p1)")
def _copy_from_an_address(operation: Operation, name: re.Match[str]) -> StandIn:
    source = _Pointer(operation.operands[0].type, "%from")
    place = f"%from = getelementptr i8, {source.type} %a0, i32 %a3\n{source.on_the_host('%a2', writes=False)}"
    return _copy_from_place(place, "%a3")


@row(AMD + r"(?:s\.barrier|s\.barrier\.signal)")
def _barrier(operation: Operation, name: re.Match[str]) -> StandIn:
    """RDNA 4 splits it into a signal and a wait, and Triton puts nothing between the two."""
    if operation.operands and literal(operation, 0) != -1:
        raise UnknownOperationError
    return lines("call void @gpu_barrier(i32 %site)", "ret void", effect=Effect.MEETS_ALL_WAVES)


@row(AMD + r"wave\.barrier|keep lanes in step")
def _keep_lanes_in_step(operation: Operation, name: re.Match[str]) -> StandIn:
    return lines("call void @gpu_keep_lanes_in_step(i32 %site)", "ret void", effect=Effect.MEETS_ITS_WAVE)


@row("keep waves in step")
def _keep_waves_in_step(operation: Operation, name: re.Match[str]) -> StandIn:
    return lines("call void @gpu_keep_waves_in_step(i32 %site)", "ret void", effect=Effect.MEETS_ALL_WAVES)


@row(r'fence (?!syncscope\("(?:wavefront|singlethread)).*|asm s_waitcnt .*lgkmcnt\(0\).*|wait for shared memory')
def _wait_for_shared_memory(operation: Operation, name: re.Match[str]) -> StandIn:
    if "vmcnt(0)" in name[0]:
        return _wait(is_for_shared=True, copies_left=0)
    return _wait(is_for_shared=True)


@row(AMD + r"s\.wait\.dscnt")
def _wait_on_rdna4(operation: Operation, name: re.Match[str]) -> StandIn:
    return _wait(is_for_shared=literal(operation, 0) == 0)


@row(AMD + r"s\.waitcnt on (\w+)")
def _wait_for_counters(operation: Operation, name: re.Match[str]) -> StandIn:
    """Its operand says how many accesses may stay open. A wait for only some of shared memory's counts as none."""
    counts = literal(operation, 0)
    if name[1].startswith("rdna"):
        return _wait(is_for_shared=counts >> 4 & 63 == 0)
    of_global_memory = counts & 15 | (counts >> 14 & 3) << 4
    return _wait(is_for_shared=counts >> 8 & 15 == 0, copies_left=None if of_global_memory == 63 else of_global_memory)


def _wait(*, is_for_shared: bool, copies_left: int | None = None) -> StandIn:
    for_shared = _WAIT_FOR_SHARED if is_for_shared else ""
    if copies_left is None:
        return lines(for_shared, "ret void")
    for_copies = f"call void @gpu_wait_for_copies(i32 %site, i32 {copies_left})"
    return lines(for_shared, for_copies, "ret void", effect=Effect.MEETS_ITS_WAVE)


@row(AMD + "asyncmark")
def _mark_copies(operation: Operation, name: re.Match[str]) -> StandIn:
    return lines("call void @gpu_mark_copies(i32 %site)", "ret void", effect=Effect.MEETS_ITS_WAVE)


@row(AMD + r"wait\.asyncmark")
def _wait_for_marks(operation: Operation, name: re.Match[str]) -> StandIn:
    wait = f"call void @gpu_wait_for_marks(i32 %site, i32 {literal(operation, 0)})"
    return lines(wait, "ret void", effect=Effect.MEETS_ITS_WAVE)
