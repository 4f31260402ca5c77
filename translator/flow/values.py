"""Where each value of a function in SSA form is written and read."""

from collections import defaultdict
from typing import NamedTuple

from translator.flow.graph import Block, Graph, Phi
from translator.ptx.program import Instruction, Register, registers_in


class Place(NamedTuple):
    """An instruction or a phi. A phi reads at the end of a predecessor, so that is the `block` of its use."""

    block: Block
    owner: Instruction | Phi

    @property
    def line(self) -> int:
        return (self.owner if isinstance(self.owner, Instruction) else self.block.terminator).line


class Values:
    def __init__(self, graph: Graph) -> None:
        self.definitions: dict[Register, Place] = {}
        self.uses: dict[Register, list[Place]] = defaultdict(list)
        for block in graph.blocks:
            for phi in block.phis:
                self.definitions[phi.result] = Place(block, phi)
                for source, operand in phi.incoming.items():
                    for value in registers_in(operand):
                        self.uses[value].append(Place(source, phi))
            for instruction in block.instructions:
                place = Place(block, instruction)
                self.definitions.update(dict.fromkeys(instruction.writes(), place))
                for value in instruction.reads():
                    self.uses[value].append(place)

    def uses_of(self, words: tuple[object, ...]) -> list[Place]:
        return [use for word in words if isinstance(word, Register) for use in self.uses[word]]
