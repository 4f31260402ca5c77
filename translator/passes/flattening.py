"""Turns a branch that only wraps a counter round into selects.

A pipelined loop has one for each of its rings of tiles. LLVM would do the same, but until then it cuts the loop in
pieces, and an operand that is read in one piece has to wait in registers for its MMAs in the next.
"""

from translator.ir.def_use import DefUse
from translator.ir.editing import select
from translator.ir.graph import Block, finish_graph
from translator.passes.unit import Unit
from translator.ptx.facts import Trait
from translator.ptx.program import Instruction

_MOST_INSTRUCTIONS = 4


def flatten(unit: Unit) -> list[int]:
    """Returns the lines of the branches that are gone."""
    graph, lines = unit.graph, []
    for block in reversed(graph.blocks):
        if block.loops and (join := _join_of(block, unit.def_use)):
            lines.append(block.terminator.line)
            _flatten(block, join)
    if lines:
        graph.blocks = finish_graph(graph.function, graph.blocks[0]).blocks
        unit.changed()
    return lines


def _join_of(block: Block, values: DefUse) -> Block | None:
    arms = block.successors
    if len(arms) != 2 or not block.terminator.opcode.has(Trait.JUMPS) or len(arms[0].successors) != 1:
        return None
    (join,), code = arms[0].successors, arms[0].code + arms[1].code
    if set(join.predecessors) != set(arms) or any(arm.phis or arm.successors != [join] for arm in arms):
        return None
    merged = [values.writer_of(value) for phi in join.phis for value in phi.reads()]
    is_little = 0 < len(code) <= _MOST_INSTRUCTIONS and all(phi.result.type.bits in (32, 64) for phi in join.phis)
    return join if is_little and all(map(_counts, (*code, *merged))) else None


def _counts(instruction: Instruction | None) -> bool:
    return instruction is not None and instruction.has(Trait.ADDS) and not instruction.guard


def _flatten(block: Block, join: Block) -> None:
    arms, (condition,) = block.successors, block.terminator.sources
    position = block.terminator.position
    selects = [select(position, phi.result, *map(phi.incoming.get, arms), condition) for phi in join.phis]
    block.code += [*arms[0].code, *arms[1].code, *selects, *join.code]
    block.terminator, block.successors = join.terminator, join.successors
    for successor in join.successors:
        successor.predecessors[successor.predecessors.index(join)] = block
        for phi in successor.phis:
            phi.incoming = {block if source is join else source: value for source, value in phi.incoming.items()}
