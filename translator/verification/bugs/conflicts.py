"""Who has accessed what, and which of those accesses nothing orders before a new one."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from translator.execute.lanes import Array, lanes_of
from translator.execute.memory import Region
from translator.execute.observer import Access
from translator.ptx.program import Instruction
from translator.verification.bugs.clocks import THREAD_MASK, TICK, TWIN, Aside, Clocks, Knowledge, threads_of
from translator.verification.bugs.histories import History
from translator.verification.bugs.journal import Entry
from translator.verification.bugs.roles import Role, Roles, is_atomic

#: Atomics do not end the life of the loads that they race with, so each would find them all again.
_MOST_SEARCHES_BY_ATOMICS = 4096


class Kind(NamedTuple):
    """Accesses of one kind race with the same others."""

    is_store: bool
    role: Role
    #: Of a strong one: its scope has other blocks.
    spans_blocks: bool = True
    #: It is a copy's that an mbarrier tells of, so barriers say nothing about it.
    by_agent: bool = False

    @property
    def is_weak_store(self) -> bool:
        return self.is_store and not self.role.is_strong

    def may_meet(self, other: "Kind") -> bool:
        """Whether the two may come in any order, if each is in the other's scope."""
        if self.role.is_strong == other.role.is_strong:
            return self.role.is_strong
        strong, weak = (self, other) if self.role.is_strong else (other, self)
        return weak.is_store and weak.role is Role.UNCACHED and not strong.is_store


PLAIN_LOAD, PLAIN_STORE = Kind(False, Role.PLAIN), Kind(True, Role.PLAIN)


class Event(NamedTuple):
    warp: int
    instruction: Instruction
    access: Access
    kind: Kind


class Conflicts(NamedTuple):
    """Earlier accesses of one `kind`, each with its stamp, and the index of the new access's offset that it meets."""

    kind: Kind
    rows: Array
    stamps: Array
    #: What the lanes of the new access know.
    known: Knowledge

    def where(self, chosen: Array) -> "Conflicts":
        return self._replace(rows=self.rows[chosen], stamps=self.stamps[chosen])


class Past:
    """The accesses so far: to global memory in the whole launch, and to shared memory in this block."""

    def __init__(self, clocks: Clocks, roles: Roles) -> None:
        self._clocks, self._roles = clocks, roles
        self._histories = defaultdict[Region, dict[Kind, History]](dict)
        self._searches_left = _MOST_SEARCHES_BY_ATOMICS
        #: Whether `conflicts` has given every racing load, and not only some of each place.
        self.gave_all_loads = True

    def start_block(self) -> None:
        for region in [region for region in self._histories if not region.address]:
            del self._histories[region]

    def record(self, event: Event, agent: int | None = None, has_twin: bool = False) -> None:
        (warp, instruction, access, kind), clocks = event, self._clocks
        histories = self._histories[access.region]
        # Of weak stores the last is enough, since it is ordered after the others.
        by_warp = not (kind.is_weak_store or access.region.address)
        if kind not in histories:
            histories[kind] = History(access.region.size, len(clocks.warps) if by_warp else 1, not kind.is_weak_store)
        threads = threads_of(warp, access) if agent is None else np.full(len(access.offsets), agent)
        stamp = clocks.stamp(instruction) + (TWIN if has_twin else 0)
        is_by_lane = agent is None and len(threads) == access.mask.bit_count()
        layer = warp if by_warp else 0
        histories[kind].add(Entry(layer, access.offsets, access.size, threads, stamp, clocks.starts[-1], is_by_lane))

    def conflicts(self, event: Event, with_loads: bool, with_stores: bool) -> Iterator[Conflicts]:
        warp, _, access, kind = event
        is_global = bool(access.region.address)
        for other, history in self._histories[access.region].items():
            if not (with_stores if other.is_store else with_loads and kind.is_store):
                continue
            may_meet = kind.may_meet(other)
            if may_meet and (not is_global or (kind.spans_blocks and other.spans_blocks)):
                continue
            for known, mask in self._clocks.warps[warp].groups.items():
                is_covered = history.latest <= known.floor and not other.by_agent and not (is_global and known.block)
                if is_covered or not mask & access.mask or not (found := self._unordered(event, other, known)):
                    continue
                applies = lanes_of(mask)[threads_of(warp, access)[found.rows] % 32]
                if may_meet:
                    applies &= found.stamps < self._clocks.starts[-1]
                if other.role is not Role.PLAIN:
                    applies &= found.stamps >= self._seen_until(event, known)[found.rows]
                if applies.any():
                    yield found.where(applies)

    def _unordered(self, event: Event, other: Kind, known: Knowledge) -> Conflicts | None:
        access, history = event.access, self._histories[event.access.region][other]
        threads, stamps = threads_of(event.warp, access), history.stamps_at(access.offsets, access.size)
        is_unordered = self._clocks.unordered(stamps, threads[:, None], known)
        has_found = bool(is_unordered.any())
        if not history.keeps_others or other.by_agent:
            needs_all = False
        elif has_found:
            needs_all = not other.is_store and self._may_search(event, other)
        else:
            needs_all = self._may_hide_a_third(access.region, stamps[:, stamps.shape[1] // 2 :], known)
        if not (has_found or needs_all):
            return None
        rows, stamps = np.nonzero(is_unordered)[0], stamps[is_unordered]
        if needs_all:
            since = int(self._last(access, PLAIN_STORE).min())
            if not (access.region.address and known.block):
                since = max(since, known.floor)
            more_rows, more = history.all_at(access.offsets, access.size, since)
            is_unordered = self._clocks.unordered(more, threads[more_rows], known)
            rows, stamps = np.append(rows, more_rows[is_unordered]), np.append(stamps, more[is_unordered])
        return Conflicts(other, rows, stamps, known) if len(rows) else None

    def _may_search(self, event: Event, loads: Kind) -> bool:
        """Whether to look for all the loads that race with this store, so that the value of each can be followed."""
        if event.kind.is_weak_store:
            return True
        if loads.role is Role.GUESS:
            return False
        self._searches_left -= 1
        self.gave_all_loads &= self._searches_left >= 0
        return self._searches_left >= 0

    @staticmethod
    def _may_hide_a_third(region: Region, seconds: Array, known: Knowledge) -> bool:
        """What a history has dropped is no later than its second stamp, and in shared memory of the same warp."""
        if region.address:
            return bool(seconds.max() > (0 if known.block else known.floor))
        return bool((seconds > known.warp_floors[(seconds & THREAD_MASK) // 32]).any())

    def _last(self, access: Access, kind: Kind) -> Array:
        history = self._histories[access.region].get(kind)
        return history.stamps_at(access.offsets, access.size) if history else np.zeros((len(access.offsets), 1), int)

    def _seen_until(self, event: Event, known: Knowledge) -> Array:
        """For each offset. A thread that looks at a flag comes after all that was done to that very place before.

        So does one that takes a ticket there, if the ticket decides that it makes this access.
        """
        threads = threads_of(event.warp, event.access)[:, None]
        until = np.zeros(len(threads), int)
        for kind in self._histories[event.access.region]:
            looks = kind.role in (Role.WAITING, Role.TICKET) or (kind.role.is_strong and not kind.is_store)
            if looks and (kind.spans_blocks or not event.access.region.address):
                stamps = self._last(event.access, kind)
                is_ordered = (stamps != 0) & ~self._clocks.unordered(stamps, threads, known)
                if kind.role is Role.TICKET:
                    is_ordered &= self._clocks.are_of(stamps, self._roles.tickets_for(event.instruction))
                until = np.maximum(until, np.where(is_ordered, stamps | TICK - 1, 0).max(1))
        return until

    def are_twins(self, event: Event, found: Conflicts) -> Array:
        """For each conflict: it is of a store that changes nothing, or of a load that follows its own warp's twin."""
        (warp, instruction, access, _), stamps = event, found.stamps
        if not access.is_store:
            is_own = ((stamps & THREAD_MASK) // 32 == warp) & (stamps >= self._clocks.starts[-1])
            return is_own & (stamps & TWIN != 0)
        if access.data is None or is_atomic(instruction):
            return np.zeros(len(stamps), bool)
        is_same = (access.data == access.replaced).all(1)
        if not found.kind.is_store:
            # It is a twin only if a store that it is not ordered after made that value.
            last = self._last(access, event.kind if event.kind.is_weak_store else PLAIN_STORE)
            is_unordered = self._clocks.unordered(last, threads_of(warp, access)[:, None], found.known)
            is_same &= (is_unordered | (last & TWIN != 0)).any(1)
        return is_same[found.rows]

    def are_heard_of(self, event: Event, found: Conflicts, aside: Aside) -> Array:
        """For each conflict: a fence after the flag or the atomic would order it."""
        if aside not in found.known.asides:
            return np.zeros(len(found.rows), bool)
        known = found.known.joined(found.known.asides[aside])
        return ~self._clocks.unordered(found.stamps, threads_of(event.warp, event.access)[found.rows], known)

    def are_own_loads_too(self, event: Event, found: Conflicts) -> Array:
        """For each load that this store meets: a lane that stores there loaded that place in the same instruction."""
        access = event.access
        history = self._histories[access.region][found.kind]
        rows, stamps = history.all_at(access.offsets, access.size, int(found.stamps.min()))
        is_own = stamps & THREAD_MASK == threads_of(event.warp, access)[rows]
        own = stamps[is_own] // TICK * access.region.size + access.offsets[rows[is_own]]
        return np.isin(found.stamps // TICK * access.region.size + access.offsets[found.rows], own)

    def may_be_stale(self, event: Event, found: Conflicts) -> Array:
        """For each store that this load meets: another block loaded the place before, so a cache may have that."""
        if not event.access.region.address:
            return np.zeros(len(found.rows), bool)
        starts = np.array(self._clocks.starts)
        storers_start = starts[np.searchsorted(starts, found.stamps, "right") - 1]
        loads = self._last(event.access, PLAIN_LOAD)[found.rows]
        return ((loads != 0) & (loads < storers_start[:, None])).any(1) & (found.stamps < starts[-1])
