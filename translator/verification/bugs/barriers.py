"""Finds threads that meet at different instructions, where an aligned barrier demands that it is one."""

from collections.abc import Callable
from typing import Any

from translator.execute.grid import WarpId
from translator.execute.lanes import lanes_of
from translator.execute.observer import Observer, Synchronisation
from translator.ptx.barriers import is_barrier, is_for_all
from translator.ptx.program import Instruction
from translator.verification.bugs.reports import Party


class BarrierFinder(Observer[Instruction]):
    """A barrier with a count of threads is for warps with different jobs, so there only a warp's lanes must agree."""

    def __init__(self) -> None:
        #: Who came first: of each warp, and of the block to each barrier.
        self._first_lanes: dict[WarpId, Party] = {}
        self._first_warps: dict[tuple[object, int], Party] = {}
        #: The first for each two instructions.
        self.mismatches: dict[frozenset[Instruction], tuple[Party, Party]] = {}

    def watches(self, instruction: Instruction) -> bool:
        return is_barrier(instruction.opcode)

    def issued(self, warp: WarpId, instruction: Instruction, mask: int, sources: Callable[[], list[Any]]) -> None:
        if not (mask and instruction.facts.is_aligned):
            return
        lane = int(lanes_of(mask).argmax())
        party = Party(instruction, warp, lane)
        first = self._first_lanes.setdefault(warp, party)
        if first.instruction is instruction and is_for_all(instruction):
            first = self._first_warps.setdefault((warp.block, int(sources()[0][lane])), party)
        if first.instruction is not instruction:
            self.mismatches.setdefault(frozenset((first.instruction, instruction)), (first, party))

    def synchronised(self, warp: WarpId, instruction: Instruction, how: Synchronisation) -> None:
        if how.kind == "arrive":
            self._first_lanes.pop(warp, None)
        elif how.kind == "pass":
            self._first_warps.pop((warp.block, how.at), None)
