"""Finds the branches after which the lanes that go one way may wait for those that go another.

A wave runs one side of a branch to its end before it starts the other, and a loop until its last lane leaves. From
sm_70 on, PTX promises more: the members of a `.sync` may stand at different instructions, and a lane that spins on a
lock does not hold up the one that has it. A branch where that can matter is called a stall here.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import permutations, product
from typing import NamedTuple

from translator.analysis.convergence import ALL_LANES, Convergence
from translator.analysis.waits import Calls, Part
from translator.graphs import reachable
from translator.ir.def_use import DefUse
from translator.ir.graph import Block, Graph, Phi
from translator.ptx.barriers import meets_warps
from translator.ptx.facts import ControlFlow, Lanes, Trait
from translator.ptx.program import Immediate, Instruction, Operand, Register, registers_in
from translator.ptx.types import PRED


class Stalls(NamedTuple):
    branches: list[Block]
    #: The headers of the loops that may wait for another thread.
    spinning: set[Block]


class _Reached(NamedTuple):
    """A `.sync` that lanes may come to first, on one way from a branch."""

    sync: Instruction
    is_before_join: bool
    #: They have gone round a loop that holds the branch, so they are an iteration ahead of lanes that have not.
    is_ahead: bool


def find_stalls(graph: Graph, convergence: Convergence, calls: Calls) -> Stalls:
    search = _Search(graph, convergence, calls)
    branches = [block for block in graph.blocks if block in convergence.splits and search.is_stall(block)]
    return Stalls(branches, search.spinning)


def members_of(sync: Instruction) -> Operand:
    """A barrier waits for all the lanes of its warp."""
    return ALL_LANES if meets_warps(sync.opcode) else sync.sources[-1]


class _Search:
    """Looks along the ways of each branch of one function for lanes that would wait for each other."""

    def __init__(self, graph: Graph, convergence: Convergence, calls: Calls) -> None:
        self._graph = graph
        self._convergence = convergence
        self._calls = calls
        self._events = cache(self._find_events)
        #: Where the callers of a function that is not inlined may do anything.
        self._returns_to_unknown = not graph.function.is_kernel

    def is_stall(self, branch: Block) -> bool:
        ways = self._convergence.ways_on(branch)
        return self._may_miss_members(branch, ways) or self._may_starve(branch, ways)

    # Members at different instructions

    def _may_miss_members(self, branch: Block, ways: list[Block]) -> bool:
        if not any(self._syncs(block) for way in ways for block in self._before_join(branch, way)):
            return False
        reached = [set(self._first_syncs(branch, way)) for way in ways]
        return any(
            self._may_meet(first.sync, second.sync)
            for own, others in permutations(reached, 2)
            for first, second in product([each for each in own if each.is_before_join], others)
            if first != second or first.is_ahead
        )

    def _first_syncs(self, branch: Block, way: Block) -> Iterator[_Reached]:
        join, apart = self._convergence.splits[branch], self._before_join(branch, way)

        def onward(state: tuple[Block, bool, bool]) -> Iterator[tuple[Block, bool, bool]]:
            block, is_before_join, is_ahead = state
            for successor in () if self._is_blocking(block) else block.successors:
                is_before = is_before_join and successor is not join
                goes_round = successor in branch.loops and successor.index <= block.index
                if not is_before or successor in apart:
                    yield successor, is_before, is_before and (is_ahead or goes_round)

        starts = [(way, way is not join, False)] if way is join or way in apart else []
        for block, is_before_join, is_ahead in reachable(starts, onward):
            yield from (_Reached(sync, is_before_join, is_ahead) for sync in self._syncs(block))

    def _syncs(self, block: Block) -> list[Instruction]:
        return [instruction for instruction, part in self._events(block) if Part.SYNC in part]

    def _may_meet(self, first: Instruction, second: Instruction) -> bool:
        if any(sync.facts.flow is not ControlFlow.NEXT for sync in (first, second)):
            return True
        masks = members_of(first), members_of(second)
        masks_differ = all(isinstance(mask, Immediate) for mask in masks) and masks[0] != masks[1]
        return first.opcode == second.opcode and not masks_differ

    # Lanes that spin while those that would release them are held back

    def _may_starve(self, branch: Block, ways: list[Block]) -> bool:
        if not self.spinning and not self._calls_that_spin:
            return False
        # Whether or not the signal is in the loop, LLVM may move it behind the loop's exit.
        if any(header in self.spinning and self._has_free_cycle(header) for header in branch.loops):
            return any(map(self._may_signal, ways))
        spins = (self.spinning - set(branch.loops)) | self._calls_that_spin
        return any(
            not spins.isdisjoint(self._before_join(branch, way)) and self._may_signal(other)
            for way, other in permutations(ways, 2)
        )

    def _may_signal(self, way: Block) -> bool:
        blocks = reachable([way], lambda block: () if self._is_blocking(block) else block.successors)
        return any(Part.SIGNAL in part for block in blocks for _, part in self._events(block))

    def _has_free_cycle(self, header: Block) -> bool:
        """Whether some lanes can go round the loop without the others."""

        def onward(block: Block) -> list[Block]:
            return [] if self._is_blocking(block) else [way for way in block.successors if header in way.loops]

        return header in reachable(onward(header), onward)

    @cached_property
    def _calls_that_spin(self) -> set[Block]:
        return {block for block in self._graph.blocks if any(Part.SPIN in part for _, part in self._events(block))}

    @cached_property
    def spinning(self) -> set[Block]:
        polling = {
            header
            for block in self._graph.blocks
            if block.loops and any(map(self._polls, block.code))
            for header in block.loops
        }
        return set(filter(self._branches_on_a_poll, polling))

    def _polls(self, instruction: Instruction) -> bool:
        if Part.POLL not in self._calls.part_of(instruction):
            return False
        return instruction.facts.kind != "atomic" or bool(self._values.uses_of(tuple(instruction.writes())))

    def _branches_on_a_poll(self, header: Block) -> bool:
        def sources(value: Register) -> list[Register]:
            block, owner = self._values.definitions[value]
            if header not in block.loops or self._is_retry(owner, header):
                return []
            return registers_in(tuple(owner.incoming.values())) if isinstance(owner, Phi) else owner.reads()

        conditions = [
            value for block in self._graph.blocks if header in block.loops for value in block.terminator.reads()
        ]
        writers = (self._values.definitions[value] for value in reachable(conditions, sources))
        # A plain load may be polled with the help of a fence, or read what a poll left in a local variable.
        return any(
            header in block.loops
            and isinstance(owner, Instruction)
            and (Part.POLL in self._calls.part_of(owner) or owner.facts.kind == "load")
            for block, owner in writers
        )

    def _is_retry(self, test: Instruction | Phi, header: Block) -> bool:
        """Whether it asks if a compare-and-swap found what the loop last saw. Some lane always does, so none waits."""
        if isinstance(test, Phi) or not test.has(Trait.COMPARES) or test.signature.results[0].type is not PRED:
            return False
        for result, expected in permutations(test.sources[:2]):
            swap = self._values.writer_of(result)
            if swap and "cas" in swap.opcode and swap.sources[1] is expected and isinstance(expected, Register):
                phi = self._values.definitions[expected].owner
                return phi in header.phis and result in phi.incoming.values()
        return False

    # Both

    @cached_property
    def _values(self) -> DefUse:
        return DefUse(self._graph)

    def _before_join(self, branch: Block, way: Block) -> set[Block]:
        """Where the lanes of one way may be without the others. An MMA that only they can reach shows that all came."""
        join = self._convergence.splits[branch]

        def may_be_apart(block: Block) -> bool:
            ahead = self._convergence.inevitable(block, join)
            return block is not join and not any(later in self._whole_warp and way.dominates(later) for later in ahead)

        return reachable(filter(may_be_apart, [way]), lambda block: filter(may_be_apart, block.successors))

    @cached_property
    def _whole_warp(self) -> set[Block]:
        def needs_all(instruction: Instruction) -> bool:
            return instruction.opcode.facts.lanes is Lanes.WARP and not instruction.guard

        return {block for block in self._graph.blocks if any(map(needs_all, block.code))}

    def _is_blocking(self, block: Block) -> bool:
        events = self._events(block)
        return bool(events) and self._waits_for_all(*events[-1])

    def _waits_for_all(self, instruction: Instruction, part: Part) -> bool:
        if instruction.guard or Part.OPAQUE in part:
            return False
        return Part.ALIGNED in part or (Part.SYNC in part and members_of(instruction) == ALL_LANES)

    def _find_events(self, block: Block) -> list[tuple[Instruction, Part]]:
        """Up to the first instruction that no lane passes without all the others."""
        events = []
        for instruction in block.code:
            part = self._calls.part_of(instruction)
            if part and not (part is Part.SYNC and self._is_among_present_lanes(instruction, block)):
                events.append((instruction, part))
                if self._waits_for_all(instruction, part):
                    return events
        if self._returns_to_unknown and block.terminator.opcode.has(Trait.RETURNS):
            events.append((block.terminator, Part.SYNC | Part.SIGNAL | Part.OPAQUE))
        return events

    def _is_among_present_lanes(self, sync: Instruction, block: Block) -> bool:
        mask = members_of(sync)
        if not isinstance(mask, Register):
            return False
        writer = self._values.writer_of(mask)
        is_present = writer is not None and writer.has(Trait.GIVES_PRESENT_LANES)
        return is_present and self._values.definitions[mask].block is block
