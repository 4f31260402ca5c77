"""How many VGPRs a loop has to spare for values that stay in them from one turn to the next."""

import math
from collections import defaultdict
from collections.abc import Collection

from translator.analysis.convergence import Convergence
from translator.ir.def_use import DefUse
from translator.ir.graph import Block, Graph
from translator.options import Options
from translator.ptx.matrices import is_mma
from translator.ptx.program import Register, registers_in
from translator.targets.registry import target_for

#: The VGPRs that a loop must keep for its other work: at the least, and if it is to hold more only to save moves.
NEEDED, COMFORTABLE = 16, 64
#: An f16 sum is an f32 from its WMMA until it is rounded, and several are under way at once.
_FOR_WIDENED_SUMS = 48


class RegisterBudget:
    """An estimate, from the PTX alone.

    A loop holds what it carries round or reads from outside, if that differs by lane, and the sums that it starts.
    """

    def __init__(self, graph: Graph, values: DefUse, convergence: Convergence, options: Options) -> None:
        stated = graph.function.tuning.get("reqntid") or graph.function.tuning.get("maxntid")
        most = target_for(options).most_registers(math.prod(stated) if stated else options.block_for_registers)
        held, widened = defaultdict[Block, set[Register]](set), set[Register]()
        are_narrow = defaultdict[Block, list[bool]](list)
        for block in (block for block in graph.blocks if block.loops):
            read = {value for instruction in block.code for value in instruction.reads()}
            for loop in block.loops:
                held[loop].update(value for value in read if loop not in values.definitions[value].block.loops)
            if block in block.loops:
                held[block].update(phi.result for phi in block.phis)
            for mma in (instruction for instruction in block.code if is_mma(instruction.opcode)):
                addends = registers_in(mma.sources[2])
                if options.wide_accumulators and mma.opcode.type.bits == 16:
                    widened.update(addends)
                for loop in block.loops:
                    are_narrow[loop].append(mma.opcode.type.bits == 16)
                    held[loop].update(() if addends else mma.writes())

        def words(value: Register) -> int:
            is_free = value.type.bits == 1 or convergence.is_uniform(value)
            return 0 if is_free else 2 if value in widened else -(-value.type.bits // 32)

        self._left = {loop: most - sum(map(words, registers)) for loop, registers in held.items()}
        for loop, narrow in are_narrow.items():
            self._left[loop] -= _FOR_WIDENED_SUMS * sum(narrow) // len(narrow)

    def take(self, loops: Collection[Block], words: int, keeping: float) -> bool:
        """Takes `words` in the loops with these headers, if `keeping` are then left for the work within a turn."""
        if fits := not words or all(self._left[loop] - words >= keeping for loop in loops):
            for loop in loops:
                self._left[loop] -= words
        return fits

    def left(self, loop: Block) -> int:
        return self._left[loop]

    def give(self, loop: Block, words: int) -> None:
        self._left[loop] += words
