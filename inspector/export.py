"""The screen as a file: SVG, PNG or text."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import fontpkg_jetbrains_mono as font
import resvg_py
from rich.console import Console
from rich.segment import Segment, Segments
from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.screen import Screen
from textual.strip import Strip

from inspector.files import OutputError, write_whole
from inspector.theme import Palette

# Rich's own template fetches a font from the web.
_SVG = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" xml:space="preserve">
<style>
.{unique_id}-matrix, .{unique_id}-title {{
  font-family: "JetBrains Mono", "DejaVu Sans Mono", Menlo, Consolas, monospace;
  font-size: {char_height}px;
  font-variant-ligatures: none;
  white-space: pre;
}}
.{unique_id}-title {{ font-size: 16px; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""
_FONT_ASPECT_RATIO = 0.6


@dataclass(frozen=True)
class Capture:
    rows: list[Strip]
    title: str
    palette: Palette


def capture(screen: Screen[None], title: str, palette: Palette) -> Capture:
    # Textual's public export makes only its own SVG.
    return Capture(screen._compositor.render_strips(), title, palette)


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise OutputError(f"cannot write {path}: the name must end in one of {', '.join(_FORMATS)}")


def save(picture: Capture, path: Path) -> None:
    check_format(path)
    write_whole(path, _FORMATS[path.suffix.lower()](picture))


def _as_text(picture: Capture) -> bytes:
    return "".join(f"{row.text.rstrip()}\n" for row in picture.rows).encode()


def _as_svg(picture: Capture) -> bytes:
    console = Console(width=picture.rows[0].cell_length, file=io.StringIO(), record=True, color_system="truecolor")
    console.print(Segments([x for row in picture.rows for x in (*row.simplify(), Segment.line())]), end="")
    theme = picture.palette.theme
    background, foreground = (Color.parse(colour or "").rgb for colour in (theme.background, theme.foreground))
    svg = console.export_svg(
        title=picture.title,
        theme=TerminalTheme(background, foreground, [foreground] * 8),
        code_format=_SVG,
        font_aspect_ratio=_FONT_ASPECT_RATIO,
    )
    # With ordinary spaces the text can be searched and copied.
    return svg.replace("&#160;", " ").encode()


def _as_png(picture: Capture) -> bytes:
    # resvg ignores `font-variant-ligatures`, and would draw `!=` as one sign; a non-joiner prevents that.
    svg = re.sub(r"(<text[^>]*>)([^<]*)", _without_ligatures, _as_svg(picture).decode())
    files = [str(path) for path in Path(font.ROOT).rglob("*.ttf")]
    return bytes(resvg_py.svg_to_bytes(svg_string=svg, font_files=files, skip_system_fonts=True))


def _without_ligatures(text: re.Match[str]) -> str:
    return text[1] + re.sub(r"(&#?\w+;|[!-/:-@\[-`{-~])", "\\1\N{ZERO WIDTH NON-JOINER}", text[2])


_FORMATS: dict[str, Callable[[Capture], bytes]] = {".svg": _as_svg, ".png": _as_png, ".txt": _as_text}
