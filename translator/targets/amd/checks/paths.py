"""The instructions of an assembly, and all the ways that a wave can take through them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

from translator.targets.amd.assembly.dataflow import jumps_in
from translator.targets.amd.assembly.isa import Trait
from translator.targets.amd.checks.steps import Step
from translator.targets.amd.executor.loader import Assembly

_FUNCTION = re.compile(r'\.type\s+"?([^\s",]+)"?\s*,\s*@function')
_ABORT = "s_trap 2"


class Finding(NamedTuple):
    """The instruction `at` comes too soon after `cause`, whose place goes into `message` at `{}`."""

    at: int
    cause: int
    message: str


class Paths:
    """Instructions go by their indices, and a block by that of its first. Both ways of every branch are taken."""

    def __init__(self, assembly: Assembly, text: str, kernels: Iterable[str]) -> None:
        self.steps = list(map(cache(partial(Step, version=assembly.version)), assembly.code))
        labels, size = assembly.labels, len(self.steps)
        entries = {labels[name] for name in kernels if name in labels}
        functions = {labels[name] for name in _FUNCTION.findall(text) if name in labels} - entries
        jumps = jumps_in(assembly.code, labels, sorted(functions))
        for index in jumps:
            if Trait.CALLS in self.steps[index].traits:  # Only by way of the function does a wave get past it.
                jumps[index] = jumps[index][1:]
            elif Trait.JUMPS_INDIRECTLY in self.steps[index].traits and not functions:
                jumps[index] = [target for target in jumps[index] if not self._follows_a_call(target)]
        # What follows these is some other code.
        for end in (*entries, *functions, size):
            jumps.setdefault(end - 1, [])
        jumps |= {index: [] for index, line in enumerate(assembly.code) if line == _ABORT}
        self.jumps = {index: [target for target in targets if target < size] for index, targets in jumps.items()}
        starts = {0, size, *(index + 1 for index in jumps), *(target for own in self.jumps.values() for target in own)}
        self.blocks = {start: range(start, end) for start, end in pairwise(sorted(starts))}

    def _follows_a_call(self, index: int) -> bool:
        return Trait.CALLS in self.steps[index - 1].traits

    def after(self, index: int) -> list[int]:
        return self.jumps.get(index, [index + 1])

    def settle(self, visit: Callable[[range], Iterable[int]]) -> None:
        """Visits each block, and again whenever a visit returns it for having changed what it starts with."""
        pending, waiting = list(self.blocks), set(self.blocks)
        while pending:
            waiting.remove(start := heappop(pending))
            for changed in visit(self.blocks[start]):
                if changed not in waiting:
                    waiting.add(changed)
                    heappush(pending, changed)

    def before(self, index: int) -> list[int]:
        falls_through = index > 0 and index - 1 not in self.jumps
        return [index - 1, *self._sources[index]] if falls_through else self._sources[index]

    @cached_property
    def _sources(self) -> dict[int, list[int]]:
        sources = defaultdict[int, list[int]](list)
        for index, targets in self.jumps.items():
            for target in targets:
                sources[target].append(index)
        return sources
