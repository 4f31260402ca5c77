"""Builds the loop that interleaves the lanes of a warp. interleaving.py says where and why, and shows its shape."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from translator.analysis.stalls import members_of
from translator.ir.editing import assign, compute, fork
from translator.ir.graph import Block, jump
from translator.ptx.facts import Lanes
from translator.ptx.program import Immediate, Instruction, Operand, Register, registers_in
from translator.ptx.types import B32, Type

_NOTHING = Immediate(0)


class _Meeting(NamedTuple):
    """All the `.sync` instructions with one opcode. Lanes leave their operands in those of `sync`, and run that."""

    number: Immediate
    sync: Instruction


class DispatchLoop:
    """One region of a function, cut into segments, of which each lane runs those that are due in an iteration."""

    def __init__(self, region: list[Block], spinning: Collection[Block], live: Mapping[Block, list[Register]]) -> None:
        """`region` is in reverse postorder, and a `.sync` stands only at the start of a block."""
        self._region, inside = region, set(region)
        self._position = region[0].instructions[0].position
        self._next, self._awaited = Register("%next", B32), Register("%awaited", B32)
        self._syncs = {block: block.code[0] for block in region if _starts_with_sync(block)}
        self._meetings = _meetings_of(self._syncs)
        self._entries = [(source, block) for block in region for source in block.predecessors if source not in inside]
        #: Lanes that come to one of these let the others run first.
        self._yielding = {*self._syncs, *(block for block in region if block in spinning)}
        self._heads = _heads_of_segments(region, self._yielding | {block for _, block in self._entries})
        self._segments = [block for block in region if self._heads[block] is block]
        self._exits = list(dict.fromkeys(way for block in region for way in block.successors if way not in inside))
        self._numbers = {block: Immediate(number) for number, block in enumerate(self._segments + self._exits)}
        written = {register for block in region for instruction in block.code for register in instruction.writes()}
        self._saved = {block: [register for register in live[block] if register in written] for block in self._numbers}
        self._slots = _share_slots(self._saved.values())

    def build(self) -> None:
        top = self._block("dispatch")
        # The lanes come together before the first iteration, by whatever way each has entered.
        start = self._block("interleaved", top)
        for source, block in self._entries:
            source.successors[source.successors.index(block)] = self._stop(block, start, is_first=True)
        members = defaultdict(list)
        for block in self._region:
            members[self._heads[block]].append(block)
        current = top
        for head in self._segments:
            current = self._add_segment(current, head, members[head])
        leaving = self._leave()
        if leaving is None:
            current.successors = [top]
        else:
            fork(current, compute(current, "%busy", "vote.any.pred", self._is_busy(current)), top, leaving)

    def _add_segment(self, before: Block, head: Block, blocks: list[Block]) -> Block:
        """Returns the block where the lanes are together again."""
        self._position = head.instructions[0].position
        resume, after = self._resume(head), self._block("dispatch")
        if sync := self._syncs.get(head):
            before = self._meet(before, self._meetings[head], sync)
            del head.code[0]
            for target, result in zip(sync.results, self._meetings[head].sync.results, strict=True):
                if isinstance(target, Register):
                    assign(resume, target, result)
        is_due = compute(before, "%due", "setp.eq.b32", self._next, self._numbers[head])
        if sync:
            is_due = compute(before, "%due", "setp.eq.and.b32", self._awaited, _NOTHING, is_due)
        fork(before, is_due, resume, after)
        for block in blocks:
            for index, successor in enumerate(block.successors):
                if self._heads.get(successor) is not head or successor in self._yielding:
                    block.successors[index] = self._stop(successor, after)
        return after

    def _meet(self, before: Block, meeting: _Meeting, site: Instruction) -> Block:
        """Runs the `.sync` for the lanes, at whichever of its sites, whose members have all come or left."""
        after = self._block("met")
        meet = self._block("meet", after)
        is_elsewhere = compute(before, "%away", "setp.ne.and.b32", self._awaited, meeting.number, self._is_busy(before))
        elsewhere = compute(before, "%away", "vote.ballot.b32", is_elsewhere)
        missing = compute(before, "%missing", "and.b32", elsewhere, members_of(meeting.sync))
        is_here = compute(before, "%here", "setp.eq.b32", self._awaited, meeting.number)
        fork(before, compute(before, "%ready", "setp.eq.and.b32", missing, _NOTHING, is_here), meet, after)
        meet.code.append(meeting.sync.duplicate(position=site.position))
        assign(meet, self._awaited, _NOTHING)
        return after

    def _stop(self, target: Block, following: Block, is_first: bool = False) -> Block:
        """Notes that a lane goes on at `target` when that segment is next dispatched."""
        block = self._block(f"to.{target.name}", following)
        if is_first:
            # Or else their last values would be kept alive all round any loop that holds this one.
            common = (registers_in((meeting.sync.sources, meeting.sync.results)) for meeting in self._meetings.values())
            for register in dict.fromkeys([*self._slots.values(), *(shared for each in common for shared in each)]):
                assign(block, register, _NOTHING)
        for register in self._saved[target]:
            assign(block, self._slots[register], register)
        meeting = self._meetings.get(target)
        for shared, own in zip(meeting.sync.sources, self._syncs[target].sources, strict=True) if meeting else ():
            if isinstance(shared, Register):
                assign(block, shared, own)
        assign(block, self._awaited, meeting.number if meeting else _NOTHING)
        assign(block, self._next, self._numbers[target])
        return block

    def _resume(self, target: Block) -> Block:
        block = self._block(f"resume.{target.name}", target)
        for register in self._saved[target]:
            assign(block, register, self._slots[register])
        return block

    def _leave(self) -> Block | None:
        following = None
        for target in reversed(self._exits):
            block = resume = self._resume(target)
            if following:
                block = self._block("leave")
                fork(block, compute(block, "%due", "setp.eq.b32", self._next, self._numbers[target]), resume, following)
            following = block
        return following

    def _is_busy(self, block: Block) -> Register:
        return compute(block, "%busy", "setp.lt.u32", self._next, Immediate(len(self._segments)))

    def _block(self, name: str, *successors: Block) -> Block:
        return Block(name, jump(self._position), successors=list(successors))


def _starts_with_sync(block: Block) -> bool:
    return bool(block.code) and block.code[0].opcode.facts.lanes is Lanes.MEMBERS and not block.code[0].gap


def _meetings_of(syncs: Mapping[Block, Instruction]) -> dict[Block, _Meeting]:
    alike = defaultdict(list)
    for block, sync in syncs.items():
        alike[sync.opcode, tuple(source is None for source in sync.sources)].append(block)
    meetings: dict[Block, _Meeting] = {}
    for number, blocks in enumerate(alike.values(), 1):
        model = syncs[blocks[0]]
        given = zip(*(syncs[block].sources for block in blocks), strict=True)
        slots = model.signature.sources
        sources = tuple(_common(set(each), slot.type) for each, slot in zip(given, slots, strict=False))
        results = tuple(Register("%result", slot.type) for slot in model.signature.results)
        meetings |= dict.fromkeys(blocks, _Meeting(Immediate(number), replace(model, sources=sources, results=results)))
    return meetings


def _common(operands: set[Operand], type: Type) -> Operand:
    first, *others = operands
    return first if not others and isinstance(first, Immediate | None) else Register("%operand", type)


def _heads_of_segments(region: list[Block], heads: set[Block]) -> dict[Block, Block]:
    """For each block, the first of its segment. A segment has one way in, so more blocks may have to start one."""
    while True:
        found: dict[Block, Block] = {}
        for block in region:
            arriving = {found[source] for source in block.predecessors if source in found}
            found[block] = arriving.pop() if len(arriving) == 1 and block not in heads else block
        inner = (block for block in region if found[block] is not block)
        entered_late = {
            block for block in inner if any(found[source] is not found[block] for source in block.predecessors)
        }
        if not entered_late:
            return found
        heads = heads | entered_late


def _share_slots(live_together: Iterable[list[Register]]) -> dict[Register, Register]:
    """What a lane keeps between two segments is live in the whole loop. So those that can share a register do."""
    conflicts: dict[Register, set[Register]] = defaultdict(set)
    for registers in live_together:
        for register in registers:
            conflicts[register].update(registers)
    slots: dict[Register, Register] = {}
    made: dict[Type, list[Register]] = defaultdict(list)
    for register, others in conflicts.items():
        taken = {slots.get(other) for other in others}
        free = next((slot for slot in made[register.type] if slot not in taken), None)
        if free is None:
            made[register.type].append(free := Register("%kept", register.type))
        slots[register] = free
    return slots
