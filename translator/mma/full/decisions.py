"""The passes that make the decisions of the full rules. Each builds on those before it, and none changes the code."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from translator.ir.def_use import Place
from translator.mma.decisions import (
    Group,
    emulate,
    leave_wgmma_alone,
    may_be_paired,
    merge_alike,
    unless_overruled,
    use_wmma,
)
from translator.mma.full.chaining import Chaining
from translator.mma.full.pairing import pair_block, pairs_to_turn
from translator.mma.full.ranges import judge_ranges
from translator.mma.full.register_budget import RegisterBudget
from translator.mma.full.shadowing import Shadowing
from translator.mma.full.shaping import Shaping
from translator.mma.full.state import FullRewrite
from translator.mma.full.supplying import Supplies
from translator.mma.full.tiles import Couple
from translator.mma.full.webs import Web
from translator.mma.plan import Decision, Site


def decide_wmmas(rewrite: FullRewrite) -> None:
    """Decides which sites the matrix unit computes, and which are emulated."""
    readers = Counter(map(_reading_of_a, rewrite.mmas.values()))

    def decide(site: Site) -> Decision:
        if site.parts[0] not in rewrite.mmas:
            message = f"Site {site.index} is never reached, so it has no code."
            return Decision("wmma", False, "unreachable", (site.index,), (site.line,), message)
        place = rewrite.mmas[site.parts[0]]
        if why := rewrite.scheme.why_not(place.instruction.opcode):
            return emulate(site, "no-wmma-for-form" if rewrite.scheme.result_words else "no-matrix-unit", why)
        if rewrite.scheme.needs_partner(site.form) and readers[_reading_of_a(place)] < 2:
            why = f"it would fill half of two {rewrite.scheme.noun}s, and no other MMA of its block has its A"
            return emulate(site, "slower-alone", why)
        return use_wmma(site, rewrite.scheme)

    _add(rewrite, map(decide, rewrite.sites))


def _reading_of_a(place: Place) -> Hashable:
    return place.block, place.instruction.opcode.text, place.instruction.sources[0]


def decide_pairs(rewrite: FullRewrite) -> None:
    """Decides which two sites share a WMMA."""
    pairable = [site for site, wmma in _wmma_decisions(rewrite) if may_be_paired(wmma, rewrite.options)]
    _add(rewrite, (leave_wgmma_alone(site, rewrite.scheme.noun) for site in pairable if site.is_wgmma))
    by_id = {site.instruction_id: site for site in pairable if not site.is_wgmma}
    for block in rewrite.unit.graph.blocks:
        _add(rewrite, pair_block(block, by_id, rewrite.unit.def_use.definitions, rewrite.scheme.noun))
    mmas = {site.index: rewrite.mmas[id].instruction for id, site in by_id.items()}
    pairs = (x.sites for x in rewrite.decisions if x.kind == "pair" and x.taken)
    rewrite.turned = pairs_to_turn({first: (mmas[first], mmas[second]) for first, second in pairs})


def decide_shadows(rewrite: FullRewrite) -> None:
    """Decides which accumulators stay in WMMA layout."""
    unit, sites = rewrite.unit, _sites_with_wmmas(rewrite)
    shadowing = Shadowing([rewrite.mmas[id] for id in sites], sites, unit, rewrite.scheme)
    merged = merge_alike(shadowing.decide())
    rewrite.webs = {whole: [shadowing.webs[part] for part in parts] for whole, parts in merged.items() if whole.taken}
    _add(rewrite, merged)


def decide_shapes(rewrite: FullRewrite) -> None:
    """Decides which multiplications share an instruction of 32x32, where the target has several shapes."""
    unit, options = rewrite.unit, rewrite.options
    if rewrite.scheme.large:
        # What the operands would be in the usual shape is only a trial, so it spends from a budget of its own.
        trial = _supplies(rewrite, RegisterBudget(unit.graph, unit.def_use, unit.convergence, options))
        usual = [x for x in (*rewrite.decisions, *trial) if unless_overruled(x, options).taken]
        shaping = Shaping(rewrite.scheme, options.mfma_shape, usual, _forwarded(rewrite))
        _add(rewrite, merge_alike(shaping.decide(_groups(rewrite))))


def decide_operands(rewrite: FullRewrite) -> None:
    """Decides which As and Bs are read straight into WMMA layout, or gathered once for several sites."""
    _add(rewrite, merge_alike(_supplies(rewrite, rewrite.budget)))


def _supplies(rewrite: FullRewrite, budget: RegisterBudget) -> list[Decision]:
    supplies = Supplies(_groups(rewrite), rewrite.scheme, rewrite.unit.def_use, rewrite.unit.convergence, budget)
    return supplies.decide(_forwarded(rewrite))


def _forwarded(rewrite: FullRewrite) -> set[Couple]:
    return {tile.couples[0] for web in _allowed_webs(rewrite) for tile in web.forwarded}


def decide_chains(rewrite: FullRewrite) -> None:
    """Decides which two steps with half of its k fill one WMMA."""
    shadowed = {tile for web in _allowed_webs(rewrite) for tile in web.results}
    order = {place: index for index, place in enumerate(rewrite.mmas.values())}
    groups = sorted((group for group in _groups(rewrite) if len(group) <= 2), key=lambda group: order[group[0][1]])
    is_wide = rewrite.options.wide_accumulators
    _add(rewrite, Chaining(groups, rewrite.scheme, rewrite.unit.def_use, shadowed, is_wide).decide())


def decide_ranges(rewrite: FullRewrite) -> None:
    """Decides which saturating multiplications cannot overflow."""
    # A wgmma's parts may differ, and it has one decision for them all.
    groups = [group for group in _groups(rewrite) if not group[0][0].is_wgmma]
    _add(rewrite, judge_ranges(groups, rewrite.mmas.values()))


def _add(rewrite: FullRewrite, decisions: Iterable[Decision]) -> None:
    rewrite.decisions += [unless_overruled(decision, rewrite.options) for decision in decisions]


def _wmma_decisions(rewrite: FullRewrite) -> Iterator[tuple[Site, Decision]]:
    return zip(rewrite.sites, rewrite.decisions[: len(rewrite.sites)], strict=True)


def _sites_with_wmmas(rewrite: FullRewrite) -> dict[int, Site]:
    """By the id of each of their MMAs."""
    return {id: site for site, wmma in _wmma_decisions(rewrite) if wmma.taken for id in site.parts}


def _allowed_webs(rewrite: FullRewrite) -> list[Web]:
    return [web for decision in rewrite.decisions for web in rewrite.webs.get(decision, ())]


def _groups(rewrite: FullRewrite) -> list[Group]:
    sites = _sites_with_wmmas(rewrite)
    ids = {site.index: site.instruction_id for site in rewrite.sites}
    second_of = {ids[x.sites[0]]: ids[x.sites[1]] for x in rewrite.decisions if x.kind == "pair" and x.taken}
    seconds = set(second_of.values())
    groups = ([first, second_of[first]] if first in second_of else [first] for first in sites if first not in seconds)
    oriented = (group[::-1] if sites[group[0]].index in rewrite.turned else group for group in groups)
    squares = [[ids[site] for site in x.sites] for x in rewrite.decisions if x.kind == "shape" and x.taken]
    in_squares = {id for square in squares for id in square}
    whole = [*(group for group in oriented if group[0] not in in_squares), *squares]
    return [[(sites[id], rewrite.mmas[id]) for id in group] for group in whole]
