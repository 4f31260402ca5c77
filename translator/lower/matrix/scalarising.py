"""Gives each word of a mirror a value of its own, so that PTX's instructions can be lowered on it as they are."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from translator.ir.graph import Block, Phi
from translator.ir.tiles import TileType
from translator.mma.instructions import Butterfly, ConvertLayout, ElementWise
from translator.ptx.program import Instruction, Operand, Register, Signature, Slot, items_of, registers_in, renamed_all
from translator.ptx.types import Type


def _is_mirror(type: Type) -> bool:
    return isinstance(type, TileType) and not type.is_vector


class Scalariser:
    """Shows the blocks of one function with words in place of mirrors."""

    def __init__(self) -> None:
        self._words: dict[Register, tuple[Register, ...]] = {}

    def phis(self, block: Block) -> Iterator[Phi]:
        for phi in block.phis:
            if not _is_mirror(phi.result.type):
                yield phi
                continue
            for index, word in enumerate(registers_in(self._words_of(phi.result))):
                yield Phi(word, {source: self._word(index, value) for source, value in phi.incoming.items()})

    def code(self, block: Block) -> Iterator[Instruction]:
        for instruction in block.code:
            if isinstance(instruction, ElementWise):
                yield from self._for_each_word(instruction)
            elif isinstance(instruction, ConvertLayout | Butterfly):
                results, sources = (
                    tuple(map(self._all_words, side)) for side in (instruction.results, instruction.sources)
                )
                signature = Signature(*(tuple(map(_slot_of_words, slots)) for slots in instruction.signature))
                yield replace(instruction, results=results, sources=sources, signature=signature)
            else:
                yield instruction

    def _for_each_word(self, work: ElementWise) -> Iterator[Instruction]:
        for index in range(work.writes()[0].type.count):
            own = partial(self._word, index)
            results, sources = renamed_all(work.results, own), renamed_all(work.sources, own)
            yield Instruction(work.position, work.opcode, results, sources, work.word_signature)

    def _all_words(self, operand: Operand) -> tuple[Operand, ...]:
        return tuple(word for item in items_of(operand) for word in self._words_of(item))

    def _word(self, index: int, operand: Operand) -> Operand:
        """What is no mirror serves all its words."""
        words = self._words_of(operand)
        return words[index] if len(words) > 1 else words[0]

    def _words_of(self, operand: Operand) -> tuple[Operand, ...]:
        if not (isinstance(operand, Register) and _is_mirror(operand.type)):
            return (operand,)
        if operand not in self._words:
            self._words[operand] = tuple(
                Register(operand.name, operand.type.element) for _ in range(operand.type.count)
            )
        return self._words[operand]


def _slot_of_words(slot: Slot) -> Slot:
    return Slot(slot.type.element) if _is_mirror(slot.type) else slot
