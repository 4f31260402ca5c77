"""What the vector ALU's instructions compute, by the manual's chapter 16. Floats come and go as f64 values."""

import operator
import re
from collections.abc import Callable
from functools import cache, lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from translator.simulate import floats
from translator.simulate.floats import FORMATS
from translator.simulate.lanes import LANES, Array, lanewise

Function = Callable[..., Any]


class Operation(NamedTuple):
    results: tuple[str, ...]
    sources: tuple[str, ...]
    function: Function
    #: The last source is not written out: it is the "result", or "vcc_lo".
    implicit: str | None = None
    #: `function` takes the rounding mode first.
    rounds: bool = False


def _typed(signature: str, function: Function, implicit: str | None = None, rounds: bool = False) -> Operation:
    results, _, sources = signature.partition(" = ")
    return Operation(tuple(results.split()), tuple(sources.split()), function, implicit, rounds)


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
    """Indices into a table with a row of 32 words for each four choices, and whether two rows are enough."""
    picks = np.minimum(np.frombuffer(selectors, np.uint8), 13).astype(int)
    return picks // 4 * 128 + LANES.repeat(4) * 4 + picks % 4, bool(picks.max() < 8)


def _permute_bytes(a: Array, b: Array, selectors: Array) -> Array:
    (picks, is_plain), rows = _byte_picks(selectors.tobytes()), [b, a]
    if not is_plain:
        # 8 to 11 pick the signs of the odd bytes, 12 is zero, and the rest are all ones.
        signs = (b >> 15 & 1 | b >> 23 & 1 << 8 | a << 1 & 1 << 16 | a >> 7 & 1 << 24) * 255
        rows += [signs, np.full(32, 0xFF00, np.uint32)]
    return np.concatenate(rows).view(np.uint8).take(picks).view(np.uint32)


def _with_carry(sign: int) -> Function:
    def compute(a: Array, b: Array, carry: Array = 0) -> tuple[Array, Array]:
        total = a.astype(np.int64) + sign * (b.astype(np.int64) + carry)
        return total, total >> 32 != 0

    return compute


def _reversed(function: Function) -> Function:
    return lambda a, b, *rest: function(b, a, *rest)


def _wide_multiply_add(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    total = a.astype(c.dtype) * b + c
    return total, total < c


def _align(a: Array, b: Array, bits: Array) -> Array:
    return (a.astype(np.uint64) << 32 | b) >> (bits & 31)


def _count(function: Callable[[int], int]) -> Function:
    return lanewise(function, np.uint32)


def _pair(type: str) -> Function:
    limits = np.iinfo(f"{type[0]}2")
    return lambda *both: np.stack(both, 1).clip(limits.min, limits.max).astype(np.uint16).view(np.uint32)[:, 0]


def _choices(least: Function, most: Function) -> dict[str, tuple[int, Function]]:
    return {
        "min": (2, least),
        "max": (2, most),
        "min3": (3, lambda *x: reduce(least, x)),
        "max3": (3, lambda *x: reduce(most, x)),
        "minmax": (3, lambda a, b, c: most(least(a, b), c)),
        "maxmin": (3, lambda a, b, c: least(most(a, b), c)),
        "med3": (
            3,
            lambda a, b, c: np.where(
                np.isnan(a + 0.0 + b + c), least(least(a, b), c), most(least(a, b), least(most(a, b), c))
            ),
        ),
    }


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
    "sad": (3, lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c),
    "bfe": (3, _extract),
    "bfi": (3, lambda a, b, c: a & b | ~a & c),
    "bfm": (2, lambda a, b: (1 << (a & 31)) - 1 << (b & 31)),
    "bfrev": (1, _count(lambda a: int(f"{a:032b}"[::-1], 2))),
    "alignbit": (3, _align),
    "alignbyte": (3, lambda a, b, c: _align(a, b, c * 8)),
    "perm": (3, _permute_bytes),
    **_choices(np.minimum, np.maximum),
}
_SHIFTS = {"lshlrev": operator.lshift, "lshrrev": operator.rshift, "ashrrev": operator.rshift}


def _exponent(x: Array, type: str) -> Array:
    """The biased field."""
    lowest = FORMATS[type].lowest_exponent
    return np.where(np.isfinite(x), np.maximum(np.frexp(x)[1] - lowest, 0) * (x != 0), 3 - 2 * lowest)


def _scale_for_division(type: str, x: Array, denominator: Array, numerator: Array) -> tuple[Array, Array]:
    """Moves the operands of a division away from the ends of the range. The flag says that the quotient moves too."""
    format, (far, by) = FORMATS[type], (96, 64) if type == "f32" else (768, 128)
    tiny, is_top, is_bottom = format.smallest_normal, x == numerator, x == denominator
    huge, small_quotient = np.abs(1 / denominator) < tiny, np.abs(numerator / denominator) < tiny
    cases = [
        (_exponent(numerator, type) - _exponent(denominator, type) >= far, by * is_bottom, True),
        (np.abs(denominator) < tiny, by, False),
        (huge & small_quotient, -by * is_bottom, True),
        (huge, -by, False),
        (small_quotient, by * is_top, True),
        (_exponent(numerator, type) <= format.fraction_bits + 1, by, False),
    ]
    conditions, shifts, flags = zip(*cases, strict=True)
    scaled = np.ldexp(x, np.select(conditions, shifts, 0))
    return np.where((numerator == 0) | (denominator == 0), np.nan, scaled), np.select(conditions, flags, False)


def _unscale_quotient(type: str, mode: str, a: Array, b: Array, c: Array, flag: Array) -> Array:
    by = (64 if type == "f32" else 128) * np.where(np.abs(c) >= 1, 1, -1)
    return floats.multiply_add(a, b, c, type, mode, by * flag)


def _fix_quotient(type: str, quotient: Array, denominator: Array, numerator: Array) -> Array:
    exact, format = numerator / denominator, FORMATS[type]
    is_special = ~np.isfinite(denominator * 0 + numerator * 0) | (denominator == 0) | (numerator == 0)
    vanishes = (
        _exponent(numerator, type) - _exponent(denominator, type) < format.lowest_exponent - format.fraction_bits - 1
    )
    size = np.where(vanishes, 0, np.where(np.isfinite(quotient), quotient, np.inf))
    return np.where(is_special, exact, np.copysign(size, exact))


def _on_floats(name: str, type: str) -> Operation | None:
    def fused(mode: str, a: Array, b: Array, c: Array) -> Array:
        return floats.multiply_add(a, b, c, type, mode)

    def add(mode: str, a: Array, b: Array) -> Array:
        return a + b if mode == "rn" else fused(mode, a, np.ones(32), b)

    def estimate(function: Function) -> tuple[int, Function]:
        """In f32 these flush, whatever the mode."""
        return 1, (lambda a: floats.flushed(function(floats.flushed(a, type)), type)) if type == "f32" else function

    rounding: dict[str, tuple[int, Function]] = {
        "add": (2, add),
        "sub": (2, lambda mode, a, b: add(mode, a, -b)),
        "subrev": (2, lambda mode, a, b: add(mode, b, -a)),
        "mul": (2, lambda mode, a, b: a * b if mode == "rn" else fused(mode, a, b, np.copysign(0, a * b))),
    }
    rounding |= dict.fromkeys(("fma", "fmac", "fmaak", "fmamk"), (3, fused))
    plain: dict[str, tuple[int, Function]] = {
        "rndne": (1, np.rint),
        "trunc": (1, np.trunc),
        "floor": (1, np.floor),
        "ceil": (1, np.ceil),
        **dict.fromkeys(("rcp", "rcp_iflag"), estimate(lambda a: 1 / a)),
        "rsq": estimate(lambda a: 1 / np.sqrt(a)),
        "sqrt": estimate(np.sqrt),
        "exp": estimate(np.exp2),
        "log": estimate(np.log2),
        "sin": (1, lambda a: np.sin(2 * np.pi * np.fmod(a, 1))),
        "cos": (1, lambda a: np.cos(2 * np.pi * np.fmod(a, 1))),
        "fract": (1, lambda a: np.minimum(a - np.floor(a), 1 - 2.0 ** -(FORMATS[type].fraction_bits + 1))),
        "frexp_mant": (1, lambda a: np.frexp(a)[0]),
        "div_fixup": (3, partial(_fix_quotient, type)),
        **_choices(floats.minimum, floats.maximum),
    }
    if name in rounding or name in plain:
        count, function = (rounding | plain)[name]
        return Operation((type,), (type,) * count, function, "result" if name == "fmac" else None, name in rounding)
    exponent = "i16" if type == "f16" else "i32"
    return {
        "ldexp": _typed(
            f"{type} = {type} {exponent}",
            lambda a, b: np.ldexp(a, b.clip(-4000, 4000) if type == "f64" else b.clip(-400, 400)),
        ),
        f"frexp_exp_{exponent}": _typed(f"{exponent} = {type}", lambda a: np.frexp(a)[1] * np.isfinite(a)),
        "div_scale": _typed(f"{type} mask = {type} {type} {type}", partial(_scale_for_division, type)),
        "div_fmas": _typed(f"{type} = {type} {type} {type} mask", partial(_unscale_quotient, type), "vcc_lo", True),
    }.get(name)


def _dot_of_halves(type: str) -> Function:
    def dot(a: Array, b: Array, c: Array) -> Array:
        x, y = (floats.decode(word.view(np.uint16), type).reshape(32, 2) for word in (a, b))
        return floats.flushed(x[:, 0] * y[:, 0] + x[:, 1] * y[:, 1] + floats.flushed(c, "f32"), "f32")

    return dot


_IRREGULAR = {
    "cndmask_b32": _typed("b32 = b32 b32 mask", lambda a, b, c: np.where(c, b, a)),
    "cndmask_b16": _typed("b16 = b16 b16 mask", lambda a, b, c: np.where(c, b, a)),
    **{
        f"{name}_co{ci}_u32": _typed(f"u32 mask = u32 u32{mask}", function)
        for name, function in (
            ("add", _with_carry(1)),
            ("sub", _with_carry(-1)),
            ("subrev", _reversed(_with_carry(-1))),
        )
        for ci, mask in (("", ""), ("_ci", " mask"))
    },
    **{
        name.replace("?", s): _typed(signature.replace("?", s), function)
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
    "bcnt_u32_b32": _typed("u32 = b32 u32", lambda a, b: np.bitwise_count(a) + b),
    "mbcnt_lo_u32_b32": _typed("u32 = b32 u32", lambda a, b: np.bitwise_count(a & (1 << LANES) - 1) + b),
    "mbcnt_hi_u32_b32": _typed("u32 = b32 u32", lambda a, b: b.copy()),
    "clz_i32_u32": _typed("u32 = u32", _count(lambda a: 32 - a.bit_length() if a else -1)),
    "ctz_i32_b32": _typed("u32 = u32", _count(lambda a: (a & -a).bit_length() - 1)),
    "cls_i32": _typed("u32 = i32", _count(lambda a: 32 - max(a, ~a).bit_length() if max(a, ~a) else -1)),
    "pack_b32_f16": _typed("b32 = h16 h16", lambda a, b: b.astype(np.uint32) << 16 | a),
    "cvt_pk_rtz_f16_f32": _typed(
        "b32 = f32 f32", lambda *x: floats.encode(np.stack(x, 1), "f16", "rz").view("u4")[:, 0]
    ),
    **{f"cvt_f32_ubyte{i}": _typed("f32 = u32", partial(lambda i, a: (a >> 8 * i & 255) + 0.0, i)) for i in range(4)},
    "dot2_f32_f16": _typed("f32 = b32 b32 f32", _dot_of_halves("f16")),
    "dot2acc_f32_f16": _typed("f32 = b32 b32 f32", _dot_of_halves("f16"), "result"),
}
_TESTS: dict[str, Function] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_TESTS |= {"lg": lambda a, b: (a < b) | (a > b), "o": lambda a, b: (a == a) & (b == b)}


def _is_in_class(type: str, bits: Array, classes: Array) -> Array:
    x, format = floats.decode(bits, type), FORMATS[type]
    rank = (x != 0) * 1 + (np.abs(x) >= format.smallest_normal) + np.isinf(x)
    number = np.where(
        np.isnan(x), (bits >> format.fraction_bits - 1 & 1).astype(int), np.where(np.signbit(x), 5 - rank, 6 + rank)
    )
    return classes >> number & 1 != 0


def _comparison(test: str, type: str) -> Operation | None:
    if test == "class":
        return _typed(f"mask = h{type[1:]} u{min(32, int(type[1:]))}", partial(_is_in_class, type))
    opposite = _TESTS.get("o" if test == "u" else test.removeprefix("n"))
    function = _TESTS.get(test) or (opposite and (lambda a, b: ~opposite(a, b)))
    return _typed(f"mask = {type} {type}", function) if function else None


def _conversion(target: str, source: str) -> Operation:
    if target[0] == "f" or source[0] != "f":
        return _typed(f"{target} = {source}", lambda a: a.astype(np.float64 if target[0] == "f" else np.int64))
    limits = np.iinfo(f"{target[0]}{int(target[1:]) // 8}")
    return _typed(f"{target} = {source}", lambda a: np.nan_to_num(a).clip(limits.min, limits.max).astype(np.int64))


@cache
def operation_named(name: str) -> Operation | None:
    """`name` is without its `v_` and its encoding. A source of type h16, h32 or h64 is a float that comes as bits."""
    if name in _IRREGULAR:
        return _IRREGULAR[name]
    if found := re.fullmatch(r"cvt_([fiu](?:16|32|64))_([fiu](?:16|32|64))", name):
        return _conversion(found[1], found[2])
    found = re.fullmatch(r"(\w+?)(?:_nc)?_([fiub](?:16|32|64))", name)
    if not found:
        return None
    stem, type = found.groups()
    if stem.startswith(("cmp_", "cmpx_")):
        return _comparison(stem.partition("_")[2], type)
    if type[0] == "f":
        return _on_floats(stem, type)
    if stem in _SHIFTS:
        return _typed(f"{type} = u{min(32, int(type[1:]))} {type}", _shift(_SHIFTS[stem]))
    count, function = _ON_INTEGERS.get(stem, (0, None))
    return Operation((type,), (type,) * count, function) if function else None
