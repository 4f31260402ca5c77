"""Stops a run that reads the accumulator of a `wgmma` before its wait."""

from collections import defaultdict
from collections.abc import Iterable

from translator.execute.lanes import Array
from translator.execute.memory import EarlyRead
from translator.execute.reference.state import Group, Step
from translator.graphs import reachable
from translator.ptx.facts import Trait
from translator.ptx.matrices import is_wgmma
from translator.ptx.program import Instruction, Register, registers_in


def _is_copy(instruction: Instruction) -> bool:
    """Compilers put these between a wgmma and its wait, and ptxas takes them out again."""
    return instruction.has(Trait.COPIES) or instruction.has(Trait.PERMUTES_BYTES)


def possible_accumulators(code: Iterable[Instruction]) -> set[Register]:
    written, copies = [], defaultdict[Register, list[Register]](list)
    for instruction in code:
        if is_wgmma(instruction.opcode):
            written += instruction.writes()
        elif _is_copy(instruction):
            for register in instruction.reads():
                copies[register] += instruction.writes()
    return reachable(written, copies.__getitem__)


def minding_waits(instruction: Instruction, step: Step, accumulators: set[Register]) -> Step:
    """A wgmma may add to what is in flight, and a copy of it is in flight too. Any other read is a fault."""
    reads = registers_in(instruction.sources[:2]) if is_wgmma(instruction.opcode) else instruction.reads()
    reads = [register for register in reads if register in accumulators]
    writes = [register for register in instruction.writes() if register in accumulators]

    def checked(group: Group, lanes: Array) -> object:
        in_flight = group.threads.accumulators.in_flight
        early = [(register, in_flight[register]) for register in reads if register in in_flight]
        for register in writes:
            in_flight.pop(register, None)
        for register, state in early:
            if not _is_copy(instruction):
                what = f"{register.name} is read before its wait"
                raise EarlyRead(f"{what}: the wgmma of line {state[1]} writes it", state[1])
            in_flight.update(dict.fromkeys(writes, state))
        return step(group, lanes)

    return checked if reads or writes else step
