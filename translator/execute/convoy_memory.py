"""The memory of a convoy. It notes who touches what, and so can tell whether the order of the warps has mattered."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from translator.execute.lanes import Array, are_all, of_lanes
from translator.execute.memory import GlobalMemory, Private, Region

#: These bound the memory that a convoy takes: the lanes' accesses that are noted for one region, and private bytes.
_MOST_NOTED, _MOST_PRIVATE_BYTES = 2**21, 2**25
_SEVERAL = -1


class NeedsSingleWarps(Exception):
    """A convoy might not give what its warps give when they run one by one."""


class _Touch(NamedTuple):
    offsets: Array
    warps: Array
    size: int
    #: Of a store, what it wrote and what was there.
    items: Array = None
    replaced: Array = None


class _Part:
    """A region, or a copy of it for each block or each lane. `starts` then says where each lane's begins."""

    def __init__(self, region: Region, contents: Array, starts: Array = None) -> None:
        self.region = region
        self.starts = starts
        self._contents = contents
        self._views = dict[int, Array]()
        self.touches: list[_Touch] = []
        #: How many of them came before the last barrier.
        self.settled = 0
        self._noted = 0
        self.has_stores = False
        self._has_forgotten_loads = False

    def items(self, size: int) -> Array:
        """One of `size` bytes at every offset."""
        if size not in self._views:
            self._views[size] = np.ndarray(len(self._contents) - size + 1, f"V{size}", self._contents, strides=(1,))
        return self._views[size]

    def note(self, touch: _Touch) -> None:
        self.touches.append(touch)
        self._noted += len(touch.offsets)
        self.has_stores |= touch.items is not None
        if self._noted > _MOST_NOTED or self._has_forgotten_loads:
            self.forget_loads()

    def forget_loads(self) -> None:
        """They need not be known for as long as nothing stores."""
        if self.has_stores:
            raise NeedsSingleWarps
        self.forget()
        self._has_forgotten_loads = True

    def forget(self) -> None:
        self.touches = []
        self.settled = 0
        self._noted = 0
        self.has_stores = False
        self._has_forgotten_loads = False

    def require_apart(self, touches: Sequence[_Touch], warps_together: int) -> None:
        """No group of so many warps may touch what another stores. Several may store the same, if none loads it."""
        if not any(touch.items is not None for touch in touches):
            return
        stores = _by_size(touch for touch in touches if touch.items is not None)
        loads = _by_size(touch for touch in touches if touch.items is None)
        unit = int(np.bitwise_or.reduce([np.bitwise_or.reduce(touch.offsets) | touch.size for touch in stores + loads]))
        unit &= -unit
        # The first cell and the last stand for all that lies outside the stores.
        start = min(touch.offsets.min() for touch in stores) - unit
        end = max(touch.offsets.max() + touch.size for touch in stores)
        owners = np.zeros((end - start) // unit + 1, np.int8)

        def cells_of(touch: _Touch) -> tuple[Array, Array]:
            cells = (touch.offsets - start) // unit + np.arange(touch.size // unit)[:, None]
            return cells, touch.warps // warps_together + 1

        written = list(map(cells_of, stores))
        for cells, owner in written:
            owners[cells] = owner
        for cells, owner in written:
            owners[cells[owners[cells] != owner]] = _SEVERAL
        for store, (cells, _) in zip(stores, written, strict=True):
            contested = (owners[cells] == _SEVERAL).any(0)
            if store.items[contested].tobytes() != self.items(store.size)[store.offsets[contested]].tobytes():
                raise NeedsSingleWarps
        for cells, reader in map(cells_of, loads):
            if ((found := owners.take(cells, mode="clip")).astype(bool) & (found != reader)).any():
                raise NeedsSingleWarps


def _by_size(touches: Iterable[_Touch]) -> list[_Touch]:
    alike = defaultdict[int, list[_Touch]](list)
    for touch in touches:
        alike[touch.size].append(touch)

    def joined(arrays: list[Array]) -> Array:
        return None if arrays[0] is None else np.concatenate(arrays)

    return [
        _Touch(
            joined([touch.offsets for touch in own]),
            joined([touch.warps for touch in own]),
            size,
            joined([touch.items for touch in own]),
        )
        for size, own in alike.items()
    ]


class ConvoyMemory:
    """Global, shared and private memory for all of a convoy's warps, with what is needed to undo their stores."""

    def __init__(self, memory: GlobalMemory, shared: Region, private_bytes: int, shape: tuple[int, int, int]) -> None:
        """`shared` is as a block finds it. `shape` has the blocks, the warps of each, and a warp's lanes."""
        blocks, self._warps_of_a_block, lanes = shape
        self._memory, self._private_bytes = memory, private_bytes
        self._warps = np.arange(blocks * self._warps_of_a_block, dtype=np.int8).repeat(lanes)
        starts = np.arange(blocks).repeat(self._warps_of_a_block * lanes) * len(shared.bytes)
        self._shared = _Part(shared, np.tile(shared.bytes, blocks), starts)
        self._global: dict[Region, _Part] = {}
        self._local = Region("private memory", private_bytes)

    def load(self, space: str, addresses: Array, lanes: Array, size: int) -> Array:
        """A row of bytes for each lane. Lanes that are not there get zeros."""
        items = np.zeros(len(lanes), f"V{size}")
        for region, here, offsets in self._locate(space, addresses, lanes):
            part, offsets = self._place(region, here, offsets, region.readable - size)
            if region.writable and region is not self._local:
                part.note(_Touch(offsets, of_lanes(self._warps, here), size))
            if are_all(here):
                items = part.items(size)[offsets]
            else:
                items[here] = part.items(size)[offsets]
        return items.view(np.uint8).reshape(-1, size)

    def note_loads_anywhere(self, region: Region) -> None:
        self._part_for(region).forget_loads()

    def store(self, space: str, addresses: Array, lanes: Array, rows: Array) -> None:
        for region, here, offsets in self._locate(space, addresses, lanes):
            self.store_in(region, here, offsets, of_lanes(rows, here))

    def store_in(self, region: Region, lanes: Array, offsets: Array, rows: Array) -> None:
        """There is an offset and a row for each of `lanes`."""
        size = rows.nbytes // len(offsets)
        part, offsets = self._place(region, lanes, offsets, region.size - size if region.writable else -1)
        items, view = np.frombuffer(rows.tobytes(), f"V{size}"), part.items(size)
        if region is not self._local:
            replaced = None if part is self._shared else view[offsets]
            part.note(_Touch(offsets, of_lanes(self._warps, lanes), size, items, replaced))
        view[offsets] = items

    def check_at_barrier(self) -> None:
        """Within a block, a barrier orders all that came before it."""
        for part in (self._shared, *self._global.values()):
            if part.has_stores:
                part.require_apart(part.touches[part.settled :], 1)
            part.settled = len(part.touches)
        self._shared.forget()

    def check_at_end(self) -> None:
        self.check_at_barrier()
        for part in self._global.values():
            if part.has_stores:
                part.require_apart(part.touches, self._warps_of_a_block)

    def undo(self) -> None:
        for part in self._global.values():
            for touch in reversed(part.touches):
                if touch.replaced is not None:
                    part.items(touch.size)[touch.offsets] = touch.replaced

    @cached_property
    def _private(self) -> _Part:
        if self._private_bytes * len(self._warps) > _MOST_PRIVATE_BYTES:
            raise NeedsSingleWarps
        whole = Private(self._local.name, self._private_bytes, len(self._warps))
        return _Part(self._local, whole.bytes, np.arange(len(self._warps)) * whole.stride)

    def _locate(self, space: str, addresses: Array, lanes: Array) -> Iterable[tuple[Region, Array, Array]]:
        windows = {"shared": self._shared.region, "local": self._local}
        if space not in windows:
            return self._memory.locate(addresses, lanes, *(windows.values() if space == "generic" else ()))
        return [(windows[space], lanes, of_lanes(addresses, lanes))] if are_all(lanes) or lanes.any() else []

    def _place(self, region: Region, lanes: Array, offsets: Array, last: int) -> tuple[_Part, Array]:
        """What is out of bounds is left to a single warp, which can say where."""
        if int(offsets.view(np.uint64).max()) > last:
            raise NeedsSingleWarps
        part = self._part_for(region)
        return part, offsets if part.starts is None else offsets + of_lanes(part.starts, lanes)

    def _part_for(self, region: Region) -> _Part:
        if region is self._shared.region or region is self._local:
            return self._private if region is self._local else self._shared
        if region not in self._global:
            self._global[region] = _Part(region, region.bytes)
        return self._global[region]
