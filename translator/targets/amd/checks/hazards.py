"""Follows what an instruction leaves unfinished along every path, until it is harmless or something runs into it."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from translator.targets.amd.assembly.isa import Trait
from translator.targets.amd.checks.paths import Finding, Paths
from translator.targets.amd.checks.steps import Step


class Hazard(Protocol):
    """An immutable value, which is equal to another that would meet the same fate."""

    def meet(self, step: Step) -> "Hazard | str | None":
        """What is left of it after the step, or else the message of a `Finding`."""


def follow(paths: Paths, hazards: Iterable[tuple[int, Hazard]]) -> Iterator[Finding]:
    """Each comes with the index of its instruction. None outlasts a call or a return, which take long."""
    steps, jumps = paths.steps, paths.jumps
    # One for all, or each of many hazards could walk the whole of a long chain of branches.
    seen = set[tuple[int, Hazard]]()
    for cause, first in hazards:
        pending = [(cause + 1, first)] if cause not in jumps else []
        while pending:
            index, hazard = pending.pop()
            while (left := hazard.meet(steps[index])) is not None:
                if isinstance(left, str):
                    yield Finding(index, cause, left)
                    break
                if index in jumps:
                    if steps[index].traits.isdisjoint((Trait.CALLS, Trait.JUMPS_INDIRECTLY)):
                        onward = {(target, left) for target in jumps[index]} - seen
                        seen |= onward
                        pending += onward
                    break
                index, hazard = index + 1, left
