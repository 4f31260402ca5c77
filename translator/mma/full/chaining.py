"""The full rules' chaining: an MMA with half of a WMMA's k, and the one that adds to its result, fill one together.

It comes after pairing and shadowing, and changes neither: it joins a site to a site, or a pair to a pair.
"""

from collections.abc import Iterator, Sequence, Set

from translator.ir.def_use import DefUse, Place
from translator.mma.decisions import Group, RefusalError
from translator.mma.full.state import FullRewrite
from translator.mma.full.tiles import Tile, c_tile, d_tile
from translator.mma.instructions import Multiply
from translator.mma.plan import Decision, Site, name_sites
from translator.ptx.matrices import mma_form
from translator.ptx.program import Instruction
from translator.ptx.types import F16
from translator.targets.scheme import Scheme


class Chaining:
    def __init__(
        self, groups: Sequence[Group], scheme: Scheme, values: DefUse, shadowed: Set[Tile], is_wide: bool
    ) -> None:
        """`groups` are in the order of the code."""
        self._values, self._shadowed, self._is_wide = values, shadowed, is_wide
        self._noun = scheme.noun
        self._groups = [group for group in groups if _has_room(group[0][0], scheme)]
        self._group_of = {place.owner: group for group in self._groups for _, place in group}

    def decide(self) -> Iterator[Decision]:
        """One decision for each chain and each group left over. A long run is taken two at a time."""
        seconds = set[Site]()
        for group in self._groups:
            if group[0][0] in seconds:
                continue
            sites = _indices(group)
            registers = tuple(name for site, _ in group for name in site.registers("d"))
            try:
                following = self._following(group)
            except RefusalError as refusal:
                message = f"Half of the k of the {self._noun} of {name_sites(sites)} is unused: {refusal.why}."
                yield Decision("chain", False, refusal.reason, sites, (refusal.line,), message, registers)
                continue
            seconds.add(following[0][0])
            later = _indices(following)
            message = (
                f"One {self._noun} takes the k of {name_sites(sites)} and that of {name_sites(later)}: "
                "nothing else reads the sum between them, and it is not rounded to f16."
            )
            yield Decision("chain", True, "fills-k", sites + later, (), message, registers)

    def _following(self, group: Group) -> Group:
        site, line = group[0][0], group[0][0].line
        takers = [self._taker(*member) for member in group]
        following = self._group_of[takers[0].owner]
        if site.form.d.type is F16 and not self._is_wide:
            raise RefusalError("rounds-between", line, f"it is rounded to f16 before line {takers[0].line} adds to it")
        if [place for _, place in following] != takers:
            why = f"the MMA that adds to the D of site {site.index}, at line {takers[0].line}, is paired otherwise"
            raise RefusalError("pairs-differ", takers[0].line, why)
        for site, place in group:
            if d_tile(place.instruction) not in self._shadowed:
                raise RefusalError("not-shadowed", site.line, f"the D of site {site.index} has no shadow")
        return following

    def _taker(self, site: Site, place: Place) -> Place:
        """The MMA that alone reads the result of `site`, as its C."""
        result = d_tile(place.instruction)
        uses = self._values.uses_of(result.words)
        alike = (x for x in uses if x.block.loops == place.block.loops and x.owner in self._group_of)
        taker = next(
            (x for x in alike if c_tile(x.instruction) == result and mma_form(x.instruction.opcode) == site.form), None
        )
        if taker is None:
            raise RefusalError(
                "nothing-follows", site.line, f"no {self._noun} of its form and loop takes the D of site {site.index}"
            )
        if len(uses) > len(result.words):
            line = next((use for use in uses if use != taker), taker).line
            raise RefusalError("read-by-other-code", line, f"line {line} needs the D of site {site.index} by itself")
        return taker


def _has_room(site: Site, scheme: Scheme) -> bool:
    """A saturating MMA clamps its own sum."""
    is_plain = not (site.is_wgmma or site.form.a.is_sparse or "satfinite" in site.opcode)
    return is_plain and scheme.chained_depth(site.form) is not None


def join_chains(rewrite: FullRewrite) -> None:
    """Makes one multiplication of each chain: the second takes over the operands and the C of the first."""
    values, multiplications = rewrite.unit.def_use, rewrite.multiplications
    steps = {step.sites: (block, step) for block, step in multiplications if isinstance(step, Multiply)}
    joined = set[Instruction]()
    for chain in (decision for decision in rewrite.taken if decision.kind == "chain"):
        (_, first), (block, second) = (steps[sites] for sites in chain.links)
        values.drop_uses(first)
        values.set_sources(Place(block, second), second.take_over(first))
        joined.add(first)
    for block in {block for block, step in steps.values() if step in joined}:
        block.code = [instruction for instruction in block.code if instruction not in joined]


def _indices(group: Group) -> tuple[int, ...]:
    return tuple(site.index for site, _ in group)
