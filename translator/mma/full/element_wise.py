"""Matches two instructions that do the same to the two words of a couple.

A change of layout only permutes the 64 values of a couple. So what each lane does to both of its words can as well be
done to the words that it has in the other layout, once all the sources are permuted alike. That holds for a load too,
whose source is its address, and a butterfly is another butterfly there. Any way to match instructions is right, and
only its cost differs.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from functools import cache

from translator.analysis.convergence import ALL_LANES, Convergence
from translator.analysis.dependences import count_stores_before
from translator.graphs import reachable
from translator.ir.def_use import DefUse, Place
from translator.ir.graph import Block, Phi
from translator.mma.full.groups import Group
from translator.mma.full.tiles import Operation, Owner, Tile, Work
from translator.mma.tile_kinds import Words
from translator.passes.unit import Unit
from translator.ptx.program import Address, Immediate, Instruction, Register, Special, registers_in, renamed_all
from translator.ptx.types import B32

_ANY = Register("any", B32)
_BUTTERFLIES = {(Immediate(1 << bit), Immediate(31), ALL_LANES) for bit in range(5)}


def is_butterfly(instruction: Instruction) -> bool:
    """Of a register. A constant has no layout to be exchanged in."""
    is_shuffle = instruction.opcode.text == "shfl.sync.bfly.b32" and isinstance(instruction.sources[0], Register)
    return is_shuffle and instruction.sources[1:] in _BUTTERFLIES


def is_load(instruction: Instruction) -> bool:
    """Of shared memory alone. In a mirror an access covers twice the rows, and so twice the lines of a cache."""
    return instruction.facts.kind == "load" and instruction.opcode.space == "shared"


def is_scalar(tile: Tile, convergence: Convergence) -> bool:
    """Whether one value stands for all of a couple, which is then the same in every layout."""
    return tile.kind.is_couple and tile.words[0] == tile.words[1] and convergence.is_uniform(tile.words)


def _is_element_wise(owner: Owner) -> bool:
    if isinstance(owner, Phi):
        return True
    if owner.guard or not (owner.facts.is_pure or is_butterfly(owner)):
        return False
    return not any(isinstance(source, Special) for source in owner.sources)


def results_and_what_follows(values: DefUse, groups: Iterable[Group]) -> set[Register]:
    """The words of their Ds, and all that element-wise work and merges make of those."""

    def made_of(word: Register) -> Iterator[Register]:
        for _, reader in values.uses[word]:
            if _is_element_wise(reader):
                yield from reader.writes()

    return reachable((word for group in groups for word in registers_in(group.d_words)), made_of)


def _pattern(instruction: Instruction) -> Hashable:
    """All but its registers, and a load's offset."""
    sources = () if is_load(instruction) else renamed_all(instruction.sources, lambda _: _ANY)
    widths = tuple(value.type.bits for value in (*instruction.reads(), *instruction.writes()))
    return instruction.opcode.text, sources, renamed_all(instruction.results, lambda _: _ANY), widths


class Matcher:
    """Finds the instructions that write a couple, and those that read one."""

    def __init__(self, unit: Unit) -> None:
        self._values = unit.def_use
        self._convergence = unit.convergence
        self._pattern = cache(_pattern)
        self._stores_before = cache(lambda block: count_stores_before(block.code))

    def writers_of(self, couple: Words) -> tuple[Block, Instruction, Instruction] | None:
        """Two that can be done in the other layout, with their block. They are one if the words are."""
        convergence = self._convergence
        if convergence.is_uniform(couple) or not all(isinstance(word, Register) for word in couple):
            return None
        (block, first), (other, second) = (self._values.definitions[word] for word in registers_in(couple))
        if block is not other or block in convergence.apart or block in convergence.out_of_step:
            return None
        if isinstance(first, Phi) or isinstance(second, Phi) or self._pattern(first) != self._pattern(second):
            return None
        if couple not in list(zip(first.writes(), second.writes(), strict=True)):
            return None
        if any(value.type.bits > 64 for value in (*first.reads(), *first.writes())):
            return None
        fits = self._can_load_again if is_load(first) else self._can_compute
        return (block, first, second) if fits(block, first, second) else None

    def sources_of_all(self, words: Words) -> list[Words]:
        """What they are computed from word by word, if the same is done for each."""
        writers = {writer: None for word in words if (writer := self._values.writer_of(word))}
        if len(writers) < len(words) or len(set(map(self._pattern, writers))) > 1:
            return []
        sources = zip(*(writer.reads() for writer in writers), strict=True)
        return [each for each in sources if each[0].type.bits == 32]

    def _can_load_again(self, block: Block, *loads: Instruction) -> bool:
        """Both add an offset to a 32-bit register, and see the same memory."""
        is_plain = all(load.reads() == [_address(load).base] and load.reads()[0].type.bits == 32 for load in loads)
        return is_plain and len({self._stores_before(block)[load] for load in loads}) == 1

    def _can_compute(self, block: Block, *instructions: Instruction) -> bool:
        # A butterfly's predicate is about NVIDIA's lanes.
        predicates = tuple(each.results[1:] for each in instructions if is_butterfly(each))
        return all(map(_is_element_wise, instructions)) and not self._values.uses_of(tuple(registers_in(predicates)))

    @staticmethod
    def distance(first: Instruction, second: Instruction) -> Immediate:
        """Between the offsets of two loads."""
        return Immediate((_address(second).offset - _address(first).offset) % 2**32)

    def results_of_readers(self, couple: Words, claimed: Set[Owner]) -> list[list[Words]]:
        """For each pattern, the couples that the readers of the one word and of the other write."""
        written = defaultdict[Hashable, tuple[list[Register], list[Register]]](lambda: ([], []))
        for half, word in enumerate(registers_in(couple)):
            for block, reader in self._values.uses[word]:
                if reader not in claimed and _is_element_wise(reader):
                    role = None if isinstance(reader, Phi) else (self._pattern(reader), reader.reads().index(word))
                    written[block, role][half].extend(reader.writes()[:1])
        return [list(zip(*halves, strict=False)) for halves in written.values()]


def _address(load: Instruction) -> Address:
    assert isinstance(load.sources[0], Address)
    return load.sources[0]


def earliest_places(operations: Iterable[Operation], values: DefUse, index: Callable[[Place], int]) -> dict[Work, int]:
    """Before which instruction of its block each piece of work can be done: its first, unless a source comes later.

    They are in an order in which that can be done. `index` is that of an instruction in its block.
    """
    spans = {
        work: [index(Place(work.block, owner)) for owner in work.owners]
        for work in operations
        if isinstance(work, Work)
    }
    places: dict[Work, int] = {}

    def ready(tile: Tile, block: Block) -> int:
        if isinstance(tile.maker, Work) and tile.maker in places:
            return places[tile.maker] if tile.maker.block is block else 0
        writers = (values.definitions[word] for word in registers_in(tile.words))
        earlier = (writer for writer in writers if writer.block is block and not isinstance(writer.owner, Phi))
        return max((index(writer) + 1 for writer in earlier), default=0)

    for work in sorted(spans, key=lambda work: (work.block.index, max(spans[work]))):
        places[work] = max([min(spans[work]), *(ready(*read) for read in work.reads)])
    return dict(sorted(places.items(), key=lambda item: (item[0].block.index, item[1])))
