"""The 128 bytes of a tensor map, which PTX leaves to us. docs/hopper.md has the layout."""

import math
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from translator.checking import whole_number
from translator.errors import LaunchError

SIZE, MOST_DIMENSIONS = 128, 5
#: Where the fields lie. From DIMENSIONS on, each dimension has a size, a box size and a stride.
ADDRESS, LAST_DIMENSION, ELEMENT_BYTES, SWIZZLE_MODE, DIMENSIONS = 0, 8, 12, 16, 32
EXTENT, BOX, STRIDE, DIMENSION_BYTES = 0, 4, 8, 16
_LAYOUT = struct.Struct(f"<Q3I12x{'2IQ' * MOST_DIMENSIONS}16x")
#: In bytes, by mode.
SWIZZLES = (0, 32, 64, 128)
_BYTES_OF = {"u8": 1, "s8": 1, "e4m3": 1, "e5m2": 1, "bf16": 2} | {
    f"{kind}{8 * n}": n for n in (2, 4, 8) for kind in "usf"
}
#: The fields of `tensormap.replace`, and where each lies. Those that lie nowhere have only one value here.
REPLACED = {
    "global_address": ADDRESS,
    "rank": LAST_DIMENSION,
    "elemtype": ELEMENT_BYTES,
    "swizzle_mode": SWIZZLE_MODE,
    "global_dim": DIMENSIONS + EXTENT,
    "box_dim": DIMENSIONS + BOX,
    "global_stride": DIMENSIONS + DIMENSION_BYTES + STRIDE,
    **dict.fromkeys(("element_stride", "interleave_layout", "fill_mode"), None),
}
#: For those that take only some values, what we store for each.
CODES = {
    "elemtype": dict(enumerate((1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2))),
    "swizzle_mode": {mode: mode for mode in range(len(SWIZZLES))},
    "element_stride": {1: 1},
    "interleave_layout": {0: 0},
    "fill_mode": {0: 0},
}
_KEYS = ("buffer", "dtype", "dims", "strides", "box", "swizzle")


class TensorMap(NamedTuple):
    """The innermost dimension comes first. Its stride is the size of an element."""

    address: int
    swizzle: int
    dims: tuple[int, ...]
    box: tuple[int, ...]
    strides: tuple[int, ...]


def encode_tensor_map(spec: Mapping[str, Any], address: int) -> bytes:
    """The bytes for a launch file's `tensor_map` object, whose buffer lies at `address`.

    It refuses what `cuTensorMapEncodeTiled` refuses.
    """
    _require(isinstance(spec, Mapping) and set(spec) <= set(_KEYS), f"is an object with the keys {', '.join(_KEYS)}")
    address = whole_number("address", address, least=0)
    dtype, swizzle = spec.get("dtype"), spec.get("swizzle", 0)
    _require(isinstance(dtype, str) and dtype in _BYTES_OF, f"needs a dtype, one of {', '.join(_BYTES_OF)}")
    _require(isinstance(swizzle, int) and swizzle in SWIZZLES, "has a swizzle of 0, 32, 64 or 128")
    dims, box = _numbers(spec, "dims", 1, 2**32), _numbers(spec, "box", 1, 256)
    strides = _numbers(spec, "strides", 0, 2**40 - 1)
    _require(1 <= len(dims) == len(box) <= MOST_DIMENSIONS, "needs one to five dims, and a box of as many")
    _require(len(strides) == len(dims) - 1, "needs a stride for each dimension but the first")
    element = _BYTES_OF[str(dtype)]
    _require(
        not math.gcd(address, box[0] * element, *strides) % 16,
        "needs its address, its strides and the rows of its box to be multiples of 16 bytes",
    )
    _require(not swizzle or box[0] * element <= swizzle, "cannot have rows in its box that are longer than its swizzle")
    # No coordinate reaches the last element of 2^32.
    fields = [
        number
        for size, *others in zip(dims, box, [0, *strides], strict=True)
        for number in (min(size, 2**32 - 1), *others)
    ]
    unused = [0] * 3 * (MOST_DIMENSIONS - len(dims))
    return _LAYOUT.pack(address, len(dims) - 1, element, SWIZZLES.index(swizzle), *fields, *unused)


def decode_tensor_map(data: bytes) -> TensorMap | None:
    """None if the bytes are no tensor map."""
    address, last, element, mode, *fields = _LAYOUT.unpack(data)
    dims, box, strides = (tuple(fields[first::3][: last + 1]) for first in range(3))
    if last >= MOST_DIMENSIONS or element not in (1, 2, 4, 8) or mode >= len(SWIZZLES) or box[0] * element % 16:
        return None
    is_sound = all(1 <= size <= 256 for size in box) and max(strides[1:], default=0) < 2**40 and address < 2**62
    return TensorMap(address, SWIZZLES[mode], dims, box, (element, *strides[1:])) if is_sound else None


def offset_of_field(field: str, dimension: int) -> int | None:
    """The outermost dimension has no stride after it, so what is set for that is dropped."""
    offset, end = REPLACED[field], DIMENSIONS + DIMENSION_BYTES * MOST_DIMENSIONS
    return None if offset is None or (at := offset + DIMENSION_BYTES * dimension) >= end else at


def why_not_replaced(field: str, value: int) -> str:
    return (
        f"our tensor maps have no .{field} of {value}: they are tiled, with whole bytes, strides of one and zero fill"
    )


def _numbers(spec: Mapping[str, Any], key: str, least: int, most: int) -> list[int]:
    values = spec.get(key, [])
    is_valid = isinstance(values, list | tuple) and all(
        type(number) is int and least <= number <= most for number in values
    )
    _require(is_valid, f"has as its {key} a list of whole numbers from {least} to {most}")
    return list(values)


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise LaunchError(f"a tensor map {rule}")
