"""The menu of what can be done here, which shows the key of each entry."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from math import ceil
from typing import Any, ClassVar, NamedTuple

from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.reactive import var
from textual.screen import ModalScreen

from inspector.theme import Palette
from inspector.widgets.blocks import side_by_side
from inspector.widgets.keys import spell
from inspector.widgets.picker import attempt
from inspector.widgets.rows import Page

_COLUMN_WIDTH = 38
_TALLEST = 21


class Offer(NamedTuple):
    """Something that can be done, as the menu, the palette and the help list it."""

    key: str
    title: str
    group: str
    run: Callable[[], object]
    #: Others that a user may look for it by.
    words: str = ""
    #: Whether its key works without the menu too.
    is_direct: bool = False
    is_of_use: bool = True

    def spelled(self, app: App[Any]) -> str:
        """All that is to be pressed for it."""
        keys = spell(app, self.key) if self.key else ""
        return keys if self.is_direct or not keys else f"space {keys}"


class Menu(ModalScreen[None]):
    """It lists the offers that are of use. The key of any other runs it all the same, so that it can say why not."""

    BINDINGS: ClassVar[list[BindingType]] = [("escape,space", "dismiss", "close")]
    AUTO_FOCUS = ""

    highlighted = var(0, init=False)

    def __init__(self, offers: Sequence[Offer]) -> None:
        super().__init__()
        self._offers = offers
        self._listed = [offer for offer in offers if offer.is_of_use]
        self._page = Page("menu")
        self._page.can_focus = False
        self._columns: list[list[int | str]] = []

    def compose(self) -> ComposeResult:
        self._page.border_title = "Press a key"
        self._page.border_subtitle = "ctrl+p finds all else · esc closes"
        self._arrange()
        yield self._page.add_class("dialog")

    def on_mount(self) -> None:
        self._page.show(self._write)

    def watch_highlighted(self) -> None:
        row = next(column.index(self.highlighted) for column in self._columns if self.highlighted in column)
        self._page.top = max(0, row + 2 - self._page.rows_in_view)
        self._page.rewrite()

    def on_key(self, event: events.Key) -> None:
        steps = {"down": 1, "up": -1, "right": len(self._columns[0]) - 1, "left": 1 - len(self._columns[0])}
        if event.key in steps:
            self.highlighted = (self.highlighted + steps[event.key]) % len(self._listed)
        elif event.key == "enter":
            self._choose(self._listed[self.highlighted])
        elif offer := next((offer for offer in self._offers if offer.key == event.key), None):
            self._choose(offer)

    def on_click(self, event: events.Click) -> None:
        if (index := event.style.meta.get("offer")) is not None:
            self._choose(self._listed[index])
        elif event.widget is self:
            self.dismiss()

    def _choose(self, offer: Offer) -> None:
        if self.is_active:
            self.dismiss()
            self.app.call_later(attempt, self.app, offer.run)

    def _arrange(self) -> None:
        """Each column has the titles of groups, and the numbers of offers."""
        rows: list[int | str] = []
        for group, numbered in groupby(enumerate(self._listed), lambda entry: entry[1].group):
            rows += [group, *(index for index, _ in numbered)]
        width, height = self.app.size
        count = max(1, min(ceil(len(rows) / max(1, min(_TALLEST, height - 3))), (width - 2) // _COLUMN_WIDTH))
        for columns_left in range(count, 0, -1):
            length = ceil(len(rows) / columns_left)
            length += isinstance(rows[length - 1], str)
            self._columns.append(rows[:length])
            rows = rows[length:]
        self._page.styles.width = count * _COLUMN_WIDTH + 2
        self._page.styles.height = max(map(len, self._columns)) + 2

    def _write(self, palette: Palette, width: int) -> Iterator[Text]:
        yield from side_by_side([[self._drawn(row, palette) for row in column] for column in self._columns])

    def _drawn(self, row: int | str, palette: Palette) -> Text:
        if isinstance(row, str):
            return Text(row, palette["strong"])
        offer = self._listed[row]
        line = Text.assemble((f"{spell(self.app, offer.key):>2} ", palette["converted"]), offer.title)
        line.truncate(_COLUMN_WIDTH - 2, overflow="ellipsis", pad=True)
        line.stylize_before(Style(meta={"offer": row}) + (palette["cursor"] if row == self.highlighted else None))
        return line
