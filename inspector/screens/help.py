"""The keys and the legend."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen

from inspector.screens.menu import Offer
from inspector.theme import Palette
from inspector.widgets.blocks import side_by_side
from inspector.widgets.rows import Page

_COLUMN_WIDTH = 53


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,question_mark,q", "dismiss", "close")]

    def __init__(self, legend: Sequence[tuple[str, str, str]], offers: Sequence[Offer]) -> None:
        """`legend` has marks, each with its style and its meaning."""
        super().__init__()
        self._legend = legend
        self._offers = offers

    def compose(self) -> ComposeResult:
        page = Page("help")
        page.border_title, page.border_subtitle = "Help", "↑ ↓ scroll · esc closes"
        yield page.add_class("dialog")

    def on_mount(self) -> None:
        self.query_one(Page).show(self._write)

    def _write(self, palette: Palette, width: int) -> Iterator[Text]:
        yield Text("space or a right click lists what can be done at the cursor. ctrl+p finds anything by its name.")
        columns: list[list[Text]] = [[] for _ in range(max(1, width // _COLUMN_WIDTH))]
        for title, offers in groupby(self._offers, lambda offer: offer.group):
            column = min(columns, key=len)
            column += Text(), Text(title, palette["strong"])
            for offer in offers:
                column.append(Text.assemble((f"{offer.spelled(self.app):13}", palette["shadowed"]), offer.title))
        yield from side_by_side(columns)
        yield from (Text(), Text("Marks", palette["strong"]))
        for mark, style, meaning in self._legend:
            yield Text.assemble((f"{mark:5}", palette[style]), meaning)
