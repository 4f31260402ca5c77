"""What many kernels come to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from translator.api.library.kernels import KernelReport, Refusal
from translator.mma.plan import VERDICTS


class RefusalTotal(NamedTuple):
    kind: str
    reason: str
    finding: str
    sites: int


@dataclass(frozen=True)
class GapTotal:
    message: str
    kernels: int
    count: int


@dataclass(frozen=True)
class Totals:
    """Counts of kernels and of sites. The commonest refusals and gaps come first."""

    modules: int
    kernels: int
    with_gaps: int
    failed: int
    sites: int
    paired: int
    shadowed: int
    converted: int
    emulated: int
    refusals: tuple[RefusalTotal, ...]
    gaps: tuple[GapTotal, ...]

    @property
    def verdicts(self) -> dict[str, int]:
        return {verdict: getattr(self, verdict) for verdict in VERDICTS}

    def as_json(self) -> dict[str, Any]:
        refusals = [{"kind": total.kind, "reason": total.reason, "sites": total.sites} for total in self.refusals]
        return vars(self) | {"refusals": refusals, "gaps": [dict(vars(total)) for total in self.gaps]}


def totals_of(reports: Sequence[KernelReport]) -> Totals:
    refusals = Counter[Refusal]()
    gaps = Counter[str]()
    kernels_with_gap = Counter[str]()
    for report in reports:
        refusals.update(report.refusals)
        messages = [gap.message for gap in report.gaps]
        gaps.update(messages)
        kernels_with_gap.update(dict.fromkeys(messages, 1))
    return Totals(
        modules=len({report.module for report in reports}),
        kernels=len(reports),
        with_gaps=sum(bool(report.gaps) for report in reports),
        failed=sum(bool(report.error) for report in reports),
        sites=sum(report.figures["MMAs"] for report in reports),
        **{verdict: sum(report.verdicts.get(verdict, 0) for report in reports) for verdict in VERDICTS},
        refusals=tuple(RefusalTotal(*refusal, sites) for refusal, sites in refusals.most_common()),
        gaps=tuple(GapTotal(message, kernels, gaps[message]) for message, kernels in kernels_with_gap.most_common()),
    )
