"""The screen as a file: SVG, PNG, HTML or text."""

import html
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from rich.color import Color
from rich.console import Console
from rich.segment import Segment, Segments
from rich.terminal_theme import DEFAULT_TERMINAL_THEME, TerminalTheme
from textual.strip import Strip

from inspector.files import OutputError, write_whole
from inspector.screens.base import FullScreen
from inspector.theme import Palette, palette_of
from translator import __version__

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
_HTML = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<title>TITLE</title>
<style>
body {{ color: {foreground}; background: {background}; }}
pre {{ font: 14px/1.2 "JetBrains Mono", "DejaVu Sans Mono", Menlo, Consolas, monospace; font-variant-ligatures: none; }}
{stylesheet}
</style>
</head>
<body><p>TITLE</p><pre>{code}</pre></body>
</html>
"""
_FONT_ASPECT_RATIO = 0.6
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_ANSI_COLOURS: list[tuple[int, int, int]] = [DEFAULT_TERMINAL_THEME.ansi_colors[number] for number in range(16)]


@dataclass(frozen=True)
class Capture:
    rows: list[Strip]
    title: str
    palette: Palette


def title_for(options: Iterable[str]) -> str:
    return " · ".join([f"ptx-inspect {__version__}", *options])


def capture(screen: FullScreen) -> Capture:
    # Textual's public export makes only its own SVG.
    with screen.as_exported():
        rows = screen._compositor.render_strips()
    return Capture(rows, title_for(screen.described_options), palette_of(screen))


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise OutputError(f"cannot write {path}: the name must end in one of {', '.join(FORMATS)}")


def save(picture: Capture, path: Path) -> None:
    check_format(path)
    write_whole(path, FORMATS[path.suffix.lower()](picture))


def _as_text(picture: Capture) -> bytes:
    return "".join(f"{row.text.rstrip()}\n" for row in picture.rows).encode()


def _recorded(picture: Capture) -> tuple[Console, TerminalTheme]:
    console = Console(width=picture.rows[0].cell_length, file=io.StringIO(), record=True, color_system="truecolor")
    console.print(Segments([segment for row in picture.rows for segment in (*row.simplify(), Segment.line())]), end="")
    plain = picture.palette["plain"]
    # Where a theme leaves a colour to the terminal, the picture has none to leave it to.
    terminal = TerminalTheme(*((_BLACK, _WHITE) if picture.palette.theme.dark else (_WHITE, _BLACK)), _ANSI_COLOURS)
    background = (plain.bgcolor or Color.default()).get_truecolor(terminal, foreground=False)
    return console, TerminalTheme(background, (plain.color or Color.default()).get_truecolor(terminal), _ANSI_COLOURS)


def _as_html(picture: Capture) -> bytes:
    console, theme = _recorded(picture)
    return console.export_html(theme=theme, code_format=_HTML.replace("TITLE", html.escape(picture.title))).encode()


def _as_svg(picture: Capture) -> bytes:
    console, theme = _recorded(picture)
    svg = console.export_svg(title=picture.title, theme=theme, code_format=_SVG, font_aspect_ratio=_FONT_ASPECT_RATIO)
    # With ordinary spaces the text can be searched and copied.
    return svg.replace("&#160;", " ").encode()


def _as_png(picture: Capture) -> bytes:
    # Here, since they take longer to load than most runs can spare.
    import fontpkg_jetbrains_mono as font
    import resvg_py

    # resvg ignores `font-variant-ligatures`, and would draw `!=` as one sign; a non-joiner prevents that.
    svg = re.sub(r"(<text[^>]*>)([^<]*)", _without_ligatures, _as_svg(picture).decode())
    files = [str(path) for path in Path(font.ROOT).rglob("*.ttf")]
    return bytes(resvg_py.svg_to_bytes(svg_string=svg, font_files=files, skip_system_fonts=True))


def _without_ligatures(text: re.Match[str]) -> str:
    return text[1] + re.sub(r"(&#?\w+;|[!-/:-@\[-`{-~])", "\\1\N{ZERO WIDTH NON-JOINER}", text[2])


FORMATS: dict[str, Callable[[Capture], bytes]] = {".svg": _as_svg, ".png": _as_png, ".html": _as_html, ".txt": _as_text}
