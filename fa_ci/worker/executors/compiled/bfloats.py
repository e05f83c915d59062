"""Rewrites a module so that it holds bf16 as integers, and computes with it in fp32.

The host's LLVM aborts on several ordinary uses of the type.
"""

from __future__ import annotations

import itertools
import re

from fa_ci.worker.executors.compiled.syntax import Operand, elements_of, operands_in

_BFLOAT = re.compile(r"(?<![\w.%@])bfloat\b")
_FAST_MATH = re.compile(r" (?:nnan|ninf|nsz|arcp|contract|afn|reassoc|fast)\b")
_ARITHMETIC = re.compile(r"(%\S+) = (fadd|fsub|fmul|fdiv|frem|fneg|fcmp \w+) (<[^>]+>|bfloat) (.*)")
_CONVERSION = re.compile(r"(%\S+) = (fpext|fptrunc|[su]itofp) (.*) to (.*)")
_INTRINSIC = re.compile(r"(%\S+) = call (<[^>]+>|\w+) (@llvm\.[\w.]+)\((.*)")
_ATOMIC = re.compile(r"(%\S+) = atomicrmw (fadd|fsub) (ptr %\w+), (.*) (%\w+) monotonic")


def without_bfloats(text: str) -> str:
    if not _BFLOAT.search(text):
        return text
    rewriter = _Rewriter()
    for line in text.splitlines():
        if _BFLOAT.search(line):
            rewriter.rewrite(_FAST_MATH.sub("", line))
        else:
            rewriter.lines.append(line)
    return re.sub(
        r"\b0xR([0-9A-F]{4})", lambda found: str(int(found[1], 16)), _BFLOAT.sub("i16", "\n".join(rewriter.lines))
    )


def _like(kind: str, element: str) -> str:
    return f"<{elements_of(kind)[0]} x {element}>" if kind.startswith("<") else element


def _is_bfloat(kind: str) -> bool:
    return elements_of(kind)[1] == "bfloat"


class _Rewriter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers = itertools.count()

    def rewrite(self, line: str) -> None:
        if found := _ARITHMETIC.fullmatch(line):
            name, opcode, kind, values = found.groups()
            first, *others = (self._widened(each) for each in operands_in(values, kind))
            result = _like(kind, "i1") if opcode.startswith("fcmp") else kind
            self._assign(name, result, ", ".join([f"{opcode} {first}", *(each.value for each in others)]))
        elif found := _CONVERSION.fullmatch(line):
            name, opcode, given, result = found.groups()
            value, wanted = self._widened(*operands_in(given)), _BFLOAT.sub("float", result)
            self._assign(name, result, f"{'bitcast' if value.type == wanted else opcode} {value} to {wanted}")
        elif found := _INTRINSIC.fullmatch(line):
            name, result, callee, values = found.groups()
            operands = ", ".join(str(self._widened(each)) for each in operands_in(values))
            self._assign(
                name, result, f"call {_BFLOAT.sub('float', result)} {callee.replace('bf16', 'f32')}({operands})"
            )
        elif found := _ATOMIC.fullmatch(line):  # only one fibre runs at a time
            name, opcode, pointer, kind, operand = found.groups()
            self.lines.append(f"{name} = load {kind}, {pointer}, align 1")
            self.rewrite(f"%updated = {opcode} {kind} {name}, {operand}")
            self.lines.append(f"store {kind} %updated, {pointer}, align 1")
        else:
            self.lines.append(line)

    def _add(self, text: str) -> str:
        name = f"%bf16.{next(self._numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def _widened(self, operand: Operand) -> Operand:
        if not _is_bfloat(operand.type):
            return operand
        words, floats = _like(operand.type, "i32"), _like(operand.type, "float")
        bits = self._add(f"shl {words} {self._add(f'zext {operand} to {words}')}, {_constant(words, 16)}")
        return Operand(floats, self._add(f"bitcast {words} {bits} to {floats}"))

    def _assign(self, name: str, kind: str, computation: str) -> None:
        """`computation` gives fp32 where `kind` is bf16. That is rounded to the nearest, and a tie to the even one."""
        if not _is_bfloat(kind):
            self.lines.append(f"{name} = {computation}")
            return
        words, floats, value = _like(kind, "i32"), _like(kind, "float"), self._add(computation)

        def of_words(opcode: str, first: str, second: str | int) -> str:
            return self._add(
                f"{opcode} {words} {first}, {_constant(words, second) if isinstance(second, int) else second}"
            )

        bits = self._add(f"bitcast {floats} {value} to {words}")
        rounded = of_words("add", of_words("add", bits, 0x7FFF), of_words("and", of_words("lshr", bits, 16), 1))
        is_nan, quiet = self._add(f"fcmp uno {floats} {value}, {value}"), of_words("or", bits, 0x400000)
        chosen = self._add(f"select {_like(kind, 'i1')} {is_nan}, {words} {quiet}, {words} {rounded}")
        self.lines.append(f"{name} = trunc {words} {of_words('lshr', chosen, 16)} to {kind}")


def _constant(words: str, value: int) -> str:
    return f"splat (i32 {value})" if words.startswith("<") else str(value)
