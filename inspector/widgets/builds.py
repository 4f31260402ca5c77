"""Every build that has been tried, whoever tried it."""

from typing import ClassVar

from rich.segment import Segment
from textual.binding import BindingType

from inspector.model.history import Tried
from inspector.model.study import Study
from inspector.theme import Palette
from inspector.widgets.following import Apply, Follower
from inspector.widgets.keys import Key
from inspector.widgets.rows import Rows
from translator import Kernel
from translator.api.terms import DESCRIPTIONS

_COLUMNS = "   {number:>2} {cycles:>9}{change:>6}{vgprs:>6}{spills:>7} {origin:7}"


class BuildList(Rows, Follower):
    """To compare any two, one is made the baseline and the other is built."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Key("enter", "choose", "go to this build", label="build", words="history options"),
    ]
    HEADINGS = 1

    def __init__(self) -> None:
        super().__init__("builds", "Builds")
        self._tried: list[Tried] = []

    @property
    def chosen(self) -> Tried:
        return self._tried[self.cursor]

    def show_study(self, before: Study | None) -> None:
        study = self.study
        self._tried = list(study.history.tried.values())
        self.set_size(len(self._tried))
        if before is None or (before.options, before.history) != (study.options, study.history):
            self.place_cursor(list(study.history.tried).index(study.options))
        self.caption(status="● in force · b pins one as the baseline ◆")

    def action_choose(self) -> None:
        self.post_message(Apply(self.chosen.options))

    def row_style(self, row: int) -> str:
        return "cursor" if row == self.cursor and self.has_focus else "plain"

    def columns_hidden(self, row: int) -> int:
        return len(self._flags_of(row))

    def draw_row(self, row: int, width: int, palette: Palette) -> list[Segment]:
        if row < 0:
            names = {"number": "#", "cycles": "cycles ≈", "vgprs": "VGPRs", "spills": "spills", "origin": "by"}
            return [Segment(_COLUMNS.format(**names, change="vs ●") + "options, beside #1's", palette["faint"])]
        study, tried = self.study, self._tried[row]
        now = study.history.entry(study.options).cycles
        change = tried.cycles / now - 1 if tried.cycles and now and tried.options != study.options else None
        figures = _COLUMNS.format(
            number=row + 1,
            cycles="failed" if tried.has_failed else f"{tried.cycles:,}" if tried.cycles else "·",
            change="" if change is None else f"{round(100 * change):+}%".replace("-", "−"),
            vgprs="·" if tried.vgprs is None else tried.vgprs,
            spills="·" if tried.spills is None else f"{tried.spills:,}",
            origin=tried.origin,
        )
        pointer = "▶" if row == self.cursor and self.has_focus else " "
        marks = pointer + ("●" if tried.options == study.options else " ") + ("◆" if self.is_baseline(tried) else " ")
        style = palette["better"] if change and change <= -0.005 else None
        flags = self._flags_of(row)[self.left :]
        return [Segment(marks, palette["strong"]), Segment(figures[len(marks) :], style), Segment(flags)]

    def _flags_of(self, row: int) -> str:
        """The first has all of its own, and the others what sets them apart from it."""
        first, own = self._tried[0].options, self._tried[row].options
        changed = [name for name in DESCRIPTIONS if getattr(own, name) != getattr(first, name)]
        words = [word for name in changed for word in DESCRIPTIONS[name].as_words(getattr(own, name))]
        return " ".join(words or first.as_words()) or "the defaults"

    def is_baseline(self, tried: Tried) -> bool:
        kernel = self.study.baseline.kernel if self.study.baseline else None
        return isinstance(kernel, Kernel) and (kernel.module, kernel.options) == (self.study.module, tried.options)

    def copied(self) -> str:
        return " ".join(self.chosen.options.as_words())
