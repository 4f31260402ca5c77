"""Bulk copies and wgmmas reach memory by another path, and follow a thread's stores only after `fence.proxy.async`."""

from collections.abc import Iterator

import numpy as np

from translator.execute.memory import Region
from translator.verification.bugs.clocks import Aside, Clocks, first_of_each_instruction, threads_of
from translator.verification.bugs.conflicts import Event
from translator.verification.bugs.histories import History
from translator.verification.bugs.journal import Entry


class Proxies:
    """The last store to each place, if a thread made it."""

    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._stores: dict[Region, History] = {}
        #: The time of the last one in each region.
        self._latest: dict[Region, int] = {}

    def start_block(self) -> None:
        for region in [region for region in self._stores if not region.address]:
            del self._stores[region], self._latest[region]

    def stored(self, store: Event) -> None:
        access, region = store.access, store.access.region
        if store.kind.by_agent or store.instruction.opcode.is_bulk_copy:
            if region in self._stores:
                nobody = np.zeros(len(access.offsets), int)
                self._stores[region].add(Entry(0, access.offsets, access.size, nobody, 0, 0, False))
            return
        if region not in self._stores:
            self._stores[region] = History(region.size, 1, keeps_others=False)
        stamp, threads = self._clocks.stamp(store.instruction), threads_of(store.warp, access)
        self._stores[region].add(Entry(0, access.offsets, access.size, threads, stamp, 0, False))
        self._latest[region] = stamp

    def unfenced(self, event: Event) -> Iterator[tuple[int, int]]:
        """The stores that it may miss or overtake, one for each instruction: the index of an offset, and the stamp."""
        access, clocks = event.access, self._clocks
        if access.region not in self._stores:
            return
        known = clocks.warps[event.warp].of(access.mask)
        assert known
        is_global = bool(access.region.address)
        fenced = known.asides.get(Aside.GLOBAL_PROXY if is_global else Aside.SHARED_PROXY, clocks.nothing)
        if fenced.block != known.block:
            fenced = clocks.nothing.joined(fenced)
        if self._latest[access.region] <= fenced.floor and not (is_global and known.block):
            return
        stamps = self._stores[access.region].stamps_at(access.offsets, access.size)
        # A thread needs the fence for its own stores too. Those that nothing orders are a race, and are told as that.
        is_missed = clocks.unordered(stamps, -1, fenced)
        if is_missed.any():
            is_missed &= ~clocks.unordered(stamps, threads_of(event.warp, access)[:, None], known)
            rows, stamps = np.nonzero(is_missed)[0], stamps[is_missed]
            for index in first_of_each_instruction(stamps):
                yield int(rows[index]), int(stamps[index])
