"""The panes side by side: as many as there is room for, with tabs for the others."""

import textwrap
from collections.abc import Mapping

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.style import Style

from inspector.lexers import AssemblyLexer, IrLexer
from inspector.session import Built, Planned
from inspector.widgets.code import AssemblyPane, CodePane, ListingPane, PtxPane, Selection

_WIDTH_FOR_TWO, _WIDTH_FOR_THREE = 72, 140


class Panes(Horizontal):
    def __init__(self) -> None:
        super().__init__()
        self.ptx = PtxPane()
        self.ir = ListingPane("ir", IrLexer())
        self.assembly = AssemblyPane("assembly", AssemblyLexer())
        self.all: tuple[CodePane, ...] = self.ptx, self.ir, self.assembly
        self.is_zoomed = self.shows_optimised = self.shows_details = False
        #: The pane that was used last, and the listing that was.
        self.current: CodePane = self.ptx
        self._listing: CodePane = self.assembly
        self._selection = Selection()
        self._planned: Planned | None = None
        self._built: Built | None = None
        self._built_for = "assembly"
        self._failure: str | None = None
        self._is_stale = True

    def compose(self) -> ComposeResult:
        yield from self.all

    # What they show

    def clear(self) -> None:
        self._planned = self._built = None
        self.ptx.mark(None, ())
        self.expect_new()
        self.fill()

    def expect_new(self) -> None:
        """What LLVM made stays in view until the next arrives, marked as stale."""
        self._is_stale = True
        self._mark_stale()

    def show_planned(self, planned: Planned) -> None:
        self._planned = planned
        self.ptx.mark(planned.plan, planned.problem_lines)
        self._fill_ir()

    def show_built(self, built: Built | None, failure: str | None = None) -> None:
        self._built, self._failure, self._is_stale = built, failure, False
        self._built_for = self._planned.translation.options.arch if self._planned else "assembly"
        self.fill()

    def show_counts(self, ptx: Mapping[int, int], assembly: Mapping[int, int]) -> None:
        self.ptx.show_runs(ptx)
        self.assembly.show_runs(assembly)

    def fill(self) -> None:
        self._fill_ir()
        self._fill_built(self.assembly)
        self._mark_stale()

    def _fill_ir(self) -> None:
        if self.shows_optimised or not self._planned:
            self._fill_built(self.ir)
        else:
            self.ir.show(self._planned.ir, self.shows_details)
            self.ir.follow(self._selection, move_cursor=True)

    def _fill_built(self, pane: ListingPane) -> None:
        if self._built:
            pane.show(self._built.assembly if pane is self.assembly else self._built.optimised_ir, self.shows_details)
            pane.follow(self._selection, move_cursor=True)
        else:
            paragraphs = (self._failure or "").split("\n") if not self._is_stale else []
            width = max(32, pane.size.width - 2)
            pane.show_message("\n".join(textwrap.fill(paragraph, width) for paragraph in paragraphs))

    def select(self, selection: Selection, source: object) -> None:
        """The pane that the selection comes from keeps its cursor."""
        self._selection = selection
        if source is not self.ptx:
            self.ptx.place_cursor(selection.line - 1)
        for pane in (self.ir, self.assembly):
            pane.follow(selection, move_cursor=source is not pane)

    # Which are in view

    def switch_to(self, pane: CodePane) -> None:
        self._make_current(pane)
        pane.focus()

    def on_descendant_focus(self) -> None:
        if isinstance(self.screen.focused, CodePane):
            self._make_current(self.screen.focused)

    def on_resize(self) -> None:
        self._choose_panes()

    def _make_current(self, pane: CodePane) -> None:
        self.current = pane
        self._listing = self._listing if pane is self.ptx else pane
        self._choose_panes()

    def _choose_panes(self) -> None:
        width = self.app.size.width
        groups = [self.all]
        if not self.is_zoomed and width >= _WIDTH_FOR_TWO:
            groups = [(pane,) for pane in self.all] if width >= _WIDTH_FOR_THREE else [self.all[:1], self.all[1:]]
        for group in groups:
            shown = next((pane for pane in (self.current, self._listing) if pane in group), group[0])
            for pane in group:
                pane.display = pane is shown
            shown.border_title = Content(" │ ").join(self._tab(pane, pane is shown, len(group) > 1) for pane in group)

    def _tab(self, pane: CodePane, is_shown: bool, is_one_of_several: bool) -> Content:
        stage = "optimised" if self.shows_optimised else "lowered"
        ir = f"{'IR' if is_one_of_several else 'LLVM IR'} · {stage}" if is_shown else "IR"
        name = "PTX" if pane is self.ptx else ir if pane is self.ir else self._built_for
        click = Style.from_meta({"@click": f"screen.show_pane({self.all.index(pane)})"})
        return Content(name).stylize("bold") if is_shown else Content(name).stylize("dim").stylize(click)

    def _mark_stale(self) -> None:
        for pane, follows_llvm in ((self.assembly, True), (self.ir, self.shows_optimised)):
            pane.is_stale = self._is_stale and follows_llvm
            waiting = "stale · compiling…" if self._built else "compiling…"
            pane.border_subtitle = waiting if pane.is_stale else "failed" if self._failure and follows_llvm else None
            pane.refresh()
        self._choose_panes()
