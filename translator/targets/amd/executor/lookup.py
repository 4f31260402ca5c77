"""Finds a vector instruction's operation by its name. Comparisons and conversions are regular, and are made here."""

import operator
import re
from functools import cache, partial

import numpy as np

from translator.execute import floats
from translator.execute.floats import FORMATS
from translator.execute.lanes import Array
from translator.targets.amd.executor import float_operations, integer_operations
from translator.targets.amd.executor.operation import Function, Operation, typed

_IRREGULAR = integer_operations.IRREGULAR | float_operations.IRREGULAR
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
        return typed(f"mask = h{type[1:]} u{min(32, int(type[1:]))}", partial(_is_in_class, type))
    opposite = _TESTS.get("o" if test == "u" else test.removeprefix("n"))
    function = _TESTS.get(test) or (opposite and (lambda a, b: ~opposite(a, b)))
    return typed(f"mask = {type} {type}", function) if function else None


def _conversion(target: str, source: str) -> Operation:
    if target[0] == "f" or source[0] != "f":
        return typed(f"{target} = {source}", lambda a: a.astype(np.float64 if target[0] == "f" else np.int64))
    limits = np.iinfo(f"{target[0]}{int(target[1:]) // 8}")
    return typed(f"{target} = {source}", lambda a: np.nan_to_num(a).clip(limits.min, limits.max).astype(np.int64))


@cache
def operation_named(name: str) -> Operation | None:
    """`name` is without its `v_` and its encoding. A source of type h16, h32 or h64 is a float that comes as bits."""
    if name in _IRREGULAR:
        return _IRREGULAR[name]
    if found := re.fullmatch(r"cvt_([fiu](?:16|32|64))_([fiu](?:16|32|64))", name):
        return _conversion(found[1], found[2])
    # A legacy instruction of 16 bits computes the same, and differs in what it does with the other half.
    found = re.fullmatch(r"(\w+?)(?:_nc|_legacy(?=_.16))?_([fiub](?:16|32|64))", name)
    if not found:
        return None
    stem, type = found.groups()
    if stem.startswith(("cmp_", "cmpx_")):
        return _comparison(stem.partition("_")[2], type)
    if type[0] == "f":
        return float_operations.on_floats(stem, type)
    return integer_operations.on_integers(stem, type)
