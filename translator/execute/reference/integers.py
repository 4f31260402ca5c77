"""Integer arithmetic, logic and moves. The rarer instructions follow the manual's pseudocode, on Python's integers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from translator.execute.lanes import Array, as_bits, lanewise
from translator.execute.reference.values import Compute, dtype_of
from translator.ptx.constants import signed
from translator.ptx.dispatch import Family, on_integers
from translator.ptx.opcodes import Opcode
from translator.ptx.types import Type

means = Family()

_PLAIN: dict[str, Compute] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "cnot": lambda a: (a == 0).astype(a.dtype),
    "selp": lambda a, b, c: np.where(c, a, b),
    "popc": lambda a: np.bitwise_count(a).astype(np.uint32),
    "sad": lambda a, b, c: c + np.where(a < b, b - a, a - b),
}
_PERMUTE_MODES: dict[str, Compute] = {
    "f4e": lambda c, i: c + i,
    "b4e": lambda c, i: (c - i) % 8,
    "rc8": lambda c, i: c + 0 * i,
    "ecl": np.maximum,
    "ecr": np.minimum,
    "rc16": lambda c, i: c % 2 * 2 + i % 2,
}


def limits_of(type: Type) -> tuple[int, int]:
    span = 1 << type.element_bits
    return (-span // 2, span // 2 - 1) if type.is_signed else (0, span - 1)


def clamped(value: int, type: Type) -> int:
    least, most = limits_of(type)
    return max(least, min(value, most))


def field(value: int, start: int, length: int, is_signed: bool) -> int:
    return signed(value >> start, length) if is_signed else value >> start & (1 << length) - 1


def _by_element(op: Opcode, function: Compute) -> Compute:
    element = dtype_of(op.type.element)
    return function if op.type.count == 1 else lambda a, b: function(a.view(element), b.view(element)).view(np.uint32)


@means(*_PLAIN)
def plain(op: Opcode) -> Compute:
    return _PLAIN[op.name]


@means("mov")
def move(op: Opcode) -> Compute:
    whole = dtype_of(op.type)
    is_list = op.vector_size > 1
    return lambda a: a if is_list or not isinstance(a, list) else np.stack(a, 1).view(whole)[:, 0]


def _with_carry(op: Opcode, a: Array, b: Array, carry: Array) -> Any:
    """The flag after a subtraction is set if there was no borrow, as it is on NVIDIA's hardware."""
    a, b = as_bits(a), ~as_bits(b) if op.name.startswith("sub") else as_bits(b)
    carry = np.full(len(a), op.name == "sub") if carry is None else carry
    total = a + b + carry
    return (total, (total < a) | ((total == a) & carry)) if "cc" in op else total


@means("add", "sub", "addc", "subc", when=on_integers)
def add(op: Opcode) -> Compute:
    function = operator.add if op.name == "add" else operator.sub
    if "cc" in op or op.name.endswith("c"):
        return lambda a, b, carry=None: _with_carry(op, a, b, carry)
    if "sat" in op:
        return lanewise(lambda a, b: clamped(function(a, b), op.type), np.int32)
    return _by_element(op, function)


@means("mul", "mul24", when=on_integers)
def multiply(op: Opcode) -> Compute:
    dtype, is_signed = dtype_of(op.type), op.type.is_signed
    if op.name.endswith("24"):
        shift = 16 * ("hi" in op)
        return lanewise(lambda a, b: field(a, 0, 24, is_signed) * field(b, 0, 24, is_signed) >> shift, dtype)
    wide = f"{dtype.kind}{2 * dtype.itemsize}"
    if "wide" in op:
        return lambda a, b: a.astype(wide) * b
    if "hi" in op and op.type.bits < 64:
        return lambda a, b: (a.astype(wide) * b >> op.type.bits).astype(dtype)
    return operator.mul if "lo" in op else lanewise(lambda a, b: a * b >> op.type.bits, dtype)


@means("mad", "madc", "mad24", when=on_integers)
def multiply_add(op: Opcode) -> Compute:
    product = multiply(op)
    if "cc" in op or op.name == "madc":
        return lambda a, b, c, carry=None: _with_carry(op, product(a, b), c, carry)
    if "lo" in op and op.name == "mad":
        return lambda a, b, c: a * b + c
    total = lanewise(lambda a, b: clamped(a + b, op.type), np.int32) if "sat" in op else operator.add
    return lambda a, b, c: total(product(a, b), c)


@means("div", "rem", when=on_integers)
def divide(op: Opcode) -> Compute:
    def compute(a: Array, b: Array) -> Array:
        size = (as_bits(np.abs(a)) // as_bits(np.abs(b))).view(a.dtype)
        quotient = np.where((a < 0) == (b < 0), size, -size)
        # The manual leaves a division by zero to the machine, and NVIDIA's GPUs set all bits.
        return np.where(b == 0, ~b, quotient if op.name == "div" else a - quotient * b)

    return compute


@means("abs", "neg", when=on_integers)
def sign(op: Opcode) -> Compute:
    return np.abs if op.name == "abs" else operator.neg


@means("min", "max", when=on_integers)
def extreme(op: Opcode) -> Compute:
    function = np.minimum if op.name == "min" else np.maximum
    return _by_element(op, (lambda a, b: np.maximum(function(a, b), 0)) if "relu" in op else function)


@means("dp4a", "dp2a")
def dot_product(op: Opcode) -> Compute:
    count, (a_type, b_type) = int(op.name[2]), op.types
    size, first = 32 // count, 2 * ("hi" in op)

    def dot(a: int, b: int, c: int) -> int:
        rows = (field(a, size * i, size, a_type.is_signed) for i in range(count))
        return c + sum(row * field(b, 8 * (first + i), 8, b_type.is_signed) for i, row in enumerate(rows))

    return lanewise(dot, np.uint32)


@means("shl", "shr")
def shift(op: Opcode) -> Compute:
    function = operator.lshift if op.name == "shl" else operator.rshift
    # NumPy, like PTX, shifts everything out from the width on.
    if op.type.bits == 32:
        return (lambda a, amount: function(a, amount.view(np.int32))) if op.type.is_signed else function
    return lambda a, amount: function(a, np.minimum(amount, op.type.bits).astype(a.dtype))


@means("lop3")
def truth_table(op: Opcode) -> Compute:
    def compute(a: Array, b: Array, c: Array, table: Array, q: Array = None) -> Any:
        d = np.zeros_like(a)
        for row in (row for row in range(8) if table[0] >> row & 1):
            d |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return d if q is None else (d, (d != 0) & q if "and" in op else (d != 0) | q)

    return compute


@means("prmt")
def permute(op: Opcode) -> Compute:
    mode, places = op.one_of(_PERMUTE_MODES), np.arange(4, dtype=np.uint32)

    def compute(a: Array, b: Array, c: Array) -> Array:
        controls = _PERMUTE_MODES[mode](c[:, None] & 3, places) if mode else c[:, None] >> 4 * places & 15
        picked = np.stack([a, b], 1).view(np.uint8).take((controls & 7) + np.arange(0, 8 * len(a), 8)[:, None])
        return np.where(controls & 8, (picked >> 7) * 255, picked).view(np.uint32)[:, 0]

    return compute


@means("clz", "bfind", "brev", "bfe", "bfi", "szext", "bmsk", "shf", "fns")
def bit_field(op: Opcode) -> Compute:
    size, is_signed = op.type.bits, op.type.is_signed

    def limited(amount: int) -> int:
        return min(amount, 32) if "clamp" in op else amount & 31

    def of_field(operand: int) -> int:
        """The manual takes the low byte of a start or a length, but NVIDIA's GPUs do that only for 32-bit words."""
        return min(operand, 255) if size == 64 else operand & 255

    def find(a: int) -> int:
        position = (~a if a < 0 else a).bit_length() - 1
        return size - 1 - position if "shiftamt" in op and position >= 0 else position

    def extract(a: int, start: int, length: int) -> int:
        return field(a, start, length, is_signed) if length else 0

    def insert(a: int, b: int, start: int, length: int) -> int:
        mask = (1 << of_field(length)) - 1 << of_field(start)
        return a << of_field(start) & mask | b & ~mask

    def nth_set(mask: int, base: int, offset: int) -> int:
        base &= 31
        positions = [base] if offset == 0 else range(base, 32) if offset > 0 else range(base, -1, -1)
        found = [position for position in positions if mask >> position & 1]
        return found[max(abs(offset), 1) - 1] if max(abs(offset), 1) <= len(found) else -1

    functions: dict[str, Callable[..., int]] = {
        "clz": lambda a: size - a.bit_length(),
        "bfind": find,
        "brev": lambda a: int(f"{a:0{size}b}"[::-1], 2),
        "bfe": lambda a, start, length: extract(a, of_field(start), of_field(length)),
        "bfi": insert,
        "szext": lambda a, length: extract(a, 0, limited(length)),
        "bmsk": lambda start, length: (1 << limited(length)) - 1 << limited(start),
        "shf": lambda a, b, c: (b << 32 | a) >> (32 - limited(c) if "l" in op else limited(c)),
        "fns": nth_set,
    }
    return lanewise(functions[op.name], np.uint32 if op.name in ("clz", "bfind") else dtype_of(op.type))
