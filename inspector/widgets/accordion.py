"""A list with a line for each entry, which opens to a few more under the cursor."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.segment import Segment
from rich.text import Text

from inspector.model import navigation
from inspector.model.navigation import Place
from inspector.model.study import Scene
from inspector.text import printable
from inspector.theme import Palette, palette_of
from inspector.widgets.following import Follower
from inspector.widgets.rows import Rows

_INDENT = 6


class Entry(NamedTuple):
    #: Each a text and the name of its style.
    cells: Sequence[tuple[str, str]]
    details: Sequence[str] = ()
    line: int | None = None


class Accordion(Rows, Follower):
    """The entry under its cursor is open only while the screen's cursor is there too."""

    def __init__(self, id: str, label: str) -> None:
        super().__init__(id, label)
        self._entries: list[Entry] = []

    def set_entries(self, entries: list[Entry]) -> None:
        self._entries = entries
        self.set_size(len(entries))

    def show_place(self) -> None:
        line = self.scene.place.line
        if self.count and self.display and not self.has_focus and self._entries[self.cursor].line != line:
            self.cursor = next((row for row, entry in enumerate(self._entries) if entry.line == line), self.cursor)
        self.place_cursor(self.cursor)

    def on_show(self) -> None:
        self.show_place()

    def place_under_cursor(self, scene: Scene) -> Place | None:
        line = self._entries[self.cursor].line if self.count else None
        return navigation.at_line(scene.study.translated().plan, scene.place, line) if line else None

    def step(self, direction: int) -> None:
        """To the next entry that has a line, going round. The first step is to the cursor's own, if it was left."""
        self.show_place()
        rows = [row for row, entry in enumerate(self._entries) if entry.line]
        if self.cursor in rows and self._entries[self.cursor].line != self.scene.place.line:
            self.go_to(self.cursor)
        elif rows:
            self.go_to(self.next_among(rows, direction))

    def _is_open(self, row: int) -> bool:
        return row == self.cursor and (self.has_focus or self._entries[row].line in (None, self.scene.place.line))

    def row_style(self, row: int) -> str:
        return "cursor" if self._is_open(row) and self._entries[row].details else "plain"

    def height_of(self, row: int) -> int:
        return len(self.draw_lines(row, self.size.width, palette_of(self))) if self._is_open(row) else 1

    def draw_lines(self, row: int, width: int, palette: Palette) -> list[list[Segment]]:
        entry, console = self._entries[row], self.app.console
        cells = ((printable(text), palette[style] if style else "") for text, style in entry.cells)
        first = Text.assemble("▶" if self._is_open(row) and entry.details else " ", *cells)
        first.truncate(max(1, width), overflow="ellipsis")
        lines = [first]
        for detail in entry.details if self._is_open(row) else ():
            wrapped = Text(printable(detail)).wrap(console, max(1, width - _INDENT))
            lines += [Text.assemble(" " * _INDENT, line) for line in wrapped]
        return [list(line.render(console)) for line in lines[: max(1, self.rows_in_view)]]

    def copied(self) -> str:
        lines = (("".join(text for text, _ in entry.cells), *entry.details) for entry in self._entries)
        return "\n".join(printable(line) for entry in lines for line in entry)
