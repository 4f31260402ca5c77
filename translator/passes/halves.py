"""Follows 32-bit words through being unpacked into 16-bit halves and packed again, even round a loop.

Compilers that think in scalar halves take each MMA result apart and put it together for the next MMA. Afterwards the
word goes from one MMA to the next, and whatever wants a half reads it in place.
"""

from translator.ir.graph import Block, Phi
from translator.passes.unit import Unit
from translator.ptx.matrices import is_mma
from translator.ptx.opcodes import decode_opcode
from translator.ptx.program import Half, Immediate, Instruction, Operand, Register, Signature, Slot, items_of
from translator.ptx.types import B16, B32

_PACK = decode_opcode("mov.b32")


def rejoin_halves(unit: Unit) -> list[int]:
    """Returns the lines that no longer unpack a word of an MMA's result, or pack it again."""
    graph, lines = unit.graph, list[int]()
    mmas = (instruction for block in graph.blocks for instruction in block.code if is_mma(instruction.opcode))
    words = {word for mma in mmas for word in mma.writes()}
    while True:
        replacements: dict[Register, Operand] = {}
        for block in graph.blocks:
            words.update(phi.result for phi in block.phis if not words.isdisjoint(phi.incoming.values()))
            _fuse_phis(block, replacements, words)
            if _drop_repeated_phis(block, replacements, words):
                lines.append(block.line)
            folded = {instruction for instruction in block.code if _fold(instruction, replacements, words)}
            if folded:
                block.code = [instruction for instruction in block.code if instruction not in folded]
                lines += (instruction.line for instruction in folded)
        if not replacements:
            return lines
        graph.substitute(replacements)
        unit.changed()


def _fold(instruction: Instruction, replacements: dict[Register, Operand], words: set[Register]) -> bool:
    """Whether `instruction` unpacks one of `words`, or packs one again; if so its results get replacements."""
    if instruction.guard or instruction.opcode.text not in ("mov.b32", "cvt.u16.u32"):
        return False
    (result,), (source,) = instruction.results, instruction.sources
    if isinstance(source, tuple) and isinstance(result, Register) and (word := _word_of(*source)):
        replacements[result] = word
        return True
    halves = list(instruction.writes())
    if isinstance(source, Register) and source in words and halves and all(half.type.bits == 16 for half in halves):
        replacements |= {half: Half(source, i) for i, half in enumerate(items_of(result)) if isinstance(half, Register)}
        return True
    return False


def _word_of(*halves: Operand) -> Register | None:
    match halves:
        case (Half(word, 0), Half(other, 1)) if word is other:
            return word
    return None


def _fuse_phis(block: Block, replacements: dict[Register, Operand], words: set[Register]) -> None:
    """Two phis that take the halves of one word along some edge become one phi of words."""
    for source in block.predecessors:
        by_half = {value: phi for phi in block.phis if isinstance(value := phi.incoming[source], Half)}
        for half, low in by_half.items():
            if half.index == 0 and (high := by_half.get(Half(half.word, 1))):
                word = Register(low.result.name, B32)
                incoming = {
                    source: _packed(source, low.incoming[source], high.incoming[source], word.name)
                    for source in block.predecessors
                }
                block.phis = [*(phi for phi in block.phis if phi not in (low, high)), Phi(word, incoming)]
                replacements |= {low.result: Half(word, 0), high.result: Half(word, 1)}
                words.add(word)


def _drop_repeated_phis(block: Block, replacements: dict[Register, Operand], words: set[Register]) -> bool:
    """nvcc merges a sum twice where it is read as bits and as floats, and each merge would be a tile of its own."""
    first_with: dict[tuple[Operand, ...], Phi] = {}
    kept = []
    for phi in block.phis:
        arriving = tuple(phi.incoming[way] for way in block.predecessors)
        first = first_with.setdefault(arriving, phi) if phi.result in words else phi
        if first is phi:
            kept.append(phi)
        else:
            replacements[phi.result] = first.result
    has_changed = len(kept) < len(block.phis)
    block.phis = kept
    return has_changed


def _packed(block: Block, low: Operand, high: Operand, name: str) -> Operand:
    if isinstance(low, Immediate) and isinstance(high, Immediate):
        return Immediate(low.bits | high.bits << 16)
    if word := _word_of(low, high):
        return word
    word, signature = Register(name, B32), Signature((Slot(B32),), (Slot(B16),))
    block.code.append(Instruction(block.terminator.position, _PACK, (word,), ((low, high),), signature))
    return word
