"""What each of the panes shows, and how they follow the selection."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath

from inspector.lexers import IrLexer
from inspector.model.built import Built
from inspector.model.heat import heat_of_assembly, heat_of_cuda, heat_of_ir, heat_of_ptx
from inspector.model.navigation import Place
from inspector.model.planned import Planned
from inspector.text import WithoutFolders
from inspector.widgets.arrangement import Arrangement
from inspector.widgets.code import CodePane
from inspector.widgets.figures import draw_figures
from inspector.widgets.lanes import draw_lane_map
from inspector.widgets.listings import AssemblyPane, DiffPane, ListingPane
from inspector.widgets.profile import draw_profile
from inspector.widgets.rows import Page, Rows
from inspector.widgets.sources import CudaPane, PtxPane
from translator.api.comparing import Comparison
from translator.api.cuda import CudaSources
from translator.api.listings import anatomy_of_ptx
from translator.api.targets import gpu_of
from translator.api.terms import Anatomy


class Panes(Arrangement):
    """The PTX and all that can stand beside it, kept on one selection."""

    def __init__(self) -> None:
        self.ptx, self.ir, self.assembly = PtxPane(), ListingPane("ir", IrLexer()), AssemblyPane("assembly")
        self.lanes, self.figures, self.diff, self.cuda = Page("lanes"), Page("figures"), DiffPane("diff"), CudaPane()
        self.profile, self.values = Page("profile"), Page("values")
        between = self.ir, self.lanes, self.figures, self.profile, self.values, self.diff, self.cuda
        super().__init__(self.ptx, between, self.assembly)
        self.shows_optimised = self.shows_details = False
        self.sources: CudaSources | None = None
        self._place = Place()
        self._planned: Planned | None = None
        self._built: Built | None = None
        self._comparison: Comparison[Built] | None = None
        self._failure: str | None = None
        self._is_stale = True
        self._mapped: object = None

    # What they show

    def clear(self) -> None:
        self._planned = self._built = self._comparison = self.sources = None
        self._is_stale = True
        self.ptx.mark(None, ())
        self.cuda.set_texts([])
        self.lanes.show(lambda palette, width: ())
        self.fill()

    def expect_new(self) -> None:
        """What LLVM made stays in view until the next arrives, marked as stale."""
        self._is_stale = True
        self.fill()

    def show_planned(self, planned: Planned, source_folders: Sequence[Path]) -> None:
        self._planned = planned
        self.sources = CudaSources(planned.kernel, source_folders) if planned.locations.starts else None
        self.ptx.mark(planned, planned.problems)
        self.fill()

    def show_built(self, built: Built | None, failure: str | None = None) -> None:
        self._built, self._failure, self._is_stale, self._comparison = built, failure, False, None
        self.fill()

    def show_comparison(self, comparison: Comparison[Built] | None) -> None:
        self._comparison = comparison
        self.fill()

    @property
    def is_comparing(self) -> bool:
        return self._comparison is not None

    def show_progress(self, text: str) -> None:
        """Under each pane that waits for LLVM."""
        gutter = "live VGPRs on the left" if self._built and self._built.live else ""
        self.assembly.caption(status=text or ("failed" if self._failure else gutter))
        self.ir.caption(status=text if self.shows_optimised else "")

    @contextmanager
    def as_exported(self) -> Iterator[None]:
        """Meanwhile they show no absolute path, and no source file that may not leave the machine."""
        sources = self.sources and self.sources.for_export()
        with ExitStack() as stack:
            cuda_line = sources.describe(self._place.line) if sources else ""
            stack.enter_context(self.ptx.standing_in(WithoutFolders(self.ptx.texts), cuda_line))
            if sources and self.cuda.path is not None:
                lines = sources.lines_of(self.cuda.path)
                why_none = f"{PureWindowsPath(self.cuda.path).name} is not beside the PTX; --sources names its folder"
                stack.enter_context(self.cuda.standing_in(WithoutFolders(lines), "" if lines else why_none))
            elif self.cuda.texts:
                stack.enter_context(self.cuda.standing_in([], ""))
            yield

    def toggle_optimised(self) -> None:
        self.shows_optimised = not self.shows_optimised
        self.fill()

    def toggle_details(self) -> None:
        self.shows_details = not self.shows_details
        self.ptx.folds = not self.shows_details
        for pane in (self.ptx, self.ir, self.diff, self.assembly):
            pane.abbreviates = not self.shows_details
        self.ptx.place_cursor(self.ptx.cursor)
        self.fill()

    def fill(self) -> None:
        built, comparison = self._built, self._comparison
        lowered = self._planned.ir if self._planned and not self.shows_optimised else None
        listings = {self.ir: lowered or (built and built.optimised_ir), self.assembly: built and built.assembly}
        self.assembly.built = built
        for pane, listing in listings.items():
            pane.is_stale = self._is_stale and listing is not lowered
            if not listing:
                paragraphs = (self._failure or "").split("\n") if not self._is_stale else []
                pane.show_message(
                    "\n".join(textwrap.fill(paragraph, max(32, pane.size.width - 2)) for paragraph in paragraphs)
                )
            elif pane.view is not (listing.detailed if self.shows_details else listing.brief):
                pane.show(listing, self.shows_details)
                pane.follow(self._place, move_cursor=True)
            pane.repaint()
        self._fill_diff()
        self._fill_profile()
        self.figures.show(partial(draw_figures, None if self._is_stale else built, comparison), from_top=False)
        self.choose_panes()

    def _fill_profile(self) -> None:
        built = None if self._is_stale else self._built
        timing = built.timing if built else None
        self.profile.show(partial(draw_profile, built, self.ptx.texts), from_top=False)
        self.ptx.show_heat(heat_of_ptx(timing) if timing else {})
        self.ir.show_heat(
            heat_of_ir(self._planned.costs_in(built), self.ir.listing) if self._planned and timing else {}
        )
        self.assembly.show_heat(heat_of_assembly(timing) if timing else {})
        self._heat_cuda()

    def _heat_cuda(self) -> None:
        timing = self._built.timing if self._built and not self._is_stale else None
        self.cuda.show_heat(heat_of_cuda(timing, self.sources, self.cuda.path) if timing and self.sources else {})

    def _fill_diff(self) -> None:
        comparison, self.diff.is_stale = self._comparison, self._is_stale
        if comparison and comparison.diff.lines:
            self.diff.show(comparison.diff, with_details=False)
            self.diff.follow(self._place, move_cursor=True)
        else:
            self.diff.show_message(
                "No instruction differs." if comparison else "Nothing is compared. b pins a baseline.", "plain"
            )
        counts = f"+{comparison.added} −{comparison.removed}; not registers, order or waits" if comparison else ""
        self.diff.caption(status=counts)

    def select(self, place: Place, source: object) -> None:
        """The pane that the selection comes from keeps its cursor."""
        self._place = place
        if source is not self.ptx:
            self.ptx.place_cursor(place.line - 1)
        for pane in (self.ir, self.diff, self.assembly):
            pane.follow(place, move_cursor=source is not pane)
        shown_file = self.cuda.path
        self.cuda.follow(self.sources, place.line, move_cursor=source is not self.cuda)
        if self.cuda.path != shown_file:
            self._heat_cuda()
        self.ptx.caption(status=self.sources.describe(place.line) if self.sources else "")
        self.ptx.lit = self.ptx.blamed = ()
        if self._planned:
            self._light(self._planned, place)
        self.ptx.repaint()

    def _light(self, planned: Planned, place: Place) -> None:
        """The sites of the selection, and the registers and blamed lines of its decision."""
        plan, site = planned.plan, place.site
        decision = None if place.decision is None else plan.all_decisions[place.decision]
        sites: list[int | None] = [*place.origin.sites] if place.origin else []
        sites += () if site is None else (plan.sites[site].partner, plan.sites[site].chained, *plan.sites[site].square)
        if decision:
            sites += decision.sites if site in decision.sites else ()
            self.ptx.blamed = {line - 1 for line in decision.lines}
            # The lane map stays with the decision while the cursor is on other lines.
            site = decision.sites[0] if site is None and decision.sites else site
        self.ptx.lit = {plan.sites[each].line - 1 for each in sites if each is not None}
        for pane in (self.ptx, self.ir):
            pane.mark_registers(decision.registers if decision else ())
        if self._mapped != (planned, site):
            self._mapped = planned, site
            self.lanes.show(partial(draw_lane_map, planned.kernel, site), from_top=False)

    @property
    def current_code(self) -> CodePane:
        return self.current if isinstance(self.current, CodePane) else self.ptx

    def anatomy(self) -> Anatomy:
        """Of the line under the cursor."""
        pane = self.current_code
        if pane.cursor >= pane.count:
            return Anatomy("")
        if pane is self.ptx:
            return anatomy_of_ptx(pane.texts, pane.cursor)
        text = pane.texts[pane.cursor]
        is_instruction = pane is self.assembly and self.assembly.view.origins[pane.cursor]
        return self._built.target.assembly.take_apart(text) if self._built and is_instruction else Anatomy(text.strip())

    # Their tabs

    def has_a_tab(self, pane: Rows) -> bool:
        if pane is self.profile:
            return not self._planned or gpu_of(self._planned.options).can_be_profiled
        return bool(self._comparison if pane is self.diff else self.sources if pane is self.cuda else True)

    def label_of(self, pane: Rows, is_shown: bool) -> str:
        if pane is self.ir:
            return f"LLVM IR · {'optimised' if self.shows_optimised else 'lowered'}" if is_shown else "IR"
        if pane is self.assembly and self._built:
            return f"{self._built.options.arch}{' · quick mode' if self._built.is_quick else ''}"
        return str(pane.id).upper() if pane in (self.ptx, self.cuda) else str(pane.id)
