"""Where in its block a slab is read. A late read saves registers, and an early one hides its latency."""

from itertools import accumulate

from translator.analysis.dependences import find_dependences, on_demand
from translator.ir.graph import Block
from translator.mma.full.register_budget import COMFORTABLE, NEEDED, RegisterBudget
from translator.mma.full.state import FullRewrite
from translator.mma.instructions import LoadRows, LoadTile, Multiply, ReadDescribed, Supplying
from translator.ptx.program import Instruction

#: The free VGPRs with which a loop reads ahead. With fewer, the second set of slabs costs a wave or a spill.
_ROOMY = 2 * COMFORTABLE + NEEDED


def load_on_demand(rewrite: FullRewrite) -> None:
    """Sinks the reads of slabs, and the steps of pointers, to their uses. A slab takes many registers."""
    for block in rewrite.unit.graph.blocks:
        code = block.code
        if any(isinstance(step, LoadRows | LoadTile | ReadDescribed) for step in code):
            lazy = {index for index, step in enumerate(code) if isinstance(step, Supplying) or _moves_a_pointer(step)}
            eager = [index for index, step in enumerate(code) if isinstance(step, Multiply)]
            block.code = [code[index] for index in on_demand(code, lazy - _left_early(block, rewrite.budget), eager)]
            if min(map(rewrite.budget.left, block.loops), default=0) >= _ROOMY:
                block.code = _one_step_ahead(block.code)


def _one_step_ahead(code: list[Instruction]) -> list[Instruction]:
    """Makes each slab before the multiplication that precedes it, so that a wave need not wait for its read."""
    dependences, places, latest = find_dependences(code), list[float](), 0
    for index, step in enumerate(code):
        moves = isinstance(step, Supplying) and all(places[x] < latest for x in dependences[index])
        places.append(latest - 0.5 if latest and moves else index)
        latest = index if isinstance(step, Multiply) else latest
    return [code[index] for index in sorted(range(len(code)), key=places.__getitem__)]


def _moves_a_pointer(instruction: Instruction) -> bool:
    return instruction.opcode.text in ("add.s64", "add.u64")


def _left_early(block: Block, budget: RegisterBudget) -> set[int]:
    """The reads of global memory, if there is room for all that are under way at once. They take long to arrive."""
    code = block.code
    reads = {index for index, step in enumerate(code) if isinstance(step, LoadTile) and step.opcode.space == "global"}
    last_use = {value: index for index, step in enumerate(code) for value in step.reads()}
    changes = [0] * len(code)
    for index in reads:
        (slab,) = code[index].writes()
        changes[index] += slab.type.count
        changes[last_use.get(slab, -1)] -= slab.type.count
    room = min((budget.left(loop) - NEEDED for loop in block.loops), default=COMFORTABLE)
    return reads if max(accumulate(changes)) <= room else set()
