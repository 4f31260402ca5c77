"""The lines of CUDA, or of Python, that `.loc` and `.file` say the PTX was compiled from."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from translator.ptx.outline import COMMENT

_FILE = re.compile(rf'{COMMENT}|\.file\s+(\d{{1,9}})\s+"([^"\n]*)"(?:[ \t]+"([^"\n]*)")?', re.DOTALL)
_PLACE = r"(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})"
_LOC = re.compile(rf"{COMMENT}|\.loc\s+{_PLACE}(?:\s*,\s*function_name[^,\n]*,\s*inlined_at\s+{_PLACE})?", re.DOTALL)
_ASM_START, _ASM_END = "// begin inline asm", "// end inline asm"


class Location(NamedTuple):
    path: str
    line: int


def read_file_names(outline: str) -> dict[str, str]:
    found = _FILE.findall(outline) if ".file" in outline else []
    # With two strings, the first is a directory. nvcc doubles the backslashes of a Windows path.
    return {number: "/".join(filter(None, parts)).replace("\\\\", "/") for number, *parts in found if number}


def _directives(body: str) -> Iterator[re.Match[str]]:
    """The `.loc`s to believe. Of inline assembly that is only the first: LLVM counts on from it, a line of source for
    each line of assembly, and so names unrelated lines where Triton has generated the assembly."""
    in_assembly = located = False
    for found in _LOC.finditer(body):
        if found[0].startswith((_ASM_START, _ASM_END)):
            in_assembly, located = found[0].startswith(_ASM_START), False
        elif found[1] and not located:
            located = in_assembly
            yield found


class Locations:
    """Each is a stack: the line itself, and then the calls that it was inlined at."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files
        #: By the line of PTX where each starts to hold, in order.
        self.starts: list[int] = []
        self.stacks: list[tuple[Location, ...]] = []

    def read(self, body: str, line: int) -> None:
        """Adds a function's body, which starts on `line`. Functions come in file order."""
        seen: dict[tuple[str, ...], tuple[Location, ...]] = {}
        offset = 0
        for found in _directives(body) if ".loc" in body else ():
            line, offset = line + body.count("\n", offset, found.start()), found.start()
            own, caller = found.groups()[:3], found.groups()[3:]
            seen[own] = self._located(own) + (seen.get(caller) or self._located(caller))
            self.starts.append(line)
            self.stacks.append(seen[own])
        if self.starts:
            self.starts.append(line + body.count("\n", offset) + 1)
            self.stacks.append(())

    def at(self, line: int) -> tuple[Location, ...]:
        index = bisect_right(self.starts, line)
        return self.stacks[index - 1] if index else ()

    def _located(self, place: tuple[str, ...]) -> tuple[Location, ...]:
        """Line 0 stands for code that comes from no one line."""
        return (Location(self._files[place[0]], int(place[1])),) if place[0] in self._files and int(place[1]) else ()
