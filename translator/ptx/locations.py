"""The lines of CUDA, or of Python, that `.loc` and `.file` say the PTX was compiled from."""

import re
from bisect import bisect_right
from typing import NamedTuple

from translator.ptx.outline import COMMENT

_FILE = re.compile(rf'{COMMENT}|\.file\s+(\d{{1,9}})\s+"([^"\n]*)"(?:[ \t]+"([^"\n]*)")?', re.DOTALL)
_PLACE = r"(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})"
_LOC = re.compile(rf"{COMMENT}|\.loc\s+{_PLACE}(?:\s*,\s*function_name[^,\n]*,\s*inlined_at\s+{_PLACE})?", re.DOTALL)


class Location(NamedTuple):
    path: str
    line: int


def read_file_names(outline: str) -> dict[str, str]:
    found = _FILE.findall(outline) if ".file" in outline else []
    # With two strings, the first is a directory. nvcc doubles the backslashes of a Windows path.
    return {number: "/".join(filter(None, parts)).replace("\\\\", "/") for number, *parts in found if number}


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
        for found in _LOC.finditer(body) if ".loc" in body else ():
            if found[1]:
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
