"""Takes the arithmetic of shared addresses out of loops, where that does not change it.

To spare registers, nvcc computes a lane's place in a tile again at each use. LLVM would undo that, but only after the
rewrite, which has to see that an address stays the same: then it crosses the lanes once, and not in every iteration.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from translator.analysis.addresses import terms_of
from translator.graphs import reachable
from translator.ir.def_use import DefUse
from translator.ir.graph import Block
from translator.passes.unit import Unit
from translator.ptx.facts import Trait
from translator.ptx.program import Instruction, Operand, Register, Special, registers_in

#: The special registers that do not change while a thread runs, and that addresses are made of.
_STEADY = ("tid.", "ntid.", "ctaid.", "laneid")


def hoist(unit: Unit) -> list[int]:
    """Returns the lines of the instructions that are split, moved, or dropped for an earlier one."""
    values, blocks = unit.def_use, unit.graph.blocks
    loads = [instruction for block in blocks for instruction in block.code if _reads_shared_memory(instruction)]
    arithmetic = reachable(loads, lambda instruction: _arithmetic_behind(instruction, values)).difference(loads)
    homes = {instruction: values.definitions[instruction.writes()[0]].block for instruction in arithmetic}
    for block in blocks:
        parts = (_distributed(each, block, values) if each in arithmetic else [each] for each in block.code)
        block.code = list(chain.from_iterable(parts))
    arithmetic = reachable(loads, lambda instruction: _arithmetic_behind(instruction, values)).difference(loads)
    known = defaultdict[tuple[str, tuple[Operand, ...]], list[Register]](list)
    for block in blocks:
        code, block.code = block.code, []
        for instruction in code:
            if instruction not in arithmetic:
                block.code.append(instruction)
                continue
            home, (value,) = _outermost(block, instruction, values), instruction.writes()
            alike = known[instruction.opcode.text, instruction.sources]
            values.drop_uses(instruction)
            available = (other for other in alike if values.definitions[other].block.dominates(home))
            earlier = next((other for other in available if other.type == value.type), None)
            if earlier and block.loops:
                for use in dict.fromkeys(values.uses[value]):
                    values.rename_reads(use, {value: earlier})
            else:
                alike.append(value)
                home.code.append(instruction)
                values.add(home, instruction)
    unit.changed(keeping_def_use=True)
    staying = {instruction for block in blocks for instruction in block.code if homes.get(instruction) is block}
    return [instruction.line for instruction in homes.keys() - staying]


def _reads_shared_memory(instruction: Instruction) -> bool:
    is_plain_load = instruction.facts.kind == "load" and instruction.opcode.space == "shared"
    return is_plain_load or instruction.has(Trait.READS_ROWS)


def _arithmetic_behind(instruction: Instruction, values: DefUse) -> Iterator[Instruction]:
    for value in instruction.reads():
        writer = values.writer_of(value)
        if writer and writer.has(Trait.SPECULABLE) and writer.results == (value,):
            specials = (source.name for source in writer.sources if isinstance(source, Special))
            if all(name.startswith(_STEADY) for name in specials):
                yield writer


def _distributed(shift: Instruction, block: Block, values: DefUse) -> list[Instruction]:
    """A shifted sum as a sum of shifts, so that its part which differs by lane is a value of its own."""
    if not shift.has(Trait.SHIFTS_LEFT) or shift.opcode.type.bits != 32:
        return [shift]
    shifted, amount = shift.sources
    addends = registers_in(terms_of(shifted, values))
    if len(addends) < 2:
        return [shift]
    terms = [shift.duplicate(results=(replace(*shift.writes()),), sources=(addend, amount)) for addend in addends]
    total = replace(
        values.definitions[shift.reads()[0]].instruction,
        position=shift.position,
        results=shift.results,
        sources=tuple(term.results[0] for term in terms),
        id=shift.id,
    )
    values.drop_uses(shift)
    for instruction in (*terms, total):
        values.add(block, instruction)
    return [*terms, total]


def _outermost(block: Block, instruction: Instruction, values: DefUse) -> Block:
    homes = [values.definitions[value].block for value in instruction.reads()]
    while block.loops and (loop := block.loops[-1]).dominator and loop.dominates(block):
        if any(loop in home.loops for home in homes):
            break
        block = loop.dominator
    return block
