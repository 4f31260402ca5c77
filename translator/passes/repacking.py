"""Finds the operands of MMAs that are whole words, taken apart into halves or bytes and put together again.

Triton does that to every fragment that it carries round a loop.
"""

from typing import TypeAlias

from translator.ir.def_use import DefUse, Place
from translator.ir.graph import Phi
from translator.passes.unit import Unit
from translator.ptx.facts import Trait
from translator.ptx.matrices import is_mma
from translator.ptx.program import Half, Immediate, Instruction, Operand, Register, items_of
from translator.ptx.types import B32

#: A byte of a value that is not itself made of others' bytes, or None for one that is of no interest.
Byte: TypeAlias = tuple[Register, int] | None
_DEEPEST = 12


def rejoin_operands(unit: Unit) -> list[int]:
    """Gives each MMA the original words of its A and B, and returns the lines of those that had others."""
    values = unit.def_use
    bypassed, lines = [], []
    joiner = _Joiner(values)
    for place in [Place(block, mma) for block in unit.graph.blocks for mma in block.code if is_mma(mma.opcode)]:
        a, b, *rest = place.instruction.sources
        joined = tuple(tuple(map(joiner.word_for, items_of(operand))) for operand in (a, b))
        if joined != (a, b):
            bypassed += values.set_sources(place, (*joined, *rest))
            lines.append(place.line)
    if bypassed:
        values.prune(bypassed)
        unit.changed(keeping_def_use=True)
    return lines


class _Joiner:
    def __init__(self, values: DefUse) -> None:
        self._values = values
        self._words: dict[Operand, Operand] = {}
        self._phis: dict[tuple[Byte, ...], Register | None] = {}

    def word_for(self, word: Operand) -> Operand:
        if word not in self._words:
            is_word = isinstance(word, Register) and word.type.bits == 32
            self._words[word] = (is_word and self._join(tuple(self._byte(word, i) for i in range(4)))) or word
        return self._words[word]

    def _join(self, parts: tuple[Byte, ...]) -> Register | None:
        first = parts[0]
        if first and first[0].type.bits == 32 and parts == tuple((first[0], index) for index in range(4)):
            return first[0]
        if parts not in self._phis:
            self._phis[parts] = None  # what leads back to itself is left as it is
            self._phis[parts] = self._join_phis([part for part in parts if part])
        return self._phis[parts]

    def _join_phis(self, parts: list[tuple[Register, int]]) -> Register | None:
        places = [self._values.definitions[value] for value, _ in parts]
        phis = [place.owner for place in places if isinstance(place.owner, Phi) and place.block is places[0].block]
        if len(phis) < 4:
            return None
        joined, block = Phi(Register(parts[0][0].name, B32), {}), places[0].block
        for source in block.predecessors:
            arriving = (self._byte(phi.incoming[source], index) for phi, (_, index) in zip(phis, parts, strict=True))
            joined.incoming[source] = self._join(tuple(arriving))
        if None in joined.incoming.values():
            return None
        block.phis.append(joined)
        self._values.add(block, joined)
        return joined.result

    def _byte(self, operand: Operand, index: int) -> Byte:
        for _ in range(_DEEPEST):
            if isinstance(operand, Half):
                index, operand = 2 * operand.index + index, operand.word
            if not isinstance(operand, Register) or index >= operand.type.bytes:
                return None
            writer = self._values.writer_of(operand)
            if not writer or not (earlier := _moved_from(writer, operand, index)):
                return operand, index
            operand, index = earlier
        return None


def _moved_from(writer: Instruction, value: Register, index: int) -> tuple[Operand, int] | None:
    op, sources = writer.opcode, writer.sources
    if op.has(Trait.PERMUTES_BYTES) and op.modifiers == ("b32",) and isinstance(sources[2], Immediate):
        chosen = sources[2].bits >> 4 * index & 15
        return (sources[chosen // 4], chosen % 4) if chosen < 8 else None
    if op.has(Trait.CONVERTS) and len(op.modifiers) == 2 and all(type.is_integer for type in op.types):
        return (sources[0], index) if index < min(type.bytes for type in op.types) else None
    if op.has(Trait.COPIES) and op.vector_size == 1 and isinstance(parts := sources[0], tuple):
        size = op.type.bytes // len(parts)
        return parts[index // size], index % size
    if op.has(Trait.COPIES) and op.vector_size == 1 and isinstance(parts := writer.results[0], tuple):
        return sources[0], parts.index(value) * value.type.bytes + index
    return None
