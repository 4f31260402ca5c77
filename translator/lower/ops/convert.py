"""`cvt`: the manual's chapters 9.7.9.21 and 9.7.9.22."""

from functools import partial
from typing import NamedTuple

from translator.llvm.types import DOUBLE, FLOAT, HALF, I16, llvm_type
from translator.llvm.values import Value, constant, i32
from translator.lower.emitter import Emitter
from translator.lower.ops.rounding import (
    TO_ODD,
    canonical_nan,
    clamp,
    corrected,
    drop_bits,
    flush,
    is_nan,
    magnitude,
    narrow,
    widen,
)
from translator.ptx.dispatch import Family, having
from translator.ptx.opcodes import Opcode
from translator.ptx.types import Type

lowers = Family()

_TO_WHOLE = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_LARGEST = {"f": 65504.0, "bf": (2 - 2**-7) * 2.0**127, "tf": (2 - 2**-10) * 2.0**127, "e4m3": 448.0, "e5m2": 57344.0}
_SIGNS, _BELOW_SIGNS = 0x80808080, 0x7F7F7F7F


class _Fp8(NamedTuple):
    fraction_bits: int
    bias: int


_FP8 = {"e4m3": _Fp8(3, 7), "e5m2": _Fp8(2, 15)}


@lowers("cvt")
def convert(ir: Emitter, op: Opcode, a: Value, b: Value | None = None) -> Value:
    target, source = op.types
    if source.is_integer and target.is_integer:
        return ir.resize(_saturated(ir, a, source, target) if "sat" in op else a, target.bits, source.is_signed)
    if source.is_integer:
        return _rounded(ir, op, _from_integer(ir, a, source, target, op.rounding), target)
    if source.kind in _FP8:
        x = fp8_to_halves(ir, ir.resize(ir.bitcast(a, I16), 32), source)[0]
        return clamp(ir, op, ir.select(is_nan(ir, x), canonical_nan(ir, x.type), x) if source.kind == "e4m3" else x)
    # Of two sources, the first goes to the upper half.
    x = widen(ir, ir.vector([b, a]) if b else a, source)
    if source.name in ("f32", "bf16"):
        x = flush(ir, op, x)
    if whole := op.one_of(_TO_WHOLE):
        x = ir.intrinsic(_TO_WHOLE[whole], x)
    return _to_integer(ir, x, target) if target.is_integer else _rounded(ir, op, x, target)


@lowers("cvt", when=having("pack"))
def pack(ir: Emitter, op: Opcode, a: Value, b: Value, rest: Value | None = None) -> Value:
    target, source = op.types[:2]
    high, low = (ir.and_(_saturated(ir, x, source, target), (1 << target.bits) - 1) for x in (a, b))
    pair = ir.or_(ir.shl(high, target.bits), low)
    return ir.or_(ir.shl(rest, 2 * target.bits), pair) if rest else pair


def _range(type: Type) -> tuple[int, int]:
    return (-(1 << type.bits - 1), (1 << type.bits - 1) - 1) if type.is_signed else (0, (1 << type.bits) - 1)


def _saturated(ir: Emitter, a: Value, source: Type, target: Type) -> Value:
    (lowest, highest), (least, most) = _range(source), _range(target)
    if lowest < least:
        a = ir.intrinsic("smax", a, least)
    return ir.intrinsic("smin" if source.is_signed else "umin", a, most) if highest > most else a


def _to_integer(ir: Emitter, x: Value, target: Type) -> Value:
    name = "fptosi" if target.is_signed else "fptoui"
    whole = ir.call(f"@llvm.{name}.sat", llvm_type(target), x)
    return ir.select(is_nan(ir, x), 1 << target.bits - 1, whole) if 64 in (x.bits, target.bits) else whole


def _from_integer(ir: Emitter, a: Value, source: Type, target: Type, mode: str) -> Value:
    """An f64 or an f32 that gives the right result when it is narrowed to `target`."""
    type, precision = (DOUBLE, 53) if target.bits == 64 else (FLOAT, 24)
    nearest = ir.cast("sitofp" if source.is_signed else "uitofp", a, type)
    mode = TO_ODD if target.kind == "bf" else mode
    # An f16 overflows long before an f32 stops being exact.
    if mode == "rn" or source.bits <= precision or target.name == "f16":
        return nearest
    exact = ir.select(ir.icmp("slt", a, 0), ir.sub(0, a), a) if source.is_signed else a
    size = magnitude(ir, nearest)
    got = ir.call("@llvm.fptoui.sat", a.type, size)
    too_large = ir.or_(ir.icmp("ugt", got, exact), ir.fcmp("oge", size, 2.0**source.bits))
    return corrected(ir, mode, nearest, too_large, ir.icmp("ult", got, exact))


def _rounded(ir: Emitter, op: Opcode, x: Value, target: Type) -> Value:
    # The limits are exact in the target, so clamping may come before rounding.
    x = clamp(ir, op, x)
    if "satfinite" in op:
        largest = constant(x.type, _LARGEST[target.kind])
        x = ir.select(ir.fcmp("ogt", magnitude(ir, x), largest), ir.intrinsic("copysign", largest, x), x)
    if target.kind in _FP8:
        return ir.outlined(f"to.{target.name}", partial(_to_fp8, _FP8[target.kind]), x)
    if target.element_bits == 64:
        return ir.cast("fpext", x, DOUBLE)
    x = narrow(ir, x, target, op.rounding)
    return flush(ir, op, x) if target.name == "f32" else x


def _to_fp8(format: _Fp8, ir: Emitter, x: Value) -> Value:
    size, dropped = magnitude(ir, x), 23 - format.fraction_bits
    normal = ir.sub(ir.lshr(drop_bits(ir, size, dropped, "rn"), dropped), 127 - format.bias << format.fraction_bits)
    steps = ir.intrinsic("roundeven", ir.fmul(size, 2.0 ** (format.bias - 1 + format.fraction_bits)))
    code = ir.select(ir.fcmp("olt", size, 2.0 ** (1 - format.bias)), ir.cast("fptoui", steps, normal.type), normal)
    signed = ir.or_(code, ir.and_(ir.lshr(ir.as_integers(x), 24), 0x80))
    return ir.resize(ir.select(is_nan(ir, x), 0x7F, signed), 8)


def fp8_to_halves(ir: Emitter, word: Value, type: Type) -> list[Value]:
    """Four fp8 as two pairs of f16, exactly. LLVM would take vectors of bytes apart, so all four stay in the word."""

    def interleaved(upper: Value, lower: Value) -> list[Value]:
        return [ir.bitcast(ir.math.pick_bytes(upper, lower, i32(x)), HALF.times(2)) for x in (0x05010400, 0x07030602)]

    if type.kind == "e5m2":  # It is the upper byte of an f16.
        return interleaved(word, i32(0))
    # Only the NaN has all seven bits set, so only there does adding one carry into what will be the exponent's top bit.
    sizes = ir.and_(word, _BELOW_SIGNS)
    shifted = ir.lshr(ir.or_(sizes, ir.and_(ir.add(sizes, 0x01010101), _SIGNS)), 1)
    upper = ir.or_(ir.and_(word, _SIGNS), ir.and_(shifted, _BELOW_SIGNS))
    # The exponents are 8 too small, and a product mends that for subnormals too.
    return [ir.fmul(pair, 256) for pair in interleaved(upper, ir.and_(ir.shl(word, 7), _SIGNS))]
