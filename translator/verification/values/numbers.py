"""Bytes as numbers of a type."""

import numpy as np

from translator.checking import check_choice
from translator.execute import floats
from translator.execute.lanes import Array
from translator.options import READABLE_TYPES
from translator.ptx.types import TYPES, Type


def type_named(name: str) -> Type:
    check_choice("the type", name, READABLE_TYPES)
    return TYPES[name]


def numbers_in(rows: Array, type: Type) -> Array:
    """From rows of bytes to rows of as many elements as they hold. Floats of every format become f64."""
    element = type.element
    bits = np.ascontiguousarray(rows).view(f"u{min(8, element.bytes)}")
    if element.name in floats.FORMATS:
        with np.errstate(all="ignore"):
            return floats.decode(floats.nibbles_of(bits) if element.bits == 4 else bits, element.name)
    return bits.view(f"i{element.bytes}") if element.is_signed else bits


def unequal(ours: Array, theirs: Array) -> Array:
    """Of numbers. The sign of a zero counts, and which NaN it is does not."""
    if ours.dtype.kind != "f":
        return ours != theirs
    return ((ours != theirs) | (np.signbit(ours) != np.signbit(theirs))) & ~(np.isnan(ours) & np.isnan(theirs))
