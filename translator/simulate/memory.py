"""Memory for both executors. Every access is checked."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from translator.simulate.lanes import LANES, Array

#: What memory and registers hold before they are written: a NaN as an f32, and as an f16 or a bf16 in either half.
JUNK = 0x7FD77FD7
#: Each region of global memory has 4 GiB to itself, so the upper word of an address says which it is in.
SHARED_WINDOW, LOCAL_WINDOW, _FIRST_WINDOW = 0x10000, 0x20000, 0x7000
_START = 0x1000_0000
_PADDING = 16


class Fault(Exception):
    """The kernel did what no kernel may, or does not end."""


class UnsupportedError(Exception):
    """The executor does not know an instruction, and cannot tell what happens next."""


@cache
def _steps(count: int) -> Array:
    return np.arange(count)


class Region:
    def __init__(self, name: str, size: int, contents: bytes | None = None, writable: bool = True) -> None:
        """Past `contents` it holds zeros. With none, it holds junk."""
        self.name, self.size, self.writable = name, size, writable
        self.words = np.full(size // 4 + _PADDING, JUNK, np.uint32) if contents is None else _zeros(size)
        self.bytes = self.words.view(np.uint8)
        self.bytes[: len(contents or b"")] = np.frombuffer(contents or b"", np.uint8)
        self.address = 0
        #: How far a load may reach. Compilers widen aligned loads, so for their code this is past the end.
        self.readable = size

    def load(self, offsets: Array, size: int) -> Array:
        """A row of bytes for each offset."""
        self.check(offsets, size, False)
        return self._read(offsets, size)

    def store(self, offsets: Array, rows: Array) -> None:
        rows = np.ascontiguousarray(rows).view(np.uint8).reshape(len(offsets), -1)
        self.check(offsets, rows.shape[1], True)
        self._write(offsets, rows)

    def check(self, offsets: Array, size: int, is_store: bool) -> None:
        limit = (self.size if is_store else self.readable) - size
        if is_store and not self.writable:
            raise Fault(f"a store to {self.name}, which is read-only")
        if int(offsets.view(np.uint64).max()) > limit:
            bad = offsets[(offsets < 0) | (offsets > limit)][0]
            what = f"a {'store' if is_store else 'load'} of {size} bytes"
            raise Fault(f"{what} is out of bounds: at byte {bad} of {self.name}, which has {self.size}")

    def _read(self, offsets: Array, size: int) -> Array:
        if (size | int(np.bitwise_or.reduce(offsets))) & 3:
            return self.bytes[offsets[:, None] + _steps(size)]
        return self.words[(offsets >> 2)[:, None] + _steps(size >> 2)].view(np.uint8)

    def _write(self, offsets: Array, rows: Array) -> None:
        size = rows.shape[1]
        if (size | int(np.bitwise_or.reduce(offsets))) & 3:
            self.bytes[offsets[:, None] + _steps(size)] = rows
        else:
            self.words[(offsets >> 2)[:, None] + _steps(size >> 2)] = rows.view(np.uint32)

    def for_lanes(self, lanes: Array) -> "Region":
        """The same memory for all lanes; private memory overrides this."""
        return self


def _zeros(size: int) -> Array:
    return np.zeros(size // 4 + _PADDING, np.uint32)


class Private(Region):
    """`size` bytes for each lane of a warp."""

    def __init__(self, name: str, size: int) -> None:
        self._stride = size + -size % _PADDING + _PADDING
        super().__init__(name, 32 * self._stride)
        self.size = self.readable = size
        self._starts = LANES * self._stride

    def for_lanes(self, lanes: Array) -> Region:
        self._starts = (LANES * self._stride)[lanes]
        return self

    def _read(self, offsets: Array, size: int) -> Array:
        return super()._read(offsets + self._starts, size)

    def _write(self, offsets: Array, rows: Array) -> None:
        super()._write(offsets + self._starts, rows)


def atomic_turns(addresses: Array, lanes: Array) -> Iterator[Array]:
    """Splits lanes into sets with no address twice. Of the lanes at one address the lowest goes first."""
    while lanes.any():
        turn = np.isin(LANES, LANES[lanes][np.unique(addresses[lanes], return_index=True)[1]])
        yield turn
        lanes = lanes & ~turn


class GlobalMemory:
    def __init__(self) -> None:
        self._windows: dict[int, Region] = {}

    def add(self, region: Region) -> Region:
        if region.size > 2**31:
            raise UnsupportedError(f"{region.name} is larger than the limit of 2 GiB")
        window = _FIRST_WINDOW + 2 * len(self._windows)
        self._windows[window], region.address = region, window << 32 | _START
        return region

    def locate(
        self, addresses: Array, lanes: Array, shared: Region | None = None, local: Region | None = None
    ) -> Iterator[tuple[Region, Array, Array]]:
        """Sorts the addresses of some lanes by region: the region, its lanes, and their offsets.

        With `shared` and `local` the addresses are generic.
        """
        windows = addresses >> 32
        while lanes.any():
            window = int(windows[lanes.argmax()])
            here = lanes & (windows == window)
            region = (
                shared if window == SHARED_WINDOW else local if window == LOCAL_WINDOW else self._windows.get(window)
            )
            if region is None:
                raise Fault(f"an access is out of bounds: nothing lies at {int(addresses[here][0]) % 2**64:#x}")
            yield region.for_lanes(here), here, addresses[here] - (region.address or window << 32)
            lanes = lanes ^ here
