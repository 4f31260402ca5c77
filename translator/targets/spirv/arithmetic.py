"""The arithmetic for which plain LLVM IR has no spelling."""

from functools import reduce

from translator.errors import UntranslatableError
from translator.llvm.types import DOUBLE, FLOAT, I32
from translator.llvm.values import Value, constant
from translator.targets.operations import MathOperations

_FUNCTIONS = {"sqrt": "sqrt", "rsqrt": "sqrt", "ex2": "exp2", "lg2": "log2", "sin": "sin", "cos": "cos"}
_LEAST_NORMAL = 2.0**-126


class SpirvMath(MathOperations):
    """What a Radeon has single instructions for, built from plain operations and OpenCL's functions."""

    def pick_bytes(self, upper: Value, lower: Value, selector: Value) -> Value:
        ir = self.ir
        both = ir.or_(ir.shl(ir.resize(upper, 64), 32), ir.resize(lower, 64))

        def picked(shift: int) -> Value:
            start: Value | int
            if selector.known is None:
                start = ir.resize(ir.shl(ir.and_(ir.lshr(selector, shift), 7), 3), 64)
            else:
                start = 8 * (selector.known >> shift & 7)
            return ir.shl(ir.and_(ir.resize(ir.lshr(both, start), 32), 255), shift)

        return reduce(ir.or_, map(picked, range(0, 32, 8)))

    def dot_integers(self, bits: int, a: Value, a_is_signed: bool, b: Value, b_is_signed: bool, c: Value) -> Value:
        ir = self.ir
        for above in range(0, 32, bits):
            x, y = (
                ir.binary("ashr" if is_signed else "lshr", ir.shl(word, above), 32 - bits)
                for word, is_signed in ((a, a_is_signed), (b, b_is_signed))
            )
            c = ir.add(c, ir.mul(x, y))
        return c

    def upper_product(self, a: Value, b: Value, is_signed: bool) -> Value:
        if a.bits < 64:
            return super().upper_product(a, b, is_signed)
        ir, low = self.ir, 2**32 - 1
        (a0, a1), (b0, b1) = ((ir.and_(factor, low), ir.lshr(factor, 32)) for factor in (a, b))
        first = ir.add(ir.mul(a1, b0), ir.lshr(ir.mul(a0, b0), 32))
        second = ir.add(ir.mul(a0, b1), ir.and_(first, low))
        upper = ir.add(ir.add(ir.mul(a1, b1), ir.lshr(first, 32)), ir.lshr(second, 32))
        return ir.sub(upper, ir.add(ir.and_(ir.ashr(a, 63), b), ir.and_(ir.ashr(b, 63), a))) if is_signed else upper

    def approximate(self, name: str, x: Value) -> Value:
        """In f64, where OpenCL's bounds are far within PTX's for an f32."""
        ir = self.ir
        result = ir.cast("fpext", self._flushed(x), DOUBLE)
        result = ir.intrinsic(_FUNCTIONS[name], result) if name in _FUNCTIONS else result
        result = ir.binary("fdiv", 1, result) if name in ("rcp", "rsqrt") else result
        return self._flushed(ir.cast("fptrunc", result, FLOAT))

    def _flushed(self, x: Value) -> Value:
        ir = self.ir
        zero = ir.bitcast(ir.and_(ir.as_integers(x), 1 << 31), FLOAT)
        return ir.select(ir.fcmp("olt", ir.intrinsic("fabs", x), _LEAST_NORMAL), zero, x)

    def split_exponent(self, x: Value) -> tuple[Value, Value]:
        ir, (fraction, half) = self.ir, (52, 1022) if x.bits == 64 else (23, 126)
        is_small = ir.fcmp("olt", ir.intrinsic("fabs", x), 2.0**-half)
        bits, field = ir.as_integers(ir.select(is_small, ir.fmul(x, 2.0**64), x)), 2 * half + 3
        biased = ir.resize(ir.and_(ir.lshr(bits, fraction), field), 32)
        is_ordinary = ir.icmp("ult", ir.sub(biased, 1), field - 1)
        mantissa = ir.bitcast(ir.or_(ir.and_(bits, ~(field << fraction)), half << fraction), x.type)
        exponent = ir.sub(biased, ir.select(is_small, half + 64, half))
        return ir.select(is_ordinary, mantissa, x), ir.select(is_ordinary, exponent, 0)

    def in_mode(self, mode: str, name: str, *operands: Value) -> Value:
        """OpenCL rounds only to nearest. A product of f32 is exact in f64, and the two-sum gives what a sum loses."""
        ir = self.ir
        if operands[0].type is not FLOAT:
            raise UntranslatableError(f"OpenCL rounds only to nearest, and we work out .{mode} only for an f32")
        a, b, *c = (ir.cast("fpext", operand, DOUBLE) for operand in operands)
        if name == "fmul":
            total, lost = ir.fmul(a, b), constant(DOUBLE, 0)
        else:
            a, b = (ir.fmul(a, b), c[0]) if c else (a, self._negated(b) if name == "fsub" else b)
            # Rounding down, a sum of zero is -0.
            total = self._negated(ir.fsub(self._negated(a), b)) if mode == "rm" else ir.fadd(a, b)
            part = ir.fsub(total, a)
            lost = ir.fadd(ir.fsub(a, ir.fsub(total, part)), ir.fsub(b, part))
        nearest = ir.cast("fptrunc", total, FLOAT)
        above, bits = ir.fadd(ir.fsub(total, ir.cast("fpext", nearest, DOUBLE)), lost), ir.as_integers(nearest)
        is_negative = ir.icmp("slt", bits, 0)
        goes_up = is_negative if mode == "rz" else constant(is_negative.type, mode == "rp")
        moves = ir.select(goes_up, ir.fcmp("ogt", above, 0), ir.fcmp("olt", above, 0))
        step = ir.select(ir.xor(goes_up, is_negative), constant(I32, 1), -1)
        return ir.bitcast(ir.add(bits, ir.select(moves, step, 0)), FLOAT)

    def _negated(self, x: Value) -> Value:
        return self.ir.emit(x.type, f"fneg {x}")

    def pinned(self, value: Value) -> Value:
        return value
