"""Which values are the same in every lane, and where the whole warp is together.

Two things show that the lanes go the same way at a branch: its condition is uniform, or one way leads straight to an
instruction that PTX allows only to a whole warp. Every other branch is taken to split the warp until its ways meet.
A kernel's warps are taken to start with all 32 lanes; a function may be called by any of them.
"""

from collections.abc import Iterable, Iterator

from translator.graphs import immediate_dominators, reachable, reverse_postorder
from translator.ir.graph import Block, Graph
from translator.ptx.facts import Lanes, Trait, Uniform
from translator.ptx.program import (
    Address,
    Immediate,
    Instruction,
    Operand,
    Register,
    Special,
    Symbol,
    items_of,
    registers_in,
)
from translator.ptx.specials import Varies

ALL_LANES = Immediate(0xFFFFFFFF)


class Convergence:
    """The analysis of one function in SSA form."""

    #: The most that a special register may vary, and count as uniform.
    _tolerated = Varies.BY_WARP

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._anchors = set(filter(self._needs_all_lanes, graph.blocks))
        self._doomed = _blocks_that_must_trap(graph)
        self._post_dominators = self._find_post_dominators()
        self._varying: set[Register] = set()
        self._uniform = {block: block.code for block in graph.blocks}
        self._varying_branches: set[Block] = set()
        #: By where the lanes meet again, the blocks that have been searched.
        self._apart_until: dict[Block | None, set[Block | None]] = {}
        #: The branches that may part the lanes, with where all their ways meet, if they do.
        self.splits: dict[Block, Block | None] = {}
        #: Where lanes that took different ways meet, with the line of a branch that parted them.
        self.joins: dict[Block, int] = {}
        #: Loops that lanes leave at different times.
        self.out_of_step: set[Block] = set()
        #: Where some lanes may be missing, with the line to blame.
        self.apart: dict[Block, int] = {}

        entry = graph.blocks[0]
        if not graph.function.is_kernel and self._anchors.isdisjoint(self.inevitable(entry, None)):
            self._mark_apart([entry], None, graph.function.position.line)
        while self._spread():
            pass

    def is_uniform(self, operand: Operand) -> bool:
        """Whether all the lanes that read `operand` together get the same."""
        for item in items_of(operand):
            if type(item) is Register:
                is_same = item not in self._varying
            elif type(item) is Special:
                is_same = item.facts.varies <= self._tolerated
            else:
                is_same = self.is_uniform(item) if type(item) is tuple else self._varying.isdisjoint(registers_in(item))
            if not is_same:
                return False
        return True

    def _spread(self) -> bool:
        """One pass over the blocks. Everything starts as uniform, and only ever stops being so."""
        before = len(self._varying), len(self._varying_branches)
        for block in self._graph.blocks:
            for phi in block.phis:
                if block in self.joins or not self.is_uniform(tuple(phi.incoming.values())):
                    self._varying.add(phi.result)
            candidates, self._uniform[block] = self._uniform[block], []
            for instruction in candidates:
                if block in self.out_of_step or not self._gives_uniform(instruction):
                    self._varying.update(instruction.writes())
                else:
                    self._uniform[block].append(instruction)
            if (
                len(block.successors) > 1
                and block not in self._varying_branches
                and not self.is_uniform(block.terminator.sources)
            ):
                self._varying_branches.add(block)
                if not self._is_shown_uniform(block):
                    self._split_at(block)
        return before != (len(self._varying), len(self._varying_branches))

    def _gives_uniform(self, instruction: Instruction) -> bool:
        if instruction.guard and not self.is_uniform((instruction.guard, instruction.otherwise)):
            return False
        sources = instruction.sources
        match instruction.facts.uniform:
            case Uniform.WITH_SOURCES:
                return self.is_uniform(sources)
            case Uniform.WITH_ADDRESS:
                return self._is_shared_by_lanes(instruction.opcode.space, sources[0]) and self.is_uniform(sources)
            case Uniform.WITH_MEMBERS:
                return sources[-1] == ALL_LANES
            case Uniform.WITH_LANE:
                return sources[2:] == (Immediate(31), ALL_LANES) and self.is_uniform(sources[1])
            case uniform:
                return uniform is Uniform.ALWAYS

    def _is_shared_by_lanes(self, space: str, address: Operand) -> bool:
        function = self._graph.function
        match space, address:
            case "param", Address(base=Symbol(variable)):
                return function.is_kernel and variable in function.parameters
            case "param", _:
                return function.is_kernel
        return space in ("global", "shared", "const")

    def _needs_all_lanes(self, block: Block) -> bool:
        return any(instruction.opcode.facts.lanes is Lanes.WARP for instruction in block.code)

    def _is_shown_uniform(self, block: Block) -> bool:
        if "uni" in block.terminator.opcode:
            return True
        ways = self.ways_on(block)
        if len(ways) != 2:
            return len(ways) < 2
        end = self._post_dominators.get(block)
        for way, other in (ways, ways[::-1]):
            anchor = next((later for later in self.inevitable(way, end) if later in self._anchors), None)
            if anchor and anchor not in self.region([other], end):
                return True
        return False

    def _split_at(self, block: Block) -> None:
        end = self._post_dominators.get(block)
        line = block.terminator.line
        ways = self.ways_on(block)
        self.splits[block] = end
        self._mark_apart(block.successors, end, line)
        if end:
            self.joins.setdefault(end, line)
        # An early exit meets no other way before the end, and to search all that follows each would be quadratic.
        if not block.loops and sum(any(later is not end for later in way.successors) for way in ways) < 2:
            return
        region = self.region(ways, end)
        joins = None if block in region else _where_ways_meet(ways, region)
        if joins is None:
            self.out_of_step |= region
        for join in region if joins is None else joins:
            self.joins.setdefault(join, line)

    def _mark_apart(self, starts: Iterable[Block], end: Block | None, line: int) -> None:
        marked = self._apart_until.setdefault(end, {end})

        def passable(blocks: Iterable[Block]) -> list[Block]:
            return [block for block in blocks if block not in marked and block not in self._anchors]

        for block in reachable(passable(starts), lambda block: passable(block.successors)):
            self.apart.setdefault(block, line)
            marked.add(block)

    def region(self, starts: Iterable[Block], end: Block | None) -> set[Block]:
        return reachable(starts, lambda block: () if block is end else block.successors) - {end}

    def inevitable(self, start: Block, end: Block | None) -> Iterator[Block]:
        block: Block | None = start
        while block and block is not end:
            yield block
            block = self._post_dominators.get(block)

    def ways_on(self, block: Block) -> list[Block]:
        """A trap ends the whole launch, so a way that leads only to one parts no lanes that matter."""
        return [successor for successor in block.successors if successor not in self._doomed]

    def _find_post_dominators(self) -> dict[Block, Block | None]:
        """None stands for the end of the function."""
        blocks = [block for block in self._graph.blocks if block not in self._doomed]
        exits = [block for block in blocks if not block.successors]
        ending = reachable(exits, lambda block: block.predecessors)
        last = dict.fromkeys([*exits, *(block for block in blocks if block not in ending)])

        def before(block: Block | None) -> Iterable[Block | None]:
            return block.predecessors if block else last

        def after(block: Block | None) -> Iterable[Block | None]:
            return [*self.ways_on(block), *([None] if block in last else [])] if block else []

        found = immediate_dominators(reverse_postorder(None, before), after)
        return {block: later for block, later in found.items() if block}


class ConvergenceOfWarps(Convergence):
    """The same for all the threads of a block: what is uniform here is the same in every warp."""

    _tolerated = Varies.BY_BLOCK

    def __init__(self, graph: Graph) -> None:
        # Warps that meet only at barriers load the same from one address, unless they race.
        self._loads_agree = not any(each.facts.acquires for block in graph.blocks for each in block.code)
        super().__init__(graph)

    def _gives_uniform(self, instruction: Instruction) -> bool:
        facts = instruction.facts
        if facts.lanes is not Lanes.ALONE:
            return False
        if facts.reads & {"global", "shared"} and not self._loads_agree:
            return False
        return super()._gives_uniform(instruction)

    def _needs_all_lanes(self, block: Block) -> bool:
        return False

    def _is_shown_uniform(self, block: Block) -> bool:
        return len(self.ways_on(block)) < 2


def _blocks_that_must_trap(graph: Graph) -> set[Block]:
    doomed: set[Block] = set()
    for block in reversed(graph.blocks):
        if doomed.issuperset(block.successors) and (block.successors or block.terminator.opcode.has(Trait.TRAPS)):
            doomed.add(block)
    return doomed


def _where_ways_meet(ways: list[Block], region: set[Block]) -> list[Block] | None:
    """The blocks of `region` where lanes from different `ways` come together; None if some meet round a loop."""
    origin, joins = {way: way for way in ways}, []
    for block in sorted(region - set(ways), key=lambda block: block.index):
        arriving = {origin[source] for source in block.predecessors if source in origin}
        origin[block] = arriving.pop() if len(arriving) == 1 else block
        if origin[block] is block:
            joins.append(block)
    backward = [
        (source, block)
        for block in region
        for source in block.predecessors
        if source in region and source.index >= block.index
    ]
    return joins if all(origin[source] is origin[block] for source, block in backward) else None
