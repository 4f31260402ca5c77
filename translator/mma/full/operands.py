"""The decisions about operands: how each A and B gets into its layout, and how its slabs are then read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from translator.analysis.placement import block_to_convert_in, homes_of
from translator.mma.full.groups import sites_of
from translator.mma.full.state import FullRewrite
from translator.mma.full.tiles import Choice, Factor, Join, Load, Operation, Read, RowLoad, TileGraph, through_merges
from translator.mma.instructions import ReadDescribed, Rows
from translator.mma.plan import Decision, name_sites
from translator.ptx.program import registers_in
from translator.wording import Noun, counted


def decide_operands(graph: TileGraph, noun: Noun) -> Iterator[Choice]:
    """One decision for each A and B, except an A that is made of results. That goes with their shadows."""
    for factor in graph.factors:
        if factor.refusal or not isinstance(factor.slabs[0].maker, Join):
            yield _decide_factor(factor, graph.converted_once.get(factor), noun)


def _decide_factor(factor: Factor, conversions: list[Read] | None, noun: Noun) -> Choice:
    matrix, sites = factor.fragment.matrix, sites_of(factor.groups)
    members = [site for group in factor.groups for site in group.sites]
    names = tuple(dict.fromkeys(name for site in members for name in site.registers(matrix)))

    def decision(taken: bool, reason: str, how: str, lines: tuple[int, ...] = ()) -> Decision:
        message = f"The {matrix.upper()} of {name_sites(sites)} is {how}."
        return Decision("direct", taken, reason, sites, lines, message, names, matrix)

    if not (refusal := factor.refusal):
        done = [tile.maker for tile in through_merges(factor.slabs) if tile.maker and tile.is_made]
        return decision(True, "read-directly", _how_read(done, f"straight into {noun} layout")), done
    if not conversions:
        lines = (refusal.line or members[0].line,)
        return decision(False, refusal.reason, f"gathered from NVIDIA's layout: {refusal.why}", lines), []
    loops = {loop for group in factor.groups for loop in group.block.loops}
    leaves_loop = not loops.issubset(conversions[0].block.loops)
    when = "once, before the loop" if leaves_loop else f"once for {len(factor.groups)} multiplications"
    how = f"gathered {when}. It is not read from memory, since {refusal.why}"
    return decision(True, "gathered-once", how), conversions


def _how_read(operations: list[Operation], how: str) -> str:
    loads = [operation for operation in operations if isinstance(operation, Load)]
    if isinstance(loads[0].owners[0], ReadDescribed):
        return f"read from shared memory {how}, by its descriptor"
    lines = sorted({line for load in loads for line in load.lines})
    where = f"{'lines' if len(lines) > 1 else 'line'} {', '.join(map(str, lines))}"
    is_put_off = any(isinstance(load, RowLoad) and load.replaces_merge for load in loads)
    when = ". Memory stays the same meanwhile, so it is read in the block that needs it" if is_put_off else ""
    return f"read from memory {how}, at {where}: only MMAs use it{when}"


def by_rows(operations: Iterable[object]) -> list[list[RowLoad]]:
    """The loads that can share their rows' addresses."""
    sharing = defaultdict[tuple[Rows, str], list[RowLoad]](list)
    for load in operations:
        if isinstance(load, RowLoad):
            sharing[load.rows, load.results[0].kind.name].append(load)
    return list(sharing.values())


def decide_transposes(rewrite: FullRewrite) -> None:
    """Decides which transposing reads go word by word. That is shorter, if the words' addresses serve again."""
    layouts = rewrite.layouts(rewrite.decisions)
    for loads in by_rows(layouts.causes):
        first, words = loads[0], loads[0].results[0].kind.type.count
        if not first.rows.is_transposed or words == 1:
            continue
        homes = homes_of(first.rows.varying, rewrite.unit.def_use)
        block = block_to_convert_in(homes, [load.block for load in loads], rewrite.unit.convergence)
        left = {loop for load in loads for loop in load.block.loops if block and loop not in block.loops}
        # Where several reads add a tile's start to the addresses, the sums are held beside them.
        adding = [load for load in loads if load.block.loops and _adds_a_register(load)]
        held = 2 * words if len(adding) > 1 else words
        line = first.instruction.line
        subject = f"The {counted(len(loads), 'transposing read')} by the addresses of line {line}"
        if not left and len(loads) == 1:
            taken, reason, how = False, "read-once", "a row at a time: the words' addresses would serve only once"
        elif rewrite.pressure.hold_if_it_pays(left, held, saving=words * len(loads)):
            taken, reason, how = True, "addresses-reused", f"word by word, which takes {held} VGPRs for addresses"
        else:
            taken, reason, how = False, "no-registers", f"a row at a time: the loop lacks {held} VGPRs for addresses"
        message = f"{subject} {'go' if len(loads) > 1 else 'goes'} {how}."
        (decision,) = rewrite.add([Decision("transpose", taken, reason, layouts.sites_of(loads), (line,), message)])
        rewrite.by_word |= dict.fromkeys(loads, decision)


def _adds_a_register(load: RowLoad) -> bool:
    return load.replaces_merge or bool(registers_in(load.offsets[load.block].uniform))
