"""The full rules' shapes: four 16x16 multiplications of two As and two Bs can be one of 32x32, which is a square.

A square reads whole rows of its operands from memory, and so takes a quarter of the reads. But NVIDIA's layout is far
from its own, so it pays only where no operand and no accumulator has to get from the one to the other in the loop.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from itertools import product

from translator.analysis.dependences import find_dependences, schedule
from translator.graphs import reachable
from translator.ir.graph import Block
from translator.layouts.fragments import TILE
from translator.mma.decisions import Group, RefusalError
from translator.mma.full.tiles import Couple, has_slabs, slab_couples
from translator.mma.instructions import words_of
from translator.mma.plan import Decision, name_sites
from translator.ptx.program import Operand
from translator.targets.scheme import Scheme


class Shaping:
    def __init__(self, scheme: Scheme, wanted: object, usual: Sequence[Decision], forwarded: Set[Couple]) -> None:
        """`wanted` is the value of --mfma-shape, and `usual` are the decisions that would be taken with no square."""
        self._scheme, self._wanted, self._forwarded = scheme, wanted, forwarded
        self._read_directly = {(site, x.matrix) for x in usual if x.reason == "read-directly" for site in x.sites}
        self._shadows = defaultdict[int, list[Decision]](list)
        for decision in (x for x in usual if x.kind == "shadow" and x.reason != "converted-once"):
            for site in decision.sites:
                self._shadows[site].append(decision)
        #: For each site of a square, that square's first site and its own place in it.
        self._places: dict[int, tuple[int, int]] = {}
        #: For each site of a square, one outside all squares that has its A or its B.
        self._sharers: dict[int, int] = {}
        #: By their first sites, the squares that have been judged: why they do not pay, or None.
        self._losses: dict[int, tuple[str, str] | None] = {}

    def decide(self, groups: Sequence[Group]) -> list[Decision]:
        """One decision for each square, and for each site or pair that is left over."""
        candidates, decisions = [], []
        for group in groups:
            try:
                self._check_form(group)
                candidates.append(group)
            except RefusalError as refusal:
                decisions.append(self._refusal(group, refusal.reason, refusal.why))
        squares = list(_find_squares(candidates, groups))
        self._places = {site.index: (x[0][0].index, place) for x in squares for place, (site, _) in enumerate(x)}
        self._sharers = _sharers_outside(groups, self._places.keys())
        alone = (x for x in candidates if x[0][0].index not in self._places)
        decisions += [self._refusal(x, "no-square", "no three others make a 32x32 tile with it") for x in alone]
        return decisions + list(map(self._decide_square, squares))

    def _check_form(self, group: Group) -> None:
        site, scheme = group[0][0], self._scheme
        a, (m, n, k) = site.form.a, site.form.shape
        if a.is_four_products:
            raise RefusalError("small-form", site.line, "the four products of m8n8k4 fill its 16 blocks, and no other")
        if self._wanted in (TILE, 4):
            is_kept = scheme.edge(a) == self._wanted
            why = f"--mfma-shape {self._wanted} is set" if is_kept else "no other shape keeps its lanes busy"
            raise RefusalError("asked-for" if is_kept else "form-needs-moves", site.line, why)
        is_plain = has_slabs(a) and a.type.bits >= 8 and scheme.input_type(a.type) == a.type and k == scheme.depth(a)
        if not is_plain:
            raise RefusalError("form-needs-moves", site.line, "a 32x32 one takes dense rows of 32 bytes, as they are")
        if site.is_wgmma or (m, n * len(group)) != (TILE, TILE):
            what = "a wgmma gives each warp 16 rows" if site.is_wgmma else "it is no 16x16 quarter of a 32x32 tile"
            raise RefusalError("no-square", site.line, what)
        if not self._forwarded.isdisjoint(slab_couples(a, _operands(group)[0])):
            raise RefusalError("takes-result", site.line, "its A is a result that lies ready for that shape")

    def _decide_square(self, square: Group) -> Decision:
        sites = tuple(site.index for site, _ in square)
        reason, why = "forced", "--mfma-shape 32 is set"
        if self._wanted == "auto":
            if loss := self._loss(sites):
                return self._refusal(square, *loss)
            reason, why = "pays", "its operands are read from memory, and its sums stay in its layout round the loop"
        return Decision(
            "shape", True, reason, sites, (), f"One 32x32 {self._scheme.noun} serves {_named(square)}: {why}."
        )

    def _loss(self, square: Sequence[int]) -> tuple[str, str] | None:
        """Squares that hand their sums to each other gain or lose together."""
        if square[0] not in self._losses:
            threads = [reachable([x], lambda x: (y for z in self._shadows[x] for y in z.sites)) for x in square]
            family = {self._places.get(site, (site, 0))[0] for site in threads[0]}
            losses = (self._loss_in(sorted(x), {(first, place) for first in family}) for place, x in enumerate(threads))
            self._losses |= dict.fromkeys(family, next(filter(None, losses), None))
        return self._losses[square[0]]

    def _loss_in(self, thread: Sequence[int], places: Set[tuple[int, int]]) -> tuple[str, str] | None:
        """`thread` has the sites that add to one sum, which should have these `places`."""
        for site, matrix in (x for x in product(thread, "ab") if x not in self._read_directly):
            return "operand-gathered", f"the {matrix.upper()} of site {site} would have to cross the lanes for 32x32"
        for site in filter(self._sharers.__contains__, thread):
            return "read-twice", f"site {self._sharers[site]} needs an operand of site {site} in the layout for 16x16"
        ways = {decision.reason for site in thread for decision in self._shadows[site]}
        if set(map(self._places.get, thread)) == places and ways - {"feeds-mma"} == {"loop-carried"}:
            return None
        return "sum-converted", f"the sum of site {thread[0]} would have to be converted for 32x32, and back"

    def _refusal(self, group: Group, reason: str, why: str) -> Decision:
        edge, sites = self._scheme.edge(group[0][0].form.a), tuple(site.index for site, _ in group)
        message = f"The {self._scheme.noun}'s shape is {edge}x{edge} for {_named(group)}: {why}."
        return Decision("shape", False, reason, sites, (), message)


def _named(group: Group) -> str:
    return name_sites(tuple(sorted(site.index for site, _ in group)))


def _operands(group: Group) -> list[tuple[Operand, ...]]:
    return words_of([place.instruction for _, place in group], "a" if len(group) > 1 else None)


def _sharers_outside(groups: Sequence[Group], inside: Set[int]) -> dict[int, int]:
    factors = [(site.index, x) for group in groups for site, place in group for x in place.instruction.sources[:2]]
    readers = {factor: site for site, factor in factors if site not in inside}
    return {site: readers[factor] for site, factor in factors if site in inside and factor in readers}


def _find_squares(candidates: Sequence[Group], groups: Sequence[Group]) -> Iterator[Group]:
    """Each as its four quarters, row by row. Neighbours are taken, so that each step of k makes the same squares."""
    levels = _levels(groups)
    grids = defaultdict[Hashable, dict[tuple[Hashable, Hashable], Group]](dict)
    for group in candidates:
        (site, place), (a, b) = group[0], _operands(group)
        grids[place.block, levels[site.index], site.opcode].setdefault((a, b), group)
    for grid in grids.values():
        rows, columns = (list(dict.fromkeys(key[axis] for key in grid)) for axis in (0, 1))
        below, right = (dict(zip(keys[::2], keys[1::2], strict=False)) for keys in (rows, columns))
        for row, column in (key for key in grid if key[0] in below and key[1] in right):
            quarters = [grid.get((a, b), []) for a in (row, below[row]) for b in (column, right[column])]
            if all(quarters):
                yield [member for quarter in quarters for member in quarter]


def _levels(groups: Sequence[Group]) -> Mapping[int, int]:
    """By site, how many multiplications of its block it waits for in a row. Those of one level can run at once."""
    by_block, found = defaultdict[Block, list[Group]](list), dict[int, int]()
    for group in groups:
        by_block[group[0][1].block].append(group)
    for block, own in by_block.items():
        where, dependences = {x: index for index, x in enumerate(block.code)}, find_dependences(block.code)
        together = [[where[place.instruction] for _, place in group] for group in own]
        group_at, levels = {index: each for each in together for index in each}, [0] * len(block.code)
        for index in schedule(dependences, together):
            awaited = (levels[x] for member in group_at.get(index, [index]) for x in dependences[member])
            levels[index] = max(awaited, default=0) + (index in group_at)
        found |= {site.index: levels[where[place.instruction]] for group in own for site, place in group}
    return found
