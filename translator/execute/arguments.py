"""A kernel's arguments as a Python program gives them, put in the terms of a launch file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from translator.errors import LaunchError
from translator.execute.lanes import Array

_LETTERS = {"u": "u", "b": "u", "i": "s", "f": "f"}


def describe_arguments(args: Sequence[object] | Mapping[str, object]) -> tuple[list[Any], dict[str, Array]]:
    """The entries of `args` in a launch file, and the arrays that they name."""
    if isinstance(args, str | bytes) or not isinstance(args, Sequence | Mapping):
        raise LaunchError(f"args must be a list or a dict, not a value of type {type(args).__name__}")
    if isinstance(args, Mapping) and not all(isinstance(name, str) for name in args):
        raise LaunchError("the keys of args name its buffers, so they must be strings")
    named = args if isinstance(args, Mapping) else {f"arg{index}": value for index, value in enumerate(args)}
    arrays: dict[str, Array] = {}
    # Whole arguments come first, so that an array which a struct also points to keeps its own name.
    buffers = {
        name: _name_of(argument, name, arrays) for name, argument in named.items() if isinstance(argument, np.ndarray)
    }
    entries = [
        {"buffer": buffers[name]} if name in buffers else _entry(argument, name, arrays)
        for name, argument in named.items()
    ]
    return entries, arrays


def plain(value: object) -> object:
    """NumPy's numbers and arrays as Python's. Whatever else it is, the launch will check it."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def plain_sizes(sizes: object) -> list[object]:
    """Of a grid or a block, which may be one number."""
    given = plain(sizes)
    return list(map(plain, given)) if isinstance(given, list | tuple | range) else [given]


def _entry(value: object, name: str, arrays: dict[str, Array]) -> Any:
    if isinstance(value, Mapping):
        return _with_names(value, name, arrays)
    if not isinstance(value, np.generic) or value.dtype.kind not in _LETTERS:
        given = f"{name} is of type {type(value).__name__}"
        raise LaunchError(f"{given}; give an array, a dict, or a scalar that says its size, such as np.int32(64)")
    if value.dtype == np.float16:
        return {"u16": int(np.asarray(value).view(np.uint16))}
    return {f"{_LETTERS[value.dtype.kind]}{8 * value.itemsize}": value.item()}


def _with_names(value: object, name: str, arrays: dict[str, Array]) -> Any:
    match value:
        case np.ndarray():
            return _name_of(value, name, arrays)
        case np.generic():
            return value.item()
        case Mapping():
            return {str(key): _with_names(item, f"{name}.{key}", arrays) for key, item in value.items()}
        case list() | tuple():
            return [_with_names(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    return value


def _name_of(array: Array, name: str, arrays: dict[str, Array]) -> str:
    """Each buffer is a copy, so what would make a copy differ from the caller's memory is refused."""
    if array.dtype.hasobject or not array.dtype.isnative:
        raise LaunchError(f"{name} must hold plain numbers in this machine's byte order, and not {array.dtype}")
    if not array.flags.c_contiguous:
        raise LaunchError(f"{name} is not contiguous in C's order; np.ascontiguousarray makes it so")
    for known, other in arrays.items():
        if other is array:
            return known
        if np.may_share_memory(array, other):
            raise LaunchError(f"{name} overlaps {known}; give the same array twice, or a copy")
    if name in arrays:
        raise LaunchError(f"two arrays would be named {name}")
    arrays[name] = array
    return name
