"""Code with where each line comes from, indexed so that moving in it costs the same however long it is.

It is not promised.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from translator.analysis.reaching_definitions import Flow
from translator.anatomy import Anatomy
from translator.llvm.listing import Line
from translator.ptx.meanings import LONGEST_STATEMENT, take_apart


class View:
    """The lines that are shown. A row is a place among them, and an index one in the whole listing."""

    def __init__(self, lines: Sequence[Line], with_details: bool) -> None:
        self.indices = [index for index, line in enumerate(lines) if with_details or line.brief is not None]
        shown = [lines[index] for index in self.indices]
        self.texts = [line.text if with_details else line.brief or "" for line in shown]
        self.origins = [line.origin for line in shown]
        self.rows_of_line: dict[int, list[int]] = defaultdict(list)
        self.rows_of_site: dict[int, list[int]] = defaultdict(list)
        for row, origin in enumerate(self.origins):
            if origin:
                self.rows_of_line[origin.line].append(row)
                for site in origin.sites:
                    self.rows_of_site[site].append(row)

    def row_of(self, index: int) -> int:
        return bisect_left(self.indices, index)


class Listing:
    """IR or assembly, in a `brief` and a `detailed` view, with the `flow` of values between its lines."""

    def __init__(self, lines: Sequence[Line], trace: Callable[[Sequence[Line]], Flow] | None = None) -> None:
        self.lines, self._trace = lines, trace
        self.brief = View(lines, with_details=False)

    @cached_property
    def detailed(self) -> View:
        return View(self.lines, with_details=True)

    @cached_property
    def flow(self) -> Flow:
        return self._trace(self.lines) if self._trace else Flow([], [], [])


def anatomy_of_ptx(lines: Sequence[str], row: int) -> Anatomy:
    """Of the statement that starts in that row."""
    return take_apart(lines[row : row + LONGEST_STATEMENT])
