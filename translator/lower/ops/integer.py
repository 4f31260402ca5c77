"""Integer arithmetic: the manual's chapters 9.7.1 and 9.7.2."""

from translator.llvm.types import I8, I16
from translator.llvm.values import Value, i1
from translator.lower.emitter import Emitter
from translator.ptx.dispatch import Family, on_integers
from translator.ptx.opcodes import Opcode

lowers = Family()


def _sign(op: Opcode) -> str:
    return "s" if op.type.is_signed else "u"


def _sum(ir: Emitter, op: Opcode, name: str, a: Value, b: Value, carry: Value | None) -> Value | tuple[Value, Value]:
    """`a + b` or `a - b`, with what `.sat`, `.cc` and a carry in ask for."""
    if "sat" in op:
        return ir.intrinsic(f"s{name}.sat", a, b)
    if not carry and "cc" not in op:
        return ir.binary(name, a, b)
    # NVIDIA's hardware subtracts by adding the complement, so its flag is set when there is no borrow.
    partial = ir.add(a, ir.not_(b) if name == "sub" else b)
    total = ir.add(partial, ir.resize(carry or i1(name == "sub"), a.bits))
    return (total, ir.or_(ir.icmp("ult", partial, a), ir.icmp("ult", total, partial))) if "cc" in op else total


@lowers("add", "sub", "addc", "subc", when=on_integers)
def add(ir: Emitter, op: Opcode, a: Value, b: Value, carry: Value | None = None) -> Value | tuple[Value, Value]:
    return _sum(ir, op, op.name[:3], a, b, carry)


@lowers("mul", "mul24", when=on_integers)
def multiply(ir: Emitter, op: Opcode, a: Value, b: Value) -> Value:
    bits = a.bits
    is_signed = op.type.is_signed
    is_24 = op.name.endswith("24")
    if is_24:
        a, b = (ir.ashr(ir.shl(factor, 8), 8) if is_signed else ir.and_(factor, 0xFFFFFF) for factor in (a, b))
    if "lo" in op:
        return ir.mul(a, b)
    if "hi" in op and not is_24:
        return ir.math.upper_product(a, b, is_signed)
    product = ir.mul(*(ir.resize(factor, 2 * bits, is_signed) for factor in (a, b)))
    return product if "wide" in op else ir.resize(ir.lshr(product, 16), bits)


@lowers("mad", "madc", "mad24", when=on_integers)
def multiply_add(
    ir: Emitter, op: Opcode, a: Value, b: Value, c: Value, carry: Value | None = None
) -> Value | tuple[Value, Value]:
    return _sum(ir, op, "add", multiply(ir, op, a, b), c, carry)


@lowers("sad")
def absolute_difference(ir: Emitter, op: Opcode, a: Value, b: Value, c: Value) -> Value:
    larger, smaller = (ir.intrinsic(_sign(op) + name, a, b) for name in ("max", "min"))
    return ir.add(ir.sub(larger, smaller), c)


@lowers("div", "rem", when=on_integers)
def divide(ir: Emitter, op: Opcode, a: Value, b: Value) -> Value:
    """PTX leaves a division by zero to the machine. NVIDIA's GPUs set all bits, of a remainder too."""
    operation = _sign(op) + op.name
    if b.known not in (None, 0, (1 << b.bits) - 1):
        return ir.binary(operation, a, b)
    # LLVM would conclude that the divisor is never zero.
    is_undefined = is_by_zero = ir.icmp("eq", b, 0)
    if op.type.is_signed:
        # It would rule out the least value over -1 too. That wraps to itself, as it does over 1.
        is_undefined = ir.or_(is_undefined, ir.and_(ir.icmp("eq", a, 1 << a.bits - 1), ir.icmp("eq", b, -1)))
    return ir.select(is_by_zero, -1, ir.binary(operation, a, ir.select(is_undefined, 1, b)))


@lowers("abs", when=on_integers)
def absolute(ir: Emitter, op: Opcode, a: Value) -> Value:
    return ir.intrinsic("abs", a, i1(False))


@lowers("neg", when=on_integers)
def negate(ir: Emitter, op: Opcode, a: Value) -> Value:
    return ir.sub(0, a)


@lowers("min", "max", when=on_integers)
def extreme(ir: Emitter, op: Opcode, a: Value, b: Value) -> Value:
    result = ir.intrinsic(_sign(op) + op.name, a, b)
    return ir.intrinsic("smax", result, 0) if "relu" in op else result


@lowers("dp4a")
def dot_four(ir: Emitter, op: Opcode, a: Value, b: Value, c: Value) -> Value:
    return ir.math.dot_integers(8, a, op.types[0].is_signed, b, op.types[1].is_signed, c)


@lowers("dp2a")
def dot_two(ir: Emitter, op: Opcode, a: Value, b: Value, c: Value) -> Value:
    halves = ir.resize(ir.bitcast(a, I16.times(2)), 32, op.types[0].is_signed)
    pair = ir.reinterpret(ir.lshr(b, 16) if "hi" in op else b, I8.times(2))
    low, high = ir.elements(ir.mul(halves, ir.resize(pair, 32, op.types[1].is_signed)))
    return ir.add(ir.add(low, high), c)
