"""`--rules full`: pairing and shadowing by value. This file orders the decisions."""

from collections.abc import Mapping, Sequence

from translator.errors import Position
from translator.flow.convergence import Convergence
from translator.flow.graph import Block, Graph, build_graph
from translator.flow.halves import rejoin_halves
from translator.flow.parts import rejoin_operands
from translator.flow.ssa import convert_to_ssa
from translator.flow.values import Place, Values
from translator.mma.decisions import emulate, leave_wgmma_alone, merge_alike, unless_overruled, use_wmma
from translator.mma.layouts import scheme_for
from translator.mma.operands import Operands
from translator.mma.pairing import pair_block
from translator.mma.plan import Decision, Hazard, Site
from translator.mma.rewrite import Rewrite
from translator.mma.room import Room
from translator.mma.shadowing import Shadowing
from translator.mma.warpgroups import take_apart
from translator.options import Options
from translator.ptx.matrices import is_mma
from translator.ptx.program import Function, Instruction

_ORDER = ("wmma", "pair", "shadow", "direct")
_NO_WMMA = {
    "tf32": "no WMMA input holds a tf32, since f16 lacks its range and bf16 three of its bits",
    "f64": "no WMMA computes in f64",
}


class FullRules:
    def __init__(self, function: Function, sites: Mapping[Position, Site], options: Options) -> None:
        self._options, self._sites, self._scheme = options, sites, scheme_for(options)
        self._graph = graph = convert_to_ssa(build_graph(function))
        take_apart(graph, sites)
        rejoin_halves(graph)
        self._values = Values(graph)
        reached = {x.position: (block, x) for block in graph.blocks for x in block.code if is_mma(x.opcode)}
        rejoin_operands(self._values, [Place(*place) for place in reached.values()])
        self._convergence = Convergence(graph)
        self._room = Room(graph, self._values, self._convergence, options)

        decisions = [self._decide_wmma(site, reached.get(site.position)) for site in sites.values()]
        wmmas = list(zip(sites.values(), decisions, strict=True))
        chosen = {part: site for site, decision in wmmas if decision.taken for part in site.parts}
        # A veto leaves the other pairs as they were, so that what changes is due to it alone.
        pairable = [site for site, x in wmmas if x.taken or (x.reason == "vetoed" and options.wmma)]
        decisions += [leave_wgmma_alone(site) for site in pairable if site.is_wgmma]
        by_position = {site.position: site for site in pairable if not site.is_wgmma}
        lines = {value: place.line for value, place in self._values.definitions.items()}
        for block in graph.blocks:
            decisions += pair_block(block, by_position, lines)
        shadowing = Shadowing([Place(*reached[x]) for x in chosen], chosen, self._values, self._convergence)
        shadows = merge_alike(shadowing.decisions)
        self._webs = {whole: [shadowing.webs[x] for x in parts] for whole, parts in shadows.items() if whole.taken}
        decisions = [unless_overruled(decision, options) for decision in (*decisions, *shadows)]

        pairs = [x.sites for x in decisions if x.kind == "pair" and x.taken]
        groups = [[(site, Place(*reached[site.position])) for site in group] for group in _grouped(chosen, pairs)]
        groups += [[(site, Place(*reached[part]))] for part, site in chosen.items() if part != site.position]
        kept = (web for decision in decisions for web in self._webs.get(decision, ()))
        forwarded = {tile.couples[0] for web in kept for tile in web.forwarded}
        operands = Operands(groups, self._scheme, self._values, self._convergence, self._room, forwarded)
        decisions += [unless_overruled(decision, options) for decision in merge_alike(operands.decisions)]
        # A decision follows the last of its sites, so that it never comes before a WMMA that it needs.
        self.decisions = sorted(decisions, key=lambda decision: (max(decision.sites), _ORDER.index(decision.kind)))

    def _decide_wmma(self, site: Site, reached: tuple[Block, Instruction] | None) -> Decision:
        if reached is None:
            message = f"Site {site.index} is never reached, so it has no code."
            return Decision("wmma", False, "unreachable", (site.index,), (site.line,), message)
        if why := _NO_WMMA.get(site.form.a.type.name):
            return emulate(site, "no-wmma-for-form", why)
        return unless_overruled(use_wmma(site, self._scheme), self._options)

    def carry_out(self, taken: Sequence[Decision]) -> tuple[Graph, list[Hazard]]:
        sites = [site for site in self._sites.values() if site.lowering != "emulated"]
        webs = [(web, decision) for decision in taken for web in self._webs.get(decision, ())]
        supplies = [decision for decision in taken if decision.kind == "direct"]
        rewrite = Rewrite(self._graph, self._convergence, self._values, self._room, self._options)
        rewrite.run(sites, webs, supplies)
        return self._graph, []


def _grouped(sites: Mapping[Position, Site], pairs: list[tuple[int, ...]]) -> list[list[Site]]:
    """Each pair, and each site that is in none."""
    by_index, partners = {site.index: site for site in sites.values()}, {pair[0]: pair[1] for pair in pairs}
    seconds = set(partners.values())
    return [
        [by_index[x] for x in (first, partners.get(first)) if x is not None]
        for first in by_index
        if first not in seconds
    ]
