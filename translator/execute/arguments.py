"""A kernel's arguments as a Python program gives them, put in the terms of a launch file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from translator.errors import LaunchError
from translator.execute.lanes import Array
from translator.execute.views import View, as_array, gather, identity_of, is_array
from translator.ptx.program import Variable

_LETTERS = {"u": "u", "b": "u", "i": "s", "f": "f"}


@dataclass(frozen=True)
class PlainNumber:
    """An entry that waits for the kernel, whose parameter gives it a type."""

    value: int | float

    def entry_for(self, parameter: Variable, where: str) -> dict[str, int | float]:
        """Plain bits take a whole number as an integer, and any other as a float."""
        kind, bits = parameter.type.kind, 8 * parameter.size
        is_scalar = parameter.size == parameter.type.bytes and parameter.type.count == 1
        is_whole = isinstance(self.value, int)
        if is_scalar and is_whole and kind in ("b", "u", "s") and bits <= 64:
            # Compilers declare a signed parameter as unsigned, so only the number can say which it is.
            return {f"{'s' if self.value < 0 else 'u'}{bits}": int(self.value)}
        if is_scalar and kind in ("b", "f") and bits in (32, 64):
            return {f"f{bits}": self.value}
        what = f".{parameter.type.name}" if is_scalar else f"{parameter.size} bytes"
        advice = "give a scalar that says its type, such as np.float32(2), or a struct"
        raise LaunchError(f"{where} is {self.value}, and {parameter.name} is {what}; {advice}")


class Arguments:
    """The `entries` of a launch file's `args`, the `buffers` that they name, and the caller's `views` of those."""

    def __init__(self, args: Sequence[object] | Mapping[str, object]) -> None:
        if isinstance(args, str | bytes) or not isinstance(args, Sequence | Mapping):
            raise LaunchError(f"args must be a list or a dict, not a value of type {type(args).__name__}")
        if isinstance(args, Mapping) and not all(isinstance(name, str) for name in args):
            raise LaunchError("the keys of args name its buffers, so they must be strings")
        named = args if isinstance(args, Mapping) else {f"arg{index}": value for index, value in enumerate(args)}
        named = {name: {"buffer": value} if is_array(value) else value for name, value in named.items()}
        #: By the `id` of what the caller gave.
        self._names: dict[int, str] = {}
        self.views: dict[str, View]
        self.buffers, self.views = gather(self._name_arrays(named))
        self.entries = [self._entry(value, name) for name, value in named.items()]

    def _name_arrays(self, named: Mapping[str, object]) -> dict[str, Array]:
        # Whole arguments come first, so that an array which a struct also points to keeps its own name.
        found = [(name, array) for name, value in named.items() if (array := _buffer_of(value)) is not None]
        found += [item for name, value in named.items() for item in _arrays_in(value, name)]
        arrays: dict[str, Array] = {}
        known: dict[object, str] = {}
        for name, given in found:
            if id(given) in self._names:
                continue
            array = as_array(given, name)
            if identity_of(array) not in known:
                if name in arrays:
                    raise LaunchError(f"two arrays would be named {name}")
                known[identity_of(array)] = name
                arrays[name] = array
            self._names[id(given)] = known[identity_of(array)]
        return arrays

    def _entry(self, value: object, name: str) -> Any:
        match value:
            case None:
                return {"u64": 0}
            case Mapping():
                return self._with_names(value)
            case np.generic() if value.dtype == np.float16:
                return {"u16": int(np.asarray(value).view(np.uint16))}
            case np.generic() if value.dtype.kind in _LETTERS:
                return {f"{_LETTERS[value.dtype.kind]}{8 * value.itemsize}": value.item()}
            case int() | float():
                return PlainNumber(value)
        raise LaunchError(f"{name} is of type {type(value).__name__}; give an array, a number, None or a dict")

    def _with_names(self, value: object) -> Any:
        match value:
            case {"buffer": array, **rest} if is_array(array) and set(rest) <= {"offset"}:
                return self._pointer(self._names[id(array)], plain(rest.get("offset", 0)))
            case np.generic():
                return value.item()
            case Mapping():
                return {str(key): self._with_names(item) for key, item in value.items()}
            case list() | tuple():
                return list(map(self._with_names, value))
        if not is_array(value):
            return value
        name = self._names[id(value)]
        if name in self.views:
            raise LaunchError(f'{name} is not contiguous or overlaps another array, so it can only be a "buffer"')
        return name

    def _pointer(self, name: str, offset: object) -> dict[str, object]:
        if (view := self.views.get(name)) and type(offset) is int:
            name, offset = view.buffer, view.offset + offset
        return {"buffer": name} if offset == 0 else {"buffer": name, "offset": offset}


def plain(value: object) -> object:
    """NumPy's numbers and arrays as Python's. Whatever else it is, the launch will check it."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def plain_sizes(sizes: object) -> list[object]:
    """Of a grid or a block, which may be one number."""
    given = plain(sizes)
    return list(map(plain, given)) if isinstance(given, list | tuple | range) else [given]


def _buffer_of(entry: object) -> object | None:
    return entry["buffer"] if isinstance(entry, Mapping) and is_array(entry.get("buffer")) else None


def _arrays_in(value: object, name: str) -> Iterator[tuple[str, object]]:
    if is_array(value):
        yield name, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _arrays_in(item, f"{name}.{key}")
