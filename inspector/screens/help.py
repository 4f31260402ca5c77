"""The keys and the legend."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen

from inspector.theme import Palette
from inspector.widgets.blocks import side_by_side
from inspector.widgets.rows import Page

_LEGEND = (
    ("P", "paired", "paired: it shares a WMMA with the site that the gutter joins it to"),
    ("S", "shadowed", "shadowed: its accumulator arrives or leaves in WMMA layout"),
    ("C", "converted", "converted: its accumulator moves between lanes at this site"),
    ("c", "converted", "an accumulator is converted at this line, away from its sites"),
    ("∞", "problem", "that conversion is inside a loop"),
    ("E", "emulated", "emulated: dot products, and no matrix instruction"),
    ("!", "problem", "a gap, which is not translated, or a hazard"),
    ("› ×", "strong", "a site of the selection, and a line that the decision blames"),
    ("Δ", "converted", "the site's verdict differs from the baseline's"),
    ("96█", "pressure", "the VGPRs that are live at this instruction"),
    ("9×", "emulated", "after a verification: how often a warp ran the line"),
)
_COLUMN_WIDTH = 56


def spell_keys(app: App[Any], binding: Binding) -> str:
    return " ".join(app.get_key_display(binding.with_key(key)) for key in binding.key.split(","))


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,question_mark,q", "dismiss", "close")]

    def __init__(self, sections: Mapping[str, Sequence[Binding]]) -> None:
        super().__init__()
        self._sections = sections

    def compose(self) -> ComposeResult:
        page = Page("help")
        page.border_title, page.border_subtitle = "Help", "↑ ↓ scroll · esc closes"
        yield page.add_class("dialog")

    def on_mount(self) -> None:
        self.query_one(Page).show(self._write)

    def _write(self, palette: Palette, width: int) -> Iterator[Text]:
        for mark, style, meaning in _LEGEND:
            yield Text.assemble((f"{mark:5}", palette[style]), meaning)
        columns: list[list[Text]] = [[] for _ in range(max(1, width // _COLUMN_WIDTH))]
        for title, bindings in self._sections.items():
            column = min(columns, key=len)
            column += Text(), Text(title, palette["strong"])
            for x in bindings:
                column.append(
                    Text.assemble((f"{spell_keys(self.app, x):12}", palette["shadowed"]), x.tooltip or x.description)
                )
        yield from side_by_side(columns)
