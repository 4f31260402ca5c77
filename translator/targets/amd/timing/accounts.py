"""Charges each cycle of a SIMD to one instruction, so that a wait which other waves hide costs nothing.

While an ALU of the SIMD works, its instruction is charged. A gap is charged to what the wave that ends it was doing.
"""

from collections import Counter
from typing import TypeAlias

from translator.targets.profiles import Cause

#: When it began, a row, and why the wave waited on account of that row; or None, for issuing it.
Episode: TypeAlias = tuple[int, int, Cause | None]


class Accounts:
    """The cycles of all SIMDs, by row and cause. Those with no wave to charge are left out."""

    def __init__(self, simds: int) -> None:
        self.charged = Counter[tuple[int, Cause | None]]()
        self._settled_until = [0] * simds

    def work(self, simd: int, row: int, start: int, end: int, episodes: list[Episode]) -> None:
        """`episodes` are what the wave has done since it last used an ALU."""
        if start > self._settled_until[simd]:
            self.gap(simd, start, episodes)
        if end > self._settled_until[simd]:
            self.charged[row, None] += end - self._settled_until[simd]
            self._settled_until[simd] = end

    def gap(self, simd: int, end: int, episodes: list[Episode]) -> None:
        settled = self._settled_until[simd]
        self._settled_until[simd] = max(settled, end)
        for start, row, cause in reversed(episodes):
            if end <= settled:
                break
            if start < end:
                self.charged[row, cause] += end - max(start, settled)
                end = start
