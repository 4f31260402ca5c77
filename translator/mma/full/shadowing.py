"""The full rules' shadowing: a decision for each web, and for each accumulator that has to be converted, with why."""

from collections.abc import Iterator, Mapping

from translator.graphs import reachable
from translator.ir.def_use import Place
from translator.ir.graph import Phi
from translator.mma.full.coupling import Step, is_butterfly
from translator.mma.full.placement import block_to_convert_in, block_to_convert_out
from translator.mma.full.tiles import Tile
from translator.mma.full.webs import Weaver, Web
from translator.mma.plan import Decision, Site, name_sites
from translator.passes.unit import Unit
from translator.ptx.matrices import is_mma
from translator.ptx.program import Instruction, Register, registers_in
from translator.targets.scheme import Scheme

_ENDS = {
    "summed": "into sums that the loop carries",
    "reduced": "across the lanes of a reduction",
    "converted-later": "to where less has to be converted",
}


class Shadowing:
    def __init__(self, mmas: list[Place], sites: Mapping[int, Site], unit: Unit, scheme: Scheme) -> None:
        self._values, self._convergence, self._sites = unit.def_use, unit.convergence, sites
        self._noun = scheme.noun
        self._weaver = Weaver(mmas, unit, scheme)
        self._by_index = {site.index: site for site in sites.values()}
        #: What each decision that is taken would keep in WMMA layout.
        self.webs: dict[Decision, Web] = {}

    def decide(self) -> list[Decision]:
        webs = self._weaver.weave()
        shadowed = {tile for web in webs for tile in (*web.given, *web.computed)}
        return [*map(self._decide_web, webs), *self._decide_inputs(shadowed)]

    def _decide_web(self, web: Web) -> Decision:
        tiles, weaver = [*web.given, *web.computed], self._weaver
        sources = self._indices([weaver.producers[tile] for tile in web.results])
        targets = self._indices([place for tile in tiles for place in weaver.consumers.get(tile, ())])
        takers = self._indices([place for tile in web.forwarded for place in weaver.as_operand[tile]])
        leading = set(web.leading)
        reason, tail = _ending([step for step in web.steps if step.follows_mma and step not in leading])
        if not (targets or takers or tail):
            return self._only_read(tiles[0], weaver.producers[tiles[0]])
        message = f"{tiles[0]} stays in {self._noun} layout from {name_sites(sources)}"
        if targets or takers:
            loops = any(x.index >= merge.block.index for merge in web.merges.values() for x in merge.incoming)
            way = " round the loop" if loops else " through the branches" if web.merges else ""
            if work := _through(web.leading):
                way += f" and{work}" if way else work
            role = " and ".join(text for text, x in (("as its C", targets), ("as a part of its A", takers)) if x)
            how = "and the work is the same for each element" if work else "whole and unchanged"
            message += f"{way} to {name_sites(tuple(sorted({*targets, *takers})))}: an MMA takes it {role}, {how}."
            message += f" It also goes{tail}." if tail else ""
            reason = "feeds-operand" if takers else "element-wise" if work else "loop-carried" if loops else "feeds-mma"
        else:
            message += f"{tail}: the work is the same for each element."
        return self._take(web, reason, (*sources, *targets, *takers), message, self._names(tiles, targets, sources))

    def _only_read(self, tile: Tile, place: Place) -> Decision:
        (site,) = self._indices([place])
        uses, names = self._values.uses_of(tile.words), self._names([tile], as_d=(site,))
        if not uses:
            return Decision("shadow", False, "unused", (site,), (), f"Nothing reads the D of site {site}.", names)
        first = min(uses, key=lambda use: (use.block.index, use.line))
        block = block_to_convert_out(place.block, [use.block for use in uses], self._convergence, late=False)
        if block.loop_depth < place.block.loop_depth:
            message = f"The D of site {site}, {tile}, stays in {self._noun} layout until its loop is over."
            return self._take(Web([tile]), "read-after-loop", (site,), message, names)
        if isinstance(first.owner, Phi):
            what = f"it merges with other values after line {first.line}"
        elif is_mma(first.owner.opcode):
            what = f"the MMA at line {first.line} reads it as something other than a C in {self._noun} layout"
        else:
            what = f"{first.owner.opcode.name} reads it at line {first.line}"
        message = f"The D of site {site}, {tile}, is converted out: {what}."
        return Decision("shadow", False, "read-by-other-code", (site,), (first.line,), message, names)

    def _decide_inputs(self, shadowed: set[Tile]) -> Iterator[Decision]:
        for tile, places in self._weaver.consumers.items():
            if tile in shadowed:
                continue
            sites = self._indices(places)
            names = self._names([tile], as_c=sites)
            if self._convergence.is_uniform(tile.words):
                for site in sites:
                    message = f"The C of site {site} is free: it is the same in every lane, so nothing has to move."
                    yield Decision("shadow", False, "free", (site,), (), message, names)
                continue
            homes = [self._values.definitions[word].block for word in registers_in(tile.words)]
            block = block_to_convert_in(homes, [place.block for place in places], self._convergence)
            if block and (len(places) > 1 or block.loop_depth < places[0].block.loop_depth):
                where = "once" if block.loop_depth >= places[0].block.loop_depth else "once, before the loop,"
                message = f"{tile} is converted in {where} for {name_sites(sites)}: it does not change meanwhile."
                yield self._take(Web(converted=tile), "converted-once", sites, message, names)
                continue
            reason, line, why = self._why_converted(tile)
            for site in sites:
                message = f"The C of site {site}, {tile}, is converted in: {why}."
                yield Decision("shadow", False, reason, (site,), (line,), message, names)

    def _why_converted(self, tile: Tile) -> tuple[str, int, str]:
        writers = self._writers(tile)
        others = [x for x in writers if not is_mma(x.opcode)]
        merged = self._merged(tile)
        divergent = [line for x, line in self._weaver.divergent.items() if not merged.isdisjoint(x.words)]
        if divergent:
            return "divergent-merge", divergent[0], f"lanes may part at line {divergent[0]} and bring different values"
        if not writers:
            line = max(self._values.definitions[word].line for word in registers_in(tile.words))
            return "divergent-merge", line, f"lanes that took different ways to line {line} hold different constants"
        last = max(others or writers, key=lambda instruction: instruction.position)
        if others:
            return "written-by-other-code", last.line, f"{last.opcode.name} writes it at line {last.line}"
        if last.id not in self._sites:
            return "written-by-other-code", last.line, f"the emulated MMA at line {last.line} writes it"
        return "regrouped", last.line, f"it is not the D of line {last.line}, whole and in the same order"

    def _merged(self, tile: Tile) -> set[Register]:
        """The words of `tile`, and all the values that reach them through phis."""

        def incoming(value: Register) -> list[Register]:
            owner = self._values.definitions[value].owner
            return registers_in(tuple(owner.incoming.values()) if isinstance(owner, Phi) else ())

        return reachable(registers_in(tile.words), incoming)

    def _writers(self, tile: Tile) -> list[Instruction]:
        owners = (self._values.definitions[value].owner for value in self._merged(tile))
        return [owner for owner in owners if isinstance(owner, Instruction)]

    def _names(self, tiles: list[Tile], as_c: tuple[int, ...] = (), as_d: tuple[int, ...] = ()) -> tuple[str, ...]:
        """Of the values, and of the registers that bring them to their sites: copies may lie between."""
        names = [word.name for tile in tiles for word in registers_in(tile.words)]
        for operand, sites in (("c", as_c), ("d", as_d)):
            names += [name for site in sites for name in self._by_index[site].registers(operand)]
        return tuple(dict.fromkeys(names))

    def _take(self, web: Web, reason: str, sites: tuple[int, ...], message: str, names: tuple[str, ...]) -> Decision:
        decision = Decision("shadow", True, reason, tuple(sorted(set(sites))), (), message, names)
        self.webs[decision] = web
        return decision

    def _indices(self, places: list[Place]) -> tuple[int, ...]:
        return tuple(sorted({self._sites[place.instruction.id].index for place in places}))


def _through(steps: list[Step]) -> str:
    work = [step.instruction for step in steps if step.instruction]
    names = ", ".join(dict.fromkeys(instruction.opcode.name for instruction in work))
    return f" through {names} from line {min(instruction.line for instruction in work)} on" if work else ""


def _ending(steps: list[Step]) -> tuple[str, str]:
    """The reason for work that leads to no MMA, and where that goes, if there is any."""
    is_summed = any(not step.instruction and step.block in step.block.loops for step in steps)
    is_reduced = any(step.instruction and is_butterfly(step.instruction) for step in steps)
    reason = "summed" if is_summed else "reduced" if is_reduced else "converted-later"
    return reason, f"{_through(steps)} {_ENDS[reason]}" if steps else ""
