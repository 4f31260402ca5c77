"""The plan: what the rewrite decided and why. The panes, the stepper, the report and the tests all read this."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from translator.errors import Position
from translator.flow.graph import Graph
from translator.mma.layouts import Scheme

Lowering: TypeAlias = Literal["paired", "single", "emulated"]
Passage: TypeAlias = Literal["shadowed", "converted", "free"]
Direction: TypeAlias = Literal["in", "out"]
Kind: TypeAlias = Literal["wmma", "pair", "shadow"]
_NOTHING_TO_GAIN = ("free", "unused", "fills-wmma", "unreachable")


@dataclass(eq=False)
class Site:
    """An MMA instruction and its verdict. `c` and `d` say how the accumulator arrives and leaves."""

    index: int
    position: Position
    opcode: str
    lowering: Lowering = "emulated"
    partner: int | None = None
    c: Passage | None = None
    d: Passage | None = None

    @property
    def line(self) -> int:
        return self.position.line


@dataclass(frozen=True, eq=False)
class Decision:
    """`reason` is a code for programs, and `lines` are those to blame."""

    kind: Kind
    taken: bool
    reason: str
    sites: tuple[int, ...]
    lines: tuple[int, ...]
    message: str

    @property
    def outcome(self) -> str:
        """Some refusals cost nothing."""
        return "taken" if self.taken else "not needed" if self.reason in _NOTHING_TO_GAIN else "refused"


@dataclass(frozen=True)
class Conversion:
    line: int
    direction: Direction
    in_loop: bool


@dataclass(frozen=True)
class Hazard:
    line: int
    message: str


@dataclass
class Plan:
    scheme: Scheme
    sites: list[Site]
    #: Those that are kept, of `decisions_made`.
    decisions: list[Decision] = field(default_factory=list)
    decisions_made: int = 0
    conversions: list[Conversion] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    #: The kernel and its callees in SSA form, with the kept decisions carried out.
    graphs: list[Graph] = field(default_factory=list)


def name_sites(indices: tuple[int, ...]) -> str:
    if len(indices) == 1:
        return f"site {indices[0]}"
    if len(indices) > 6:
        return f"sites {', '.join(map(str, indices[:5]))} and {len(indices) - 5} more"
    return f"sites {', '.join(map(str, indices[:-1]))} and {indices[-1]}"
