"""`--rules full`: pairing and shadowing by value. This file orders the decisions and carries them out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from translator.errors import Position
from translator.flow.convergence import Convergence
from translator.flow.dependences import find_dependences, schedule
from translator.flow.graph import Block, Graph, Phi, build_graph
from translator.flow.halves import rejoin_halves
from translator.flow.ssa import convert_to_ssa
from translator.flow.values import Place, Values
from translator.mma.decisions import emulate, unless_overruled, use_wmma
from translator.mma.pairing import pair_block, shared_operand
from translator.mma.placement import block_to_convert_in, block_to_convert_out
from translator.mma.plan import Decision, Hazard, Site
from translator.mma.shadowing import Merge, Shadowing, Tile, Web, c_tile, d_tile
from translator.mma.steps import convert_in, convert_out, multiply, new_shadow
from translator.options import Options
from translator.ptx.matrices import is_mma
from translator.ptx.program import Function, Instruction, Register, registers_in

_ORDER = ("wmma", "pair", "shadow")
_NO_WMMA = {
    "tf32": "no WMMA input holds a tf32, since f16 lacks its range and bf16 three of its bits",
    "f64": "no WMMA computes in f64",
}


class FullRules:
    def __init__(self, function: Function, sites: Mapping[Position, Site], options: Options) -> None:
        self._options, self._sites = options, sites
        self._graph = graph = convert_to_ssa(build_graph(function))
        rejoin_halves(graph)
        self._convergence, self._values = Convergence(graph), Values(graph)
        reached = {x.position: (block, x) for block in graph.blocks for x in block.code if is_mma(x.opcode)}

        decisions = [self._decide_wmma(site, reached.get(site.position)) for site in sites.values()]
        wmmas = list(zip(sites.values(), decisions, strict=True))
        chosen = {site.position: site for site, decision in wmmas if decision.taken}
        # A veto leaves the other pairs as they were, so that what changes is due to it alone.
        pairable = {site.position: site for site, x in wmmas if x.taken or (x.reason == "vetoed" and options.wmma)}
        lines = {value: place.line for value, place in self._values.definitions.items()}
        for block in graph.blocks:
            decisions += pair_block(block, pairable, lines)
        shadowing = Shadowing([Place(*reached[x]) for x in chosen], chosen, self._values, self._convergence)
        self._webs = shadowing.webs
        decisions += shadowing.decisions
        # A decision follows the last of its sites, so that it never comes before a WMMA that it needs.
        decisions.sort(key=lambda decision: (max(decision.sites), _ORDER.index(decision.kind)))
        self.decisions = [unless_overruled(decision, options) for decision in decisions]

    def _decide_wmma(self, site: Site, reached: tuple[Block, Instruction] | None) -> Decision:
        if reached is None:
            message = f"Site {site.index} is never reached, so it has no code."
            return Decision("wmma", False, "unreachable", (site.index,), (site.line,), message)
        if why := _NO_WMMA.get(site.form.a.type.name):
            return emulate(site, "no-wmma-for-form", why)
        return unless_overruled(use_wmma(site), self._options)

    def carry_out(self, shadows: Sequence[Decision]) -> tuple[Graph, list[Hazard]]:
        sites = [site for site in self._sites.values() if site.lowering != "emulated"]
        webs = [(self._webs[decision], decision) for decision in shadows]
        _Rewrite(self._graph, self._convergence, self._values, self._options.wide_accumulators).run(sites, webs)
        return self._graph, []


class _Rewrite:
    """Replaces sites and merges, and then places the conversions that follow from what is left reading the words."""

    def __init__(self, graph: Graph, convergence: Convergence, values: Values, wide: bool) -> None:
        self._graph, self._convergence, self._before, self._wide = graph, convergence, values, wide
        self._shadows: dict[Tile, Register] = {}
        self._causes: dict[Tile, Decision] = {}
        self._edge_shadows: dict[tuple[Tile, Block], Register] = {}

    def run(self, sites: list[Site], webs: list[tuple[Web, Decision]]) -> None:
        for web, decision in webs:
            for tile in (*web.results, *web.merges, *filter(None, [web.converted])):
                self._shadows[tile], self._causes[tile] = self._new_shadow(tile), decision
        converted = [web.converted for web, _ in webs if web.converted]
        by_position = {site.position: site for site in sites}
        for block in self._graph.blocks:
            if any(instruction.position in by_position for instruction in block.code):
                block.code = list(self._replace_sites(block.code, by_position))
        for web, _ in webs:
            tiles = {*web.results, *web.merges}
            for tile, merge in web.merges.items():
                self._replace_merge(tile, merge, tiles)
        self._convert_in(
            [(x, self._shadows[x]) for x in converted] + [(x, s) for (x, _), s in self._edge_shadows.items()]
        )
        self._convert_out([tile for web, _ in webs for tile in (*web.results, *web.merges)])

    def _new_shadow(self, tile: Tile) -> Register:
        return new_shadow(tile.words, tile.fragment, self._wide)

    def _replace_sites(self, code: list[Instruction], sites: Mapping[Position, Site]) -> Iterator[Instruction]:
        where = {sites[x.position].index: i for i, x in enumerate(code) if x.position in sites and is_mma(x.opcode)}
        site_at = {index: sites[code[index].position] for index in where.values()}
        partners = {index: where[site.partner] for index, site in site_at.items() if site.partner is not None}
        pairs = {first: second for first, second in partners.items() if first < second}
        for index in schedule(find_dependences(code), pairs.items()):
            if index not in site_at:
                yield code[index]
            elif index in pairs or index not in partners:
                group = [index, pairs[index]] if index in pairs else [index]
                yield from self._replace_group([code[x] for x in group], [site_at[x] for x in group])

    def _replace_group(self, group: list[Instruction], sites: list[Site]) -> Iterator[Instruction]:
        inputs, outputs, afterwards = [], [], []
        for mma, site in zip(group, sites, strict=True):
            c, d = c_tile(mma), d_tile(mma)
            inputs.append(self._shadows.get(c) or self._new_shadow(c))
            outputs.append(self._shadows.get(d) or self._new_shadow(d))
            site.c = "shadowed" if c in self._shadows else "free" if self._is_free(c) else "converted"
            site.d = "shadowed" if d in self._shadows else "converted" if self._before.uses_of(d.words) else "free"
            if site.c != "shadowed":
                yield convert_in(mma.position, c.fragment, c.words, inputs[-1], (site.index,), site.c == "free")
            if site.d == "converted":
                afterwards.append(convert_out(mma.position, d.fragment, outputs[-1], d.words, (site.index,)))
        shared = shared_operand(*group) if len(group) == 2 else None
        yield multiply(group, tuple(site.index for site in sites), shared, inputs, outputs)
        yield from afterwards

    def _is_free(self, tile: Tile) -> bool:
        return self._convergence.is_uniform(tile.words)

    def _replace_merge(self, tile: Tile, merge: Merge, web: set[Tile]) -> None:
        phi = Phi(self._shadows[tile], {})
        for source, arriving in merge.incoming.items():
            if arriving in web:
                phi.incoming[source] = self._shadows[arriving]
            else:
                self._causes.setdefault(arriving, self._causes[tile])
                phi.incoming[source] = self._edge_shadows.setdefault((arriving, source), self._new_shadow(arriving))
        merge.block.phis = [*(other for other in merge.block.phis if other not in merge.phis), phi]

    def _convert_in(self, wanted: list[tuple[Tile, Register]]) -> None:
        values, pending = Values(self._graph), _Insertions()
        for tile, shadow in wanted:
            uses, free = values.uses[shadow], self._is_free(tile)
            homes = [self._before.definitions[word].block for word in registers_in(tile.words)]
            block = block_to_convert_in(homes, [use.block for use in uses], self._convergence)
            assert block
            before, cause = pending.first_use(block, uses), self._causes[tile]
            step = convert_in(before.position, tile.fragment, tile.words, shadow, cause.sites, free)
            pending.add(before, step.serving(cause))
        pending.apply(self._graph)

    def _convert_out(self, tiles: list[Tile]) -> None:
        values, pending = Values(self._graph), _Insertions()
        for tile in tiles:
            if uses := values.uses_of(tile.words):
                shadow = self._shadows[tile]
                home, lives_on = values.definitions[shadow].block, bool(values.uses[shadow])
                block = block_to_convert_out(home, [use.block for use in uses], self._convergence, late=lives_on)
                before, cause = pending.first_use(block, uses), self._causes[tile]
                step = convert_out(before.position, tile.fragment, shadow, tile.words, cause.sites)
                pending.add(before, step.serving(cause))
        pending.apply(self._graph)


class _Insertions:
    """Instructions to put before others, all in one pass."""

    def __init__(self) -> None:
        self._before: dict[Instruction, list[Instruction]] = defaultdict(list)
        self._order: dict[Instruction | Phi, int] = {}

    def first_use(self, block: Block, uses: list[Place]) -> Instruction:
        """The first of `uses` in `block`, or else its terminator."""
        if block.terminator not in self._order:
            self._order.update({instruction: index for index, instruction in enumerate(block.instructions)})
        here = [use.owner for use in uses if use.block is block and isinstance(use.owner, Instruction)]
        return min(here, key=self._order.__getitem__, default=block.terminator)

    def add(self, before: Instruction, instruction: Instruction) -> None:
        self._before[before].append(instruction)

    def apply(self, graph: Graph) -> None:
        for block in graph.blocks:
            block.code = [new for old in block.instructions for new in (*self._before.get(old, ()), old)][:-1]
