"""Applies the swizzles of `layouts/shared_tiles.py`, where the kernel chooses one of them as it runs."""

from collections import defaultdict
from collections.abc import Sequence

from translator.layouts.shared_tiles import swizzle_layout
from translator.llvm.builder import Builder
from translator.llvm.values import Value, i32

_ENTRY_BITS = 8


class Swizzle:
    """The one that `mode` picks out of `swizzles`, which are in bytes. LLVM folds a mode that is constant."""

    def __init__(self, ir: Builder, mode: Value, swizzles: Sequence[int]) -> None:
        self._ir = ir
        self._place = ir.mul(mode, _ENTRY_BITS)
        #: The bytes of a row that it mixes, or 0 for none.
        self.span = self._picked(swizzles)
        flips = [_flips_by_distance(swizzle) for swizzle in swizzles]
        distances = sorted(set[int]().union(*flips))
        self._masks = {distance: self._picked([each[distance] for each in flips]) for distance in distances}

    def applied(self, offset: Value, origin: Value | None = None) -> Value:
        """The pattern starts at `origin`, or else at 0."""
        ir = self._ir
        in_pattern = offset if origin is None else ir.sub(offset, origin)
        for distance, mask in self._masks.items():
            offset = ir.xor(offset, ir.and_(ir.lshr(in_pattern, distance), mask))
        return offset

    def _picked(self, entries: Sequence[int]) -> Value:
        table = sum(entry << _ENTRY_BITS * index for index, entry in enumerate(entries))
        return self._ir.and_(self._ir.lshr(i32(table), self._place), (1 << _ENTRY_BITS) - 1)


def _flips_by_distance(swizzle: int) -> defaultdict[int, int]:
    """For each distance, the bits of an offset that are XORed with the bit that far above them."""
    flips = defaultdict[int, int](int)
    for bit, image in enumerate(swizzle_layout(swizzle).weights("offset", "offset")):
        for lower in range(bit):
            if image >> lower & 1:
                flips[bit - lower] |= 1 << lower
    return flips
