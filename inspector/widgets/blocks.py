"""Lays blocks of text out beside each other."""

from collections.abc import Iterator
from itertools import zip_longest

from rich.text import Text

_GAP = 2


def side_by_side(blocks: list[list[Text]]) -> list[Text]:
    widths = [max(line.cell_len for line in block) + _GAP for block in blocks]
    lines = []
    for parts in zip_longest(*blocks, fillvalue=Text()):
        lines.append(line := Text(no_wrap=True))
        for part, width in zip(parts, widths, strict=True):
            line.append(part).append(" " * (width - part.cell_len))
        line.right_crop(_GAP)
    return lines


def flowed(blocks: list[list[Text]], width: int) -> Iterator[Text]:
    """As many beside each other as there is room for, with an empty line above each band."""
    across = max(1, (width + _GAP) // (max(line.cell_len for block in blocks for line in block) + _GAP))
    for start in range(0, len(blocks), across):
        yield Text()
        yield from side_by_side(blocks[start : start + across])
