"""Logic, shifts and bit fields: the manual's chapter 9.7.8, and parts of 9.7.1 and 9.7.9."""

from functools import reduce

from translator.llvm.types import I32, I64, IrType
from translator.llvm.values import Value, constant, i1, i32
from translator.lower.emitter import Emitter
from translator.ptx.dispatch import Family
from translator.ptx.opcodes import Opcode

lowers = Family()

# For each value of the selector's two low bits, the source byte of each result byte, as a generic selector.
_PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@lowers("and", "or", "xor")
def logic(ir: Emitter, op: Opcode, a: Value, b: Value) -> Value:
    return ir.binary(op.name, a, b)


@lowers("not")
def complement(ir: Emitter, op: Opcode, a: Value) -> Value:
    return ir.not_(a)


@lowers("cnot")
def is_zero(ir: Emitter, op: Opcode, a: Value) -> Value:
    return ir.resize(ir.icmp("eq", a, 0), a.bits)


@lowers("lop3")
def truth_table(
    ir: Emitter, op: Opcode, a: Value, b: Value, c: Value, table: Value, q: Value | None = None
) -> Value | tuple[Value, Value]:
    def expand(rows: int, inputs: list[Value]) -> Value:
        """Shannon's expansion, which LLVM simplifies well."""
        if not inputs:
            return i32(-(rows & 1))
        half = 1 << len(inputs) - 1
        clear, set_ = expand(rows % (1 << half), inputs[1:]), expand(rows >> half, inputs[1:])
        return clear if clear == set_ else ir.xor(clear, ir.and_(inputs[0], ir.xor(clear, set_)))

    result = expand((table.known or 0) & 0xFF, [a, b, c])
    return (result, ir.binary("and" if "and" in op else "or", ir.icmp("ne", result, 0), q)) if q else result


def _shifted(ir: Emitter, operation: str, a: Value, amount: Value) -> Value:
    """PTX clamps the amount to the width; LLVM's shifts are poison from there on."""
    if amount.known is not None and amount.known < a.bits:
        return ir.binary(operation, a, amount.known)
    if operation == "ashr":
        return ir.ashr(a, ir.resize(ir.intrinsic("umin", amount, a.bits - 1), a.bits))
    return ir.select(ir.icmp("ult", amount, a.bits), ir.binary(operation, a, ir.resize(amount, a.bits)), 0)


def _low_bits(ir: Emitter, type: IrType, count: Value) -> Value:
    return ir.not_(_shifted(ir, "shl", constant(type, -1), count))


def _field_operand(ir: Emitter, op: Opcode, value: Value) -> Value:
    """A start or a length. The manual takes its low byte, but NVIDIA's GPUs do that only for 32-bit words."""
    if op.type.bits == 64:
        return value
    return ir.and_(value, 0xFF) if value.known is None else i32(value.known & 0xFF)


def _limited(ir: Emitter, op: Opcode, amount: Value) -> Value:
    return ir.intrinsic("umin", amount, 32) if "clamp" in op else ir.and_(amount, 31)


@lowers("shl", "shr")
def shift(ir: Emitter, op: Opcode, a: Value, amount: Value) -> Value:
    return _shifted(ir, "shl" if op.name == "shl" else "ashr" if op.type.is_signed else "lshr", a, amount)


@lowers("shf")
def funnel_shift(ir: Emitter, op: Opcode, low: Value, high: Value, amount: Value) -> Value:
    wrapped = ir.intrinsic("fshl" if "l" in op else "fshr", high, low, amount)
    return ir.select(ir.icmp("ult", amount, 32), wrapped, low if "l" in op else high) if "clamp" in op else wrapped


@lowers("popc")
def population(ir: Emitter, op: Opcode, a: Value) -> Value:
    return ir.resize(ir.intrinsic("ctpop", a), 32)


@lowers("clz")
def leading_zeros(ir: Emitter, op: Opcode, a: Value) -> Value:
    return ir.resize(ir.intrinsic("ctlz", a, i1(False)), 32)


@lowers("brev")
def reverse(ir: Emitter, op: Opcode, a: Value) -> Value:
    return ir.intrinsic("bitreverse", a)


@lowers("bfind")
def highest_bit(ir: Emitter, op: Opcode, a: Value) -> Value:
    if op.type.is_signed:
        a = ir.xor(a, ir.ashr(a, a.bits - 1))
    zeros = leading_zeros(ir, op, a)
    return ir.select(ir.icmp("eq", a, 0), -1, zeros) if "shiftamt" in op else ir.sub(a.bits - 1, zeros)


@lowers("fns")
def nth_set_bit(ir: Emitter, op: Opcode, mask: Value, base: Value, offset: Value) -> Value:
    return ir.outlined("fns", _nth_set_bit, mask, base, offset)


def _nth_set_bit(ir: Emitter, mask: Value, base: Value, offset: Value) -> Value:
    """A search downward is one upward in the reversed word. The bit is found by halving."""
    down, base = ir.icmp("slt", offset, 0), ir.and_(base, 31)
    start = ir.select(down, ir.sub(31, base), base)
    window = ir.shl(ir.select(ir.icmp("eq", offset, 0), 1, -1), start)
    bits = ir.and_(ir.select(down, ir.intrinsic("bitreverse", mask), mask), window)
    wanted = ir.intrinsic("umax", ir.intrinsic("abs", offset, i1(False)), 1)
    position = i32(0)
    for step in (16, 8, 4, 2, 1):
        further = ir.add(position, step)
        below = ir.intrinsic("ctpop", ir.and_(bits, _low_bits(ir, I32, further)))
        position = ir.select(ir.icmp("ult", below, wanted), further, position)
    found = ir.icmp("uge", ir.intrinsic("ctpop", bits), wanted)
    return ir.select(found, ir.select(down, ir.sub(31, position), position), -1)


def _extended(ir: Emitter, value: Value, length: Value, is_signed: bool) -> Value:
    """The low `length` bits of `value`."""
    if not is_signed:
        return ir.and_(value, _low_bits(ir, value.type, length))
    if length.known is None:
        spare = ir.intrinsic("usub.sat", i32(value.bits), length)
    else:
        spare = i32(max(0, value.bits - length.known))
    return _shifted(ir, "ashr", _shifted(ir, "shl", value, spare), spare)


@lowers("bfe")
def extract_field(ir: Emitter, op: Opcode, a: Value, start: Value, length: Value) -> Value:
    start, length = _field_operand(ir, op, start), _field_operand(ir, op, length)
    return _extended(ir, shift(ir, op, a, start), length, op.type.is_signed)


@lowers("bfi")
def insert_field(ir: Emitter, op: Opcode, field: Value, into: Value, start: Value, length: Value) -> Value:
    start, length = _field_operand(ir, op, start), _field_operand(ir, op, length)
    mask = _shifted(ir, "shl", _low_bits(ir, into.type, length), start)
    return ir.or_(ir.and_(_shifted(ir, "shl", field, start), mask), ir.and_(into, ir.not_(mask)))


@lowers("szext")
def extend_field(ir: Emitter, op: Opcode, a: Value, length: Value) -> Value:
    return _extended(ir, a, _limited(ir, op, length), op.type.is_signed)


@lowers("bmsk")
def bit_mask(ir: Emitter, op: Opcode, start: Value, length: Value) -> Value:
    return _shifted(ir, "shl", _low_bits(ir, I32, _limited(ir, op, length)), _limited(ir, op, start))


@lowers("prmt")
def permute_bytes(ir: Emitter, op: Opcode, a: Value, b: Value, selector: Value) -> Value:
    if mode := op.one_of(_PERMUTE_MODES):
        table = constant(I64, sum(row << 16 * index for index, row in enumerate(_PERMUTE_MODES[mode])))
        row = ir.resize(ir.lshr(table, ir.resize(ir.shl(ir.and_(selector, 3), 4), 64)), 32)
        return ir.math.pick_bytes(b, a, ir.and_(_nibbles_to_bytes(ir, row), 0x07070707))
    spread = _nibbles_to_bytes(ir, selector)
    picked = ir.math.pick_bytes(b, a, ir.and_(spread, 0x07070707))
    if selector.known is not None and not selector.known & 0x8888:
        return picked
    # The top bit of a nibble asks for the byte's sign in all eight bits.
    signs = ir.mul(ir.and_(ir.lshr(picked, 7), 0x01010101), 0xFF)
    wanted = ir.mul(ir.and_(ir.lshr(spread, 3), 0x01010101), 0xFF)
    return ir.or_(ir.and_(signs, wanted), ir.and_(picked, ir.not_(wanted)))


def _nibbles_to_bytes(ir: Emitter, selector: Value) -> Value:
    if selector.known is not None:
        return i32(sum((selector.known >> 4 * i & 15) << 8 * i for i in range(4)))
    return reduce(ir.or_, [ir.shl(ir.and_(selector, 15 << 4 * i), 4 * i) for i in range(4)])
