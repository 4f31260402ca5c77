"""A pane of code: colours, marks on its text, and search."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple, TypeAlias

from pygments.lexer import Lexer
from rich.segment import Segment
from textual.content import Content

from inspector.abbreviations import abbreviated
from inspector.text import printable
from inspector.theme import Palette, palette_of
from inspector.widgets.lines import LONGEST_LINE, drawn, wrapped
from inspector.widgets.rows import Rows
from translator.api.terms import Mention

_HOT = 0.05
_ROOM_BESIDE = 32  # for the gutter and the role
_NAME = re.compile(r"[%$\w]+")
#: The columns to mark in a row, from the row and its text.
Marker: TypeAlias = Callable[[int, str], Iterable[tuple[int, int]]]


class Followed(NamedTuple):
    """A register being followed: where that began, as `Flow.mentions` gives it, and the rows that it leads to."""

    start: tuple[int, Mention, bool]
    definitions: list[int]
    uses: list[int]


def marking_names(names: Collection[str]) -> Marker:
    """An IR value is marked with the register that it is named after, and a vector with its components."""
    stems = {name.partition(".")[0] for name in names}
    return lambda row, text: (found.span() for found in _NAME.finditer(text) if found[0] in stems) if stems else ()


def _heat_mark(share: float, palette: Palette) -> Segment:
    if share < 0.005:
        return Segment("   ·" if share else "    ", palette["faint"])
    return Segment(f"{min(share, 0.99):4.0%}", palette["problem" if share >= _HOT else "converted"])


class CodePane(Rows):
    def __init__(self, id: str, lexer: Lexer) -> None:
        super().__init__(id)
        self.texts: Sequence[str] = ()
        #: The rows that belong to the selection.
        self.lit: Collection[int] = ()
        #: By the name of their style.
        self.markers: dict[str, Marker] = {"register": marking_names(())}
        self._registers: tuple[str, ...] = ()
        self.followed: Followed | None = None
        self.lexer = lexer
        self.wraps, self.abbreviates = False, True
        self._runs: Mapping[int, int] = {}
        self._runs_width = 0
        self._heat: Mapping[int, float] = {}
        self._captions: dict[str, str] = {}

    def set_texts(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.forget_found()
        self.set_size(len(texts))

    @contextmanager
    def standing_in(self, texts: Sequence[str], status: str) -> Iterator[None]:
        """Meanwhile the pane draws these in place of its own. The cursor and the view stay as they are."""

        def draw(texts: Sequence[str], status: str) -> None:
            self.texts, self.count, self._painted_for = texts, len(texts), ()
            self.caption(status=status)

        own = self.texts, self._captions.get("status", "")
        draw(texts, status)
        try:
            yield
        finally:
            draw(*own)

    def show_runs(self, runs: Mapping[int, int]) -> None:
        """How often each line ran, by its index in the whole text."""
        self._runs, self._runs_width = runs, len(str(max(runs.values(), default="")))
        self.repaint()

    def show_heat(self, heat: Mapping[int, float]) -> None:
        """The share of the cycles that each line takes, by its index in the whole text."""
        self._heat = heat
        self.repaint()

    def caption(self, **captions: str) -> None:
        """What was `found` hides the `status` under the pane."""
        if not captions.items() <= self._captions.items():
            self._captions |= captions
            text = self._captions.get("found") or self._captions.get("status")
            self.border_subtitle = Content(printable(text)) if text else None

    def mark_registers(self, names: tuple[str, ...]) -> None:
        if names != self._registers:
            self._registers, self.markers["register"] = names, marking_names(names)
            self.repaint()

    def index_in_text(self, row: int) -> int:
        return row

    def row_of(self, index: int) -> int:
        return index

    # Drawing

    def columns_hidden(self, row: int) -> int:
        return 0 if self.wraps else len(self._shown(row)) + _ROOM_BESIDE - self.size.width

    def _shown(self, row: int) -> str:
        """Nothing that a search has found is left out."""
        text, found = printable(self.texts[row][:LONGEST_LINE]).expandtabs(2), self.markers.get("match")
        short = abbreviated(text) if self.abbreviates else text
        return text if found and len([*found(row, text)]) > len([*found(row, short)]) else short

    def pointer_of(self, row: int) -> str:
        return "▶" if row == self.cursor else " "

    def gutter_of(self, row: int, width: int, palette: Palette) -> list[Segment]:
        return []

    def note_of(self, row: int, width: int, palette: Palette) -> Segment:
        return Segment("")

    def tone_of(self, row: int) -> str | None:
        """A style for the whole of a row's text, in place of its syntax's."""
        return None

    def row_style(self, row: int) -> str:
        if row == self.cursor and (self.has_focus or row in self.lit):
            return "cursor"
        return "linked" if row in self.lit else "plain"

    def height_of(self, row: int) -> int:
        return len(self.draw_lines(row, self.size.width, palette_of(self))) if self.wraps else 1

    def draw_lines(self, row: int, width: int, palette: Palette) -> list[list[Segment]]:
        gutter, note, tone = (
            self._whole_gutter(row, width, palette),
            self.note_of(row, width, palette),
            self.tone_of(row),
        )
        text = self._shown(row)
        marks = tuple((*span, name) for name, marker in self.markers.items() for span in marker(row, text))
        # Those of the last marker, which is a search if there is one.
        spans = [mark[:2] for mark in marks if mark[2] == marks[-1][2]] if self.row_style(row) != "plain" else []
        wanted = (spans[0][0], spans[-1][1]) if spans else None
        indent = sum(len(segment.text) for segment in gutter)
        left, room = 0 if self.wraps else self.left, max(1, width - indent - len(note.text))
        lexer, marks = (None, ((0, len(text), tone), *marks)) if tone else (self.lexer, marks)
        if not self.wraps or len(text) <= room:
            return [[*gutter, *drawn(text, lexer, marks, palette, range(left, left + room), wanted), note]]
        first, *others = wrapped(text, lexer, marks, palette, room)[: max(1, self.rows_in_view)]
        return [
            [*gutter, *first, note],
            *([Segment("→ ".rjust(indent + 2), palette["faint"]), *piece] for piece in others),
        ]

    def _whole_gutter(self, row: int, width: int, palette: Palette) -> list[Segment]:
        gutter = [Segment(self.pointer_of(row), palette["strong"]), *self.gutter_of(row, width, palette)]
        if self._heat:
            gutter.append(_heat_mark(self._heat.get(self.index_in_text(row), 0), palette))
        if self._runs:
            times = self._runs.get(self.index_in_text(row))
            runs = f" {times:{self._runs_width}}×" if times else " " * (self._runs_width + 2)
            gutter.append(Segment(runs, palette["emulated"]))
        return gutter

    def copied(self) -> str:
        """The lines that belong to the selection, or else the cursor's."""
        rows = sorted(self.lit) if self.cursor in self.lit else [self.cursor][: self.count]
        return "\n".join(printable(self.texts[row]) for row in rows)

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.repaint()

    # Finding

    def find(self, wanted: str, direction: int) -> bool:
        """Goes to the next row that has `wanted`, in either case, going round at the end."""
        pattern = re.compile(re.escape(wanted), re.IGNORECASE)
        found = [row for row, text in enumerate(self.texts) if pattern.search(text)] if wanted else []
        if found:
            row = self.next_among(found, direction)
            self.show_found(
                lambda row, text: (match.span() for match in pattern.finditer(text)),
                f"{wanted}: {found.index(row) + 1} of {len(found)}",
            )
            self.go_to(row)
        return bool(found)

    def next_among(self, rows: Sequence[int], direction: int = 1) -> int:
        ordered = rows[::direction]
        return next(chain((row for row in ordered if (row - self.cursor) * direction > 0), ordered))

    def marking(self, register: Mention, rows: Collection[int]) -> Marker:
        name = re.compile(rf"(?<![%$\w]){re.escape(register.name)}(?![\w$.])")
        return lambda row, text: (found.span() for found in name.finditer(text)) if row in rows else ()

    def show_found(self, marker: Marker, caption: str, followed: Followed | None = None) -> None:
        self.markers["match"], self.followed = marker, followed
        self.caption(found=caption)
        self.repaint()

    def forget_found(self) -> None:
        self.markers.pop("match", None)
        self.followed = None
        self.caption(found="")
        self.repaint()
