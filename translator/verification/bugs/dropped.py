"""A load that races does no harm if its value is dropped, as that of a pipeline's last prefetch is.

The store that it races with may come long after it, so this takes a second run, in which the loads are known ahead.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from translator.analysis.taint import Taint, through_anything
from translator.execute.grid import WarpId
from translator.execute.lanes import FULL_MASK
from translator.execute.memory import Private
from translator.execute.observer import Access, Handover
from translator.ptx.program import Instruction
from translator.verification.bugs.following import Follower, Sink
from translator.verification.bugs.races import takes_time
from translator.verification.bugs.reports import Party
from translator.verification.bugs.roles import is_strong
from translator.verification.bugs.shadows import Origin


class AllMatter(Exception):
    """Every load's value has been used, so the rest of the run has nothing to add."""


class RacingLoads(Follower):
    """The values of the loads that race are in doubt."""

    def __init__(self, loads: Collection[Instruction], lanes_by_tick: Mapping[int, int], taint: Taint) -> None:
        super().__init__(
            taint.reached_from([register for load in loads for register in load.writes()], through_anything)
        )
        self._loads, self._lanes_by_tick = loads, lanes_by_tick
        self._timed: set[Instruction] = set()
        #: The same as the first run's, if the two take the same ways.
        self.ticks = 0
        self.met: set[Instruction] = set()
        #: The loads whose values have come to matter.
        self.used: set[Instruction] = set()

    def watches(self, instruction: Instruction) -> bool:
        if takes_time(instruction):
            self._timed.add(instruction)
        return super().watches(instruction) or instruction in self._timed

    def issued(self, warp: WarpId, instruction: Instruction, mask: int, sources: Callable[[], list[Any]]) -> None:
        self.ticks += instruction in self._timed
        super().issued(warp, instruction, mask, sources)

    def accessed(self, warp: WarpId, instruction: Instruction, access: Access) -> None:
        super().accessed(warp, instruction, access)
        if instruction in self._loads and (mask := self._lanes_by_tick.get(self.ticks)):
            self.met.add(instruction)
            origin = Origin(Party(instruction, warp, None), access.region.name, loads=frozenset([instruction]))
            # The lane that gives a matrix's address is not the one that gets its data.
            self.doubt_results(warp, instruction, FULL_MASK if instruction.facts.is_aligned else mask, origin)

    def handed_over(self, warp: WarpId, call: Instruction, handover: Handover) -> None:
        super().handed_over(warp, call, handover)
        if handover.callee is None:
            # A `printf` may take anything from local memory.
            for shadow in (shadow for region, shadow in self.shadows.items() if isinstance(region, Private)):
                for origin in shadow.all_origins():
                    self.reached(origin, Party(call, warp, None), Sink.STORE)

    def reached(self, origin: Origin, user: Party, sink: Sink) -> None:
        # A volatile load that only steers is a flag, whatever the shape of its loop.
        self.used.update(load for load in origin.loads if not (sink is Sink.BRANCH and is_strong(load)))
        if len(self.used) == len(self._loads):
            raise AllMatter
