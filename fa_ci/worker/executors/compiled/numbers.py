"""Stand-ins for arithmetic and conversions, where the host lacks an instruction or differs from a GPU."""

from __future__ import annotations

import re

from fa_ci.worker.executors.compiled.bodies import (
    AMD,
    StandIn,
    UnknownOperationError,
    lines,
    literal,
    returned,
    row,
    widened,
)
from fa_ci.worker.executors.compiled.elements import Element
from fa_ci.worker.executors.compiled.syntax import Operation, elements_of

_FLOATS = {"f16": "half", "bf16": "bfloat", "f32": "float"}
_FP16_OVFL = 1 | 23 << 6  # as `s_setreg` names it: one bit of the register 1, at the offset 23


def _operands(operation: Operation) -> str:
    return ", ".join(f"{each.type} %a{position}" for position, each in enumerate(operation.operands))


def _mangled(kind: str) -> str:
    count, element = elements_of(kind)
    short = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}.get(element, element)
    return f"v{count}{short}" if kind.startswith("<") else short


@row("(s|u)(div|rem)")
def _divide(operation: Operation, name: re.Match[str]) -> StandIn | None:
    """A CPU traps where a GPU gives some value, and lanes that are masked off do divide by 0."""
    if re.fullmatch(r"[1-9]\d*", operation.operands[1].value):
        return None
    kind = operation.result
    count, element = elements_of(kind)
    flags, one, minus_one = "i1", "1", "-1"
    if kind != element:
        flags, one, minus_one = f"<{count} x i1>", f"splat ({element} 1)", f"splat ({element} -1)"
    return lines(
        f"%by_zero = icmp eq {kind} %a1, zeroinitializer",
        f"%zeros = bitcast {flags} %by_zero to i{count}",
        f"%any = icmp ne i{count} %zeros, 0\n%note = zext i1 %any to i32",
        "call void @gpu_note_division(i32 %site, i32 %note)",
        f"%negates = icmp eq {kind} %a1, {minus_one if name[1] == 's' else 'zeroinitializer'}",
        f"%may_trap = or {flags} %by_zero, %negates",
        f"%divisor = select {flags} %may_trap, {kind} {one}, {kind} %a1",
        f"%plain = {name[0]} {kind} %a0, %divisor",
        f"%negated = sub {kind} zeroinitializer, %plain",
        f"%result = select {flags} %negates, {kind} %negated, {kind} %plain",
        f"ret {kind} %result",
    )


@row("fpto[su]i")
def _to_integer(operation: Operation, name: re.Match[str]) -> StandIn:
    """A GPU saturates at 32 bits or more, and then cuts the result to size."""
    kind, given = operation.result, operation.operands[0].type
    wide = re.sub(r"\bi(1|8|16)\b", "i32", kind)
    return lines(
        f"%wide = call {wide} @llvm.{name[0]}.sat.{_mangled(wide)}.{_mangled(given)}({given} %a0)",
        f"%result = {'bitcast' if wide == kind else 'trunc'} {wide} %wide to {kind}",
        f"ret {kind} %result",
    )


@row(r"llvm\.canonicalize|asm ")
def _unchanged(operation: Operation, name: re.Match[str]) -> StandIn:
    """Empty assembly only hides a value from the optimiser."""
    if operation.result == "void":
        return lines("ret void")
    if [each.type for each in operation.operands] != [operation.result]:
        raise UnknownOperationError
    return lines(f"ret {operation.result} %a0")


@row(AMD + r"((?:exp2|log|rcp|sqrt|rsq|sin|cos|fract|fmed3)\.f32|(?:rcp|sqrt|rsq|fract)\.f64|perm)")
def _in_c(operation: Operation, name: re.Match[str]) -> StandIn:
    call = f"%result = call {operation.result} @gpu_{name[1].replace('.', '_')}({_operands(operation)})"
    return lines(call, f"ret {operation.result} %result")


@row(AMD + r"frexp\.(mant|exp)")
def _frexp(operation: Operation, name: re.Match[str]) -> StandIn:
    kind = operation.operands[0].type
    return lines(
        f"%both = call {{ {kind}, i32 }} @llvm.frexp.{_mangled(kind)}.i32({kind} %a0)",
        f"%result = extractvalue {{ {kind}, i32 }} %both, {int(name[1] == 'exp')}",
        f"ret {operation.result} %result",
    )


@row(AMD + r"(sdot4|sudot4)")
def _dot_of_bytes(operation: Operation, name: re.Match[str]) -> StandIn:
    has_signs = name[1] == "sudot4"
    if literal(operation, -1) or (has_signs and not (literal(operation, 0) and literal(operation, 2))):
        raise UnknownOperationError
    operands = "i32 %a1, i32 %a3, i32 %a4" if has_signs else "i32 %a0, i32 %a1, i32 %a2"
    return lines(f"%result = call i32 @gpu_sdot4({operands})", "ret i32 %result")


def _converted(name: str, kind: str, value: str, wanted: str) -> str:
    """One of the two types is fp32, or a vector of it."""
    how = "bitcast" if kind == wanted else "fpext" if elements_of(wanted)[1] == "float" else "fptrunc"
    return f"{name} = {how} {kind} {value} to {wanted}"


@row(AMD + r"fdot2(?:\.(?:f32|f16|bf16)\.(f16|bf16))?")
def _dot_of_pairs(operation: Operation, name: re.Match[str]) -> StandIn:
    pair, kind = f"<2 x {_FLOATS[name[1] or 'f16']}>", operation.result
    if kind not in _FLOATS.values() or (len(operation.operands) == 4 and literal(operation, 3)):
        raise UnknownOperationError
    return lines(
        *(f"%pair{each} = bitcast {operation.operands[each].type} %a{each} to {pair}" for each in (0, 1)),
        *(_converted(f"%wide{each}", pair, f"%pair{each}", "<2 x float>") for each in (0, 1)),
        _converted("%start", kind, "%a2", "float"),
        "%products = fmul <2 x float> %wide0, %wide1",
        "%sum = call float @llvm.vector.reduce.fadd.v2f32(float %start, <2 x float> %products)",
        _converted("%result", "float", "%sum", kind),
        f"ret {kind} %result",
    )


@row(r"asm v_cvt_f(?:16_f32|32_f16) \$0, \$1|round to nearest")
def _between_f16_and_f32(operation: Operation, name: re.Match[str]) -> StandIn:
    conversion = _converted("%result", operation.operands[0].type, "%a0", operation.result)
    return lines(conversion, f"ret {operation.result} %result")


@row(r"asm s_setreg_imm32_b32 0x1801, 0xc v_cvt_f16_f32 \$0, \$1 s_setreg_imm32_b32 0x1801, 0x0|round towards zero")
def _cut_to_f16(operation: Operation, name: re.Match[str]) -> StandIn:
    if (operation.operands[0].type, operation.result) != ("float", "half"):
        raise UnknownOperationError
    return lines(
        "%bits = call i32 @gpu_cut_to_f16(float %a0)", widened("%all", "i32", "%bits"), returned("half", "%all")
    )


def _pair_of(first: str, second: str, bits: int) -> str:
    """Return the lines that join two i32 in the i64 `%pair`."""
    return f"%high = shl i32 {second}, {bits}\n%joined = or i32 {first}, %high\n{widened('%pair', 'i32', '%joined')}"


@row(AMD + r"cvt\.pkrtz")
def _cut_a_pair_to_f16(operation: Operation, name: re.Match[str]) -> StandIn:
    cuts = (f"%cut{each} = call i32 @gpu_cut_to_f16(float %a{each})" for each in (0, 1))
    return lines(*cuts, _pair_of("%cut0", "%cut1", 16), returned(operation.result, "%pair"))


@row(AMD + r"s\.setreg")
def _set_register(operation: Operation, name: re.Match[str]) -> StandIn:
    if literal(operation, 0) != _FP16_OVFL:
        raise UnknownOperationError
    return lines("call void @gpu_set_clamping(i32 %a1)", "ret void")


def _to_fp8(element: Element, values: list[str], operation: Operation, old: int | None) -> str:
    """Two values become one half of a word. Its other half is that of the operand `old`."""
    shift = 16 * literal(operation, -1) if old is not None else 0
    kept = widened("%old", operation.operands[old].type, f"%a{old}") if old is not None else "%old = add i64 0, 0"
    return "\n".join(
        [
            *(f"%byte{at} = call i32 @gpu_to_fp8(float {each}, i32 {element:d})" for at, each in enumerate(values)),
            _pair_of("%byte0", "%byte1", 8),
            kept,
            f"%kept = and i64 %old, {0xFFFF0000 >> shift}\n%new = shl i64 %pair, {shift}\n%word = or i64 %kept, %new",
            returned(operation.result, "%word"),
        ]
    )


def _from_fp8(element: Element, first_byte: int) -> str:
    """Return the lines that leave the values of two bytes of `%a0` in `%values`."""
    each_byte = (
        f"%byte{at} = lshr i32 %a0, {8 * ((first_byte + at) % 4)}\n"
        f"%value{at} = call float @gpu_from_fp8(i32 %byte{at}, i32 {element:d})"
        for at in (0, 1)
    )
    first = "%first = insertelement <2 x float> poison, float %value0, i32 0"
    return "\n".join([*each_byte, first, "%values = insertelement <2 x float> %first, float %value1, i32 1"])


@row(rf"(?:{AMD}cvt\.pk\.|asm v_cvt_pk_)(fp8|bf8)[._]f32(?: \$0, \$1, \$2)? on (\w+)")
def _pair_to_fp8(operation: Operation, name: re.Match[str]) -> StandIn:
    old = 2 if len(operation.operands) > 2 else None
    return lines(_to_fp8(Element.named(name[1], name[2]), ["%a0", "%a1"], operation, old))


@row(rf"(?:{AMD}cvt\.pk\.|asm v_cvt_pk_)f32[._](fp8|bf8)(?: \$0, \$1)? on (\w+)")
def _pair_from_fp8(operation: Operation, name: re.Match[str]) -> StandIn:
    values = _from_fp8(Element.named(name[1], name[2]), 2 * literal(operation, 1) if operation.operands[1:] else 0)
    return lines(values, widened("%all", "<2 x float>", "%values"), returned(operation.result, "%all"))


@row(AMD + r"cvt\.f32\.(fp8|bf8) on (\w+)")
def _one_from_fp8(operation: Operation, name: re.Match[str]) -> StandIn:
    return lines(_from_fp8(Element.named(name[1], name[2]), literal(operation, 1)), "ret float %value0")


def _scale(operand: str) -> str:
    """Only the exponent of a scale counts."""
    return (
        f"%scale.bits = bitcast float {operand} to i32\n%exponent = and i32 %scale.bits, {0x7F800000}\n"
        "%scale = bitcast i32 %exponent to float\n%one_scale = insertelement <2 x float> poison, float %scale, i32 0\n"
        "%scales = insertelement <2 x float> %one_scale, float %scale, i32 1"
    )


@row(AMD + r"cvt\.scalef32\.pk\.(fp8|bf8)\.(f32|f16|bf16) on (\w+)")
def _scaled_pair_to_fp8(operation: Operation, name: re.Match[str]) -> StandIn:
    if name[2] == "f32":
        given = "%one = insertelement <2 x float> poison, float %a1, i32 0\n"
        given += "%given = insertelement <2 x float> %one, float %a2, i32 1"
    else:
        given = _converted("%given", operation.operands[1].type, "%a1", "<2 x float>")
    return lines(
        given,
        _scale(f"%a{len(operation.operands) - 2}"),
        "%scaled = fdiv <2 x float> %given, %scales",
        *(f"%value{each} = extractelement <2 x float> %scaled, i32 {each}" for each in (0, 1)),
        _to_fp8(Element.named(name[1], name[3]), ["%value0", "%value1"], operation, old=0),
    )


@row(AMD + r"cvt\.scalef32\.pk\.(?:f32|f16|bf16)\.(fp8|bf8) on (\w+)")
def _scaled_pair_from_fp8(operation: Operation, name: re.Match[str]) -> StandIn:
    return lines(
        _from_fp8(Element.named(name[1], name[2]), 2 * literal(operation, 2)),
        _scale("%a1"),
        "%scaled = fmul <2 x float> %values, %scales",
        _converted("%result", "<2 x float>", "%scaled", operation.result),
        f"ret {operation.result} %result",
    )
