"""Arrays as they lie in a caller's memory, gathered into the buffers that a kernel would see."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from translator.errors import LaunchError
from translator.execute.lanes import Array


class View(NamedTuple):
    """Where in a buffer an array lies. The offset, to its first element, and the strides are in bytes."""

    buffer: str
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def within(self, buffers: Mapping[str, Array]) -> Array:
        return np.ndarray(self.shape, self.dtype, buffers[self.buffer], self.offset, self.strides)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or hasattr(value, "__dlpack__")


def as_array(value: Any, name: str) -> Array:
    """NumPy's view of the same memory."""
    try:
        array = value if isinstance(value, np.ndarray) else np.from_dlpack(_exportable(value))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(f"{name} must be on the CPU, with a type that NumPy has: {error}") from None
    if array.dtype.hasobject or not array.dtype.isnative:
        raise LaunchError(f"{name} must hold plain numbers in this machine's byte order, and not {array.dtype}")
    return array


def identity_of(array: Array) -> object:
    """Two objects for the same elements are the same array."""
    return (array.ctypes.data, array.dtype, array.shape, array.strides) if array.size else id(array)


def gather(arrays: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, View]]:
    """The buffers, which copy nothing, and a view for each array that is not just the whole of one."""
    buffers: dict[str, Array] = {}
    views: dict[str, View] = {}
    for names, bounds in _overlapping(arrays):
        whole = [name for name in names if arrays[name].flags.c_contiguous and _bounds(arrays[name]) == bounds]
        buffer = (whole or names)[0]
        buffers[buffer] = arrays[buffer] if whole else _span([arrays[name] for name in names], bounds)
        for name in names:
            array = arrays[name]
            if array is not buffers[buffer]:
                views[name] = View(buffer, array.ctypes.data - bounds.start, array.dtype, array.shape, array.strides)
    return {name: buffers[name] for name in arrays if name in buffers}, views


def _exportable(value: Any) -> Any:
    """PyTorch exports no tensor that has a gradient, and NumPy takes bf16 and fp8 only as their bits."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(value, torch.Tensor)):
        return value
    tensor = value.detach()
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float32, torch.float64):
        return tensor.view(torch.uint16 if tensor.element_size() == 2 else torch.uint8)
    return tensor


def _bounds(array: Array) -> range:
    return range(*byte_bounds(array))


def _overlapping(arrays: Mapping[str, Array]) -> Iterator[tuple[list[str], range]]:
    """Groups of names, each in the order given, with the addresses that they span."""
    groups: list[tuple[set[str], range]] = []
    for name, array in sorted(arrays.items(), key=lambda item: _bounds(item[1]).start):
        bounds = _bounds(array)
        if not array.size:
            yield [name], bounds
        elif groups and bounds.start in groups[-1][1]:
            names, known = groups.pop()
            groups.append((names | {name}, range(known.start, max(known.stop, bounds.stop))))
        else:
            groups.append(({name}, bounds))
    for names, bounds in groups:
        yield [name for name in arrays if name in names], bounds


def _span(arrays: list[Array], bounds: range) -> Array:
    """All the memory within the bounds, with what lies between the arrays' elements."""
    lowest = np.atleast_1d(min(arrays, key=lambda array: _bounds(array).start))
    corner = lowest[tuple(slice(-1, None) if stride < 0 else slice(1) for stride in lowest.strides)]
    span = as_strided(corner.reshape(1).view(np.uint8), (len(bounds),), (1,))
    return span if len(bounds) % lowest.itemsize else span.view(lowest.dtype)
