"""The types that conversions and matrix instructions read, as in `native/elements.h`."""

import enum


class Element(enum.IntEnum):
    F16 = 0
    BF16 = 1
    F32 = 2
    XF32 = 3
    F64 = 4
    I8 = 5
    U8 = 6
    E4M3 = 7
    E5M2 = 8
    E4M3_FNUZ = 9
    E5M2_FNUZ = 10

    @classmethod
    def named(cls, name: str, instruction_set: str) -> "Element":
        """`name` is as in an instruction's. CDNA 3 has formats of 8 bits that later GPUs gave up for the OCP's."""
        if name not in ("fp8", "bf8"):
            return cls[name.upper()]
        if instruction_set == "cdna3":
            return cls.E4M3_FNUZ if name == "fp8" else cls.E5M2_FNUZ
        return cls.E4M3 if name == "fp8" else cls.E5M2

    @property
    def bytes(self) -> int:
        return {"F16": 2, "BF16": 2, "F32": 4, "XF32": 4, "F64": 8}.get(self.name, 1)
