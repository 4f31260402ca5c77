"""What a kernel's decisions and its own code cost, and what would change them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from translator.api.building import Build
from translator.api.costs import Costs
from translator.api.documents import SCHEMA, as_json_object
from translator.api.jobs import Progress
from translator.api.translating import Kernel, check_kernel
from translator.checking import check_type
from translator.errors import InputError
from translator.kinds import OPTION_OFF, VETOED
from translator.mma.plan import Decision
from translator.options import Options, Veto
from translator.targets.profiles import Cause, Timing

if TYPE_CHECKING:
    from translator.api.profiling import Profile

#: Less than this share of the cycles is not worth a word.
NOTABLE_SHARE = 0.02
_TRANSPOSING = re.compile(r"\s*ldmatrix\S*\.trans\b")


@dataclass(frozen=True)
class Item:
    """One decision, or all those that have one reason, with the code that they are charged with."""

    kind: str
    reason: str
    #: "taken", "refused" or "not needed".
    outcome: str
    finding: str
    #: Their indices in the kernel's `decisions`.
    decisions: tuple[int, ...]
    sites: tuple[int, ...]
    lines: tuple[int, ...]
    #: None for a decision that has no code of its own, and the cycles also where there is no profile.
    instructions: int | None
    cycles: float | None
    remedy: str
    #: The kernel's options, so changed that it goes the other way. None if no option would do that.
    options: Options | None

    def as_json(self) -> dict[str, Any]:
        entry = as_json_object(self)
        options = entry.pop("options")
        return entry | {"flags": options and options.as_words()}


class HotSpot(NamedTuple):
    """Cycles that a change to the source would save."""

    reason: str
    cycles: float
    #: The one that has the most of them, if that is known.
    line: int | None
    finding: str
    remedy: str


@dataclass(frozen=True)
class Advice:
    """`decisions` has an item for each of the kernel's. In `reasons` and `hot_spots` the dearest come first."""

    kernel: str
    decisions: tuple[Item, ...]
    reasons: tuple[Item, ...]
    hot_spots: tuple[HotSpot, ...]

    def as_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "kernel": self.kernel,
            "decisions": [item.as_json() for item in self.decisions],
            "reasons": [item.as_json() for item in self.reasons],
            "hot_spots": [spot._asdict() for spot in self.hot_spots],
        }


def advise(kernel: Kernel, profile: "Profile | None" = None, *, progress: Progress | None = None) -> Advice:
    """Counts each decision's instructions, and with the kernel's `profile` its cycles too."""
    check_kernel(kernel)
    if profile is not None:
        _check_profile(kernel, profile)
    kernel.refuse_gaps()
    costs = Costs(kernel, Build(kernel, progress=progress), profile)
    indices_by_reason = defaultdict[tuple[str, str], list[int]](list)
    for index, decision in enumerate(kernel.decisions):
        indices_by_reason[decision.kind, decision.reason].append(index)
    reasons = (_item(kernel, costs, indices) for indices in indices_by_reason.values())
    return Advice(
        kernel.name,
        decisions=tuple(_item(kernel, costs, [index]) for index in range(len(kernel.decisions))),
        reasons=tuple(sorted(reasons, key=lambda item: (-(item.cycles or 0), -(item.instructions or 0)))),
        hot_spots=tuple(hot_spots(profile, kernel.module.source.lines)) if profile else (),
    )


def hot_spots(timing: Timing, source: Sequence[str]) -> list[HotSpot]:
    """The notable ones, the dearest first. `source` is the text that the timing's lines count in."""
    notable = (spot for spot in _all_hot_spots(timing, source) if spot.cycles >= NOTABLE_SHARE * timing.cycles)
    return sorted(notable, key=lambda spot: -spot.cycles)


def _check_profile(kernel: Kernel, profile: "Profile") -> None:
    from translator.api.profiling import Profile  # It brings NumPy, which advice with no profile can do without.

    check_type("profile", profile, Profile, "a Profile from profile(), or None")
    if not profile.is_of(kernel):
        raise InputError(f"the profile is of other code than that of {kernel.name} under these options")


def _item(kernel: Kernel, costs: Costs, indices: Sequence[int]) -> Item:
    decisions = [kernel.plan.decisions[index] for index in indices]
    first = decisions[0]
    charge = costs.of(decisions) if first.subjects else None
    return Item(
        first.kind,
        first.reason,
        first.outcome,
        first.explanation.finding,
        decisions=tuple(indices),
        sites=tuple(sorted({site for decision in decisions for site in decision.subjects})),
        lines=tuple(sorted({line for decision in decisions for line in decision.lines})),
        instructions=charge.instructions if charge else None,
        cycles=charge.cycles if charge else None,
        remedy=first.remedy,
        options=_options_against(decisions, kernel.options),
    )


def _options_against(decisions: Sequence[Decision], options: Options) -> Options | None:
    """The decisions have one kind and one reason."""
    first = decisions[0]
    change: dict[str, Any]
    if first.reason == OPTION_OFF:
        change = {first.kind: True}
    elif first.reason == VETOED:
        involved = {Veto(site, first.kind) for decision in decisions for site in decision.sites}
        change = {"site_off": tuple(set(options.site_off) - involved)}
    elif not first.taken:
        change = dict(first.explanation.forced_by)
    elif all(decision.sites for decision in decisions):
        change = {"site_off": (*options.site_off, *(Veto(decision.sites[0], first.kind) for decision in decisions))}
    else:
        change = {first.kind: False}
    return replace(options, **change) if change else None


def _all_hot_spots(timing: Timing, source: Sequence[str]) -> Iterator[HotSpot]:
    costs = timing.lines.items()
    yield _hot_spot(
        "bank-conflicts",
        {line: cost.bank_conflicts for line, cost in costs},
        "Bank conflicts keep LDS busy for",
        "Pad the tile's rows, or swizzle them, so that the lanes of one access fall in different banks.",
    )
    yield _hot_spot(
        "uncoalesced",
        {line: cost.uncoalesced for line, cost in costs},
        "Scattered addresses keep memory busy for",
        "Let neighbouring lanes touch neighbouring bytes, through a tile in shared memory if need be.",
    )
    yield _hot_spot(
        "transposing-loads",
        {line: cost.cycles for line, cost in costs if line and _TRANSPOSING.match(source[line - 1])},
        "Transposing loads take",
        "Store the tile with k along its rows, so that ldmatrix needs no .trans and a lane can read a whole row.",
    )
    if timing.bound == f"latency of {Cause.MEMORY}":
        yield _hot_spot(
            "memory-latency",
            {line: cost.stalls.get(Cause.MEMORY, 0) for line, cost in costs},
            "Waves wait for loads for",
            "Load an iteration ahead, or use fewer registers or less shared memory, so that more waves hide the wait.",
        )


def _hot_spot(reason: str, cycles_by_line: Mapping[int, float], opening: str, remedy: str) -> HotSpot:
    cycles = sum(cycles_by_line.values())
    line = max(cycles_by_line, key=cycles_by_line.__getitem__, default=0)
    where = f", most at line {line}" if line else ""
    return HotSpot(reason, cycles, line or None, f"{opening} {cycles:,.0f} cycles{where}.", remedy)
