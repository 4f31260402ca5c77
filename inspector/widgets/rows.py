"""What the keys move in: a list of rows with a cursor, and a page of text."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import ClassVar, TypeAlias

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.binding import BindingType
from textual.content import Content
from textual.message import Message
from textual.strip import Strip

from inspector.model.jobs import Told
from inspector.model.navigation import Place
from inspector.model.study import Scene
from inspector.text import printable
from inspector.theme import Palette, palette_of
from inspector.widgets.canvas import Canvas
from inspector.widgets.keys import Key
from translator import InputError
from translator.api.terms import counted

_CONTEXT_ROWS = 2
_SIDEWAYS_STEP = 8
_RIGHT_BUTTON = 3
#: Gives the paragraphs of a page, for a width.
Author: TypeAlias = Callable[[Palette, int], Iterable[Text]]


class Rows(Canvas, can_focus=True):
    """A pane or a list. Its keys work while it has the focus, and those of the menu while it is in view."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Key("down,j", "move(1)", "a line down", is_in_menu=False),
        Key("up,k", "move(-1)", "a line up", is_in_menu=False),
        Key("pagedown", "page(1)", "a page down", is_in_menu=False),
        Key("pageup", "page(-1)", "a page up", is_in_menu=False),
        Key("g,home", "edge(0)", "first line", is_in_menu=False),
        Key("G,end", "edge(1)", "last line", is_in_menu=False),
        Key("right,l", "sideways(1)", "scroll right", is_in_menu=False),
        Key("left,h", "sideways(-1)", "scroll left", is_in_menu=False),
        Key("ctrl+y", "copy", "copy the selection", words="clipboard yank"),
    ]

    class Moved(Message):
        """The user has moved the cursor."""

        def __init__(self, rows: "Rows") -> None:
            super().__init__()
            self.rows = rows

    class MenuWanted(Message):
        """By a right click, which has moved the cursor first."""

    def __init__(self, id: str, label: str = "") -> None:
        super().__init__(id)
        #: What its tab says, and the whole of what its top border says now.
        self.label = label
        self.title_shown = ""
        self.cursor = 0
        self._captions: dict[str, str | Text] = {}

    def caption(self, **captions: str | Text) -> None:
        """Under the pane. What was `found` hides the `status`, and the `figures` come before both."""
        if any(self._captions.get(name, "") != text for name, text in captions.items()):
            self._captions |= captions
            text = printable(str(self._captions.get("found") or self._captions.get("status", "")))
            line = Text(" · ").join(Text.assemble(part) for part in (self._captions.get("figures"), text) if part)
            self.border_subtitle = Content.from_rich_text(line) if line else None

    def place_under_cursor(self, scene: Scene) -> Place | None:
        """Where the other widgets are to go when this one's cursor has moved."""
        return None

    def label_of_key(self, key: Key) -> str:
        """For the bottom line. It is empty while the key is of no use."""
        return key.label

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.repaint()

    def row_style(self, row: int) -> str:
        return "cursor" if row == self.cursor else "plain"

    def columns_hidden(self, row: int) -> int:
        """How far one may have to scroll sideways to see the end of a row."""
        return 0

    def set_size(self, count: int) -> None:
        self.count, self.cursor = count, max(0, min(self.cursor, count - 1))
        self.scroll_view(self.top)

    def place_cursor(self, row: int) -> None:
        """A short move scrolls as little as it can, and a jump puts the cursor in the middle."""
        self.cursor = max(self.span.start, min(row, self.span.stop - 1))
        top, height = self.top, self.rows_in_view
        if not (height and self.count):
            self.scroll_view(top)
            return
        margin = min(_CONTEXT_ROWS, (height - 1) // 2)
        if self.row_after(top, -1) <= self.cursor <= self.row_below(top, height):
            end = self.row_below(self.cursor + 1, margin)
            top = min(max(top, self.row_above(end, height)), self.row_above(self.cursor, margin))
        else:
            top = self.row_above(self.cursor, min(height // 2, height - self.height_of(self.cursor)))
        self.scroll_view(top)

    def go_to(self, row: int) -> None:
        if self.count:
            # It is handled once the cursor has moved, and ahead of the painting that this move asks for.
            self.screen.post_message(self.Moved(self))
            self.place_cursor(row)

    def next_among(self, rows: Sequence[int], direction: int = 1) -> int:
        ordered = rows[::direction]
        return next(chain((row for row in ordered if (row - self.cursor) * direction > 0), ordered))

    def on_resize(self) -> None:
        self.place_cursor(self.cursor)

    def on_show(self) -> None:
        self.place_cursor(self.cursor)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        if offset.y < self.HEADINGS:
            self.click_heading(offset.x)
        elif (row := self.row_below(self.top, offset.y - self.HEADINGS)) < self.span.stop:
            self.go_to(row)
            if event.chain == 2:
                self.app.simulate_key("enter")
        if event.button == _RIGHT_BUTTON:
            self.post_message(self.MenuWanted())

    def click_heading(self, x: int) -> None:
        """A table sorts by the column there."""

    def copied(self) -> str:
        """What is selected, for the clipboard."""
        raise NotImplementedError

    def action_copy(self) -> None:
        if not (text := self.copied()):
            raise InputError("There is nothing to copy here.")
        self.app.copy_to_clipboard(text)
        self.post_message(Told(f"Gave {counted(len(text.splitlines()), 'line')} to the terminal's clipboard."))

    def action_move(self, step: int) -> None:
        self.go_to(self.row_after(self.cursor, step))

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(1, sum(map(bool, map(self.height_of, self._in_view)))))

    def action_edge(self, end: int) -> None:
        self.go_to(self.row_after(self.count, -1) if end else self.row_after(-1, 1))

    @property
    def _in_view(self) -> range:
        return range(self.top, self.row_below(self.top, self.rows_in_view))

    def action_sideways(self, direction: int) -> None:
        self.left = max(
            0, min(self.left + direction * _SIDEWAYS_STEP, max(map(self.columns_hidden, self._in_view), default=0))
        )
        self.repaint()


class Page(Rows):
    """Wrapped text that scrolls, with no cursor. It is written only while it is in view."""

    def __init__(self, id: str, label: str = "") -> None:
        super().__init__(id, label)
        self._author: Author = lambda palette, width: ()
        self._text: list[list[Segment]] = []

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.rewrite())

    def show(self, author: Author, from_top: bool = True) -> None:
        self._author, self.top = author, 0 if from_top else self.top
        self.rewrite()

    def rewrite(self) -> None:
        if self.display and (width := self.size.width):
            console, paragraphs = self.app.console, self._author(palette_of(self), width)
            lines = [line for text in paragraphs for line in ([text] if text.no_wrap else text.wrap(console, width))]
            # Assembled, because a text that has no spans renders without its own style.
            self._text = [list(Text.assemble(line).render(console)) for line in lines]
            self.set_size(len(lines))

    def draw_row(self, row: int, width: int, palette: Palette) -> list[Segment]:
        if not self.left and self.columns_hidden(row) <= 0:
            return self._text[row]
        line = Strip(self._text[row]).crop(self.left)
        # A number that is cut short must not pass for a whole one.
        return [*line.crop(0, width - 1), Segment("…")] if line.text[width:].strip() else list(line)

    def columns_hidden(self, row: int) -> int:
        return Segment.get_line_length(self._text[row]) - self.size.width

    def row_style(self, row: int) -> str:
        return "plain"

    def place_cursor(self, row: int) -> None:
        """All that calls for this, such as a change of size, calls for the text to be wrapped again."""
        self.rewrite()

    def action_move(self, step: int) -> None:
        self.scroll_view(self.top + step)

    def action_edge(self, end: int) -> None:
        self.scroll_view(self.count * end)

    def copied(self) -> str:
        return "\n".join(text.plain for text in self._author(palette_of(self), self.size.width))
