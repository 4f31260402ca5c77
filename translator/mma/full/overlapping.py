"""Decides how far the `cp.async`s of each loop overlap with its other work, and has passes/copies.py see to it."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from translator.analysis.visibility import Visibility
from translator.ir.graph import Block, blocks_of_loops
from translator.mma.decisions import unless_overruled
from translator.mma.full.register_budget import RegisterBudget
from translator.mma.instructions import Multiply, Supplying
from translator.mma.plan import Decision
from translator.mma.planner import Planning
from translator.passes.copies import SteadyLoop, batch_copies, is_copy, words_in_all
from translator.passes.unit import Unit
from translator.ptx.matrices import is_mma
from translator.ptx.program import Instruction
from translator.wording import counted

#: The registers that the work within an iteration needs, beside what the loop holds and the copies.
_FOR_THE_WORK = 72
#: Between the MMAs the operands are dead, and this is all that it needs. Even with none left, so many go out together.
_BETWEEN_MMAS, _FEWEST_WORDS = 60, 20


def decide_overlaps(planning: Planning) -> None:
    """Decides which copies are loaded together, and which are stored in the next iteration of their loop."""
    for unit in planning.units:
        groups = _groups_of_copies(unit)
        if not groups:
            continue
        budget = RegisterBudget(unit.graph, unit.def_use, unit.convergence, planning.options)
        visibility = Visibility(unit.graph, unit.convergence)
        loops = blocks_of_loops(unit.graph)
        site_of = {site.parts[0]: site.index for site in planning.plan.sites}
        for header, group in groups.items():
            if header:
                group.loop = SteadyLoop.of(loops[header], visibility)
                group.left = budget.left(header)
                group.spare = max(0, group.left - _FOR_THE_WORK)
            code = (instruction for block in loops[header] for instruction in block.code) if header else ()
            sites = tuple(sorted(site_of[instruction.id] for instruction in code if instruction.id in site_of))
            decision = _decide(group, sites, is_in_loop=header is not None)
            action = group.carry if decision.reason == "next-turn" else group.batch
            planning.kernel_decisions[unless_overruled(decision, planning.options)] = action


@dataclass
class _Group:
    """The copies whose innermost loop is the same, or those outside loops."""

    unit: Unit
    copies: list[Instruction] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    loop: SteadyLoop | None = None
    #: The VGPRs that their loop does not hold, and those of them that its work does not need either.
    left: int = _BETWEEN_MMAS + 2 * _FEWEST_WORDS
    spare: int = 0

    @cached_property
    def ids(self) -> set[int]:
        return {copy.id for copy in self.copies}

    def carry(self) -> None:
        assert self.loop
        self.loop.carry_copies(self.ids, self.unit.def_use)
        self.loop.lighten_barriers()

    def batch(self) -> None:
        for block in self.blocks:
            batch_copies(block, self.ids, self._room_at)
        if self.loop:
            self.loop.lighten_barriers()

    def _room_at(self, instruction: Instruction) -> int:
        is_matrix_work = isinstance(instruction, Multiply | Supplying) or is_mma(instruction.opcode)
        return self.spare if is_matrix_work else max(_FEWEST_WORDS, self.left - _BETWEEN_MMAS)


def _groups_of_copies(unit: Unit) -> dict[Block | None, _Group]:
    groups = defaultdict[Block | None, _Group](lambda: _Group(unit))
    for block in unit.graph.blocks:
        candidates = (instruction for instruction in block.code if instruction.facts.kind == "copy_in")
        if copies := [instruction for instruction in candidates if is_copy(instruction, unit.def_use)]:
            group = groups[block.loops[-1] if block.loops else None]
            group.copies += copies
            group.blocks.append(block)
    return groups


def _decide(group: _Group, sites: tuple[int, ...], is_in_loop: bool) -> Decision:
    words = words_in_all(group.copies, group.unit.def_use)
    if not is_in_loop:
        reason = "together"
        how = "before the first is stored"
    elif not group.loop or not group.loop.places_in_next_iteration(group.ids):
        reason = "awaited-soon"
        how = "and are stored in the same iteration, since a wait may need them by then"
    elif words > group.spare:
        reason = "few-registers"
        need = f"to keep them takes {words} VGPRs, and about {group.spare} are free"
        how = f"and are stored in the same iteration: {need}"
    else:
        reason = "next-turn"
        how = f"and are stored in the next iteration, which takes {words} VGPRs"
    subject = f"{counted(len(group.copies), 'cp.async')} {'of a loop' if is_in_loop else 'outside loops'}"
    message = f"The loads for {subject} go out together, {how}."
    return Decision("overlap", True, reason, sites, (group.copies[0].line,), message)


def overlap_copies(planning: Planning) -> None:
    """Splits each `cp.async` into a load and a later store."""
    planning.carry_out("overlap")
    # No loop reads the values that were added for another, so the analyses serve until all are done.
    if any(decision.kind == "overlap" and decision.taken for decision in planning.plan.decisions):
        for unit in planning.units:
            unit.changed()
