"""The top of the screen: what is shown, with which options, and what it costs."""

from rich.text import Text
from textual.widget import Widget

from inspector.model.built import Built
from inspector.text import printable
from inspector.theme import Palette, palette_of
from inspector.widgets.figures import difference
from translator.api.summary import LETTERS

_LONGEST_NAME = 48
_HEADLINE = ("VGPRs", "AGPRs", "spills", "waves", "lane moves", "instructions", "cycles ≈")
_ROOM_FOR_ALL_FIGURES = 100


def headline_figures(built: Built) -> dict[str, int | None]:
    figures = built.figures | {"lane moves": built.mix["lane moves"]}
    return {name: figures[name] for name in _HEADLINE if name in figures}


class Heading(Widget):
    """What stands above the panes: the kernel, its options, its verdicts and its figures."""

    def __init__(self) -> None:
        super().__init__()
        self.file = self.kernel = ""
        self.options: list[str] = []
        self.counts: list[tuple[str, str]] = []
        #: Each a text and its style, by what it is about.
        self.status: dict[str, tuple[str, str]] = {}
        self.built: Built | None = None
        #: What the figures are compared with: the compile before, or the one that the user pinned.
        self.reference: Built | None = None
        self.is_pinned = self.is_stale = False

    def set_status(self, subject: str, text: str, style: str = "faint") -> None:
        if self.status.get(subject, ("", style)) != (text, style):
            self.status[subject] = text, style
            self.refresh(layout=True)

    def render(self) -> Text:
        palette, width = palette_of(self), self.app.size.width - 2
        names = Text.assemble(_shortened(self.file), " › ", (_shortened(self.kernel), palette["strong"]))
        options = Text(" · ").join(
            Text(option, palette["converted"] if "changes results" in option else "") for option in self.options
        )
        if names.cell_len + 3 + options.cell_len > width and self.app.size.width < _ROOM_FOR_ALL_FIGURES:
            names = Text(_shortened(self.kernel.rpartition("::")[2]), palette["strong"])
        counts = Text(" · ").join(Text(text, palette[style]) for text, style in self.counts)
        figures = self._figures(palette)
        if counts.cell_len + 3 + figures.cell_len > width and self.app.size.width < _ROOM_FOR_ALL_FIGURES:
            counts = Text(" · ").join(
                Text(count.replace(style, LETTERS.get(style, style)), palette[style]) for count, style in self.counts
            )
        status = [Text(printable(text), palette[style]) for text, style in self.status.values()]
        lines = [Text()]
        for part in filter(None, (names, options, counts, figures, *status)):
            if lines[-1] and lines[-1].cell_len + 3 + part.cell_len > width:
                lines.append(Text())
            lines[-1].append("   " if lines[-1] else "").append(part)
        return Text("\n").join(lines)

    def _figures(self, palette: Palette) -> Text:
        if self.built is None:
            return Text()
        # The quick mode's code differs for a reason of its own.
        before = headline_figures(self.reference) if self.reference and not self.built.is_quick else {}
        parts = []
        for name, value in headline_figures(self.built).items():
            if value is None or (name == "instructions" and self.app.size.width < _ROOM_FOR_ALL_FIGURES):
                continue
            is_bad = name == "spills" and value
            parts.append(
                part := Text.assemble(
                    (f"{name} ", palette["faint"]), (str(value), palette["problem"] if is_bad else "")
                )
            )
            if change := difference(name, value, before.get(name), palette):
                part.append(f" ({change.plain})", change.style)
            if name == "waves" and self.built.limits and self.app.size.width >= _ROOM_FOR_ALL_FIGURES:
                part.append(f" by {'+'.join(limit.resource for limit in self.built.limits)}", palette["faint"])
        figures = Text("  ").join([*parts, *([Text("vs baseline", palette["faint"])] if self.is_pinned else [])])
        if self.is_stale:
            figures.stylize(palette["faint"])
        return figures


def _shortened(name: str) -> str:
    return printable(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…").replace("\t", " ")
