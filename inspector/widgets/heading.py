"""The top of the screen: what is shown, with which options, and what it costs."""

from collections.abc import Mapping

from rich.text import Text
from textual.widgets import Static

from inspector.text import printable
from inspector.widgets.rows import palette_of

_LABELS = {
    "vgprs": "VGPRs",
    "spills": "spills",
    "occupancy": "waves",
    "lane_moves": "lane moves",
    "instructions": "instructions",
}
_LONGEST_NAME = 48


class Heading(Static):
    def __init__(self) -> None:
        super().__init__()
        self.file = self.kernel = ""
        self.options: list[str] = []
        self.counts: list[tuple[str, str]] = []
        self.status: list[tuple[str, str]] = []
        self.figures: Mapping[str, int | None] = {}
        #: What the figures are compared with: the ones before, or those that the user pinned.
        self.reference: Mapping[str, int | None] = {}
        self.is_pinned = self.is_stale = False

    def render(self) -> Text:
        palette, width = palette_of(self), self.app.size.width - 2
        names = Text.assemble(_shortened(self.file), " › ", (_shortened(self.kernel), palette["strong"]))
        options = Text(" · ").join(
            Text(option, palette["converted"] if "changes results" in option else "") for option in self.options
        )
        counts = Text(" · ").join(Text(text, palette[style]) for text, style in self.counts + self.status)
        lines = [Text()]
        for part in filter(None, (names, options, counts, self._figures())):
            if lines[-1] and lines[-1].cell_len + 3 + part.cell_len > width:
                lines.append(Text())
            lines[-1].append("   " if lines[-1] else "").append(part)
        return Text("\n").join(lines)

    def _figures(self) -> Text:
        palette, parts = palette_of(self), []
        for name, label in _LABELS.items():
            value, before = self.figures.get(name), self.reference.get(name)
            if value is None or (name == "instructions" and self.app.size.width < 100):
                continue
            parts.append(Text.assemble((f"{label} ", palette["faint"]), str(value)))
            if before is not None and before != value:
                is_better = (value > before) == (name == "occupancy")
                parts[-1].append(
                    f" ({value - before:+})".replace("-", "−"), palette["better" if is_better else "worse"]
                )
        figures = Text("  ").join([*parts, *[Text("vs baseline", palette["faint"])] * self.is_pinned])
        if self.is_stale:
            figures.stylize(palette["faint"])
        return figures


def _shortened(name: str) -> str:
    return printable(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…").replace("\t", " ")
