"""The vector ALU's instructions on integers and bits: the manual's chapter 16."""

import operator
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from translator.execute.lanes import Array, lanewise
from translator.targets.amd.executor.operation import Function, Operation, choices, typed

#: For each lane, the mask of those before it.
_BELOW = (1 << np.arange(64, dtype=np.uint64)) - 1


def _shift(function: Function) -> Function:
    return lambda amount, a: function(a, (amount & 8 * a.itemsize - 1).astype(a.dtype))


def _low_24(a: Array) -> Array:
    return (a << 8 >> 8).astype(np.int64)


def _extract(a: Array, start: Array, length: Array) -> Array:
    start, length = (start & 31).astype(np.int64), (length & 31).astype(np.int64)
    field = a.astype(np.int64) >> start & (1 << length) - 1
    return field - ((field << 1 >> length) << length) * (a.dtype.kind == "i")


@lru_cache(maxsize=256)
def _byte_picks(selectors: bytes) -> tuple[Array, bool]:
    """Indices into a table with a row of words for each four choices, and whether two rows are enough."""
    picks = np.minimum(np.frombuffer(selectors, np.uint8), 13).astype(int)
    return picks // 4 * len(picks) + np.arange(len(picks)) // 4 * 4 + picks % 4, bool(picks.max() < 8)


def _permute_bytes(a: Array, b: Array, selectors: Array) -> Array:
    (picks, is_plain), rows = _byte_picks(selectors.tobytes()), [b, a]
    if not is_plain:
        # 8 to 11 pick the signs of the odd bytes, 12 is zero, and the rest are all ones.
        signs = (b >> 15 & 1 | b >> 23 & 1 << 8 | a << 1 & 1 << 16 | a >> 7 & 1 << 24) * 255
        rows += [signs, np.full_like(a, 0xFF00)]
    return np.concatenate(rows).view(np.uint8).take(picks).view(np.uint32)


def _with_carry(sign: int) -> Function:
    def compute(a: Array, b: Array, carry: Array = 0) -> tuple[Array, Array]:
        total = a.astype(np.int64) + sign * (b.astype(np.int64) + carry)
        return total, total >> 32 != 0

    return compute


def _reversed(function: Function) -> Function:
    return lambda a, b, *rest: function(b, a, *rest)


def _wide_multiply_add(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """The flag is bit 64 of the exact sum: a carry, or for signed numbers the sign."""
    product = a.astype(c.dtype) * b
    total = product + c
    if c.dtype.kind == "u":
        return total, total < c
    return total, np.where((product < 0) == (c < 0), c < 0, total < 0)


def _distance(a: Array, b: Array) -> Array:
    return np.maximum(a, b) - np.minimum(a, b)


def _distances_of_halves(a: Array, b: Array, c: Array) -> Array:
    return _distance(a & 0xFFFF, b & 0xFFFF) + _distance(a >> 16, b >> 16) + c


def _align(a: Array, b: Array, bits: Array) -> Array:
    return (a.astype(np.uint64) << 32 | b) >> (bits & 31)


def _count(function: Callable[[int], int]) -> Function:
    return lanewise(function, np.uint32)


def _pair(type: str) -> Function:
    limits = np.iinfo(f"{type[0]}2")
    return lambda *both: np.stack(both, 1).clip(limits.min, limits.max).astype(np.uint16).view(np.uint32)[:, 0]


# By name without the type, which all operands and the result have: the number of sources, and the function.
_ON_INTEGERS: dict[str, tuple[int, Function]] = {
    "mov": (1, np.copy),
    "not": (1, operator.invert),
    "and": (2, operator.and_),
    "or": (2, operator.or_),
    "xor": (2, operator.xor),
    "xnor": (2, lambda a, b: ~(a ^ b)),
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "subrev": (2, lambda a, b: b - a),
    "mul_lo": (2, operator.mul),
    "mul_hi": (2, lambda a, b: a.astype(f"{a.dtype.kind}8") * b >> 32),
    "mad": (3, lambda a, b, c: a * b + c),
    "add3": (3, lambda a, b, c: a + b + c),
    "or3": (3, lambda a, b, c: a | b | c),
    "xor3": (3, lambda a, b, c: a ^ b ^ c),
    "xad": (3, lambda a, b, c: (a ^ b) + c),
    "and_or": (3, lambda a, b, c: a & b | c),
    "lshl_or": (3, lambda a, b, c: a << (b & 31) | c),
    "lshl_add": (3, lambda a, b, c: (a << (b & 31)) + c),
    "add_lshl": (3, lambda a, b, c: a + b << (c & 31)),
    "sad": (3, lambda a, b, c: _distance(a, b) + c),
    "bfe": (3, _extract),
    "bfi": (3, lambda a, b, c: a & b | ~a & c),
    "bfm": (2, lambda a, b: (1 << (a & 31)) - 1 << (b & 31)),
    "bfrev": (1, _count(lambda a: int(f"{a:032b}"[::-1], 2))),
    "perm": (3, _permute_bytes),
    **choices(np.minimum, np.maximum),
}
_SHIFTS = {"lshlrev": operator.lshift, "lshrrev": operator.rshift, "ashrrev": operator.rshift}


IRREGULAR = {
    "cndmask_b32": typed("b32 = b32 b32 mask", lambda a, b, c: np.where(c, b, a)),
    "cndmask_b16": typed("b16 = b16 b16 mask", lambda a, b, c: np.where(c, b, a)),
    **{
        f"{name}_co{ci}_u32": typed(f"u32 mask = u32 u32{mask}", function)
        for name, function in (
            ("add", _with_carry(1)),
            ("sub", _with_carry(-1)),
            ("subrev", _reversed(_with_carry(-1))),
        )
        for ci, mask in (("", ""), ("_ci", " mask"))
    },
    **{
        name.replace("?", s): typed(signature.replace("?", s), function)
        for s in "ui"
        for name, signature, function in (
            ("mad_?64_?32", "?64 mask = ?32 ?32 ?64", _wide_multiply_add),
            ("mul_?32_?24", "?32 = ?32 ?32", lambda a, b: _low_24(a) * _low_24(b)),
            ("mul_hi_?32_?24", "?32 = ?32 ?32", lambda a, b: _low_24(a) * _low_24(b) >> 32),
            ("mad_?32_?24", "?32 = ?32 ?32 ?32", lambda a, b, c: _low_24(a) * _low_24(b) + c),
            ("mad_?32_?16", "?32 = ?16 ?16 ?32", lambda a, b, c: a.astype(np.int64) * b + c),
            ("cvt_pk_?16_?32", "b32 = ?32 ?32", _pair(s)),
        )
    },
    "sad_u16": typed("u32 = u32 u32 u32", _distances_of_halves),
    "lshl_add_u64": typed("u64 = u64 u32 u64", lambda a, b, c: (a << (b & 7)) + c),
    # The amount may be either half of a register.
    "alignbit_b32": typed("b32 = b32 b32 u16", _align),
    "alignbyte_b32": typed("b32 = b32 b32 u16", lambda a, b, c: _align(a, b, c * 8)),
    "bcnt_u32_b32": typed("u32 = b32 u32", lambda a, b: np.bitwise_count(a) + b),
    "mbcnt_lo_u32_b32": typed("u32 = b32 u32", lambda a, b: np.bitwise_count(a & _BELOW[: len(a)] & 0xFFFFFFFF) + b),
    "mbcnt_hi_u32_b32": typed("u32 = b32 u32", lambda a, b: np.bitwise_count(a & _BELOW[: len(a)] >> 32) + b),
    "clz_i32_u32": typed("u32 = u32", _count(lambda a: 32 - a.bit_length() if a else -1)),
    "ctz_i32_b32": typed("u32 = u32", _count(lambda a: (a & -a).bit_length() - 1)),
    "cls_i32": typed("u32 = i32", _count(lambda a: 32 - max(a, ~a).bit_length() if max(a, ~a) else -1)),
}


def on_integers(stem: str, type: str) -> Operation | None:
    if stem in _SHIFTS:
        return typed(f"{type} = u{min(32, int(type[1:]))} {type}", _shift(_SHIFTS[stem]))
    count, function = _ON_INTEGERS.get(stem, (0, None))
    return Operation((type,), (type,) * count, function) if function else None
