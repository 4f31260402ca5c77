"""Users' text, made safe to show."""

import re

from translator.errors import InputError, Position
from translator.source import Source

_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_QUOTE_WIDTH = 160


def printable(text: str) -> str:
    """One line in which no character can move the cursor, start an escape sequence or be illegal in XML."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def diagnostic(name: str, message: str, position: Position | None = None, source: Source | None = None) -> str:
    """`file:line:column: message`, with the line quoted under it."""
    if position is None:
        return printable(f"{name}: {message}")
    heading = printable(f"{name}:{position.line}:{position.column}: {message}")
    if source is None or position.line > len(source.lines):
        return heading
    start = max(0, position.column - _QUOTE_WIDTH // 2)
    line = printable(source.lines[position.line - 1][start : start + _QUOTE_WIDTH]).replace("\t", " ")
    return f"{heading}\n  {line}\n  {' ' * (position.column - 1 - start)}^"


def start_of_line(source: Source, line: int | None) -> Position | None:
    text = source.lines[line - 1] if line else ""
    return Position(line, len(text) - len(text.lstrip()) + 1) if line else None


def describe_error(name: str, error: InputError, source: Source | None) -> str:
    return diagnostic(name, error.message, error.position, source)
