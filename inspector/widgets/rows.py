"""A list of rows with a cursor, which draws only those in view."""

from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from inspector.theme import Palette, palettes

_CONTEXT_ROWS = 2
_SIDEWAYS_STEP = 8


def palette_of(widget: Widget) -> Palette:
    return palettes()[widget.app.theme]


class Rows(ScrollView, can_focus=True, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", "down", show=False),
        Binding("up,k", "move(-1)", "up", show=False),
        Binding("pagedown", "page(1)", "a page down", show=False),
        Binding("pageup", "page(-1)", "a page up", show=False),
        Binding("g,home", "edge(0)", "first line", show=False),
        Binding("G,end", "edge(1)", "last line", show=False),
        Binding("right,l", "sideways(1)", "scroll right", show=False),
        Binding("left,h", "sideways(-1)", "scroll left", show=False),
    ]

    @dataclass
    class Moved(Message):
        """The user moved the cursor."""

        rows: "Rows"

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.cursor = 0
        self.count = 0

    def draw_row(self, row: int, width: int) -> Text:
        raise NotImplementedError

    def row_style(self, row: int) -> str:
        return "cursor" if row == self.cursor else "plain"

    def set_size(self, count: int, width: int = 0) -> None:
        self.count, self.cursor = count, max(0, min(self.cursor, count - 1))
        self.virtual_size = Size(width, count)
        self.refresh()

    def place_cursor(self, row: int) -> None:
        """A short move scrolls as little as it can, and a jump puts the cursor in the middle."""
        self.cursor = max(0, min(row, self.count - 1))
        top, height = self.scroll_offset.y, self.size.height
        margin = min(_CONTEXT_ROWS, (height - 1) // 2)
        if top - 1 <= self.cursor <= top + height:
            top = min(max(top, self.cursor + margin + 1 - height), self.cursor - margin)
        else:
            top = self.cursor - height // 2
        if height:
            self.scroll_to(y=max(0, top), animate=False, immediate=True, force=True)
        self.refresh()

    def go_to(self, row: int) -> None:
        if self.count:
            self.place_cursor(row)
            self.post_message(self.Moved(self))

    def render_line(self, y: int) -> Strip:
        row, width, palette = y + self.scroll_offset.y, self.scrollable_content_region.width, palette_of(self)
        if row >= self.count:
            return Strip.blank(width, palette["plain"])
        style = palette["plain"] + palette[self.row_style(row)]
        strip = Strip(self.draw_row(row, width).render(self.app.console))
        return strip.apply_style(style).adjust_cell_length(width, style)

    def on_resize(self) -> None:
        self.place_cursor(self.cursor)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and offset.y + self.scroll_offset.y < self.count:
            self.go_to(offset.y + self.scroll_offset.y)

    def action_move(self, step: int) -> None:
        self.go_to(self.cursor + step)

    def action_page(self, direction: int) -> None:
        self.go_to(self.cursor + direction * self.size.height)

    def action_edge(self, end: int) -> None:
        self.go_to(end * self.count)

    def action_sideways(self, direction: int) -> None:
        self.scroll_to(x=self.scroll_offset.x + direction * _SIDEWAYS_STEP, animate=False, force=True)
