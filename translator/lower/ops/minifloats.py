"""Floats of a byte or less, to and from wider ones: the manual's chapter 5.2.3.

LLVM would take vectors of bytes apart, so the codes that share a word are widened within it.
"""

from functools import partial
from typing import NamedTuple

from translator.llvm.types import HALF, I8, I16
from translator.llvm.values import Value, i32
from translator.lower.emitter import Emitter
from translator.lower.ops.rounding import drop_bits, is_nan, magnitude
from translator.ptx.opcodes import Opcode
from translator.ptx.types import E4M3, PADDED_E2M1, Type

_EACH_BYTE = 0x01010101
_SIGNS, _BELOW_SIGNS = 0x80 * _EACH_BYTE, 0x7F * _EACH_BYTE
#: Selectors of `pick_bytes`, which take bytes from its two words alternately.
_LOWER_PAIRS, _UPPER_PAIRS = 0x05010400, 0x07030602
#: The upper bytes of the f16s of e2m1's eight magnitudes. Their lower bytes are zero.
_E2M1_AS_HALVES = bytes([0x00, 0x38, 0x3C, 0x3E, 0x40, 0x42, 0x44, 0x46])
#: The first eight magnitudes of each type as e4m3. Its subnormals are among them.
_SMALLEST_AS_E4M3 = {
    "e2m1": bytes([0x00, 0x30, 0x38, 0x3C, 0x40, 0x44, 0x48, 0x4C]),
    "e2m3": bytes([0x00, 0x20, 0x28, 0x2C, 0x30, 0x32, 0x34, 0x36]),
    "e3m2": bytes([0x00, 0x18, 0x20, 0x24, 0x28, 0x2A, 0x2C, 0x2E]),
}


class Minifloat(NamedTuple):
    """A signed format. Those of less than 8 bits have no infinity and no NaN."""

    exponent_bits: int
    fraction_bits: int
    largest: float

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def sign_bit(self) -> int:
        return self.exponent_bits + self.fraction_bits


MINIFLOATS = {
    "e5m2": Minifloat(5, 2, 57344.0),
    "e4m3": Minifloat(4, 3, 448.0),
    "e3m2": Minifloat(3, 2, 28.0),
    "e2m3": Minifloat(2, 3, 7.5),
    "e2m1": Minifloat(2, 1, 6.0),
}


def to_minifloats(ir: Emitter, pair: Value, type: Type) -> Value:
    """Rounds two f32 that are within the type's range to nearest."""
    codes = ir.outlined(f"to.{type.name}", partial(_to_codes, MINIFLOATS[type.kind]), pair)
    if type.element_bits == 8:
        return codes
    low, high = ir.elements(codes)
    return ir.or_(low, ir.shl(high, 4))


def _to_codes(format: Minifloat, ir: Emitter, x: Value) -> Value:
    size, dropped = magnitude(ir, x), 23 - format.fraction_bits
    normal = ir.sub(ir.lshr(drop_bits(ir, size, dropped, "rn"), dropped), 127 - format.bias << format.fraction_bits)
    steps = ir.intrinsic("roundeven", ir.fmul(size, 2.0 ** (format.bias - 1 + format.fraction_bits)))
    code = ir.select(ir.fcmp("olt", size, 2.0 ** (1 - format.bias)), ir.cast("fptoui", steps, normal.type), normal)
    sign = 1 << format.sign_bit
    signed = ir.or_(code, ir.and_(ir.lshr(ir.as_integers(x), 31 - format.sign_bit), sign))
    # The highest code is the NaN, or in a format that has none the largest number.
    return ir.resize(ir.select(is_nan(ir, x), sign - 1, signed), 8)


def to_halves(ir: Emitter, word: Value, type: Type) -> list[Value]:
    """All the elements of a word as pairs of f16, exactly."""

    def interleaved(upper: Value, lower: Value) -> list[Value]:
        pairs = (ir.math.pick_bytes(upper, lower, i32(selector)) for selector in (_LOWER_PAIRS, _UPPER_PAIRS))
        return [ir.bitcast(pair, HALF.times(2)) for pair in pairs]

    if type.element_bits == 4:
        even, odd = (_e2m1_by_table(ir, codes, _E2M1_AS_HALVES) for codes in (word, ir.lshr(word, 4)))
        pairs = (ir.math.pick_bytes(odd, even, i32(0x04000000 + 0x01000100 * byte)) for byte in range(4))
        return [ir.bitcast(ir.and_(pair, 0xFF00FF00), HALF.times(2)) for pair in pairs]
    if type is PADDED_E2M1:
        return interleaved(_e2m1_by_table(ir, ir.lshr(word, 2), _E2M1_AS_HALVES), i32(0))
    if type.kind == "e5m2":  # It is the upper byte of an f16.
        return interleaved(word, i32(0))
    if type.kind != "e4m3":
        return to_halves(ir, to_e4m3(ir, word, type), E4M3)
    # Only the NaN has all seven bits set, so only there does adding one carry into what will be the exponent's top bit.
    sizes = ir.and_(word, _BELOW_SIGNS)
    shifted = ir.lshr(ir.or_(sizes, ir.and_(ir.add(sizes, _EACH_BYTE), _SIGNS)), 1)
    upper = ir.or_(ir.and_(word, _SIGNS), ir.and_(shifted, _BELOW_SIGNS))
    # The exponents are 8 too small, and a product mends that for subnormals too.
    return [ir.fmul(pair, 256) for pair in interleaved(upper, ir.and_(ir.shl(word, 7), _SIGNS))]


def to_e4m3(ir: Emitter, word: Value, type: Type) -> Value:
    """Four floats of 4 or 6 bits, each padded to a byte. e4m3 holds them all exactly."""
    if type is PADDED_E2M1:
        return _e2m1_by_table(ir, ir.lshr(word, 2), _SMALLEST_AS_E4M3["e2m1"])
    own, wide = MINIFLOATS[type.kind], MINIFLOATS["e4m3"]
    sizes = ir.and_(word, 0x1F * _EACH_BYTE)
    rebias = (wide.bias - own.bias) << wide.fraction_bits
    large = ir.add(ir.shl(sizes, wide.fraction_bits - own.fraction_bits), rebias * _EACH_BYTE)
    # Bit 2 of each selector says whether that magnitude is past the table.
    is_large = ir.and_(ir.lshr(ir.add(sizes, 0x18 * _EACH_BYTE), 3), 4 * _EACH_BYTE)
    chosen = ir.math.pick_bytes(large, _looked_up(ir, word, _SMALLEST_AS_E4M3[type.kind]), ir.or_(is_large, 0x03020100))
    return ir.or_(chosen, ir.and_(ir.shl(word, 2), _SIGNS))


def _e2m1_by_table(ir: Emitter, word: Value, magnitudes: bytes) -> Value:
    """The lower half of each byte, as a byte whose top bit is the sign."""
    return ir.or_(_looked_up(ir, word, magnitudes), ir.and_(ir.shl(word, 4), _SIGNS))


def _looked_up(ir: Emitter, word: Value, table: bytes) -> Value:
    """By the lowest three bits of each byte."""
    lower, upper = (i32(int.from_bytes(half, "little")) for half in (table[:4], table[4:]))
    return ir.math.pick_bytes(upper, lower, ir.and_(word, 7 * _EACH_BYTE))


def to_ue8m0(ir: Emitter, op: Opcode, x: Value) -> Value:
    """The exponents of some f32, whatever their signs. Code 0 stands for 2^-127, and 255 for a NaN."""
    size = ir.and_(ir.as_integers(x), 0x7FFFFFFF)
    code = ir.lshr(size, 23)
    if op.rounding == "rp":
        raised = ir.lshr(ir.add(size, 0x7FFFFF), 23)
        code = ir.select(ir.icmp("ugt", size, 0x400000), raised, code)
    code = ir.intrinsic("umin", code, 254 if "satfinite" in op else 255)
    return ir.cast("trunc", ir.select(ir.icmp("ugt", size, 0x7F800000), 255, code), x.type.with_element(I8))


def ue8m0_to_bf16(ir: Emitter, codes: Value) -> Value:
    exponents = ir.cast("zext", codes, codes.type.with_element(I16))
    # 2^-127 is subnormal.
    finite = ir.intrinsic("umax", ir.shl(exponents, 7), 0x40)
    return ir.select(ir.icmp("eq", exponents, 255), 0x7FFF, finite)
