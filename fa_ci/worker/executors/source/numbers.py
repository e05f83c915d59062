"""Triton's types of numbers on the machine's four kinds of lanes, and the conversions between them."""

from dataclasses import dataclass

from fa_ci.worker.executors.source.code import Code
from fa_ci.worker.executors.source.tiles import Kind, Tile

FP8 = frozenset({"f8E5M2", "f8E4M3FN", "f8E4M3FNUZ", "f8E5M2FNUZ"})
NARROW_FLOATS = FP8 | {"f4E2M1", "f16", "bf16"}
FLOATS = NARROW_FLOATS | {"f32", "f64"}
BITS = {
    **{f"i{bits}": bits for bits in (1, 8, 16, 32, 64)},
    **dict.fromkeys(FP8, 8),
    "f4E2M1": 4,
    "f16": 16,
    "bf16": 16,
    "f32": 32,
    "f64": 64,
    "ptr": 64,
}


def size_of(element: str) -> int:
    return max(BITS[element] // 8, 1)


@dataclass(frozen=True)
class Numbers:
    """Types go by the IR's names. An `i1` is 0 or 1."""

    code: Code
    is_exact: bool = False  # every float is held in fp64, and is rounded only when its bits are needed

    def kind_of(self, element: str) -> Kind:
        if element in FLOATS:
            return "f64" if self.is_exact or element == "f64" else "f32"
        return "i64" if BITS[element] == 64 else "i32"

    # Integers

    def signed(self, tile: Tile, element: str) -> Tile:
        return self.code.compute("subtract", self.code.constant("i32", 0), tile) if element == "i1" else tile

    def unsigned(self, tile: Tile, element: str) -> Tile:
        return self.code.compute("and", tile, (1 << BITS[element]) - 1) if element in ("i8", "i16") else tile

    def wrapped(self, tile: Tile, element: str) -> Tile:
        """Keep the bits that the type has."""
        if element == "i1":
            return self.code.compute("and", tile, 1)
        return self.code.apply(f"wrap_to_{BITS[element]}_bits", "i32", tile) if BITS[element] < 32 else tile

    def widened(self, tile: Tile) -> Tile:
        return tile if tile.kind == "i64" else self.code.apply("i32_to_i64", "i64", tile)

    def integer_to_integer(self, tile: Tile, source: str, to: str, *, is_signed: bool) -> Tile:
        if BITS[to] <= BITS[source]:
            return self.wrapped(
                self.code.apply("i64_to_i32", "i32", tile) if BITS[to] < BITS[source] == 64 else tile, to
            )
        tile = self.signed(tile, source) if is_signed else self.unsigned(tile, source)
        return self.code.apply("i32_to_i64" if is_signed else "u32_to_i64", "i64", tile) if to == "i64" else tile

    # Floats

    def rounded(self, tile: Tile, element: str, *, towards_zero: bool = False) -> Tile:
        """Round an fp32 or an fp64 to a type, once."""
        code = self.code
        if tile.constant == 0:
            return code.constant(self.kind_of(element), 0).broadcast(tile.shape)
        if self.kind_of(element) == "f64":
            return tile if tile.kind == "f64" else code.apply("f32_to_f64", "f64", tile)
        if element == "f32":
            name = "f64_cut_to_f32" if towards_zero else "f64_to_f32"
            return tile if tile.kind == "f32" else code.apply(name, "f32", tile)
        if tile.kind == "f64":
            tile = code.apply("f64_to_odd_f32", "f32", tile)
        return code.apply(f"{'cut' if towards_zero else 'round'}_to_{element}", "f32", tile)

    def float_to_float(self, tile: Tile, source: str, to: str, *, towards_zero: bool = False) -> Tile:
        is_lossless = source in FP8 and to not in FP8
        return tile if is_lossless and to in NARROW_FLOATS else self.rounded(tile, to, towards_zero=towards_zero)

    def given(self, tile: Tile, element: str) -> Tile:
        """Take a constant or an argument, which has its type's precision even in an exact run."""
        tile = Numbers(self.code).rounded(tile, element)
        return self.rounded(tile, "f64") if self.is_exact else tile

    def integer_to_float(self, tile: Tile, source: str, to: str, *, is_signed: bool) -> Tile:
        held = "i32" if BITS[source] < 32 or (source == "i32" and is_signed) else "i64"
        tile = self.integer_to_integer(tile, source, held, is_signed=is_signed)
        kind: Kind = "f64" if to in NARROW_FLOATS and BITS[source] > 16 else self.kind_of(to)
        name = "u64" if source == "i64" and not is_signed else held
        return self.rounded(self.code.apply(f"{name}_to_{kind}", kind, tile), to)

    def float_to_integer(self, tile: Tile, source: str, to: str, *, is_signed: bool) -> Tile:
        """Convert as an H100 does: towards zero, with saturation."""
        code = self.code
        if BITS[to] < 16:  # it has no such instruction, so 128.0 becomes the int8 -128
            return self.wrapped(self.float_to_integer(tile, source, "i16", is_signed=is_signed), to)
        name = f"u{BITS[to]}" if not is_signed and to != "i16" else self.kind_of(to)
        operand = tile if name == "i32" else self.rounded(tile, "f64")
        whole = code.apply(f"{operand.kind}_to_{name}", self.kind_of(to), operand)
        if to == "i16":
            low, high = (-(2**15), 2**15 - 1) if is_signed else (0, 2**16 - 1)
            whole = self.wrapped(code.compute("minimum", code.compute("maximum", whole, low), high), to)
        if 64 in (BITS[source], BITS[to]):  # a NaN is not 0 there, but the highest bit
            return code.select(code.compare("equal", tile, tile), whole, -(1 << (BITS[to] - 1)))
        return whole

    # Bits, as they lie in memory

    def to_bits(self, tile: Tile, element: str) -> Tile:
        if element not in FLOATS:
            return tile
        if self.is_exact:
            tile = Numbers(self.code).rounded(tile, element)
        if element in NARROW_FLOATS:
            return self.code.apply(f"pack_{element}", "i32", tile)
        return tile.as_kind("i64" if element == "f64" else "i32")

    def from_bits(self, bits: Tile, element: str) -> Tile:
        """The bits above the type's must be 0."""
        if element not in FLOATS:
            return self.wrapped(bits, element)
        if element in NARROW_FLOATS:
            tile = self.code.apply(f"unpack_{element}", "f32", bits)
        else:
            tile = bits.as_kind("f64" if element == "f64" else "f32")
        return self.rounded(tile, "f64") if self.is_exact else tile
