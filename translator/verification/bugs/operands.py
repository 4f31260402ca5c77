"""Finds a register that is written while a wgmma may still read it as its A."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from translator.execute.grid import WarpId
from translator.execute.observer import Observer
from translator.ptx.facts import Trait
from translator.ptx.matrices import is_wgmma
from translator.ptx.program import Instruction, Register, registers_in
from translator.verification.bugs.reports import Party


class OperandFinder(Observer[Instruction]):
    def __init__(self, code: Iterable[Instruction]) -> None:
        self._operands = {register for instruction in code for register in _registers_of_a(instruction)}
        #: For each warp: its commits so far, and the registers in use, each with its wgmma and that one's group.
        self._commits = defaultdict[WarpId, int](int)
        self._in_use = defaultdict[WarpId, dict[Register, tuple[Instruction, int]]](dict)
        #: The wgmma, the writer and the register: the first for each wgmma.
        self.overwritten: dict[Instruction, tuple[Party, Party, Register]] = {}

    def watches(self, instruction: Instruction) -> bool:
        if instruction.has(Trait.OF_WARPGROUP):
            return bool(self._operands)
        # Compilers rotate registers with copies at the end of a loop, and ptxas takes those out again.
        return Trait.COPIES not in instruction.facts.traits and not self._operands.isdisjoint(instruction.writes())

    def issued(self, warp: WarpId, instruction: Instruction, mask: int, sources: Callable[[], list[Any]]) -> None:
        op, in_use = instruction.opcode, self._in_use[warp]
        if not mask:
            return
        if not op.has(Trait.OF_WARPGROUP):
            for register in in_use.keys() & instruction.writes():
                wgmma = in_use[register][0]
                found = Party(wgmma, warp, None), Party(instruction, warp, None), register
                self.overwritten.setdefault(wgmma, found)
        elif "commit_group" in op:
            self._commits[warp] += 1
        elif "wait_group" in op:
            oldest = self._commits[warp] - int(sources()[0][0])
            self._in_use[warp] = {register: use for register, use in in_use.items() if use[1] >= oldest}
        else:
            in_use |= dict.fromkeys(_registers_of_a(instruction), (instruction, self._commits[warp]))


def _registers_of_a(instruction: Instruction) -> list[Register]:
    if instruction.gap or not is_wgmma(instruction.opcode) or not isinstance(instruction.sources[0], tuple):
        return []
    return registers_in(instruction.sources[0])
