"""Interleaves the lanes of a warp, where some may wait for others that a wave would leave standing.

The code after a stall, which analysis/stalls.py finds, is cut into segments: before each `.sync`, and at the top of
each loop that spins. It becomes one loop that all the lanes go round together. A register has each lane's next segment:

    do {
        if (next == 0) { old = cas(lock, 0, 1); next = old ? 0 : 1; }
        if (next == 1) { ...; operand = x; awaited = SHFL; next = 2; }
        if (awaited == SHFL && all its members await SHFL or have left) { result = shfl(operand); awaited = NOTHING; }
        if (next == 2 && awaited == NOTHING) { y = result; ...; next = 3; }
    } while (any lane's next < 3);

The loop ends where the warp must be together anyway: at an MMA, an aligned barrier or the end of the function.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from translator.analysis.stalls import find_stalls
from translator.analysis.waits import Calls, Part
from translator.graphs import reachable
from translator.ir.editing import fork, split
from translator.ir.graph import Block, Graph, finish_graph, link_blocks
from translator.ir.ssa import live_on_entry
from translator.passes.dispatch_loop import DispatchLoop
from translator.passes.inlining import inline_calls
from translator.passes.unit import Unit

_WHY_NOT = (
    "lanes of one warp may wait for each other across a call of a function that is recursive, is very large, or has "
    "MMAs or an alloca, and the GPU runs one side of a branch at a time"
)


def interleave_lanes(units: list[Unit]) -> list[Unit]:
    """Makes a dispatch loop wherever lanes may wait for each other, and inlines the calls that they wait in."""
    calls, by_name = Calls([unit.function for unit in units]), {unit.function.name: unit for unit in units}
    done: dict[str, Unit] = {}
    pending = [unit.function.name for unit in units if unit.function.is_kernel]
    while pending:
        if (name := pending.pop()) not in done and name in by_name:
            done[name] = _interleaved(by_name[name], calls)
            pending += done[name].function.callees
    return [done[name] for name in by_name if name in done]


def _interleaved(unit: Unit, calls: Calls) -> Unit:
    function = unit.function
    # A function that can be inlined has been searched as a part of its caller.
    if function.name in calls.inlined or not calls.parts[function.name] & (Part.SYNC | Part.SPIN):
        return unit
    inlined = inline_calls(function, {name: calls.functions[name] for name in calls.inlined})
    whole = unit if inlined is function else Unit(inlined)
    branches, spinning = find_stalls(whole.ssa, whole.convergence, calls)
    if not branches:
        return unit
    blocks = whole.graph.blocks
    starts = [way for branch in branches for way in blocks[branch.index].successors]
    whole.graph = _make_loops(whole.graph, starts, {blocks[header.index] for header in spinning}, calls)
    whole.changed()
    return whole


def _make_loops(graph: Graph, starts: list[Block], spinning: set[Block], calls: Calls) -> Graph:
    function, entry = graph.function, graph.blocks[0]
    region = _cut_region(starts, calls)
    graph = Graph(function, link_blocks(entry))
    # What is left of a lane's way when it has nothing more to do with other lanes need not be in the loop.
    eventful = [block for block in region if any(calls.part_of(instruction) for instruction in block.code)]
    region = reachable(eventful, lambda block: filter(region.__contains__, block.predecessors))
    blamed = Part.OPAQUE if function.is_kernel else Part.OPAQUE | Part.SYNC | Part.POLL
    if any(calls.part_of(instruction) & blamed for block in region for instruction in block.code):
        for block in region:
            block.code = [replace(each, gap=_WHY_NOT) if calls.part_of(each) & blamed else each for each in block.code]
    else:
        live, _ = live_on_entry(graph)
        for loop in [DispatchLoop(component, spinning, live) for component in _components(region)]:
            loop.build()
    return finish_graph(function, entry)


def _cut_region(starts: list[Block], calls: Calls) -> set[Block]:
    """The blocks from `starts` to where the warp is together, cut so that each `.sync` is the first of its block."""
    region, pending = set[Block](), list(starts)
    while pending:
        block = pending.pop()
        if block in region:
            continue
        region.add(block)
        parts = [calls.part_of(instruction) for instruction in block.code]
        cut = next((i for i, part in enumerate(parts) if Part.ALIGNED in part or (i and Part.SYNC in part)), None)
        if cut is None and block.successors:
            pending += block.successors
        elif cut is None:
            split(block, len(parts))
        elif Part.ALIGNED not in parts[cut]:
            pending.append(split(block, cut))
        elif (aligned := (rest := split(block, cut)).code[0]).guard:
            pending.append(after := split(rest, 1))
            rest.code = [replace(aligned, guard=None)]
            fork(block, aligned.guard, rest, after)
    return region


def _components(region: set[Block]) -> Iterator[list[Block]]:
    neighbours = defaultdict(list)
    for block in region:
        for successor in filter(region.__contains__, block.successors):
            neighbours[block].append(successor)
            neighbours[successor].append(block)
    # The ways of one branch belong together, even if they never meet.
    for block in region:
        for source in block.predecessors:
            neighbours[block] += filter(region.__contains__, source.successors)
    seen = set[Block]()
    for block in sorted(region, key=lambda block: block.index):
        if block not in seen:
            seen |= (component := reachable([block], neighbours.__getitem__))
            yield sorted(component, key=lambda block: block.index)
