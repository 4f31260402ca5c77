"""Where in its block a slab is read. A late read saves registers, and an early one hides its latency."""

from itertools import accumulate

from translator.analysis.dependences import on_demand
from translator.ir.graph import Block
from translator.mma.full.register_budget import COMFORTABLE, NEEDED, RegisterBudget
from translator.mma.full.state import FullRewrite
from translator.mma.instructions import LoadRows, LoadTile, Multiply, ReadDescribed, Supplying
from translator.ptx.program import Instruction


def load_on_demand(rewrite: FullRewrite) -> None:
    """Sinks the reads of slabs, and the steps of pointers, to their uses. A slab takes many registers."""
    for block in rewrite.unit.graph.blocks:
        code = block.code
        if any(isinstance(step, LoadRows | LoadTile | ReadDescribed) for step in code):
            lazy = {index for index, step in enumerate(code) if isinstance(step, Supplying) or _moves_a_pointer(step)}
            eager = [index for index, step in enumerate(code) if isinstance(step, Multiply)]
            block.code = [code[index] for index in on_demand(code, lazy - _left_early(block, rewrite.budget), eager)]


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
