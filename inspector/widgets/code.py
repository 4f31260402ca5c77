"""The three panes of code."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from pygments.lexer import Lexer
from rich.text import Text

from inspector.lexers import PtxLexer
from inspector.summary import LETTERS, verdicts_of
from inspector.text import printable
from inspector.theme import Palette
from inspector.widgets.rows import Rows, palette_of
from translator.backend.listing import Line
from translator.lower.origins import Origin, Role
from translator.mma.plan import Plan

_LONGEST_LINE = 2000
_ROOM_FOR_ROLES = 52
_SHORT_ROLES = dict(zip(Role, ("A", "B", "mul", "round", "in", "out"), strict=True))


@dataclass(frozen=True)
class Selection:
    """What the cursor stands on: a line of PTX, its site if it has one, and the part of it that was pointed at."""

    line: int = 1
    site: int | None = None
    origin: Origin | None = None


@lru_cache(maxsize=2048)
def _highlighted(lexer: Lexer, palette: Palette, line: str) -> Text:
    line = printable(line).expandtabs(2)
    return Text.assemble(*((text, palette.of_token(kind)) for _, kind, text in lexer.get_tokens_unprocessed(line)))


class CodePane(Rows):
    def __init__(self, id: str, lexer: Lexer) -> None:
        super().__init__(id)
        self.texts: Sequence[str] = ()
        #: The rows that belong to the selection.
        self.lit: Collection[int] = ()
        self._lexer = lexer
        self._runs: Mapping[int, int] = {}
        self._runs_width = 0

    def show_runs(self, runs: Mapping[int, int]) -> None:
        """How often each line ran, by its index in the whole text."""
        self._runs, self._runs_width = runs, len(str(max(runs.values(), default="")))
        self.refresh()

    def index_in_text(self, row: int) -> int:
        return row

    def _runs_of(self, row: int) -> Text:
        count = self._runs.get(self.index_in_text(row))
        text = f" {count:{self._runs_width}}×" if count else " " * (self._runs_width + 2)
        return Text(text if self._runs else "", palette_of(self)["emulated"])

    def set_texts(self, texts: Sequence[str]) -> None:
        self.texts = texts
        # Room for the gutter and the role, so that the end of every line can be scrolled into view.
        self.set_size(len(texts), min(_LONGEST_LINE, max(map(len, texts), default=0)) + 32)

    def gutter_of(self, row: int) -> Text:
        return Text("▶" if row == self.cursor else " ", palette_of(self)["strong"])

    def code_of(self, row: int) -> Text:
        return _highlighted(self._lexer, palette_of(self), self.texts[row][:_LONGEST_LINE])

    def note_of(self, row: int, width: int) -> Text:
        return Text()

    def draw_row(self, row: int, width: int) -> Text:
        gutter, note = Text.assemble(self.gutter_of(row), self._runs_of(row)), self.note_of(row, width)
        code = self.code_of(row)[self.scroll_offset.x :]
        code.truncate(max(1, width - gutter.cell_len - note.cell_len), overflow="ellipsis", pad=True)
        return Text.assemble(gutter, code, note)

    def row_style(self, row: int) -> str:
        if row == self.cursor and (self.has_focus or row in self.lit):
            return "cursor"
        return "linked" if row in self.lit else "plain"

    def find(self, wanted: str) -> bool:
        """Goes to the next row that has `wanted`, in either case, going round at the end."""
        pattern = re.compile(re.escape(wanted), re.IGNORECASE)
        rows = chain(range(self.cursor + 1, self.count), range(min(self.cursor + 1, self.count)))
        found = next((row for row in rows if pattern.search(self.texts[row])), None)
        if found is not None:
            self.go_to(found)
        return found is not None


class PtxPane(CodePane):
    """The whole file. The gutter has the verdicts as letters, and joins partners."""

    def __init__(self) -> None:
        super().__init__("ptx", PtxLexer())
        self.blamed: Collection[int] = ()
        self._verdicts: dict[int, set[str]] = {}
        self._joins: dict[int, str] = {}
        self._conversions: set[int] = set()
        self._problems: set[int] = set()

    def mark(self, plan: Plan | None, problem_lines: Collection[int]) -> None:
        self._verdicts, self._joins = defaultdict(set), {}
        self._problems = {line - 1 for line in problem_lines}
        self._conversions = {conversion.line - 1 for conversion in plan.conversions} if plan else set()
        for site in plan.sites if plan else ():
            self._verdicts[site.line - 1].update(verdicts_of(site))
            if plan and site.partner is not None and site.line < (last := plan.sites[site.partner].line):
                # Where pairs overlap, the ends of each go over the lines of the others.
                self._joins.update({row: "│" for row in range(site.line, last - 1) if row not in self._joins})
                self._joins |= {site.line - 1: "╭", last - 1: "╰"}
        self.refresh()

    def gutter_of(self, row: int) -> Text:
        palette, verdicts = palette_of(self), self._verdicts.get(row, ())
        number = f"{row + 1:{len(str(self.count))}}"
        gutter = Text.assemble(super().gutter_of(row), (number, palette["strong" if row == self.cursor else "faint"]))
        gutter.append("!" if row in self._problems else " ", palette["problem"])
        gutter.append(self._joins.get(row, " "), palette["paired"])
        for column in (("paired", "emulated"), ("shadowed",), ("converted",)):
            verdict = next((name for name in column if name in verdicts), None)
            if verdict is None and column == ("converted",) and row in self._conversions:
                gutter.append("c", palette["converted"])
            else:
                gutter.append(LETTERS[verdict] if verdict else " ", palette[verdict or "faint"])
        return gutter

    def row_style(self, row: int) -> str:
        return "cursor" if row == self.cursor else "blamed" if row in self.blamed else super().row_style(row)


class ListingPane(CodePane):
    """IR or assembly, whose lines know their origins. It can show a message in their place."""

    def __init__(self, id: str, lexer: Lexer) -> None:
        super().__init__(id, lexer)
        self.origins: list[Origin | None] = []
        self.is_stale = False
        self._is_message = False
        self._indices: list[int] = []
        self._rows_of_line: dict[int, list[int]] = {}
        self._rows_of_site: dict[int, list[int]] = {}

    def show(self, lines: Sequence[Line], with_details: bool) -> None:
        self._indices = [index for index, line in enumerate(lines) if with_details or line.brief is not None]
        shown = [lines[index] for index in self._indices]
        self.origins, self._is_message = [line.origin for line in shown], False
        self._rows_of_line, self._rows_of_site = defaultdict(list), defaultdict(list)
        for row, origin in enumerate(self.origins):
            if origin:
                self._rows_of_line[origin.line].append(row)
                for site in origin.sites:
                    self._rows_of_site[site].append(row)
        self.set_texts([line.text if with_details else line.brief or "" for line in shown])

    def index_in_text(self, row: int) -> int:
        return self._indices[row]

    def show_message(self, message: str) -> None:
        self.show([Line(text) for text in message.split("\n")], with_details=True)
        self._is_message, self.lit = True, ()
        self.place_cursor(0)

    def follow(self, selection: Selection, move_cursor: bool) -> None:
        """Lights what belongs to `selection`, and goes to the line that says the most about it."""
        rows = self._rows_of_line.get(selection.line, [])
        if selection.site is not None:
            others = [row for row in rows if not (origin := self.origins[row]) or not origin.sites]
            rows = sorted([*others, *self._rows_of_site.get(selection.site, [])])
        self.lit = set(rows)
        if rows and move_cursor:
            self.place_cursor(max(rows, key=lambda row: self._relevance(row, selection)))
        self.refresh()

    def _relevance(self, row: int, selection: Selection) -> tuple[bool, ...]:
        origin, text = self.origins[row], self.texts[row]
        is_multiply = origin is not None and origin.role is Role.MULTIPLY and selection.site in origin.sites
        return origin == selection.origin, is_multiply, is_multiply and "wmma" in text, "s_delay_alu" not in text

    def code_of(self, row: int) -> Text:
        if self._is_message or self.is_stale:
            text = printable(self.texts[row][:_LONGEST_LINE]).expandtabs(2)
            return Text.assemble((text, palette_of(self)["problem" if self._is_message else "faint"]))
        return super().code_of(row)


class AssemblyPane(ListingPane):
    def note_of(self, row: int, width: int) -> Text:
        origin = self.origins[row]
        if origin is None or origin.role is None:
            return Text()
        name = origin.role if width >= _ROOM_FOR_ROLES else _SHORT_ROLES[origin.role]
        return Text(f" {name}", palette_of(self)["faint" if self.is_stale else origin.role])
