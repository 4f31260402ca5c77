"""Takes the arithmetic of shared addresses out of loops, where that does not change it.

To spare registers, nvcc computes a lane's place in a tile again at each use. LLVM would undo that, but only after the
rewrite, which has to see that an address stays the same: then it crosses the lanes once, and not in every turn.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from translator.graphs import reachable
from translator.ir.def_use import DefUse
from translator.ir.graph import Block
from translator.passes.unit import Unit
from translator.ptx.program import Instruction, Operand, Register, Special

#: None of these can fail, so they may run ahead of a loop that never starts.
_ARITHMETIC = frozenset(("add", "sub", "mul", "mad", "shl", "shr", "and", "or", "xor", "bfe", "mov", "cvt", "cvta"))
_STEADY = ("tid.", "ntid.", "ctaid.", "laneid")


def hoist(unit: Unit) -> list[int]:
    """Returns the lines of the instructions that are split, moved, or dropped for an earlier one."""
    values, blocks = unit.def_use, unit.graph.blocks
    loads = [x for block in blocks for x in block.code if _reads_shared_memory(x)]
    arithmetic = reachable(loads, lambda instruction: _arithmetic_behind(instruction, values)).difference(loads)
    homes = {instruction: values.definitions[instruction.writes()[0]].block for instruction in arithmetic}
    for block in blocks:
        block.code = [new for x in block.code for new in (_distributed(x, block, values) if x in arithmetic else [x])]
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
            earlier = next(
                (x for x in alike if x.type == value.type and values.definitions[x].block.dominates(home)), None
            )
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
    op = instruction.opcode
    return op.name == "ldmatrix" or (instruction.facts.kind == "load" and op.space == "shared")


def _arithmetic_behind(instruction: Instruction, values: DefUse) -> Iterator[Instruction]:
    for value in instruction.reads():
        writer = values.writer_of(value)
        if writer and writer.opcode.name in _ARITHMETIC and writer.facts.is_pure and writer.results == (value,):
            specials = (source.name for source in writer.sources if isinstance(source, Special))
            if all(name.startswith(_STEADY) for name in specials):
                yield writer


def _distributed(shift: Instruction, block: Block, values: DefUse) -> list[Instruction]:
    """A shifted sum as a sum of shifts, so that its part which differs by lane is a value of its own."""
    sum = values.writer_of(shift.sources[0])
    if shift.opcode.text != "shl.b32" or not sum or sum.opcode.text != "add.s32" or len(sum.reads()) < 2:
        return [shift]
    terms = [shift.duplicate(results=(replace(*shift.writes()),), sources=(x, shift.sources[1])) for x in sum.sources]
    total = replace(
        sum, position=shift.position, results=shift.results, sources=tuple(x.results[0] for x in terms), id=shift.id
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
