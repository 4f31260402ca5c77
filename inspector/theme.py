"""Colour themes, read from `themes/`."""

import tomllib
from dataclasses import dataclass
from functools import cache
from typing import Any

from pygments.token import _TokenType, string_to_tokentype
from rich.style import Style
from textual.theme import Theme

from inspector.files import bundled
from translator.errors import InputError


@dataclass(frozen=True, eq=False)
class Palette:
    """A Textual theme, and the styles of what we draw ourselves: by the names of lines, marks and roles."""

    theme: Theme
    styles: dict[str, Style]
    syntax: dict[_TokenType, Style]

    def __getitem__(self, name: str) -> Style:
        return self.styles[name]

    def of_token(self, token: _TokenType) -> Style:
        return next((self.syntax[kind] for kind in reversed(token.split()) if kind in self.syntax), Style.null())


@cache
def palettes() -> dict[str, Palette]:
    paths = sorted(bundled("themes").glob("*.toml"))
    return {path.stem: _palette(path.stem, tomllib.loads(path.read_text(encoding="utf-8"))) for path in paths}


def palette_named(name: str) -> Palette:
    if name not in palettes():
        raise InputError(f"no theme is named {name!r}; there are: {', '.join(palettes())}")
    return palettes()[name]


def _palette(name: str, data: dict[str, Any]) -> Palette:
    styles = {key: Style.parse(style) for table in ("lines", "marks", "roles") for key, style in data[table].items()}
    syntax = {string_to_tokentype(token): Style.parse(style) for token, style in data["syntax"].items()}
    return Palette(Theme(name, **data["ui"]), styles, syntax)
