"""Inline PTX, fused products and what recent releases have added. These are recorded with Triton 3.6."""

from catalogue import FLOATS, HALVES, Operation, each, kind

TYPES = {f"{letter}{bits}": f"int{bits}" for letter in "sub" for bits in (16, 32, 64)}
TYPES |= {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
SIZED = ["s16", "u16", "s32", "u32", "s64", "u64"]
BITS = ["b16", "b32", "b64"]


def _constraint(description):
    name = description.partition(":")[0]
    return {"float32": "f", "float64": "d", "int64": "l"}.get(name, "h" if name.endswith("16") else "r")


def ptx(text, result, operands, pack=1, constraints=None, **tolerance):
    """`$0` is the result, and `$1` to `$3` are x, y and z."""
    constraints = constraints or ",".join([f"={_constraint(result)}", *map(_constraint, operands)])
    given = ", ".join("xyz"[: len(operands)])
    source = f"r = tl.inline_asm_elementwise({text!r}, {constraints!r}, [{given}], tl.{result}, True, {pack})"
    return Operation(source, tuple(operands), **tolerance)


def plain(opcodes, types, count, values="", **tolerance):
    """Instructions whose `count` operands have the type of their result."""
    registers = ", ".join(f"${at}" for at in range(count + 1))
    for opcode in opcodes.split():
        for name in types:
            yield ptx(f"{opcode}.{name} {registers};", TYPES[name], [TYPES[name] + values] * count, **tolerance)


def paired(opcodes, types, count):
    registers = ", ".join(f"${at}" for at in range(count + 1))
    for opcode in opcodes.split():
        for name in types:
            text, constraints = f"{opcode}.{name}x2 {registers};", "=r" + ",r" * count
            yield ptx(text, TYPES[name], [TYPES[name]] * count, 2, constraints)


def floats():
    every = ["f16", "bf16", "f32", "f64"]
    yield from plain("add.rn sub.rn mul.rn min max", every, 2)
    yield from plain("add.ftz mul.ftz add.sat mul.ftz.sat min.NaN max.NaN min.ftz", ["f16", "f32"], 2)
    yield from plain("min.xorsign.abs max.NaN.xorsign.abs", ["f16", "f32"], 2)
    yield from plain("fma.rn", every, 3)
    yield from plain("fma.rn.ftz fma.rn.sat", ["f16", "f32"], 3)
    yield from plain("fma.rn.relu", ["f16", "bf16"], 3)
    yield from plain("abs neg", every, 1)
    yield from plain("div.rn copysign", ["f32", "f64"], 2)
    yield from plain("sqrt.rn rcp.rn", ["f32", "f64"], 1)
    yield from plain("div.full div.approx", ["f32"], 2, ":normal", steps=4)
    yield from plain(
        "rcp.approx.ftz sqrt.approx rsqrt.approx ex2.approx ex2.approx.ftz", ["f32"], 1, ":normal", steps=4
    )
    yield from plain("lg2.approx lg2.approx.ftz sin.approx cos.approx", ["f32"], 1, ":normal", steps=8, floor=1)
    yield from plain("tanh.approx", ["f32"], 1, ":normal", steps=4096)
    yield from plain("tanh.approx", ["f16", "bf16"], 1, ":normal", steps=2)
    yield from paired("add.rn mul.rn min max", ["f16", "bf16"], 2)
    yield from paired("fma.rn", ["f16", "bf16"], 3)
    for constant in ("0f3FB8AA3B", "1.5", "-2.0", "0d3FE8000000000000"):
        yield ptx(f"mul.f32 $0, $1, {constant};", "float32", ["float32"])


def integers():
    yield from plain("add sub mul.lo min max", SIZED, 2)
    yield from plain("mul.hi", SIZED, 2)
    yield from plain("mad.lo", SIZED, 3)
    yield from plain("mad.hi", ["s32", "u32"], 3)
    yield from plain("abs neg", SIZED[::2], 1)
    yield from plain("and or xor", BITS, 2)
    yield from plain("not cnot mov", BITS, 1)
    yield from plain("brev", BITS[1:], 1)
    yield from plain("prmt shf.l.wrap shf.r.wrap shf.l.clamp shf.r.clamp", ["b32"], 3)
    for name in SIZED:
        for opcode in ("div", "rem"):
            yield ptx(f"{opcode}.{name} $0, $1, $2;", TYPES[name], [TYPES[name], f"{TYPES[name]}:divisor"])
    for opcode in [f"shl.{name}" for name in BITS] + [f"shr.{name}" for name in SIZED + BITS]:
        for counts in ("int32:index", "int32"):
            yield ptx(f"{opcode} $0, $1, $2;", TYPES[opcode[4:]], [TYPES[opcode[4:]], counts])
    for letter in "su":
        yield ptx(f"mul.wide.{letter}16 $0, $1, $2;", "int32", ["int16"] * 2)
        yield ptx(f"mul.wide.{letter}32 $0, $1, $2;", "int64", ["int32"] * 2)
        yield ptx(f"mad.wide.{letter}32 $0, $1, $2, $3;", "int64", ["int32", "int32", "int64"])
        for bits in (32, 64):
            yield ptx(f"bfe.{letter}{bits} $0, $1, $2, $3;", f"int{bits}", [f"int{bits}", *["int32:index"] * 2])
        yield ptx(f"bfe.{letter}32 $0, $1, 28, 8;", "int32", ["int32"])
    yield ptx("bfi.b32 $0, $1, $2, $3, 5;", "int32", ["int32", "int32", "int32:index"])
    for table in ("0xEA", "0x96", "128", "(0xF0 & ~0xCC) | 0xAA"):
        yield ptx(f"lop3.b32 $0, $1, $2, $3, {table};", "int32", ["int32"] * 3)
    for name in BITS[1:]:
        yield from (ptx(f"{opcode}.{name} $0, $1;", "int32", [TYPES[name]]) for opcode in ("popc", "clz"))


def predicates():
    def as_a_number(text):
        return "{ .reg .pred p, q; " + text + " selp.s32 $0, 1, 0, p; }"

    relations = {
        "f32": "eq ne lt le gt ge equ neu ltu leu gtu geu num nan lt.ftz",
        "f64": "lt neu",
        "f16": "gt equ",
        "s32": "eq ne lt le gt ge",
        "u32": "lt le gt ge lo ls hi hs",
        "s16": "lt",
        "u64": "gt",
        "b32": "eq",
    }
    for name, listed in relations.items():
        for relation in listed.split():
            yield ptx(as_a_number(f"setp.{relation}.{name} p, $1, $2;"), "int32", [TYPES[name]] * 2)
    for question in ("finite", "infinite", "number", "notanumber"):
        yield ptx(as_a_number(f"testp.{question}.f32 p, $1;"), "int32", ["float32"])
    combined = [f"setp.gt.{logic}.s32 p, $2, $3, !q;" for logic in ("and", "or", "xor")]
    combined += [f"setp.gt.s32 p, $2, $3; {logic}.pred p, p, q;" for logic in ("and", "or", "xor")]
    combined += ["not.pred p, q;", "mov.pred p, q;", "setp.gt.s32 q|p, $2, $3;"]
    for text in combined:
        yield ptx(as_a_number(f"setp.lt.s32 q, $1, 0; {text}"), "int32", ["int32"] * 3)
    yield ptx("set.lt.u32.f32 $0, $1, $2;", "int32", ["float32"] * 2)
    yield ptx("set.ge.f32.s32 $0, $1, $2;", "float32", ["int32"] * 2)
    yield ptx("slct.s32.f32 $0, $1, $2, $3;", "int32", ["int32", "int32", "float32"])
    softplus = """{
        .reg .pred p; .reg .f32 t;  // a comment; with a semicolon
        setp.gt.f32 p, $1, 0.5;
        @p mov.f32 $0, $1;
        @!p mul.f32 t, $1, 1.4426950408889634;
        @!p ex2.approx.ftz.f32 t, t;
        @!p add.f32 t, t, 1.0;
        @!p lg2.approx.ftz.f32 t, t;
        @!p mul.f32 $0, t, 0.6931471805599453;
    }"""
    yield ptx(softplus, "float32", ["float32:normal"], steps=8, floor=1)


def conversions():
    def cvt(modifiers, to, source):
        return ptx(f"cvt{modifiers}.{to}.{source} $0, $1;", TYPES.get(to, "int32"), [TYPES[source]])

    for to in ("f16", "bf16"):
        yield from (cvt(each, to, "f32") for each in (".rn", ".rz", ".rn.relu", ".rn.satfinite"))
        yield cvt("", "f32", to)
        yield ptx(f"cvt.rn.{to}x2.f32 $0, $1, $2;", "int32", ["float32"] * 2)
    yield from (cvt(".rn", "f32", "f64"), cvt(".rn", "f16", "f64"), cvt("", "f64", "f32"))
    yield from (cvt(each, "f32", "f32") for each in (".rni", ".rzi", ".rmi", ".rpi", ".sat", ".ftz"))
    yield from (cvt(each, "tf32", "f32") for each in (".rna", ".rn", ".rz"))
    for to in [*SIZED, "s8", "u8"]:
        yield from (cvt(each, to, "f32") for each in (".rni", ".rzi"))
    yield from (cvt(".rmi", "s32", "f64"), cvt(".rpi", "s32", "f16"))
    for source in SIZED:
        yield from (cvt(".rn", to, source) for to in ("f16", "f32", "f64"))
        yield from (cvt("", to, source) for to in ("s16", "u32", "s64", "s8"))
    yield from (cvt(".sat", to, source) for to in ("s8", "u8", "s16", "u16") for source in ("s32", "u32", "s64"))
    for name in ("e4m3", "e5m2"):
        yield ptx(f"cvt.rn.satfinite.{name}x2.f32 $0, $1, $2;", "int16", ["float32"] * 2)
        yield ptx(f"cvt.rn.satfinite.{name}x2.f16x2 $0, $1;", "int16", ["int32"])
        widening = f"{{ .reg .b16 low, high; mov.b32 {{low, high}}, $1; cvt.rn.f16x2.{name}x2 $0, high; }}"
        yield ptx(widening, "float16", ["int16"], 2, "=r,r")


def packing():
    """Which elements share a register is the compiler's choice, so none of these moves a bit to another element."""
    yield ptx("and.b32 $0, $1, 0x1F1F1F1F; shl.b32 $0, $0, 3;", "int8", ["int8"], 4)
    yield ptx("prmt.b32 $0, $1, $2, 0xBA98; xor.b32 $0, $0, $2;", "int8", ["int8", "int8"], 4, "=&r,r,r")
    yield ptx("{ .reg .b32 low, high; mov.b64 {low, high}, $1; mov.b64 $0, {high, low}; }", "int64", ["int64"])
    yield ptx("add.s32 $0, $0, $2;", "int32", ["int32"] * 2, 1, "=r,0,r")
    yield ptx("add.s32 $0, $2, $3; sub.s32 $1, $2, $3;", "int32", ["int32"], 2, "=&r,=&r,r,r")
    widening = "{ .reg .b8 t<4>; mov.b32 {t0, t1, t2, t3}, $4; "
    widening += " ".join(f"cvt.s32.s8 ${at}, t{at};" for at in range(4)) + " }"
    yield ptx(widening, "int32", ["int8"], 4, "=r,=r,=r,=r,r")
    text = "'min.s32 $0, $2, $3; max.s32 $1, $2, $3;', '=&r,=&r,r,r'"
    two = f"a, b = tl.inline_asm_elementwise({text}, [x, {{}}], (tl.int32, tl.int32), True, 1)\nr = b - a"
    yield from each([two.format("y"), two.format("n")], ["int32"])


def fusion():
    sources = ["z + x * y", "x * y - z", "z - x * y", "-(x * y) + z", "x * 0.3 + 1", "x * tenth - z", "(x + y) * z"]
    sources += ["r = z\nfor k in range(n):\n    r = r * x + y", "r = z\nfor k in range(n):\n    r += x * y"]
    sources += ["parts.scaled(x, y) + z", "(x * y).to(tl.float64) + z", "tl.where(i < 99, x * y, x) + z"]
    yield from each(sources, kind("normal", FLOATS))


def scaled_dots():
    def spread(operand, rows, columns):
        return f"tl.reshape(tl.broadcast_to({operand}[None, :], ({rows * columns // 256}, 256)), ({rows}, {columns}))"

    scales = "tl.reshape(z + 120, (128, 2)).to(tl.uint8)"
    for name, stored in (("e4m3", "float8e4nv:small"), ("e5m2", "float8e5:small"), ("e2m1", "uint8")):
        depth = 32 if name == "e2m1" else 64
        left = f"{spread('x', 128, depth)}, {scales}, '{name}'"
        for right, other in (
            (f"{spread('y', 64, 128)}, None, 'bf16'", "bfloat16:small"),
            (f"{spread('y', depth, 128)}, {scales}, '{name}'", stored),
        ):
            source = f"tl.max(tl.reshape(tl.dot_scaled({left}, {right}), (256, 64)), 1)"
            yield from each([source], [f"{stored} {other} uint8:index"], steps=4)


def others():
    yield from each(["tl.exp2(x * 0 - i) > 0", "tl.exp(x * 0 - i // 4 * 5) > 0"], ["float32:normal"])
    padded = "d = tl.make_tensor_descriptor(X, [9, 16], [16, 1], [16, 16], padding_option='nan')\n"
    yield from each([f"{padded}r = tl.ravel(d.load([4, 0]))"], kind("normal", HALVES))
    yield from each(["tl.map_elementwise(parts.larger, x, y)"], ["int32", "float32:normal"])


GROUPS = [floats, integers, predicates, conversions, packing, fusion, scaled_dots, others]
OPERATIONS = {operation.name: operation for group in GROUPS for operation in group()}
