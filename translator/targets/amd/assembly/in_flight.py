"""What a wave's accesses have yet to do. To touch a register before the wait for its load is a fault."""

from collections.abc import Callable
from functools import reduce
from itertools import chain, zip_longest
from operator import or_

from translator.targets.amd.assembly.counters import Counter

#: No counter has more than six bits, and a wave stalls while one is full.
_MOST_UNDER_WAY = 63


class InFlight:
    """Each access is a mask of the units of `dataflow` that it fills. Bits beyond those may stand for anything."""

    def __init__(self) -> None:
        #: Those that end in order, from the oldest, and all the others together.
        self._queues: dict[Counter, list[int]] = {}
        self._unordered: dict[Counter, int] = {}
        self.registers = 0

    def start(self, counters: tuple[Counter, ...], registers: int, in_order: bool = True) -> None:
        self.registers |= registers
        for counter in counters:
            if counter is Counter.SCALAR or not in_order:
                self._unordered[counter] = self._unordered.get(counter, 0) | registers
            elif registers or counter in self._queues:
                queue = self._queues.setdefault(counter, [])
                queue.append(registers)
                if len(queue) > _MOST_UNDER_WAY:
                    self.wait({counter: _MOST_UNDER_WAY})

    def wait(self, limits: dict[Counter, int]) -> None:
        for counter, most in limits.items():
            if not most:  # Only a wait for all of them shows that an access out of order has ended.
                self._queues.pop(counter, None)
                self._unordered.pop(counter, None)
            elif counter in self._queues:
                del self._queues[counter][:-most]
        self.registers = self.outside(None)

    def outside(self, counter: Counter | None) -> int:
        """All that is in flight on the other counters."""
        unordered = (registers for own, registers in self._unordered.items() if own is not counter)
        queues = (queue for own, queue in self._queues.items() if own is not counter)
        return reduce(or_, chain(unordered, *queues), 0)

    def include(self, other: "InFlight") -> bool:
        """Makes it so that a wait ends only what it would end in both. Returns whether that is news."""
        old = dict(self._queues), dict(self._unordered)
        for counter, registers in other._unordered.items():
            self._unordered[counter] = self._unordered.get(counter, 0) | registers
        for counter, queue in other._queues.items():
            self._queues[counter] = _merged(self._queues.get(counter, []), queue)
        self.registers |= other.registers
        return old != (self._queues, self._unordered)

    def copy(self) -> "InFlight":
        twin = InFlight()
        twin._queues = {counter: queue.copy() for counter, queue in self._queues.items()}
        twin._unordered, twin.registers = self._unordered.copy(), self.registers
        return twin

    def label(self, chosen: int, bits: int) -> None:
        """Adds `bits` to the accesses that have any of `chosen`."""
        if self.registers & chosen:
            self._change(lambda access: access | bits if access & chosen else access)

    def forget(self, bits: int) -> None:
        if self.registers & bits:
            self._change(lambda access: access & ~bits)

    def _change(self, changed: Callable[[int], int]) -> None:
        self._queues = {counter: list(map(changed, queue)) for counter, queue in self._queues.items()}
        self._unordered = {counter: changed(registers) for counter, registers in self._unordered.items()}
        self.registers = self.outside(None)


def _merged(first: list[int], second: list[int]) -> list[int]:
    """Each bit stays only in the newest access that has it, so that going round a loop again changes nothing."""
    newest_first, seen = [], 0
    for ours, theirs in zip_longest(reversed(first), reversed(second), fillvalue=0):
        newest_first.append((ours | theirs) & ~seen)
        seen |= ours | theirs
    while newest_first and not newest_first[-1]:
        newest_first.pop()
    return newest_first[::-1]
