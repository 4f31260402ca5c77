"""What would mend a race."""

from translator.ptx.barriers import is_for_all
from translator.ptx.facts import ControlFlow
from translator.ptx.locations import Locations
from translator.ptx.program import Instruction
from translator.verification.bugs.control import Control
from translator.verification.bugs.ordering import spans_blocks
from translator.verification.bugs.races import Cause, Race, RaceFinder, is_asynchronous
from translator.verification.bugs.reports import involved
from translator.verification.bugs.roles import Roles, is_atomic, is_strong

WAIT = "Wait for it first, and if another thread waits, put a barrier after that wait."
_ANYWHERE = "between the two, where all threads pass"


class Advisor:
    """Goes by who races, and by where a barrier can stand."""

    def __init__(self, finder: RaceFinder, control: Control, roles: Roles, locations: Locations) -> None:
        self._finder, self._control = finder, control
        self._roles, self._locations = roles, locations

    def remedy(self, race: Race) -> str:
        first, second = race.earlier.instruction, race.later.instruction
        if race.cause is Cause.WAIT:
            return (
                f"The {'wgmma' if first.facts.kind == 'wgmma' else 'copy'} of line {first.line} is asynchronous. {WAIT}"
            )
        if race.cause is Cause.PROXY_FENCE:
            return f"Put fence.proxy.async after {self._line(first)}, in the threads that store, before their barrier."
        if race.cause is Cause.LOCK:
            return "Take the lock with one atomic, such as atomicCAS()."
        if race.cause is Cause.ACQUIRE:
            return (
                "Put __threadfence() after the atomic or the flag that tells of the first, as there is one before it."
            )
        if self._is_lost_update(race):
            return "Another thread can come between the load and the store: make them one atomic, such as atomicAdd()."
        if first is second and not is_atomic(first):
            return "Give each thread a place of its own, let only one store there, or use an atomic."
        if race.cause is Cause.BLOCKS:
            return _between_blocks(first, second)
        if race.cause is Cause.LANES:
            return f"The lanes of a warp need not run in step. {self._between_lanes(first, second)}"
        if is_asynchronous(first) or is_asynchronous(second):
            return (
                f"A barrier counts for a copy or a wgmma only after its own wait. {self._between_warps(first, second)}"
            )
        return self._between_warps(first, second)

    def _is_lost_update(self, race: Race) -> bool:
        """Whether both threads load the place and store it, and not only one."""
        first, second = race.earlier.instruction, race.later.instruction
        if first is second:
            return bool(self._roles.updates_with(first))
        if second not in self._roles.updates_with(first):
            return False
        load, store = (second, first) if race.stores[0] else (first, second)
        if any(other.earlier.instruction is other.later.instruction is store for other in self._finder.races.values()):
            return True
        return store in self._control.after(load, lambda between: between.facts.flow is ControlFlow.NEXT)

    def _between_lanes(self, first: Instruction, second: Instruction) -> str:
        places = []
        for before, after in self._orders(first, second):
            if after not in self._finder.partial:
                places.append(f"before {self._line(after)}")
            elif before not in self._finder.partial:
                places.append(f"after {self._line(before)}")
            elif not self._branch_over_both(first, second):
                places.append(self._place_before(after))
        if not places:
            return "Let each run __syncwarp() between the two, which they may do in different arms of a branch."
        return f"Put __syncwarp() {' and '.join(dict.fromkeys(places))}."

    def _between_warps(self, first: Instruction, second: Instruction) -> str:
        if branch := self._branch_over_both(first, second):
            return (
                f"Both lie under the branch of {self._line(branch)}, where the block's threads part. Move the one that"
                " should come second past the end of that branch, with a barrier for the whole block before it."
            )
        places = dict.fromkeys(self._place_before(after) for _, after in self._orders(first, second))
        return f"Put __syncthreads() {' and '.join(places) or _ANYWHERE}."

    def _branch_over_both(self, first: Instruction, second: Instruction) -> Instruction | None:
        branch = self._control.divergent_branch_over(first)
        return branch if branch is self._control.divergent_branch_over(second) else None

    def _orders(self, first: Instruction, second: Instruction) -> list[tuple[Instruction, Instruction]]:
        """Which may follow which with no barrier between. In a loop it may be both, whatever our own order was."""
        return [
            (before, after)
            for before, after in ((first, second), (second, first))
            if after in self._control.after(before, lambda instruction: not is_for_all(instruction))
        ]

    def _place_before(self, instruction: Instruction) -> str:
        if not (last := self._control.last_for_all_before(instruction)):
            return _ANYWHERE
        is_before = last is instruction or last.facts.flow is ControlFlow.BRANCH
        return f"{'before' if is_before else 'after'} {self._line(last)}"

    def _line(self, instruction: Instruction) -> str:
        return str(involved(instruction.line, self._locations))


def _between_blocks(first: Instruction, second: Instruction) -> str:
    if is_strong(first) and is_strong(second) and not (spans_blocks(first.opcode) and spans_blocks(second.opcode)):
        return "Their scope is only one block: give both the scope .gpu."
    return (
        "No barrier orders two blocks. Use another place or a second launch, or order them by an atomic flag with"
        " __threadfence() on each side, and a barrier between each fence and the other threads' accesses."
    )
