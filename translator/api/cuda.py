"""The source files that a kernel's `.loc` lines point to. It is not promised."""

import os
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path, PurePosixPath

from translator.api.translating import Kernel
from translator.containers.files import read_text
from translator.errors import InputError
from translator.ptx.locations import Location
from translator.source import stamp_of

# PTX from a stranger can name any file.
_SUFFIXES = (".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inl", ".py", ".rs", ".jl")


def _real(path: Path) -> Path:
    """With no `..` and no symbolic link. `Path.resolve` would raise on a loop of links."""
    return Path(os.path.realpath(path))


class CudaSources:
    """Finds and reads them. `named_folders` are those that the user has given for source."""

    def __init__(self, kernel: Kernel, named_folders: Sequence[Path]) -> None:
        self._locations, self._source = kernel.locations, kernel.module.source
        self._named_folders = named_folders
        self._files: dict[str, Sequence[str]] = {}
        self._is_for_export = False

    def for_export(self) -> "CudaSources":
        """With only the files that may leave the machine, since a stranger's PTX can name any of the user's."""
        exported = copy(self)
        exported._files, exported._is_for_export = {}, True
        return exported

    def ptx_lines(self, location: Location) -> list[int]:
        """All that come from a location, through inlined calls too. The `.loc` lines themselves are left out."""
        starts, stacks = self._locations.starts, self._locations.stacks
        spans = (
            range(start + 1, end)
            for start, end, stack in zip(starts, starts[1:], stacks, strict=False)
            if location in stack
        )
        return [line for span in spans for line in span]

    def lines_of(self, path: str) -> Sequence[str]:
        """From where the PTX says, or else from beside the PTX or a named folder. There are none if it is in none."""
        if path not in self._files:
            self._files[path] = self._read(path)
        return self._files[path]

    def _read(self, path: str) -> Sequence[str]:
        for folder in (Path(self._source.path).parent, *self._named_folders):
            for name in (path, PurePosixPath(path).name):
                file = _real(folder / name)
                if file.suffix in _SUFFIXES and stamp_of(file) and (not self._is_for_export or self._may_export(file)):
                    with suppress(InputError):
                        return read_text(file).lines
        return []

    def _may_export(self, file: Path) -> bool:
        """The folders within the PTX's do not count: a download may well lie in the home folder."""
        opened = Path(self._source.path)
        is_beside = file.parent == _real(opened.parent) or file == _real(opened)
        has_a_folder = self._source.stamp is not None  # A pipe has none.
        return (has_a_folder and is_beside) or any(file.is_relative_to(_real(named)) for named in self._named_folders)

    def stack_at(self, line: int) -> tuple[Location, ...]:
        return self._locations.at(line)

    def outermost(self, line: int) -> Location | None:
        """Of the calls that lead to a line of PTX, the first whose file we have: a wrapper's own line says little."""
        stack = self.stack_at(line)[::-1]
        return next((call for call in stack if call.line <= len(self.lines_of(call.path))), stack[0] if stack else None)

    def describe(self, line: int) -> str:
        if (location := self.outermost(line)) is None:
            return ""
        text = "".join(self.lines_of(location.path)[location.line - 1 : location.line])
        return f"{PurePosixPath(location.path).name}:{location.line} {' '.join(text[:200].split())}".strip()
