"""The order of a function's blocks, and the places where work-items must wait for each other.

The lanes of a wave advance together, and fibres do not. Waves are never far apart on a GPU either, and a kernel that
relies on that is for the sanitizer to judge. So both are made to keep step wherever the order of accesses matters.
"""

from __future__ import annotations

import graphlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fa_ci.worker.executors.compiled.bodies import Effect
from fa_ci.worker.executors.compiled.syntax import VALUE, Function, Instruction, Operation

Edge = tuple[str, str]
EffectOf = Callable[[Instruction], Effect]

_LABEL = re.compile(r'label %("[^"]*"|[\w.$-]+)')
_ONLY_REPACKS = ("extractelement", "insertelement", "shufflevector", "bitcast", "phi")
_GLOBAL = Effect.READS_GLOBAL | Effect.WRITES_GLOBAL
_SHARED = Effect.READS_SHARED | Effect.WRITES_SHARED
_CLASHES = {
    Effect.READS_GLOBAL: Effect.WRITES_GLOBAL,
    Effect.WRITES_GLOBAL: Effect.READS_GLOBAL,
    Effect.READS_SHARED: Effect.WRITES_SHARED,
    Effect.WRITES_SHARED: Effect.READS_SHARED,
}


def _inserted(name: str, beside: Instruction) -> Instruction:
    return Instruction("", "call", location=beside.location, operation=Operation(name, "void", []))


class Graph:
    def __init__(self, function: Function) -> None:
        self.successors = {label: _LABEL.findall(block[-1].text) for label, block in function.blocks.items()}
        self.predecessors: dict[str, set[str]] = defaultdict(set)
        for label, successors in self.successors.items():
            for each in successors:
                self.predecessors[each].add(label)
        self.back_edges = set(self._back_edges())

    def _back_edges(self) -> Iterator[Edge]:
        path, seen = {"": iter(self.successors[""])}, {""}
        while path:
            label = next(reversed(path))
            successor = next(path[label], None)
            if successor is None:
                del path[label]
            elif successor in path:
                yield label, successor
            elif successor not in seen:
                seen.add(successor)
                path[successor] = iter(self.successors[successor])

    def order(self) -> list[str]:
        """Put each block after those that lead to it, and a loop's exits after all of the loop."""
        after = {
            label: {each for each in self.predecessors[label] if (each, label) not in self.back_edges}
            for label in self.successors
        }
        loops: dict[str, set[str]] = defaultdict(set)
        for latch, header in self.back_edges:
            loops[header] |= self._loop(latch, header)
        for latch, header in self.back_edges:
            exits = {each for label in loops[header] for each in self.successors[label] if label in after[each]}
            for label in exits - loops[header]:
                after[label].add(latch)
        return list(graphlib.TopologicalSorter({label: sorted(each) for label, each in after.items()}).static_order())

    def _loop(self, latch: str, header: str) -> set[str]:
        members, waiting = {header}, [latch]
        while waiting:
            if (label := waiting.pop()) not in members:
                members.add(label)
                waiting += self.predecessors[label]
        return members


def wait_at_first_uses(function: Function, order: list[str], effect_of: EffectOf) -> None:
    """The back end waits for a value from shared memory where it is first used, and shared memory answers in order.

    So the use of the latest such value completes all accesses before it.
    """
    latest: set[str | None] = set()  # that value, however it has been repacked
    for label in order:
        block = []
        for instruction in function.blocks[label]:
            if latest and not latest.isdisjoint(VALUE.findall(instruction.text)):
                if instruction.opcode in _ONLY_REPACKS:
                    latest.add(instruction.assigns)
                else:
                    block.append(_inserted("wait for shared memory", instruction))
                    latest = set()
            block.append(instruction)
            if Effect.COMES_FROM_SHARED in effect_of(instruction):
                latest = {instruction.assigns}
        function.blocks[label] = block


@dataclass(frozen=True)
class _Open:
    """The accesses since the work-items last met."""

    accesses: Effect = Effect.NONE
    stores: frozenset[int] = frozenset()  # the debug locations of those that write global memory

    def __or__(self, other: _Open) -> _Open:
        return _Open(self.accesses | other.accesses, self.stores | other.stores)

    def clashes_with(self, later: _Open) -> Effect:
        """Return the kinds of memory in which the order matters."""
        clashes = Effect.WRITES_GLOBAL if later.stores and self.stores - later.stores else Effect.NONE
        for access, opposite in _CLASHES.items():
            if access in later.accesses and opposite in self.accesses:
                clashes |= access
        return clashes

    def after(self, meeting: Effect) -> _Open:
        if Effect.MEETS_ALL_WAVES in meeting:
            return _Open()
        return _Open(self.accesses & _GLOBAL, self.stores) if Effect.MEETS_ITS_WAVE in meeting else self


def keep_in_step(function: Function, graph: Graph, order: list[str], effect_of: EffectOf) -> None:
    """They also meet at the end of each round of a loop, or one could come to an earlier site ahead of the others."""
    at_the_start: dict[str, _Open] = defaultdict(_Open)
    at_the_start[""] = _Open() if function.is_the_kernel else _Open(_GLOBAL | _SHARED)
    for label in order:
        still_open, whole, block = at_the_start[label], _Open(), []
        for instruction in function.blocks[label]:
            if effect := effect_of(instruction):
                stores = frozenset([instruction.location] if Effect.WRITES_GLOBAL in effect else [])
                own = _Open(effect & (_GLOBAL | _SHARED), stores)
                if clashes := still_open.clashes_with(own):
                    block.append(_inserted(f"keep {'waves' if clashes & _GLOBAL else 'lanes'} in step", instruction))
                    still_open = still_open.after(effect_of(block[-1]))
                still_open, whole = (still_open | own).after(effect), whole | own
            block.append(instruction)
        if any((label, each) in graph.back_edges for each in graph.successors[label]):
            block.insert(-1, _inserted("keep waves in step", block[-1]))
            still_open = _Open()
        function.blocks[label] = block
        for successor in graph.successors[label]:
            is_a_join = len(graph.predecessors[successor]) > 1  # those that went round this block have not met it
            at_the_start[successor] |= still_open | whole if is_a_join else still_open
