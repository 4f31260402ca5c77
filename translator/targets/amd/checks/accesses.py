"""Finds the accesses that are still in flight when something counts on them, by following the wait counters."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter

from translator.targets.amd.assembly.counters import Counter
from translator.targets.amd.assembly.in_flight import InFlight
from translator.targets.amd.assembly.isa import Trait, Unit
from translator.targets.amd.checks.paths import Finding, Paths
from translator.targets.amd.checks.steps import FIRST_FREE_BIT, Kind, Step, first_register
from translator.targets.amd.workarounds.fences import RELEASE_MARK, SHARED_RELEASE_MARK

#: Beside its registers, an access may have these: where it goes, that a release has come since, that it writes a cache
#: back, and that it is the last which another wave may have signalled through.
_TO_LDS, _TO_MEMORY, _RELEASED, _WRITING_BACK, _ACQUIRING = (FIRST_FREE_BIT << index for index in range(5))
_REGISTERS = FIRST_FREE_BIT - 1
#: The accesses that each mark releases.
MARKS = {RELEASE_MARK: _TO_LDS | _TO_MEMORY, SHARED_RELEASE_MARK: _TO_LDS}
_COHERENT = frozenset({"glc", "sc0", "sc1", "scope"})


class Accesses:
    """One analysis. `releases` has what is released just before an instruction, by its index.

    That is None for other compilers' code, which has no marks. Such code may also leave a load in flight at a barrier
    on purpose. In ours a release is for loads too, since another wave may go on to overwrite what they read.
    """

    def __init__(self, paths: Paths, version: int, releases: Mapping[int, int] | None) -> None:
        self._paths, self._version = paths, version
        self._releases, self._is_ours = releases or {}, releases is not None
        self._at_start = defaultdict[int, InFlight](InFlight)
        #: What is wrongly in flight at an instruction.
        self._late: dict[int, int] = {}

    def findings(self) -> Iterator[Finding]:
        self._paths.settle(self._visit)
        for index, late in sorted(self._late.items()):
            message, is_cause = self._explained(self._paths.steps[index], late)
            yield Finding(index, self._nearest_in_flight(index, is_cause), message)

    def _nearest_in_flight(self, index: int, is_sought: Callable[[Step], object]) -> int:
        """Searches backwards, and passes over the accesses that a wait on the way has ended."""
        pending = deque((earlier, frozenset[Counter]()) for earlier in self._paths.before(index))
        seen = set(pending)
        while pending:
            place, drained = pending.popleft()
            step = self._paths.steps[place]
            if not drained.issuperset(step.counters) and is_sought(step):
                return place
            drained |= {counter for counter, most in step.limits.items() if not most}
            onward = {(earlier, drained) for earlier in self._paths.before(place)} - seen
            seen |= onward
            pending += sorted(onward, key=itemgetter(0))
        return index

    def _visit(self, block: range) -> list[int]:
        flight = self._at_start[block.start].copy()
        steps = self._paths.steps
        releases = self._releases
        for index in block:
            step = steps[index]
            if index in releases:
                flight.label(releases[index], _RELEASED)
            if step.limits:
                flight.wait(step.limits)
            elif step.kind is not Kind.VALU or step.touches & flight.registers:
                self._issue(index, step, flight)
        return [start for start in self._paths.after(block[-1]) if self._at_start[start].include(flight)]

    def _issue(self, index: int, step: Step, flight: InFlight) -> None:
        late = flight.registers & (step.touches | self._counted_on(index, step))
        if late and self._fills_in_order(step):
            late &= ~step.writes | step.reads | flight.outside(step.counters[0])
        if late:
            self._late[index] = self._late.get(index, 0) | late
            flight.forget(late)  # One complaint is enough.
        if not step.counters:
            return
        # Before gfx10 a flat access may overtake others, on whichever of its two counters it has nothing to do.
        in_order = self._version > 9 or len(step.counters) == 1
        if is_acquiring := _may_acquire(step):
            flight.forget(_ACQUIRING)
        for counter in step.counters:
            labels = self._labels(step, counter) | (_ACQUIRING if is_acquiring else 0)
            flight.start((counter,), step.writes | labels, in_order)

    def _fills_in_order(self, step: Step) -> bool:
        """Whether it may follow another load of its counter into the same register. gfx12's only end in order."""
        return step.counters == (Counter.LDS,) or (step.counters == (Counter.LOAD,) and self._version < 12)

    def _counted_on(self, index: int, step: Step) -> int:
        if Trait.ARRIVES in step.traits:
            return _TO_LDS | _RELEASED | (_TO_MEMORY if not self._is_ours and self._acquires_at_once(index) else 0)
        if Trait.INVALIDATES in step.traits:
            return _ACQUIRING | _RELEASED  # A full fence keeps later loads behind earlier stores.
        if Trait.STORES not in step.traits or step.facts.unit is Unit.SCRATCH:
            return 0
        return _RELEASED | _WRITING_BACK if step.kind is Kind.VMEM else _RELEASED

    def _acquires_at_once(self, barrier: int) -> bool:
        """A barrier that is there to order memory, and not only LDS, shows it by the invalidation that follows."""
        steps = self._paths.steps
        for index in range(barrier + 1, len(steps)):
            step = steps[index]
            is_in_between = step.kind in (Kind.VALU, Kind.SALU) and Trait.ARRIVES not in step.traits
            if step.limits or not is_in_between or index in self._paths.jumps:
                return Trait.INVALIDATES in step.traits
        return False

    def _labels(self, step: Step, counter: Counter) -> int:
        if Trait.WRITES_BACK in step.traits:
            return _WRITING_BACK
        is_shared = step.is_access and step.facts.unit is not Unit.SCRATCH and counter is not Counter.SCALAR
        if not (is_shared and (self._is_ours or Trait.STORES in step.traits)):
            return 0
        return _TO_LDS if counter is Counter.LDS else 0 if counter is Counter.SAMPLE else _TO_MEMORY

    def _explained(self, step: Step, late: int) -> tuple[str, Callable[[Step], object]]:
        """The message, and how to know the access that it speaks of."""
        if registers := late & _REGISTERS:
            how = "read" if registers & step.reads else "overwritten"
            registers = registers & step.reads or registers
            message = f"{first_register(registers)} is {how} before the wait for the load at {{}}"
            return message, lambda load: load.writes & registers & -registers
        if late & _ACQUIRING:
            return "the cache is invalidated before the wait for the access at {}", _may_acquire
        what = "the barrier comes" if Trait.ARRIVES in step.traits else "this follows a release, but comes"
        sought = late & ~_RELEASED or _TO_LDS | _TO_MEMORY
        return (
            f"{what} before the wait for the access at {{}}",
            lambda access: any(self._labels(access, counter) & sought for counter in access.counters),
        )


def _may_acquire(step: Step) -> bool:
    if step.kind is not Kind.VMEM or not step.is_access or step.facts.unit is Unit.SCRATCH:
        return False
    is_coherent_load = Trait.STORES not in step.traits and not _COHERENT.isdisjoint(step.instruction.modifiers)
    return is_coherent_load or Trait.MAY_RETURN in step.traits
