"""For a target whose threads must all come to the same barrier, and may wait for each other in no other way.

PTX lets a thread exit before a barrier, and lets warps meet at different instructions. So each barrier and each exit
becomes a jump to one barrier, from which every thread goes back to where it was. The kernel ends when all have exited.
"""

import math
from dataclasses import replace

from translator.analysis.taint import Taint, through_registers
from translator.graphs import reachable
from translator.ir.editing import assign, compute, fork, negated, split
from translator.ir.graph import Block, finish_graph, jump
from translator.passes.inlining import inline_calls
from translator.passes.unit import Unit
from translator.ptx.barriers import meets_warps, thread_count
from translator.ptx.facts import Trait
from translator.ptx.opcodes import decode_opcode
from translator.ptx.program import Function, Immediate, Instruction, Register, registers_in
from translator.ptx.types import B32, PRED

_NO_WAITING = "a thread may wait for others only at a barrier of the whole block on this target"
_EACH_ITERATION = "a loop with a barrier must meet one in every iteration on this target"


def _is_barrier(instruction: Instruction) -> bool:
    return meets_warps(instruction.opcode) and not instruction.gap


def inline_barriers(units: list[Unit]) -> list[Unit]:
    """Brings all the barriers into the kernel. Every other wait becomes a gap, and so does recursion."""
    functions = {unit.function.name: unit.function for unit in units}

    def callees(name: str) -> set[str]:
        return functions[name].callees & functions.keys()

    below = {name: reachable(callees(name), callees) for name in functions}
    recursive = {name for name in functions if name in below[name]}
    why = "a function may not call itself on this target"
    for name, function in functions.items():
        body = (
            replace(item, gap=why) if isinstance(item, Instruction) and item.callee in recursive else item
            for item in function.body
        )
        functions[name] = replace(function, body=list(body)) if recursive else function
    waiting = {
        name
        for name, function in functions.items()
        if any(_is_barrier(each) or each.facts.polls for each in function.instructions)
    }
    inlined = {
        name: functions[name]
        for name in functions
        if waiting & {name, *below[name]} and not recursive & {name, *below[name]}
    }
    kept = (function for function in functions.values() if function.is_kernel or function.name not in inlined)
    return [Unit(_with_gaps(inline_calls(function, inlined))) for function in kept]


def _with_gaps(function: Function) -> Function:
    blocks = Unit(function).graph.blocks
    waits = [instruction for instruction in function.instructions if _waits_otherwise(instruction, function)]
    refused = {barrier.id: _EACH_ITERATION for barrier in _passed_by(blocks)}
    refused |= {wait.id: _NO_WAITING for wait in (*_spinning(blocks), *waits)}

    def changed(instruction: Instruction) -> Instruction:
        if instruction.id in refused:
            return replace(instruction, gap=refused[instruction.id])
        if _is_barrier(instruction) and not instruction.facts.is_aligned:
            # Lanes may come to the one barrier from different arms, so they need not be interleaved to reach it.
            return replace(instruction, opcode=decode_opcode(instruction.opcode.text.replace("barrier", "bar")))
        return instruction

    return replace(function, body=[changed(item) if isinstance(item, Instruction) else item for item in function.body])


def meet_at_one_barrier(unit: Unit) -> None:
    """Leads all barriers and exits to one barrier."""
    if any(_is_barrier(each) for block in unit.graph.blocks for each in block.code):
        _Meeting(unit.graph.blocks)
        unit.graph = finish_graph(unit.function, unit.graph.blocks[0])
        unit.changed()


def _waits_otherwise(instruction: Instruction, function: Function) -> bool:
    op = instruction.opcode
    if not _is_barrier(instruction):
        return instruction.facts.kind in ("mbarrier_test", "wgmma_wait") or op.is_bulk_copy
    if not function.is_kernel or op.one_of(("arrive", "cluster")):
        return True
    count = thread_count(instruction)
    threads = math.prod(function.tuning.get("reqntid") or function.tuning.get("maxntid") or [2**10])
    return count is not None and not (isinstance(count, Immediate) and count.bits >= threads)


def _spinning(blocks: list[Block]) -> set[Instruction]:
    """What a loop polls to decide whether it ends."""
    found = set[Instruction]()
    for header in {header for block in blocks for header in block.loops}:
        inside = [block for block in blocks if header in block.loops]
        loop = Taint.within(instruction for block in inside for instruction in block.code)
        exits = [block.terminator for block in inside if any(header not in way.loops for way in block.successors)]
        conditions = loop.sources_of((register for exit in exits for register in exit.reads()), through_registers)
        deciding = {writer for register in conditions for writer in loop.writers(register)}
        if not any(_is_retried_swap(instruction, loop) for instruction in deciding):
            has_fence = any(instruction.facts.kind == "fence" for instruction in loop.code)
            found |= {each for each in deciding if each.facts.polls or (has_fence and each.facts.reads)}
    return found


def _is_retried_swap(instruction: Instruction, loop: Taint) -> bool:
    """A compare-and-swap is no wait if the loop gives it another value or address to try. A lock's has neither."""
    if instruction.facts.kind != "atomic" or "cas" not in instruction.opcode:
        return False
    address, expected = instruction.sources[:2]
    return isinstance(expected, Register) and any(map(loop.writers, registers_in((address, expected))))


def _passed_by(blocks: list[Block]) -> set[Instruction]:
    """The barriers of loops that may go round without one. Those would get two ways in, which drivers get wrong."""
    barriers = [(block, each) for block in blocks for each in block.code if _is_barrier(each)]

    def may_pass(header: Block) -> bool:
        stops = {block for block, barrier in barriers if not barrier.guard}

        def onward(block: Block) -> list[Block]:
            return [] if block in stops else [way for way in block.successors if header in way.loops]

        return header in reachable(onward(header), onward)

    passable = set(filter(may_pass, {header for block, _ in barriers for header in block.loops}))
    return {barrier for block, barrier in barriers if passable.intersection(block.loops)}


class _Meeting:
    def __init__(self, blocks: list[Block]) -> None:
        at = blocks[0].terminator.position
        #: Where a thread goes on after the barrier, which is 0 once it has exited, and its vote in a reduction.
        self._place, self._vote = Register("%place", B32), Register("%vote", PRED)
        self._barrier, going_on = Block("barrier", jump(at)), Block("going.on", jump(at))
        has_votes = any(_is_barrier(each) and "red" in each.opcode for block in blocks for each in block.code)
        self._votes = (
            compute(self._barrier, "%votes", "bar.red.popc.u32", Immediate(0), self._vote) if has_votes else None
        )
        is_alive = compute(self._barrier, "%alive", "setp.ne.u32", self._place, Immediate(0))
        any_alive = compute(self._barrier, "%any.alive", "bar.red.or.pred", Immediate(0), is_alive)
        fork(self._barrier, any_alive, going_on, Block("end", Instruction(at, decode_opcode("ret"))))
        going_on.terminator = Instruction(at, decode_opcode("brx.idx"), sources=(self._place,))
        self._places = going_on.successors = [self._barrier]
        # Threads start from the barrier too, so that its loop has one way in.
        self._places.append(start := split(blocks[0], 0))
        self._go(blocks[0], len(self._places) - 1, None)
        for block in (start, *blocks[1:]):
            while index := next((index for index, each in enumerate(block.code, 1) if _is_barrier(each)), 0):
                block = self._redirect(block, index - 1)
            # A launch that traps has failed, whatever its other threads then do.
            if block.terminator.has(Trait.RETURNS) or block.terminator.has(Trait.EXITS):
                self._go(block, 0, None)

    def _redirect(self, block: Block, index: int) -> Block:
        """Returns the block with what follows the barrier."""
        barrier, rest = block.code[index], split(block, index)
        del rest.code[0]
        op = barrier.opcode
        own = Block(f"meet.{barrier.line}", jump(barrier.position))
        back = Block(f"met.{barrier.line}", jump(barrier.position))
        block.successors, back.successors = [own], [rest]
        if barrier.guard:
            fork(block, barrier.guard, own, rest)
        if self._votes and "red" in op and isinstance(result := barrier.results[0], Register):
            test = f"setp.{'eq' if 'and' in op else 'ne'}.u32"
            assign(
                back, result, self._votes if "popc" in op else compute(back, "%met", test, self._votes, Immediate(0))
            )
        self._go(own, len(self._places), barrier)
        self._places.append(back)
        return rest

    def _go(self, block: Block, place: int, barrier: Instruction | None) -> None:
        if self._votes and barrier and "red" in barrier.opcode:
            assign(block, self._vote, negated(barrier.sources[-1]) if "and" in barrier.opcode else barrier.sources[-1])
        elif self._votes:
            assign(block, self._vote, Immediate(0))
        assign(block, self._place, Immediate(place))
        block.terminator, block.successors = jump(block.terminator.position), [self._barrier]
