"""What a verification finds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from translator.execute.grid import WarpId
from translator.execute.reference.run import ReferenceRun
from translator.execute.results import AssemblyRun, Mismatch
from translator.verification.bugs.reports import Bug
from translator.wording import counted

Outcome: TypeAlias = Literal["agree", "differ", "inconclusive"]
_NOUNS = {"race": "race", "uninitialised": "uninitialised read", "barrier": "mismatched barrier"}


@dataclass(frozen=True)
class Finding:
    """What does not apply to a kind is None."""

    kind: Literal["site", "conversion", "approximation", "atomic", "store", "printf", "fault", "non-finite"]
    message: str
    line: int | None
    warp: WarpId | None = None
    site: int | None = None
    row: int | None = None
    column: int | None = None
    gfx: float | None = None
    ptx: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    #: Whether the two executors agree with each other, whatever the launch expects.
    outcome: Outcome
    message: str
    difference: Finding | None = None
    #: The first NaN or infinity that the PTX itself makes from finite inputs.
    non_finite: Finding | None = None
    #: Faults of the kernel itself. Under a made-up launch, which may be their cause, they are only suspicions.
    bugs: tuple[Bug, ...] = ()
    suspicions: tuple[Bug, ...] = ()
    #: The buffers that the assembly does not leave as the launch expects.
    mismatches: tuple[Mismatch, ...] = ()
    #: How often a warp ran each site.
    site_runs: Sequence[int] = ()
    #: They change no verdict. Among them is what breaks PTX's rules and does no harm in practice.
    notes: tuple[str, ...] = ()
    #: These two keep their counts, and not their memory.
    reference: ReferenceRun | None = field(default=None, repr=False)
    gfx: AssemblyRun | None = field(default=None, repr=False)

    @property
    def verdict(self) -> str:
        """All of it in a few words, which give nothing of the source or the data away."""
        if self.bugs:
            kinds = Counter(_NOUNS[bug.kind] for bug in self.bugs)
            return f"the kernel has {' and '.join(counted(count, kind) for kind, count in kinds.items())}"
        if self.mismatches:
            return "not as expected" if self.outcome == "agree" else f"{self.outcome}, and not as expected"
        caveats = []
        if self.non_finite:
            caveats.append(f"{'a NaN' if math.isnan(self.non_finite.ptx or 0) else 'an infinity'} arises")
        if missed := self.site_runs.count(0):
            caveats.append(f"{counted(missed, 'site')} did not run")
        return f"agree, but {' and '.join(caveats)}" if caveats and self.outcome == "agree" else self.outcome
