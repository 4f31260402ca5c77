"""Finds the element-wise work that follows MMAs, as steps that do the same to both words of a couple.

A change of layout only permutes the 64 values of a couple. So what each lane does to both of its words can as well be
done to the couple's mirror, the two words that the lane has in WMMA layout, once all the sources are permuted alike.
That holds for a merge too, and for a load, whose source is its address. A butterfly is another butterfly there.
Any way to match instructions is right, and only its cost differs.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from translator.analysis.convergence import ALL_LANES, Convergence
from translator.analysis.dependences import count_stores_before
from translator.graphs import reachable
from translator.ir.def_use import DefUse, Place
from translator.ir.graph import Block, Phi
from translator.mma.full.tiles import Couple
from translator.ptx.program import (
    Address,
    Immediate,
    Instruction,
    Operand,
    Register,
    Special,
    registers_in,
    renamed_all,
)
from translator.ptx.types import B32

Owner: TypeAlias = Instruction | Phi

#: How far back an input that no MMA has a part in is followed, such as a scale to its load or a mask to its indices.
_DEEPEST = 8
_ANY = Register("any", B32)
_BUTTERFLIES = {(Immediate(1 << bit), Immediate(31), ALL_LANES) for bit in range(5)}


@dataclass(eq=False)
class Step:
    block: Block
    #: Two instructions or two phis, or one twice if both words have the same value.
    owners: tuple[Owner, Owner]
    #: Each with the block that reads it. A load's last is the distance between its two addresses.
    sources: list[tuple[Couple, Block]]
    results: Sequence[Couple]
    #: An MMA's result is among what it is computed from.
    follows_mma: bool

    @property
    def instruction(self) -> Instruction | None:
        return self.owners[0] if isinstance(self.owners[0], Instruction) else None


def is_butterfly(instruction: Instruction) -> bool:
    """Of a register. A constant has no layout to be exchanged in."""
    is_shuffle = instruction.opcode.text == "shfl.sync.bfly.b32" and isinstance(instruction.sources[0], Register)
    return is_shuffle and instruction.sources[1:] in _BUTTERFLIES


def is_load(instruction: Instruction) -> bool:
    """Of shared memory alone. In WMMA layout an access covers twice the rows, and so twice the lines of a cache."""
    return instruction.facts.kind == "load" and instruction.opcode.space == "shared"


def _is_element_wise(owner: Owner) -> bool:
    if isinstance(owner, Phi):
        return True
    if owner.guard or not (owner.facts.is_pure or is_butterfly(owner)):
        return False
    return not any(isinstance(source, Special) for source in owner.sources)


def _shape(instruction: Instruction) -> Hashable:
    """All but its registers, and a load's offset."""
    sources = () if is_load(instruction) else instruction.reading(lambda _: _ANY).sources
    widths = tuple(value.type.bits for value in (*instruction.reads(), *instruction.writes()))
    return instruction.opcode.text, sources, renamed_all(instruction.results, lambda _: _ANY), widths


def same_operation(values: DefUse, words: tuple[Operand, ...]) -> list[Instruction] | None:
    """The element-wise instructions that write `words`, one each, if they differ only in their registers."""
    writers = [writer for word in words if (writer := values.writer_of(word)) and _is_element_wise(writer)]
    return writers if len(set(writers)) == len(words) and len(set(map(_shape, writers))) == 1 else None


def following(values: DefUse, results: Iterable[Register]) -> set[Register]:
    """`results`, and all that element-wise work makes of them."""
    return reachable(
        results, lambda x: (y for _, owner in values.uses[x] if _is_element_wise(owner) for y in owner.writes())
    )


class Coupling:
    def __init__(
        self, values: DefUse, convergence: Convergence, shadowed: Collection[Couple], following: Set[Operand]
    ) -> None:
        """The values in `following` come from MMAs."""
        self._values, self._convergence, self._shadowed, self._following = values, convergence, shadowed, following
        self._shape = cache(_shape)
        self._stores_before = cache(lambda block: count_stores_before(block.code))
        self._seen: set[Couple] = set(shadowed)
        self._unfollowed = deque(shadowed)
        self._taken: set[Owner] = set()
        self._steps: list[Step] = []

    def find(self, wanted: Iterable[Couple]) -> list[Step]:
        """Goes back from the couples that MMAs want, and then forward from all that follow MMAs."""
        for couple in wanted:
            if self._following >= {*couple}:
                self._trace(couple)
        # Where several readers are alike, their order is only a guess, so their other sources get the first word.
        guesses = deque[Couple]()
        while self._unfollowed or guesses:
            for matches in self._matches(self._unfollowed.popleft()) if self._unfollowed else [[guesses.popleft()]]:
                if len(matches) == 1:
                    self._trace(matches[0])
                else:
                    guesses += matches
        return self._steps if any(step.instruction for step in self._steps) else []

    def _matches(self, couple: Couple) -> Iterator[list[Couple]]:
        """For each kind of reader, what the readers of the one word and of the other write."""
        kinds = defaultdict[Hashable, tuple[list[Register], list[Register]]](lambda: ([], []))
        for half, word in enumerate(registers_in(couple)):
            for block, owner in self._values.uses[word]:
                if owner not in self._taken and _is_element_wise(owner):
                    kind = None if isinstance(owner, Phi) else (self._shape(owner), owner.reads().index(word))
                    kinds[block, kind][half].extend(owner.writes()[:1])
        return (list(zip(*results, strict=False)) for results in kinds.values())

    def _trace(self, start: Couple) -> None:
        pending = deque([(start, 0)])
        while pending:
            couple, depth = pending.popleft()
            if couple in self._seen or depth > _DEEPEST or not (step := self._step_for(couple)):
                continue
            self._steps.append(step)
            self._seen.update(step.results)
            if step.follows_mma:
                self._taken.update(step.owners)
                self._unfollowed += step.results
            pending += ((source, 0 if step.follows_mma else depth + 1) for source, _ in step.sources)

    def _step_for(self, couple: Couple) -> Step | None:
        words, convergence = registers_in(couple), self._convergence
        if couple != tuple(words) or convergence.is_uniform(couple):
            return None
        (block, first), (other, second) = (self._values.definitions[word] for word in words)
        follows_mma, results = (
            self._following >= {*words},
            list(zip(first.writes(), second.writes(), strict=False)),
        )
        if block is not other or block in convergence.apart or block in convergence.out_of_step:
            return None
        if couple not in results or any(x.type.bits != y.type.bits or x.type.bits > 64 for x, y in results):
            return None
        if follows_mma and (first is second or not {first, second}.isdisjoint(self._taken)):
            return None
        sources = self._sources(block, first, second, follows_mma)
        return None if sources is None else Step(block, (first, second), sources, results, follows_mma)

    def _sources(self, block: Block, first: Owner, second: Owner, follows: bool) -> list[tuple[Couple, Block]] | None:
        if isinstance(first, Phi) and isinstance(second, Phi):
            is_sound = follows and block not in self._convergence.joins
            return [((first.incoming[x], second.incoming[x]), x) for x in block.predecessors] if is_sound else None
        if isinstance(first, Phi) or isinstance(second, Phi) or self._shape(first) != self._shape(second):
            return None
        sources: list[Couple] = list(zip(first.reads(), second.reads(), strict=True))
        if any(value.type.bits > 64 for value in first.reads()):
            return None
        if is_load(first):
            if not (distance := self._distance(block, first, second)):
                return None
            sources.append((Immediate(0), distance))
        elif not all(_is_element_wise(x) and not self._has_more_results(x) for x in (first, second)):
            return None
        return [(source, block) for source in sources]

    def _distance(self, block: Block, *loads: Instruction) -> Immediate | None:
        """Between their offsets, if both add them to 32-bit registers and see the same memory."""
        offsets = []
        for load in loads:
            match load.sources:
                case (Address(Register(type=type), offset), *_) if type.bits == 32 and load.reads()[1:] == []:
                    offsets.append(offset)
        is_same_memory = len({self._stores_before(block)[load] for load in loads}) == 1
        return Immediate((offsets[1] - offsets[0]) % 2**32) if len(offsets) == 2 and is_same_memory else None

    def _has_more_results(self, instruction: Instruction) -> bool:
        return is_butterfly(instruction) and bool(self._values.uses_of(instruction.results[1:]))


def earliest_places(
    steps: Iterable[Step], index: Callable[[Place], int], definition: Callable[[Register], Place]
) -> Mapping[Step, int]:
    """Before which instruction of its block each step can be done: its first, unless the other's sources come later.

    They are in an order in which that can be done. `index` is that of an instruction in its block.
    """

    spans = {x: [index(Place(x.block, owner)) for owner in x.owners] if x.instruction else [-1] for x in steps}

    def written(couple: Couple, block: Block) -> int:
        places = (definition(word) for word in registers_in(couple))
        return max((index(x) + 1 for x in places if x.block is block and not isinstance(x.owner, Phi)), default=0)

    places, ready = dict[Step, int](), dict[tuple[Couple, Block], int]()
    for step in sorted(spans, key=lambda step: max(spans[step])):
        awaited = (ready[x] if x in ready else written(*x) for x in step.sources if step.instruction)
        places[step] = max(0, min(spans[step]), *awaited)
        ready |= {(result, step.block): places[step] for result in step.results}
    return dict(sorted(places.items(), key=lambda item: (item[0].block.index, item[1])))
