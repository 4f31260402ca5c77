"""Chooses which steps of element-wise work are done in WMMA layout, so that work and conversions cost the least.

That is a smallest cut. Each node is a statement, and those on the source's side are true. An edge costs its capacity
if its tail is true and its head false. A step may be done in both layouts, as an index that others need too is.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from math import inf
from typing import NamedTuple

from translator.analysis.convergence import Convergence
from translator.graphs import smallest_cut
from translator.ir.def_use import DefUse, Place
from translator.ir.graph import Block
from translator.ir.insertions import Insertions
from translator.mma.full.coupling import Owner, Step, earliest_places
from translator.mma.full.placement import block_to_convert_in, block_to_convert_out
from translator.mma.full.tiles import Couple
from translator.ptx.program import registers_in

#: The instructions that convert a couple of words, and the turns that a loop is taken to have.
_CONVERSION, _TURNS = 4, 8

_Edge = tuple[Hashable, Hashable, float]


class Demand(NamedTuple):
    """An MMA or a merge of shadows that can take a couple in WMMA layout, and then does not read its words."""

    couple: Couple
    block: Block
    uses: list[Place]
    #: It would convert the words. An A is gathered from either layout.
    converts: bool


class Work(NamedTuple):
    #: Each with its number, in an order in which they can be done.
    steps: dict[Step, int]
    #: Those that are not done in NVIDIA's layout too. Other code reads their results through a conversion.
    replaced: set[Step]


class Chooser:
    def __init__(self, values: DefUse, convergence: Convergence, steps: Sequence[Step], words: int) -> None:
        """A mirror takes a lane so many `words`."""
        self._values, self._convergence, self._steps, self._words = values, convergence, steps, words
        self._writers = {result: step for step in steps for result in step.results}
        #: An instruction that is in several steps can only go with the first.
        self._homes: dict[Owner, Step] = {}
        for step in steps:
            if self._homes.keys().isdisjoint(step.owners):
                self._homes |= dict.fromkeys(step.owners, step)
        self._index = Insertions(values).index
        self._places = earliest_places(steps, self._index, values.definitions.__getitem__)
        self._block_to_convert_in = cache(partial(block_to_convert_in, convergence=convergence))
        self._block_to_convert_out = cache(partial(block_to_convert_out, convergence=convergence, late=False))

    def choose(self, shadowed: Collection[Couple], demands: Sequence[Demand]) -> Work:
        served = {demand.couple: Counter[Place]() for demand in demands}
        edges = list[_Edge]()
        for couple, block, uses, converts in demands:
            served[couple].update(uses)
            if converts and couple in self._writers:
                edges.append((True, ("done", self._writers[couple]), _cost_of_converting(couple, block)))
        for step in self._steps:
            edges += self._doing(step, shadowed)
        read = (couple for step in self._steps for couple, _ in step.sources if couple in shadowed)
        for couple in dict.fromkeys(read):
            edges += self._converting_out(couple, True, served)
        for step in dict.fromkeys(self._homes.values()):
            saved = len(set(step.owners)) * _weight(step.block) if step.instruction else 0
            edges += [(True, ("replaced", step), saved), (("replaced", step), ("done", step), inf)]
            for couple in step.results:
                edges += self._converting_out(couple, ("replaced", step), served)
        # One conversion serves all its readers, however many have asked for it.
        true = smallest_cut(dict.fromkeys(edges), True, False)
        steps = {step: number for number, step in enumerate(self._places) if ("done", step) in true}
        return Work(steps, {step for step in steps if ("replaced", step) in true})

    def _doing(self, step: Step, shadowed: Collection[Couple]) -> Iterator[_Edge]:
        """It needs the mirror of each source, which another step gives, or else a conversion."""
        yield ("done", step), False, self._words * _weight(step.block) if step.instruction else 0
        for couple, reader in step.sources:
            is_uniform = self._convergence.is_uniform(couple)
            if couple in shadowed or (is_uniform and couple[0] == couple[1]):
                continue
            homes = tuple(self._values.definitions[word].block for word in registers_in(couple))
            block = self._block_to_convert_in(homes, (reader,))
            cost = (
                inf if not block else self._words * _weight(block) if is_uniform else _cost_of_converting(couple, block)
            )
            yield ("done", step), ("needed", couple, block), inf
            yield ("needed", couple, block), couple in self._writers and ("done", self._writers[couple]), cost

    def _converting_out(
        self, couple: Couple, is_gone: Hashable, served: Mapping[Couple, Counter[Place]]
    ) -> Iterator[_Edge]:
        """Where its words are not computed, a conversion has to give them to each reader that stays."""
        step, words = self._writers.get(couple), tuple(dict.fromkeys(registers_in(couple)))
        home = self._values.definitions[words[0]].block
        for use in Counter(self._values.uses_of(words)) - served.get(couple, Counter()):
            reader = self._homes.get(use.owner)
            goes = bool(reader and (couple, use.block) in reader.sources) and ("replaced", reader)
            if step and (not step.follows_mma or (use.block is home and self._index(use) < self._places[step])):
                yield is_gone, goes, inf
                continue
            # With such a reader, a merge that only some lanes reach loses its shadow, and the work is chosen again.
            stays = use.block is home or home in self._convergence.apart
            block = home if stays else self._block_to_convert_out(home, (use.block,))
            yield is_gone, ("unread", couple, block), _cost_of_converting(couple, block)
            yield ("unread", couple, block), goes, inf


def _weight(block: Block) -> int:
    return int(_TURNS**block.loop_depth)


def _cost_of_converting(couple: Couple, block: Block) -> int:
    """A value that is no word takes twice as much: it is two, or has to be made one and back."""
    return _CONVERSION * _weight(block) * (1 + any(word.type.bits != 32 for word in registers_in(couple)))
