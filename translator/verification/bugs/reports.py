"""A bug as users see it."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from translator.execute.grid import WarpId
from translator.ptx.locations import Locations
from translator.ptx.program import Instruction


class Party(NamedTuple):
    """One lane at one instruction. Who issued a bulk copy is not kept."""

    instruction: Instruction
    warp: WarpId | None
    lane: int | None


@dataclass(frozen=True)
class Involved:
    """One of a bug's two ends. What is not known is None."""

    line: int
    #: The file and the line of CUDA, as `name.cu:12`.
    source: str | None
    warp: WarpId | None
    lane: int | None

    def __str__(self) -> str:
        place = f"line {self.line} ({self.source})" if self.source else f"line {self.line}"
        lane = "" if self.lane is None else f"lane {self.lane} of "
        return f"{place}, in {lane}{self.warp}" if self.warp else place


@dataclass(frozen=True)
class Bug:
    """A fault of the kernel itself, with what would mend it."""

    kind: Literal["race", "uninitialised", "barrier"]
    #: That of the later access of a race, of the read of what nothing wrote, or of the later barrier.
    line: int
    message: str
    remedy: str
    #: The two accesses of a race; the read, and the use that makes it matter; or the two barriers.
    accesses: tuple[Involved, Involved]
    #: The memory or the register, and the byte in that memory.
    place: str | None
    offset: int | None

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


def involved(line: int, locations: Locations, warp: WarpId | None = None, lane: int | None = None) -> Involved:
    outermost = (f"{PurePosixPath(place.path).name}:{place.line}" for place in locations.at(line)[-1:])
    return Involved(line, next(outermost, None), warp, lane)


def involving(party: Party, locations: Locations) -> Involved:
    return involved(party.instruction.line, locations, party.warp, party.lane)
