"""The memory of a program whose warps work together, and the rule that keeps it free of races.

A team of warps meets now and then, and each thread counts the meetings in `%phase`. All that threads tell each other
goes through rings. In a phase a thread writes only the slot `%phase` of a ring, and reads only older slots. Since the
slots follow from that count, any work is free of races wherever it stands, in whatever arm or loop.
"""

from dataclasses import dataclass
from itertools import count

#: The bytes that a thread has in a slot.
CELL = 16
#: More than any age, so that a slot's number is never negative.
FIRST_PHASE = 12
#: At the start of either space there is a flag or an mbarrier for each team.
_SIGNAL_BYTES = 128

#: After these a warp may exit while others go on meeting.
OF_THE_BLOCK = ("bar.sync", "barrier.sync", "bar.red")
OF_A_TEAM = ("counted", "arrive", "mbarrier", "shared flag", "global flag", "warp")


@dataclass(frozen=True)
class Ring:
    space: str
    offset: int
    depth: int
    #: How many phases ago a slot must have been written, to be read now.
    ages: range


class Blueprint:
    """The choices that hold for all of a program."""

    def __init__(self, rng):
        self.warps = rng.choice([2, 2, 3, 4, 4])
        self.threads = 32 * self.warps
        self.meeting = rng.choice(rng.choice([("bar.sync",), OF_THE_BLOCK, OF_A_TEAM]))
        self.team_warps = self.warps
        if self.meeting == "warp":
            self.team_warps = 1
        elif self.meeting in OF_A_TEAM and self.warps == 4:
            self.team_warps = rng.choice([2, 4])
        self.team_threads = 32 * self.team_warps
        #: The type that its MMAs multiply, if it has any.
        self.matrices = rng.choice([None, "s8", "f16"])
        self.has_bulk_stores = rng.random() < 0.15
        self.has_calls = rng.random() < 0.1
        #: Whether all the warps of a block take the same ways between meetings.
        self.is_in_step = rng.random() < 0.4
        self.states_its_block = rng.random() < 0.5
        #: A copy is complete after so many meetings.
        self.latency = rng.choice([1, 1, 2, 3])

        self.slot_bytes = CELL * self.threads
        self.sizes = {"shared": _SIGNAL_BYTES, "global": _SIGNAL_BYTES}
        self.stored = {space: self._ring(space, rng.choice([2, 2, 3, 4])) for space in ("shared", "global")}
        self.summed = {space: self._ring(space, 2) for space in ("shared", "global")}
        self.copied = [self._ring("shared", self.latency + 1, self.latency) for _ in range(rng.randint(1, 3))]
        # These are deep enough that a slot outlasts the copies that read it.
        self.workspace = self._ring("global", self.latency + rng.randint(1, 2))
        self.bulk_stored = self._ring("global", self.latency + 1)
        self.inputs = self._ring("global", 8, 0)
        self.results = self._ring("global", 4).offset
        self._numbers = count()

    def _ring(self, space, depth, youngest=1):
        ring = Ring(space, self.sizes[space], depth, range(youngest, depth))
        self.sizes[space] += depth * self.slot_bytes
        return ring

    def name(self, stem):
        """A register or a label that nothing else has."""
        return f"{stem}_{next(self._numbers)}"
