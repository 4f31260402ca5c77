"""Values in colour: tables with a heat map, and pictures of buffers."""

from collections.abc import Iterable, Iterator

import numpy as np
from rich.color import Color, blend_rgb
from rich.style import Style
from rich.text import Text

from inspector.pictures import DIFFERENT, INFINITY, NAN, pictures_of
from inspector.text import printable
from inspector.theme import Palette
from inspector.value_tables import Cell, Line, describe_buffer
from translator.api.inspecting import Array, BufferValues

_HOTTEST = 0.45
_WIDEST_PICTURE, _TALLEST_PICTURE = 96, 64


def draw_lines(lines: Iterable[Line], palette: Palette, width: int) -> Iterator[Text]:
    for line in lines:
        if isinstance(line, Cell):
            yield Text(line.text, palette[line.style])
        else:
            yield Text.assemble(*((cell.text, _style_of(cell, palette)) for cell in line), no_wrap=True)


def _style_of(cell: Cell, palette: Palette) -> Style:
    """Warm is positive and cold is negative. A theme with no colours has no heat."""
    if cell.heat is None:
        return palette[cell.style] + Style(reverse=cell.style in ("problem", "converted"))
    ground, hue = palette["plain"].bgcolor, palette["second half" if cell.heat > 0 else "first half"].color
    if not (ground and ground.triplet and hue and hue.triplet):
        return palette[cell.style]
    return Style(
        bgcolor=Color.from_triplet(blend_rgb(ground.triplet, hue.triplet, round(abs(cell.heat), 1) * _HOTTEST))
    )


def draw_buffer(name: str, ptx: Array, gfx: Array, gpu: str, palette: Palette, width: int) -> Iterator[Text]:
    count, shape = int(BufferValues(ptx, gfx).differs.sum()), "×".join(map(str, ptx.shape))
    verdict = f"{count:,} of {ptx.size:,} elements differ" if count else "the two sides agree"
    yield Text(
        f"{printable(name)} at the end, {shape} {ptx.dtype}: {verdict}", palette["problem" if count else "strong"]
    )
    pictures = pictures_of(ptx, gfx)
    captions = (
        {"ptx": "PTX", "gfx": gpu, "difference": "differences"}
        if count
        else {"ptx": "NaN is magenta, and infinity cyan"}
    )
    room = max(1, min(_WIDEST_PICTURE, width // len(captions) - 1))
    small = [_shrunk(pictures[side], room) for side in captions]
    yield Text(
        "".join(caption.ljust(max(len(small[0][0]), 11) + 1) for caption in captions.values()),
        palette["faint"],
        no_wrap=True,
    )
    for y in range(0, len(small[0]), 2):
        line = Text(no_wrap=True)
        for picture in small:
            for pair in picture[y : y + 2].swapaxes(0, 1).tolist():
                line.append("▀", Style.from_color(*(Color.from_rgb(*pixel) for pixel in pair)))
            line.append(" " * (1 + max(0, 11 - len(picture[0]))))
        yield line
    yield from draw_lines(describe_buffer(ptx, gfx, gpu), palette, width)


def _shrunk(picture: Array, width: int) -> Array:
    """Each pixel stands for several. One that is a mark wins, so that a single wrong element is not lost."""
    rows, columns = (
        np.unique(np.linspace(0, size, most, endpoint=False).astype(int))
        for size, most in zip(picture.shape, (_TALLEST_PICTURE, width), strict=False)
    )
    small = picture[rows][:, columns]
    for mark in (INFINITY, NAN, DIFFERENT):
        marked = (picture == mark).all(2)
        small[np.logical_or.reduceat(np.logical_or.reduceat(marked, rows), columns, 1)] = mark
    return small
