"""Triton's operations, each as a few lines of a kernel that end in the result `r`.

The lines can use the operands `x`, `y` and `z` of 256 values, their pointers `X`, `Y` and `Z`, the index `i`, a zeroed
buffer `S`, and the arguments `n` = 7, `minus` = -7, `one` = 1, `big` = 2**40, `tenth` = 0.1 and `yes` = True.
"""

import itertools
from dataclasses import dataclass

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
HALVES = ["float16", "bfloat16"]
WIDE = ["float32", "float64"]
FLOATS = HALVES + WIDE
FP8 = ["float8e4nv", "float8e5"]
NUMBERS = ["int1", *INTEGERS, *FLOATS]


@dataclass(frozen=True)
class Operation:
    source: str
    operands: tuple
    steps: float = 0  # how far a result may be off, in roundings of its type
    floor: float = 0  # a result that is smaller may be off by as much as one of this size

    @property
    def name(self):
        return f"{self.source} | {' '.join(self.operands)}".replace("\n", "; ")


def each(sources, types, **tolerance):
    """Try each source on each row of types. A single type stands for all the operands."""
    for source, row in itertools.product(sources, types):
        lines = source if "r = " in source else f"r = {source}"
        yield Operation(lines, tuple(row.split()), **tolerance)


def kind(values, types):
    return [f"{name}:{values}" for name in types]


def casts():
    yield from each([f"x.to(tl.{to})" for to in NUMBERS + FP8], NUMBERS + FP8)
    towards_zero = [f"x.to(tl.{to}, fp_downcast_rounding='rtz')" for to in [*HALVES, "float8e5"]]
    yield from each(towards_zero, ["float32"])
    yield from each(["x.to(tl.int16, bitcast=True)"], [*HALVES, "uint16", "float32"])
    yield from each(["x.to(tl.float32, bitcast=True)"], ["int32", "uint32"])
    yield from each(["x.to(tl.float8e4nv, bitcast=True).to(tl.float32)"], ["uint8"])
    stores = "P = S.to(tl.pointer_type(tl.{}))\ntl.store(P + i, x)\ntl.debug_barrier()\nr = tl.load(P + i)"
    yield from each([stores.format(to) for to in ["int8", "int32", *HALVES, *FP8]], ["float32", "bfloat16"])


def arithmetic():
    mixed = ["int8 uint8", "int32 uint32", "int32 int64", "uint32 int64", "int1 int8", "int32 float16"]
    mixed += ["int32 bfloat16", "int64 float32", "float16 bfloat16", "bfloat16 float32", "float16 float64"]
    yield from each(["x + y", "x - y", "x * y", "x < y", "x >= y", "x == y", "x != y"], NUMBERS + mixed)
    yield from each(["tl.minimum(x, y)", "tl.maximum(x, y)", "tl.where(x > y, x, y)"], NUMBERS + mixed)
    yield from each(["-x", "tl.abs(x)", "~x"], NUMBERS)
    yield from each(["x + y", "tl.abs(x)", "x < y", "tl.where(i < 9, x, y)"], FP8)
    yield from each(["x & y", "x | y", "x ^ y"], ["int1", "int8", "uint32", "int64", "int32 int64", "int1 int32"])
    yield from each(["x // y", "x % y", "tl.cdiv(x // 4, y)"], [f"{name} {name}:divisor" for name in INTEGERS[::2]])
    yield from each(["x // y", "x % y"], [f"{name} {name}:divisor" for name in INTEGERS[1::2]])
    yield from each(["x << y", "x >> y"], [f"{name} {name}:shift" for name in INTEGERS] + ["uint32 int32:shift"])
    yield from each(["tl.umulhi(x, y)"], ["int32", "uint32", "int64", "uint64"])
    yield from each(["x / y"], ["int32", "uint8", "int64", *FLOATS], steps=2)
    yield from each(["x % y"], FLOATS)
    yield from each(["tl.fma(x, y, z)"], FLOATS)
    yield from each(["x * y + z"], kind("normal", FLOATS))
    nan = "propagate_nan=tl.PropagateNan.ALL"
    yield from each([f"tl.minimum(x, y, {nan})", f"tl.maximum(x, y, {nan})"], FLOATS)
    yield from each(["tl.clamp(x, -2.0, 3.0)", "tl.clamp(x, -2.0, 2.0)", f"tl.clamp(x, -2.0, 3.0, {nan})"], FLOATS)


def constants_and_arguments():
    types = ["int8", "uint8", "int32", "uint32", "int64", *FLOATS]
    yield from each(["x + 1", "x * 0.1", "3 - x", "x > 0.1", "tl.where(x > 0, x, 0)", "tl.maximum(x, 0)"], types)
    yield from each(["x * tenth", "x + n", "x * one", "x + big", "x * SCALE", "SCALE * x"], types)
    yield from each(["tl.where(i < 9, x, float('-inf'))", "tl.where(i < 9, x, -1e9)", "x * 1e-42"], FLOATS)
    yield from each(["x // 3", "x % 3", "x // -3", "x // n", "x % minus", "x >> 1"], ["int8", "int32", "int64"])
    yield from each(["x + 2**31", "x & 0xFFFFFFFF", "x * 2654435761", "x + -1"], ["int32", "uint32", "int64"])
    scalars = ["minus // 2", "minus % 2", "-7 // 2 + n", "n / 2", "n * 2**30", "big * n", "n * tenth", "yes + yes"]
    scalars += ["n.to(tl.int64) << 33", "tl.cdiv(minus, 2)", "min(n, 3)", "max(minus, n, 9)", "-tenth", "yes & (i < n)"]
    scalars += ["tl.program_id(0) - 1", "tl.num_programs(2)", "tl.sqrt(tenth * 0 + 4)", "n > 3 and minus > 3"]
    yield from each(scalars, ["int32"])
    yield from each([f"tl.full([256], 1.99, tl.{to})" for to in FLOATS + FP8], ["int32"])
    yield from each([f"tl.full([256], -3, tl.{to})" for to in ["int8", "int64", "bfloat16"]], ["int32"])
    yield from each(["tl.zeros_like(x)", "tl.load(X + i, mask=i < n, other=1.99)"], ["int32", *FLOATS, *FP8])


def functions():
    yield from each([f"tl.{name}(x)" for name in ("floor", "ceil", "sqrt_rn")] + ["tl.div_rn(x, y)"], FLOATS)
    yield from each([f"tl.{name}(x)" for name in ("sqrt", "rsqrt", "exp2", "erf", "sin", "cos")], FLOATS, steps=4)
    yield from each(["tl.log(x)", "tl.log2(x)", "tl.fdiv(x, y)"], FLOATS, steps=4)
    yield from each(["tl.exp(x)", "tl.sigmoid(x)"], FLOATS, steps=32)
    yield from each(["tl.softmax(x)"], kind("normal", ["float32"]), steps=32)


def libdevice():
    def calls(names, operands):
        return [f"libdevice.{name}({operands})" for name in names.split()]

    exact = "abs floor ceil trunc rint nearbyint round llrint llround isnan isinf signbit logb ilogb sqrt_rn"
    yield from each(calls(exact, "x"), WIDE)
    yield from each(calls("copysign fmod remainder fdim nextafter add_rn mul_rn div_rn", "x, y"), WIDE)
    yield from each(calls("fma fma_rn", "x, y, z"), WIDE)
    near = "sqrt rsqrt cbrt rcbrt exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan"
    yield from each(calls(f"{near} asinh acosh atanh sinpi cospi erf erfc erfinv", "x"), WIDE, steps=8)
    yield from each(calls("atan2 pow hypot rhypot", "x, y"), WIDE, steps=8)
    special = "erfcx erfcinv normcdf normcdfinv lgamma tgamma cyl_bessel_i0 cyl_bessel_i1 j0 j1 y0 y1"
    yield from each(calls(special, "x"), ["float32:normal"], steps=32, floor=1)
    yield from each(calls("norm3d rnorm3d", "x, y, z"), ["float32:normal"], steps=8)
    yield from each(calls("ldexp scalbn pow", "x, y"), ["float32 int32:small"], steps=8)
    fast = calls("fast_expf fast_exp10f fast_logf fast_log2f fast_log10f fast_sinf fast_cosf fast_tanhf", "x")
    yield from each(fast + calls("fast_dividef fast_powf", "tl.abs(x), y"), ["float32:normal"], steps=32, floor=1)
    yield from each(calls("finitef saturatef float_as_int float_as_uint", "x * 1"), ["float32:normal"])
    yield from each(calls("finitef saturatef", "x") + calls("tanh", "x.to(tl.float16)"), ["float32"])
    for mode in ("rn", "rz", "rd", "ru"):
        yield from each(calls(f"float2int_{mode} float2uint_{mode} float2ll_{mode} rcp_{mode}", "x"), ["float32"])
        yield from each(calls(f"add_{mode} mul_{mode} div_{mode}", "x, y"), ["float32:normal"])
        yield from each(calls(f"double2float_{mode} double2int_{mode}", "x"), ["float64"])
        yield from each(calls(f"int2float_{mode}", "x"), ["int32"])
    yield from each(calls("clz popc ffs brev abs", "x") + calls("mulhi", "x, y"), ["int32", "int64"])
    yield from each(calls("mul24 hadd rhadd mulhi", "x, y"), ["int32", "uint32"])
    yield from each(calls("byte_perm", "x, y, z & 0x7777") + calls("sad", "x, y, z.to(tl.uint32)"), ["int32"])


def reductions():
    def by_rows(call):
        return f"tl.reshape(tl.broadcast_to({call.format('tl.reshape(x, (32, 8))')}[:, None], (32, 8)), (256,))"

    extremes = [by_rows(f"tl.{name}({{}}, 1)") for name in ("max", "min")]
    yield from each([*extremes, "tl.max(x)", "tl.min(x, 0, keep_dims=True)"], NUMBERS)
    positions = [by_rows(f"tl.{name}({{}}, 1)") for name in ("argmax", "argmin")]
    positions.append(by_rows("tl.max({}, 1, return_indices=True)[1]"))
    yield from each(positions, kind("small", ["int8", "int32", *FLOATS]))
    yield from each([by_rows("tl.sum({}, 1)"), "tl.sum(x)", "tl.cumsum(x, 0)"], ["int1", *INTEGERS])
    yield from each(["tl.xor_sum(x, 0)", "tl.cumprod(x, 0)", "tl.cumsum(x, 0, reverse=True)"], ["int8", "int32"])
    sums = [by_rows("tl.sum({}, 1)"), "tl.sum(x)", "tl.cumsum(x, 0)", "tl.cumsum(x, 0, reverse=True)"]
    sums.append("tl.reshape(tl.cumsum(tl.reshape(x, (16, 16)), 0), (256,))")
    yield from each(sums, kind("normal", FLOATS), steps=4, floor=16)
    yield from each(["tl.cumprod(x, 0)"], kind("near-one", FLOATS), steps=32)
    yield from each([by_rows("tl.sum({}, 1)") + " != " + by_rows("tl.sum({}, 1)")], ["float32"])
    yield from each(["tl.reduce(x, 0, parts.larger)", "tl.associative_scan(x, 0, parts.larger)"], ["int32", "uint8"])
    recurrence = "_, r = tl.associative_scan((x, y), 0, parts.recurrence{})"
    yield from each([recurrence.format(""), recurrence.format(", reverse=True")], ["int32:small"])
    orders = ["tl.sort(x)", "tl.sort(x, descending=True)", "tl.flip(x, 0)"]
    yield from each(orders, ["int32", "uint8", *kind("normal", [*HALVES, "float32"])])
    widened = ["tl.sum(x, dtype=tl.float32)", "tl.cumsum(x, 0, dtype=tl.float32)"]
    yield from each(widened, kind("small", ["int8", "bfloat16"]))
    yield from each(["tl.sum(tl.topk(x, 8) * tl.arange(0, 8))"], ["int32:small"])
    yield from each(["tl.histogram(x, 256)", "tl.histogram(x, 256, mask=i < n)", "tl.gather(i, x, 0)"], ["int32:index"])


def dots():
    def dot(options="", a="x", b="y"):
        return f"tl.reshape(tl.dot(parts.wide({a}), parts.tall({b}){options}), (256,))"

    yield from each([dot()], kind("normal", FLOATS), steps=8, floor=16)
    yield from each([dot()], ["int8", "float16:small bfloat16:small", *kind("small", FP8)])
    precisions = [f", input_precision='{name}'" for name in ("tf32", "ieee", "tf32x3", "bf16x3", "bf16x6")]
    precisions += [", allow_tf32=False", ", allow_tf32=True", ", tl.reshape(z, (16, 16))"]
    yield from each(map(dot, precisions), ["float32:normal"], steps=8, floor=16)
    yield from each([dot(a="x * 0.3", b="y + z")], ["float32:normal"], steps=8, floor=16)
    yield from each([dot(", out_dtype=tl.float16")], ["float16:normal"], steps=2, floor=16)
    yield from each([dot()], kind("normal", FP8), steps=8, floor=16)
    batched = "tl.dot(tl.reshape(tl.join(x, y), (2, 16, 16)), tl.reshape(tl.join(y, z), (2, 16, 16)))"
    yield from each([f"tl.reshape(tl.sum({batched}, 0), (256,))"], ["float16:small"])
    large = "tl.dot(parts.square(x), parts.square(y))"  # big enough for Hopper's own matrix instructions
    corners = f"tl.reshape(tl.max(tl.reshape({large}, (256, 16)), 1), (256,))"
    yield from each([corners], kind("normal", ["float32", *HALVES, *FP8]), steps=16, floor=32)
    scales = "tl.reshape(tl.max(tl.reshape(z, (64, 4)), 1) + 120, (64, 1))"
    for name, stored in (("e4m3", "float8e4nv:small"), ("e5m2", "float8e5:small"), ("e2m1", "uint8:index")):
        columns = 16 if name == "e2m1" else 32
        a = f"tl.reshape(tl.broadcast_to(x[None, :], ({columns // 4}, 256)), (64, {columns}))"
        b = "tl.reshape(tl.broadcast_to(y[None, :], (8, 256)), (32, 64))"
        product = f"tl.dot_scaled({a}, {scales}, '{name}', {b}, None, 'bf16')"
        yield from each([f"tl.max(tl.reshape({product}, (256, 16)), 1)"], [f"{stored} bfloat16:small uint8:index"])
    yield from each(["tl.sum(tl.dot(tl.reshape(x, (32, 8)), tl.reshape(y, (8, 32))))"], ["float16:small"])


def memory():
    atomic = "tl.atomic_{}(X + i, y)\ntl.debug_barrier()\nr = tl.load(X + i, volatile=True)"
    yield from each([atomic.format(name) for name in ("add", "max", "min", "xchg")], ["int32", "int64"])
    yield from each([atomic.format(name) for name in ("add", "max", "min")], kind("normal", FLOATS))
    yield from each([atomic.format(name) for name in ("and", "or", "xor")], ["int32", "int64"])
    yield from each(["tl.atomic_add(X + i, y)", "tl.atomic_cas(X + i, y, z)"], kind("small", ["int32", "float32"]))
    shared = "tl.atomic_add(X + y, z, mask=i < 99)\ntl.debug_barrier()\nr = tl.load(X + i, volatile=True)"
    yield from each([shared], [f"{name}:small int32:index {name}:small" for name in ["int32", *FLOATS]])
    block = "p = tl.make_block_ptr(X, (9, 11), (16, 1), {}, (16, 16), (1, 0))\n"
    block += "r = tl.reshape(tl.load({}, boundary_check=(0, 1), padding_option='{}'), (256,))"
    blocks = [block.format("(0, 0)", "p", "zero"), block.format("(-2, 3)", "p", "nan")]
    blocks.append(block.format("(0, 0)", "tl.advance(p, (1, -3))", "zero"))
    yield from each(blocks, kind("normal", ["bfloat16", "float32"]))
    descriptor = "d = tl.make_tensor_descriptor(X, [9, 11], [16, 1], [16, 16])\nr = tl.reshape(d.load([2, 0]), (256,))"
    yield from each([descriptor], kind("normal", ["bfloat16", "float32"]))
    loads = ["tl.load(X + 255 - i)", "tl.load(X + n)", "tl.load(X + i.to(tl.uint8))", "tl.load(X + 9 + (y - 9))"]
    loads += ["tl.load(X + i, mask=yes)", "tl.load(tl.where(i < n, X, Z) + i)", "tl.load(X + i, mask=i < n, other=z)"]
    loads.append("tl.load(X.to(tl.int64).to(X.dtype) + i)")
    yield from each(loads, ["bfloat16 int8:index bfloat16", "int1 int64:index int1"])


def shapes_and_random_numbers():
    square = "tl.reshape(x, (16, 16))"
    moved = [f"tl.trans({square})", f"{square}.T", "tl.permute(tl.reshape(x, (4, 8, 8)), (2, 0, 1))"]
    yield from each([f"tl.reshape({source}, (256,))" for source in moved], ["bfloat16"])
    halves = "a, b = tl.split(tl.reshape(x, (128, 2)))\n"
    yield from each([f"{halves}r = tl.interleave(b, a)", f"{halves}r = tl.ravel(tl.join(b, a))"], ["bfloat16"])
    yield from each(["a, b = tl.swizzle2d(i // 16, i % 16, 16, 16, 3)\nr = a * 16 + b"], ["int32"])
    yield from each(["tl.randint(n, i)", "tl.randint(big, i)", "tl.randint(minus, x)", "tl.rand(n, x)"], ["int32"])
    yield from each(["tl.rand(n, x)", "a, b, c, r = tl.rand4x(123, x)"], ["int64"])
    yield from each(["tl.randn(n, i)"], ["int32"], steps=16, floor=1)


def statements():
    loop = "r = i.to(tl.int64) * 0\nfor k in {}:\n    r = r * 3 + {}"
    ranges = ["range(minus, n)", "range(-7, 7)", "range(n, minus, -2)", "tl.range(-7, n, 3)", "range(n, 0, minus)"]
    ranges += ["tl.static_range(-7, 7)", "range(big, big + 3)", "range(n, n)"]
    bodies = ["k // 2", "k % 3", "k * 2**29", "k.to(tl.int64) * 2**33"]
    yield from each([loop.format(*pair) for pair in itertools.product(ranges, bodies)], ["int32"])
    sources = [
        "a = 0.1\nr = x * a",
        "a: tl.constexpr = 0.1\nr = x * a",
        "a = 7\nr = x * 0 + -a // 2",
        "a, b = 1, 0.5\nr = x * b + a",
        "r = x\nr += 0.1",
        "r = x\nr *= tenth",
        "r = (x > 0) and (y > 0)",
        "r = (x > 0) or (y > 0)",
        "r = not (x > 0)",
        "r = x if n > 3 else y",
        "r = x * (0.1 if n > 3 else 0.2)",
        "r = x * (0.1 if SCALE > 0 else 0.2)",
        "r = x\nif minus:\n    r = y",
        "r = x\nk = 0\nwhile k < n:\n    r = -r\n    k += 2",
        "r = min(x, y)",
        "r = max(x, 0.5)",
        "r = parts.scaled(x, 0.1)",
        "r = parts.scaled(x)",
        "assert n < 0\nr = x",
        "tl.static_assert(SCALE < 0)\nr = x",
        "r = x\nif one == 1:\n    r = y",
        "r = x * one.to(tl.int64)",
        "r = x + tl.arange(0, 3)",
        "r = x * (2 ** 3) + tl.cdiv(9, 2) + x.shape[0] + x.numel",
        "r = x * (SCALE ** -0.5)",
        "r = x * float(SCALE) + int(SCALE * 10)",
        "r = x\nif x.dtype == tl.float16 and X.dtype.element_ty != tl.float32:\n    r = y",
        "r = x\nif X is not None and not yes:\n    r = y",
        "pair = (x, y)\nr = pair[1] - pair[0]",
        "r = x\nfor k in range(n):\n    if k % 2 == 0 and k > 0:\n        r = -r",
        "r = x\nfor k in range(n):\n    r = r + y.to(tl.float32)",
        "r = x\nif n > 3:\n    r = y.to(tl.float32)",
        "for k in range(n):\n    inner = x\nr = inner",
        "r = x\nfor k in range(n):\n    if k > 2:\n        break\n    r = -r",
        "r = x + x[0]",
        "r = x ** 2",
        "r = tl.where(x, y, z)",
        "r = tl.where(yes, 1, 0.5) + tl.where(i < n, 1.0, 0)",
        "r = tl.sum(tl.expand_dims(x, (0, 2)), 0).reshape(256)",
    ]
    yield from each(sources, ["float16:normal"])


GROUPS = [casts, arithmetic, constants_and_arguments, functions, libdevice, reductions, dots, memory]
GROUPS += [shapes_and_random_numbers, statements]
OPERATIONS = {operation.name: operation for group in GROUPS for operation in group()}
