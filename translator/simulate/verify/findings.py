"""What a verification finds."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from translator.simulate.gfx.run import GfxRun
from translator.simulate.grid import WarpId
from translator.simulate.reference.run import ReferenceRun

Outcome: TypeAlias = Literal["agree", "differ", "inconclusive"]


@dataclass(frozen=True)
class Finding:
    """`kind` is "site", "conversion", "store", "fault" or "non-finite". What does not apply to a kind is None."""

    kind: str
    message: str
    line: int | None
    warp: WarpId | None = None
    site: int | None = None
    row: int | None = None
    column: int | None = None
    gfx: float | None = None
    ptx: float | None = None


@dataclass
class Verification:
    outcome: Outcome
    message: str
    difference: Finding | None = None
    #: The first NaN or infinity that the PTX itself makes from finite inputs.
    non_finite: Finding | None = None
    #: How often a warp ran each site.
    site_runs: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reference: ReferenceRun | None = None
    gfx: GfxRun | None = None
