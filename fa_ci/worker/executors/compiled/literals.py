"""Rewrites floats as their bits. From Triton 3.9 they are printed as `-inf`, `f0x3F800000` or a short decimal, and the
host's LLVM reads none of these.
"""

import math
import re
import struct

FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_LITERAL = r"f0x[0-9A-F]+|[+-]inf|[+-]qnan|[+-]s?nan\(0x\w+\)|[+-]?\d+\.\d+(?:e[+-]\d+)?"
_HAS_A_LITERAL = re.compile(rf" (?:{_LITERAL})")
_TYPE_OR_LITERAL = re.compile(rf"(?<![\w.%])(half|bfloat|float|double)\b|(?<= )({_LITERAL})(?![\w.])")
_MANTISSA_BITS = {"half": 10, "bfloat": 7, "float": 23, "double": 52}


def with_exact_floats(line: str) -> str:
    """A literal has the type that was named last before it."""
    kind = ""

    def exact(found: re.Match[str]) -> str:
        nonlocal kind
        kind = found[1] or kind
        return _as_hexadecimal(kind, found[2]) if found[2] and kind else found[0]

    return _TYPE_OR_LITERAL.sub(exact, line) if _HAS_A_LITERAL.search(line) else line


def _as_hexadecimal(kind: str, literal: str) -> str:
    bits = _bits_of_literal(kind, literal)
    if kind != "float":
        return {"half": f"0xH{bits:04X}", "bfloat": f"0xR{bits:04X}", "double": f"0x{bits:016X}"}[kind]
    (value,) = struct.unpack("<f", struct.pack("<I", bits))  # it is written as the double of the same value
    if math.isnan(value):
        return f"0x{bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29:016X}"
    return f"0x{struct.pack('>d', value).hex().upper()}"


def _bits_of_literal(kind: str, literal: str) -> int:
    if literal.startswith("f0x"):
        return int(literal[3:], 16)
    if "nan" in literal:
        mantissa, sign = _MANTISSA_BITS[kind], 1 << FLOAT_BITS[kind] - 1
        infinity = sign - (1 << mantissa)
        quiet = 0 if "snan" in literal else 1 << mantissa - 1
        payload = int(literal.partition("(")[2].rstrip(")") or "0", 16)
        return (sign if literal[0] == "-" else 0) | infinity | quiet | payload
    bits = int.from_bytes(struct.pack({"half": ">e", "double": ">d"}.get(kind, ">f"), float(literal)), "big")
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 if kind == "bfloat" else bits
