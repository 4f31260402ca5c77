"""PTX's types: the manual's chapter 5.2."""

from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True, slots=True, eq=False)
class Type:
    """`count` elements of `element_bits` each. `kind` is the name without its size: b, u, s, f, bf, pred, e4m3..."""

    name: str
    kind: str
    element_bits: int
    count: int = 1

    @property
    def bits(self) -> int:
        return self.element_bits * self.count

    @property
    def bytes(self) -> int:
        return (self.bits + 7) // 8

    @property
    def is_integer(self) -> bool:
        return self.kind in ("b", "u", "s")

    @property
    def is_signed(self) -> bool:
        return self.kind == "s"

    @property
    def element(self) -> "Type":
        return TYPES[self.name.partition("x")[0]]

    def times(self, count: int) -> "Type":
        return _vector(self, count)


@cache
def _vector(element: Type, count: int) -> Type:
    """There is one object for each type, so that comparing them costs nothing."""
    return Type(f"{element.name}x{count}", element.kind, element.element_bits, count)


_SIZES = {
    "b": (1, 8, 16, 32, 64, 128),
    "u": (2, 4, 8, 16, 32, 64),
    "s": (2, 4, 8, 16, 32, 64),
    "f": (16, 32, 64),
    "bf": (16,),
    "tf": (32,),
}
TYPES = {f"{kind}{bits}": Type(f"{kind}{bits}", kind, bits) for kind, sizes in _SIZES.items() for bits in sizes}
#: The floats of 6 and 7 bits are always padded to a byte.
_BYTE_FLOATS = ("e4m3", "e5m2", "e2m3", "e3m2", "ue8m0")
TYPES |= {name: Type(name, name, 8) for name in (*_BYTE_FLOATS, "ue4m3")}
TYPES |= {name: Type(name, name, bits) for name, bits in (("pred", 1), ("e2m1", 4))}
TYPES |= {f"{name}x2": TYPES[name].times(2) for name in ("u16", "s16", "f16", "bf16", "f32", "e2m1", *_BYTE_FLOATS)}
TYPES["b8x16"] = TYPES["b8"].times(16)
#: An e2m1 in the middle of a byte, as an MMA of `.kind::f8f6f4` or `.kind::mxf8f6f4` takes it.
PADDED_E2M1 = TYPES["e2m1_in_b8"] = Type("e2m1_in_b8", "e2m1", 8)
#: That of a `.texref`, a `.samplerref` or a `.surfref`.
OPAQUE = Type("opaque", "opaque", 64)

PRED, B16, B32, B64 = (TYPES[name] for name in ("pred", "b16", "b32", "b64"))
F16, BF16, F32, F64 = (TYPES[name] for name in ("f16", "bf16", "f32", "f64"))
E4M3, E2M1, UE8M0, UE4M3 = (TYPES[name] for name in ("e4m3", "e2m1", "ue8m0", "ue4m3"))
