"""The keys and the legend."""

from collections.abc import Iterable
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from inspector.widgets.rows import palette_of

_LEGEND = (
    ("P", "paired", "paired: it shares a WMMA with the site that the gutter joins it to"),
    ("S", "shadowed", "shadowed: its accumulator arrives or leaves in WMMA layout"),
    ("C", "converted", "converted: its accumulator moves between lanes at this site"),
    ("c", "converted", "an accumulator is converted at this line, away from its sites"),
    ("E", "emulated", "emulated: dot products, and no matrix instruction"),
    ("9×", "emulated", "after a verification: how often a warp ran the line"),
    ("!", "problem", "a gap, which is not translated, or a hazard; the panel below says which"),
)


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,question_mark,q", "dismiss", "close")]

    def __init__(self, bindings: Iterable[BindingType]) -> None:
        super().__init__()
        self._keys = [binding for binding in bindings if isinstance(binding, Binding)]

    def compose(self) -> ComposeResult:
        palette = palette_of(self)
        legend, keys = Table.grid(padding=(0, 2)), Table.grid(padding=(0, 2))
        for letter, style, meaning in _LEGEND:
            legend.add_row(Text(letter, palette[style]), Text(meaning))
        cells = [(Text(self._spell(x), palette["shadowed"]), Text(x.tooltip or x.description)) for x in self._keys]
        half = -(-len(cells) // 2)
        for index in range(half):
            keys.add_row(*(text for cell in cells[index::half] for text in cell))
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Help", "↑ ↓ scroll · esc closes"
            yield Static(legend)
            yield Static()
            yield Static(keys)

    def _spell(self, binding: Binding) -> str:
        return " ".join(self.app.get_key_display(binding.with_key(key)) for key in binding.key.split(","))
