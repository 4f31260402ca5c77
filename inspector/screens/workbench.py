"""The main screen's state. It connects the widgets to each other and to the session, and draws nothing itself."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from textual import work

from inspector.model import navigation
from inspector.model.background import in_background
from inspector.model.built import Built
from inspector.model.calls import Calls
from inspector.model.navigation import Place, Start
from inspector.model.planned import Planned
from inspector.model.session import Session
from inspector.outcomes import style_of_verdict
from inspector.screens.desk import Desk
from inspector.settings import Layout
from inspector.text import describe_error
from inspector.widgets.code import CodePane
from inspector.widgets.listings import ListingPane
from inspector.widgets.rows import Rows
from translator import Error, InputError, Module, Options
from translator.api.catalogue import Catalogue
from translator.api.comparing import Comparison
from translator.api.edits import LineMap
from translator.api.environment import Inherited
from translator.api.loading import traced_launches
from translator.api.summary import count_verdicts, describe_options
from translator.api.terms import DEFAULT_LIMIT, LaunchedBlock, counted, plain_name

if TYPE_CHECKING:
    from inspector.screens.debugging import Debugger


@dataclass(frozen=True)
class Request:
    """What the command line asks for, beside the kernel and the options."""

    inherited: Inherited = field(default_factory=Inherited)
    start: Start = field(default_factory=Start)
    view: str | None = None
    #: For the file that was named there.
    launch: Path | None = None
    limit: int = DEFAULT_LIMIT
    input: Catalogue | None = None
    baseline: Built | None = None
    #: What `launch` gives its kernel, by that kernel's name.
    blocks: Mapping[str, LaunchedBlock] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    #: Where the files of `.file` lines are looked for too, and exports may take them from.
    source_folders: Sequence[Path] = ()


class Workbench(Desk):
    """One kernel under the options in force, its baseline, and the place in it that all the widgets show."""

    def __init__(self, module: Module, kernel: str, options: Options, request: Request) -> None:
        super().__init__()
        self.session, self.kernel, self.options, self.request = Session(module), kernel, options, request
        self.panes.changed = self.show_values
        self.debugger: Debugger | None = None
        for rows in (*self.panes.all, self.sites):
            rows.moved = self._follow_cursor_of
        self.place = Place()
        #: The last translation of this kernel, and its assembly once there is one: the quick mode's at first.
        self.planned: Planned | None = None
        self.built: Built | None = None
        #: Why the kernel, or the place to start at, was refused.
        self.refusal: InputError | None = None
        self.baseline: Built | None = None
        self.comparison: Comparison[Built] | None = None
        self.last_search = ""
        #: The largest block of this kernel in a trace, if that is what bounds it.
        self._traced_block = 0
        self._traced: LaunchedBlock | None = None
        self.is_profiling = request.view == "profile" or request.baseline is not None
        self._compiling_since: float | None = None
        #: Set once there are verdicts to show.
        self.has_verdicts = asyncio.Event()

    @property
    def subject(self) -> str:
        return self.heading.kernel

    @property
    def described_options(self) -> list[str]:
        return self.heading.options

    @property
    def inputs(self) -> list[Path | None]:
        return [Path(self.session.module.source.path), self.request.launch]

    @property
    def general_options(self) -> Options:
        """Without what holds for this kernel alone."""
        block = "auto" if self.options.max_block == self._traced_block else self.options.max_block
        return replace(self.options, stop_after=None, site_off=(), max_block=block)

    # Translating

    def open(self, module: Module, kernel: str, options: Options) -> None:
        if module is not self.session.module:
            self.session, self.request = Session(module), replace(self.request, launch=None, blocks={})
        self._traced_block = 0
        if kernel not in self.request.blocks and (traced := traced_launches(module, kernel)):
            self._traced_block = traced.threads if options.max_block == "auto" else 0
            self._traced, options = LaunchedBlock(traced.threads, traced.dynamic_shared), traced.bounding(options)
        else:
            self._traced = None
        self.kernel, self.planned, self.built, self.baseline, self.comparison = kernel, None, None, None, None
        self.heading.file, self.heading.kernel = Path(module.name).name, plain_name(kernel)
        self.heading.built = self.heading.reference = None
        self.heading.counts, self.heading.status, self.heading.is_pinned = [], {}, False
        self.panes.ptx.set_texts(module.source.lines)
        self.panes.clear()
        self.sites.show(None, None)
        self.reasons.show_message("Decisions", "Translating…")
        self.go(Place(module.line_of(kernel)))
        self.set_options(options)

    def reload(self, session: Session, kernel: str, options: Options) -> None:
        """Unlike `open`, this keeps the place and the baseline."""
        self.session, self.kernel = session, kernel
        self.set_options(options)

    def set_options(self, options: Options) -> None:
        if self.planned and self.planned.module is self.session.module:
            self.planned.kernel.check_vetoes(options)
        self.options = options
        self.heading.is_stale = True
        self._show_options()
        for group in ("verify", "compare", "profile", "tune"):
            self.workers.cancel_group(self, group)
        self.built, self._compiling_since = None, monotonic()
        self.panes.expect_new()
        self.show_verified()
        self.show_progress()
        self._translate()

    def _show_options(self) -> None:
        block = self.heading.built.resources.max_block if self.heading.built else None
        self.heading.options = describe_options(self.options, self.request.inherited, block)
        self.heading.refresh(layout=True)

    @property
    def current(self) -> Planned | None:
        """The translation for the options in force, once it is made."""
        planned = self.planned
        return planned if planned and (planned.module, planned.options) == (self.session.module, self.options) else None

    @work(exclusive=True)
    async def _translate(self) -> None:
        """Exclusive, so a newer request cancels this one wherever it stands."""
        try:
            planned = await self.session.plan(self.kernel, self.options)
        except InputError as error:
            self._show_refusal(error)
            return
        before = self.planned
        lines = (
            await in_background(lambda: LineMap(before.kernel, planned.kernel))
            if before and before.module is not planned.module
            else None
        )
        self._show_planned(planned, lines)
        if not self.has_verdicts.is_set():
            self.has_verdicts.set()
            await self.wait_for_refresh()  # The compile's thread would hold the first frame up.
        await self.session.build(planned, self._show_built)
        self._compiling_since = None
        self._show_built(planned.built)

    def _show_planned(self, planned: Planned, edit: LineMap | None) -> None:
        before, self.planned, plan, ptx = self.planned, planned, planned.plan, self.panes.ptx
        line = edit[self.place.line] if edit else self.place.line
        if ptx.texts is not planned.module.source.lines:
            ptx.show_edited(planned.module.source.lines, line - 1)
            self.panes.clear()  # its links lead to the old lines
        self.place = (
            navigation.carried_over(before.plan, self.place, plan, line) if before else self._first_place(planned)
        )
        problems = {"gap": len(planned.gaps), "hazard": len(plan.hazards)}
        self.heading.counts = [(f"{count} {verdict}", verdict) for verdict, count in count_verdicts(plan).items()]
        self.heading.counts += [(counted(count, noun), "problem") for noun, count in problems.items() if count]
        self.heading.kernel = plain_name(planned.kernel.name)
        self.heading.refresh(layout=True)
        self.sites.show(planned, None)
        self.panes.show_planned(planned, self.request.source_folders)
        self.go(self.place)

    def _first_place(self, planned: Planned) -> Place:
        start, self.request = self.request.start, replace(self.request, start=Start())
        try:
            return navigation.first_place(planned, start)
        except InputError as error:
            self.refusal = error
            self.tell(error.message)
            return navigation.first_place(planned, Start())

    def _show_built(self, built: Built | None) -> None:
        assert self.planned
        heading, self.built, self.comparison = self.heading, built, None
        if built:
            built.block = self.request.blocks.get(self.kernel, self._traced)
        if not heading.is_pinned and heading.built and not heading.built.is_quick:
            heading.reference = heading.built
        heading.built, heading.is_stale = built, False
        missing = len(built.missing_waits) if built else 0
        heading.set_status("waits", counted(missing, "missing wait") if missing else "", "problem")
        self._show_options()
        self.panes.show_built(built, None if built else str(self.planned.failure))
        self.sites.show(self.planned, built)
        self.show_progress()
        self.show_verified()
        self._follow()
        self.compare()
        self.profile()

    def _show_refusal(self, error: InputError) -> None:
        source, line = self.session.module.source, error.position.line if error.position else self.place.line
        self.refusal, self._compiling_since = error, None
        self.panes.ptx.mark(None, [line])
        self.panes.show_built(None, error.message)
        self.show_progress()
        self.reasons.show_message("This kernel cannot be translated", describe_error(Path(source.name).name, error))
        self.go(Place(line))

    def show_failure(self, message: str) -> None:
        """Work in the background has ended without a result."""
        self._compiling_since = None
        self.show_progress()
        self.show_verified()
        self.reasons.show_message("The work could not be finished", f"ptx-inspect: {message}")

    def show_progress(self) -> None:
        text = ""
        if self._compiling_since is not None:
            seconds = int(monotonic() - self._compiling_since)
            stage = (
                "quick mode · full compile"
                if self.built
                else "stale · compiling"
                if self.heading.built
                else "compiling"
            )
            text = f"{stage}… {seconds} s" if seconds else f"{stage}…"
        self.panes.show_progress(text)
        # The assembly may be behind a tab.
        self.heading.set_status("compile", text if text.endswith(" s") else "", "converted")

    def assume_launch(self, block: LaunchedBlock) -> None:
        """From now on the occupancy of this kernel is that of such blocks."""
        self.request = replace(self.request, blocks={**self.request.blocks, self.kernel: block})
        for built in filter(None, (self.heading.built, self.heading.reference, self.baseline)):
            built.block = block
        self.heading.refresh(layout=True)
        self.panes.show_comparison(self.comparison)

    def show_verified(self) -> None:
        """The outcome, and how often each line ran."""
        verified = self.current.verified if self.current else None
        if verified:
            self.heading.set_status("verify", f"verified: {verified.result.verdict}", style_of_verdict(verified.result))
        elif self.current and self.current.why_unverified:
            self.heading.set_status("verify", "not verified", "problem")
        else:
            self.heading.set_status("verify", "")
        self.key_bar.update()
        self.show_values()
        if self.current:
            self.panes.ptx.mark(self.current, self.current.problems_and_bugs)
        reference, gfx = (verified.result.reference, verified.result.gfx) if verified else (None, None)
        # A line with several instructions shows how often it ran, and not their sum.
        runs = sorted(reference.counts.items(), key=itemgetter(1)) if reference else []
        self.panes.ptx.show_runs({instruction.line - 1: count for instruction, count in runs})
        self.panes.assembly.show_runs(gfx.counts if gfx and self.built and not self.built.is_quick else {})

    def pin(self, baseline: Built | None) -> None:
        """The heading then compares with this, and otherwise with the build before."""
        self.baseline = baseline
        self.heading.is_pinned = baseline is not None
        self.heading.reference = baseline or self.built
        self.heading.refresh(layout=True)
        self.compare()

    def toggle_profiling(self) -> None:
        self.is_profiling = not self.is_profiling
        self.profile()

    @work(exclusive=True, group="profile")
    async def profile(self) -> None:
        """Times this build and the one that it is compared with, unless they have been."""
        planned, built = self.current, self.built
        if not (self.is_profiling and planned and built and not built.is_quick):
            return
        self.heading.set_status("profile", "profiling…")
        try:
            untimed = [each for each in dict.fromkeys((built, self.heading.reference)) if each and not each.timing]
            await Calls(planned.kernel, self.request.launch, self.request.limit).profile(untimed)
        except Error as error:
            self.heading.set_status("profile", f"not profiled: {str(error).splitlines()[0]}", "problem")
        except BaseException:
            self.heading.set_status("profile", "")
            raise
        else:
            self.heading.set_status("profile", "")
        self.heading.refresh(layout=True)
        self.panes.fill()
        self.sites.show(planned, built, self.comparison.changed if self.comparison else ())
        self._follow()

    @work(exclusive=True, group="compare")
    async def compare(self) -> None:
        baseline, planned, built, self.comparison = self.baseline, self.planned, self.built, None
        if baseline and planned and built and not built.is_quick:
            self.comparison = await in_background(lambda: Comparison(baseline, built))
        elif not self.panes.is_comparing:
            return
        self.panes.show_comparison(self.comparison)
        self.sites.show(planned, built, self.comparison.changed if self.comparison else ())
        self._follow()

    def show_values(self) -> None:
        """Only while their pane is in view, since each line takes a compile and a run."""
        if not (self.panes.values.display and (planned := self.current)):
            return
        if self.debugger is None:
            from inspector.screens.debugging import Debugger  # It brings NumPy, which is slow to load.

            self.debugger = Debugger(self.panes.values)
        self.debugger.follow(planned, self.request.launch, self.request.limit, self.place.line)

    # Moving

    def search(self, pane: CodePane, text: str, direction: int) -> bool:
        self.last_search = text
        return pane.find(text, direction)

    def go(self, place: Place, source: object = None) -> None:
        """Shows `place` in every widget; `source` is the one whose cursor is there already."""
        self.place = place
        self.panes.select(place, source)
        self._follow(source)

    def _follow(self, source: object = None) -> None:
        if self.planned:
            self.reasons.show_place(self.planned, self.built, self.place)
            if source is not self.sites:
                self.sites.follow(self.place)
        self.show_cursor_line()
        self.show_values()

    def go_to_line(self, line: int, source: object = None) -> None:
        self.go(navigation.at_line(self.planned.plan, self.place, line) if self.planned else Place(line), source)

    def _follow_cursor_of(self, rows: Rows) -> None:
        panes = self.panes
        if rows is panes.ptx:
            self.go_to_line(rows.cursor + 1, rows)
        elif rows is self.sites and (place := self.sites.place_under_cursor()):
            self.go(place, rows)
        elif (
            self.planned and isinstance(rows, ListingPane) and rows.count and (origin := rows.view.origins[rows.cursor])
        ):
            self.go(navigation.at_line(self.planned.plan, self.place, origin.line, origin), rows)
        elif rows is panes.cuda and panes.sources and (lines := panes.sources.ptx_lines(panes.cuda.location)):
            sites = [line for line in lines if self.planned and line in self.planned.plan.sites_on_line]
            compiled = [line for line in lines if line in panes.assembly.view.rows_of_line]
            self.go_to_line((sites or compiled or lines)[0], rows)
            panes.ptx.lit = {line - 1 for line in lines}
        else:
            self.show_cursor_line()
