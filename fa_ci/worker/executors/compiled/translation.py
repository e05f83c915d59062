"""Turns Triton's LLVM IR for an AMD GPU into a module for the host.

Every access of memory and every intrinsic of the GPU becomes the call of a stand-in. All else stays as it is, and no
pass runs on it, so that the host computes what the IR says.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from fa_ci.worker.executors.compiled import bfloats, flow, matrices, stand_ins, syntax
from fa_ci.worker.executors.compiled.bodies import Effect, StandIn
from fa_ci.worker.executors.compiled.syntax import Function, Instruction, Operand, Operation

ENTRY = "fa_ci_entry"
# With probes, a frame that is too large for a fibre's stack meets its guard.
_ATTRIBUTES = 'noinline nounwind "probe-stack"="inline-asm"'
# The host's LLVM calls this, and not every C compiler's library has it.
_ROUNDING = """define internal half @__truncdfhf2(double %value) {
%bits = call i32 @gpu_round_to_f16(double %value)
%low = trunc i32 %bits to i16
%result = bitcast i16 %low to half
ret half %result
}"""


@dataclass(frozen=True)
class Site:
    operation: str
    location: int


@dataclass(frozen=True)
class Translation:
    text: str
    parameters: list[str]  # their types
    sites: list[Site]


def translate(text: str, instruction_set: str) -> Translation:
    module = syntax.read(text)
    translator = _Translator(instruction_set, {each.name for each in module.functions})
    # Lanes in a function that was called are behind those that have gone past the call, so they get the lower sites.
    *others, kernel = sorted(module.functions, key=lambda each: each.is_the_kernel)
    functions = [translator.translate(each) for each in (*others, kernel)]
    body = "\n".join([*module.globals, *functions, *translator.definitions(), _entry(kernel), _ROUNDING])
    # A call has its own types, so a declaration need not know them.
    declarations = (f"declare void {name}() nonlazybind" for name in sorted(set(re.findall(r"@gpu_\w+(?=\()", body))))
    whole = bfloats.without_bfloats("\n".join([body, *declarations]))
    return Translation(whole, [each.type for each in kernel.parameters], translator.sites)


def _entry(kernel: Function) -> str:
    """Each argument comes in eight bytes, and a float as a double."""
    lines = [f"define void @{ENTRY}(ptr %all) {{"]
    for at, parameter in enumerate(kernel.parameters):
        lines.append(f"%place{at} = getelementptr i64, ptr %all, i32 {at}")
        if parameter.type in ("half", "bfloat", "float"):
            lines += [
                f"%wide{at} = load double, ptr %place{at}",
                f"%a{at} = fptrunc double %wide{at} to {parameter.type}",
            ]
        else:
            lines.append(f"%a{at} = load {parameter.type}, ptr %place{at}")
    arguments = ", ".join(f"{each.type} %a{at}" for at, each in enumerate(kernel.parameters))
    return "\n".join([*lines, f"call void @fa_ci_kernel({arguments})", "ret void", "}"])


class _Translator:
    def __init__(self, instruction_set: str, defined: set[str]) -> None:
        self._instruction_set, self._defined = instruction_set, defined
        self.sites = [Site("", 0)]
        self._found: dict[object, StandIn | None] = {}
        self._names: dict[tuple[str, tuple[str, ...], str], str] = {}  # by the types and the body

    def translate(self, function: Function) -> str:
        for block in function.blocks.values():
            block[:] = [each for each in block if not (each.operation and stand_ins.is_a_hint(each.operation))]
            for each in block:
                if each.operation:
                    each.operation = matrices.recognise(
                        stand_ins.without_metadata(each.operation), self._instruction_set
                    )
        graph = flow.Graph(function)
        order = graph.order()
        flow.wait_at_first_uses(function, order, self._effect_of)
        matrices.join_chains(function)
        flow.keep_in_step(function, graph, order, self._effect_of)
        texts = {label: [self._text_of(each) for each in function.blocks[label]] for label in order}
        name = "fa_ci_kernel" if function.is_the_kernel else function.name
        lines = [
            f"define internal {function.result} @{name}({', '.join(map(str, function.parameters))}) {_ATTRIBUTES} {{"
        ]
        for label in function.blocks:  # as they were, since LLVM wants its numbers in order
            lines += [f"{label}:", *texts[label]] if label else texts[label]
        return "\n".join([*lines, "}"])

    def _stand_in(self, operation: Operation) -> StandIn | None:
        constants = tuple((each.type, "" if each.value[:1] == "%" else each.value[:16]) for each in operation.operands)
        key = (operation.name, operation.result, constants, getattr(operation, "layout", None))
        if key not in self._found:
            self._found[key] = stand_ins.find(operation, self._instruction_set, self._defined)
        return self._found[key]

    def _effect_of(self, instruction: Instruction) -> Effect:
        operation = instruction.operation
        if operation is None:
            return Effect.NONE
        if stand_in := self._stand_in(operation):
            return stand_in.effect
        return stand_ins.effect_of_calling(operation.name) if operation.name in self._defined else Effect.NONE

    def _text_of(self, instruction: Instruction) -> str:
        operation, text = instruction.operation, instruction.text
        if operation and (stand_in := self._stand_in(operation)):
            key = (operation.result, tuple(each.type for each in operation.operands), stand_in.body)
            name = self._names.setdefault(key, f"@stand_in.{len(self._names)}")
            operands = [Operand("i32", str(len(self.sites))), *operation.operands]
            self.sites.append(Site(operation.name, instruction.location))
            text = f"call {operation.result} {name}({', '.join(map(str, operands))})"
        return f"{instruction.assigns} = {text}" if instruction.assigns else text

    def definitions(self) -> list[str]:
        return [
            f"define internal {result} {name}(i32 %site{''.join(f', {each} %a{at}' for at, each in enumerate(types))}) "
            f"{_ATTRIBUTES} {{\n{body}\n}}"
            for (result, types, body), name in self._names.items()
        ]
