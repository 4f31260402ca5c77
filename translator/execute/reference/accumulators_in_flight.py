"""Stops a run that reads the accumulator of a `wgmma` before its wait."""

from collections.abc import Iterable

from translator.analysis.taint import Holder, Taint
from translator.execute.lanes import Array
from translator.execute.memory import EarlyRead
from translator.execute.reference.state import Group, Step
from translator.ptx.facts import Trait
from translator.ptx.matrices import is_wgmma
from translator.ptx.program import Instruction, registers_in


def _is_copy(instruction: Instruction) -> bool:
    """Compilers put these between a wgmma and its wait, and ptxas takes them out again."""
    return instruction.has(Trait.COPIES) or instruction.has(Trait.PERMUTES_BYTES)


def possible_accumulators(code: Iterable[Instruction]) -> set[Holder]:
    taint = Taint.within(code)
    written = [register for wgmma in taint.code if is_wgmma(wgmma.opcode) for register in wgmma.writes()]
    return taint.reached_from(written, lambda instruction: instruction.reads() if _is_copy(instruction) else ())


def minding_waits(instruction: Instruction, step: Step, accumulators: set[Holder]) -> Step:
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
