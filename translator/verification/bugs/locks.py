"""Finds a lock that is taken with a load and a store, between which another thread can take it too."""

from translator.execute.grid import Index, WarpId
from translator.execute.lanes import LANES, lanes_of
from translator.execute.memory import Private, Region
from translator.execute.observer import Access, Observer
from translator.ptx.program import Instruction
from translator.verification.bugs.races import Cause, Race
from translator.verification.bugs.reports import Party
from translator.verification.bugs.roles import Roles


class LockFinder(Observer[Instruction]):
    """Threads that queue up each wait for a value of their own. So it is a bug only if two take the same value."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        #: By a lock's place and the value that says it is free, who took it first. Shared memory is one block's.
        self._takers: dict[tuple[Region, Index | None, int, bytes], Party] = {}
        #: The first for each store.
        self.races: dict[Instruction, Race] = {}

    def watches(self, instruction: Instruction) -> bool:
        return self._roles.takes_a_lock(instruction)

    def accessed(self, warp: WarpId, instruction: Instruction, access: Access) -> None:
        region = access.region
        if isinstance(region, Private):
            return
        block = None if region.address else warp.block
        lanes = LANES[lanes_of(access.mask)].tolist()
        for lane, offset, old, new in zip(lanes, access.offsets.tolist(), access.replaced, access.data, strict=True):
            if (old == new).all():
                continue
            taker = Party(instruction, warp, lane)
            first = self._takers.setdefault((region, block, offset, old.tobytes()), taker)
            if first.warp != warp:
                self.races.setdefault(instruction, Race(first, taker, (True, True), region.name, offset, Cause.LOCK))
