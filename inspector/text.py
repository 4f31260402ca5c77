"""Users' text, made safe to show."""

import re
from collections.abc import Sequence
from typing import Any

from translator import InputError
from translator.api.terms import Gap, Position, Source

_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_QUOTE_WIDTH = 160
_ROOT = r"(?:/|\\\\|[A-Za-z]:[\\/])"
#: The folders of an absolute path: all of the first of `.file`'s two strings, those in quotes, and those of a word.
_FOLDERS = re.compile(
    rf"""(?<="){_ROOT}[^"]*(?="[ \t]+")
    | (?<="){_ROOT}[^"]*(?=[\\/][^"\\/]*")
    | (?:(?<![\w./\\*)\]…])|(?<=//)){_ROOT}[^\s"*/][^\s"]*(?=[\\/])""",
    re.VERBOSE,
)
#: No path is longer, and a search of a huge line would be slow.
_SEARCHED_COLUMNS = 4096


def printable(text: str) -> str:
    """One line in which no character can move the cursor, start an escape sequence or be illegal in XML."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def without_folders(line: str) -> str:
    """An absolute path tells who the user is and what they work on, so only its last name stays."""
    return _FOLDERS.sub("…", line[:_SEARCHED_COLUMNS]) + line[_SEARCHED_COLUMNS:]


class WithoutFolders(Sequence[str]):
    """Lines as `without_folders` gives them, made only as they are asked for."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: Any) -> Any:
        found = self._lines[index]
        return without_folders(found) if isinstance(found, str) else list(map(without_folders, found))


def diagnostic(name: str, message: str, position: Position | None = None, quoted: str | None = None) -> str:
    """`file:line:column: message`, with the line quoted under it."""
    place = printable(f"{name}:{position.line}:{position.column}" if position else name)
    heading = "\n".join(map(printable, f"{place}: {message}".split("\n")))
    if position is None or quoted is None:
        return heading
    start = max(0, position.column - _QUOTE_WIDTH // 2)
    line = printable(quoted[start : start + _QUOTE_WIDTH]).replace("\t", " ")
    return f"{heading}\n  {line}\n  {' ' * (position.column - 1 - start)}^"


def describe_line(source: Source, line: int | None, message: str) -> str:
    return _pointing(source.name, message, line, source.lines[line - 1]) if line else diagnostic(source.name, message)


def describe_gap(name: str, gap: Gap, quoted: str) -> str:
    return _pointing(name, f"gap: {gap.message}", gap.line, quoted, gap.opcode.partition(".")[0])


def _pointing(name: str, message: str, line: int, quoted: str, word: str = "") -> str:
    """At `word`, or else at the start of the line."""
    column = max(len(quoted) - len(quoted.lstrip()), quoted.find(word)) + 1
    return diagnostic(name, message, Position(line, column), quoted)


def describe_error(name: str, error: InputError) -> str:
    notes = (f"  {printable(note)}" for note in error.notes)
    return "\n".join([diagnostic(name, printable(error.message), error.position, error.quoted), *notes])
