"""Arrays that a launch file describes in place of giving them."""

import math
from typing import Any

import numpy as np

from translator.errors import LaunchError
from translator.execute import floats
from translator.execute.lanes import Array

_DTYPES = {f"{name}{8 * size}": f"{kind}{size}" for name, kind in ("uu", "si") for size in (1, 2, 4, 8)}
_DTYPES |= {"f16": "f2", "bf16": "u2", "f32": "f4", "f64": "f8"}
_MOST_AXES = 32
#: Floats are drawn as f64, so many at a time.
_PIECE = 2**18


def generate_arrays(described: dict[str, Any], most_bytes: int) -> dict[str, Array]:
    total = 0
    for name, entry in described.items():
        if (total := total + _size_of(name, entry)) > most_bytes:
            raise LaunchError(f"arrays.{name}: the arrays are larger than the limit of {most_bytes // 2**30} GiB")
    arrays = {}
    for name, entry in described.items():
        try:
            arrays[name] = _filled(entry["dtype"], entry["shape"], entry.get("random"), entry.get("seed", 0))
        except (TypeError, ValueError, OverflowError) as error:
            raise LaunchError(f"arrays.{name}: its shape, range or seed is wrong: {error}") from None
    return arrays


def _size_of(name: str, entry: object) -> int:
    """In bytes."""
    match entry:
        case {"dtype": str(type), "shape": [*shape], **rest} if type in _DTYPES and set(rest) <= {"random", "seed"}:
            if len(shape) > _MOST_AXES or not all(isinstance(size, int) and size >= 0 for size in shape):
                raise LaunchError(f"arrays.{name}: its shape must be up to {_MOST_AXES} whole numbers, none negative")
            return int(math.prod(shape)) * np.dtype(_DTYPES[type]).itemsize
    what = f"a dtype ({', '.join(_DTYPES)}) and a shape, and perhaps random and seed"
    raise LaunchError(f"arrays.{name} must have {what}")


def _filled(type: str, shape: list[int], bounds: Any, seed: Any) -> Array:
    array = np.zeros(shape, _DTYPES[type])
    if bounds is None:
        return array
    low, high = bounds
    # NumPy promises that this generator's numbers never change, so a saved launch stays the same.
    random = np.random.RandomState(seed)
    if type[0] in "us":
        return random.randint(low, high, shape, array.dtype)
    for start in range(0, array.size, _PIECE):
        piece = array.reshape(-1)[start : start + _PIECE]
        values = random.uniform(low, high, len(piece))
        piece[:] = floats.encode(values, "bf16") if type == "bf16" else values
    return array
