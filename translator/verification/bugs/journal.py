"""Every access of one kind to a region, for when the last two of a place are not enough."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from translator.execute.lanes import LANES, Array

_ABSENT = -1
_ROW = np.dtype([("stamp", np.int64), ("start", np.int32), ("end", np.int64), ("size", np.int32), ("shape", np.int32)])


class Entry(NamedTuple):
    """One warp's access. The stamp of each offset is this one plus its thread."""

    layer: int
    offsets: Array
    size: int
    threads: Array
    stamp: int
    block_start: int
    #: Each offset is a different lane's.
    is_by_lane: bool


class Journal:
    """An access takes one short row, since its shape, the lanes' distances from the lowest offset, mostly recurs."""

    def __init__(self) -> None:
        self._rows: Array = np.zeros(0, _ROW)
        self._count = 0
        self._shapes: Array = np.zeros((0, 32), np.int32)
        self._numbers: dict[bytes, int] = {}

    def extend(self, entries: Sequence[Entry]) -> None:
        offsets = np.full((len(entries), 32), _ABSENT, np.int32)
        for own, entry in zip(offsets, entries, strict=True):
            own[entry.threads % 32] = entry.offsets
        rows = np.zeros(len(entries), _ROW)
        rows["stamp"] = [entry.stamp + entry.threads.item(0) // 32 * 32 for entry in entries]
        rows["size"] = [entry.size for entry in entries]
        rows["start"] = offsets.view(np.uint32).min(1)
        rows["end"] = offsets.max(1).astype(np.int64) + rows["size"]
        shapes = np.where(offsets == _ABSENT, _ABSENT, offsets - rows["start"][:, None])
        known = len(self._numbers)
        rows["shape"] = [self._numbers.setdefault(shape.tobytes(), len(self._numbers)) for shape in shapes]
        if len(self._numbers) > known:
            self._shapes = _with_room(self._shapes, len(self._numbers))
            self._shapes[rows["shape"]] = shapes
        self._rows = _with_room(self._rows, self._count + len(rows))
        self._rows[self._count : self._count + len(rows)] = rows
        self._count += len(rows)

    def overlapping(self, offsets: Array, size: int, since: int) -> tuple[Array, Array]:
        """The accesses from the time `since` on that overlap these: an index into `offsets`, and a stamp, for each."""
        rows = self._rows[bisect_left(self._rows["stamp"], since, hi=self._count) : self._count]
        order = np.argsort(offsets)
        wanted = offsets[order]
        rows = rows[(rows["start"] < wanted[-1] + size) & (rows["end"] > wanted[0])]
        shapes = self._shapes[rows["shape"]]
        starts = shapes + rows["start"][:, None].astype(np.int64)
        first = np.searchsorted(wanted, starts - size, "right")
        last = np.searchsorted(wanted, starts + rows["size"][:, None]) - 1
        overlaps = (shapes != _ABSENT) & (first <= last)
        stamps = (rows["stamp"][:, None] + LANES)[overlaps]
        # Where several of `offsets` overlap one access, at most one of the first and the last is its own thread's.
        return order[np.concatenate([first[overlaps], last[overlaps]])], np.concatenate([stamps, stamps])


def _with_room(array: Array, length: int) -> Array:
    if length <= len(array):
        return array
    return np.concatenate([array, np.zeros((max(length, 2 * len(array)) - len(array), *array.shape[1:]), array.dtype)])
