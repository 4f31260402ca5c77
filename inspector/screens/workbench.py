"""The main screen. It connects the widgets to each other and to the session, and draws nothing itself."""

from collections.abc import Collection
from pathlib import Path

from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer

from inspector.screens import navigation
from inspector.screens.navigation import Place
from inspector.session import Planned, Session
from inspector.summary import count_verdicts, describe_options
from inspector.text import counted, describe_error
from inspector.widgets.code import ListingPane, Selection
from inspector.widgets.decision import DecisionPanel
from inspector.widgets.heading import Heading
from inspector.widgets.panes import Panes
from inspector.widgets.rows import Rows
from inspector.widgets.sites import Sites
from translator.backend.compiler import CompileError
from translator.errors import InputError
from translator.options import Options
from translator.ptx.module import Module
from translator.ptx.names import plain_name


class Workbench(Screen[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (140, "wide")]  # noqa: RUF012

    def __init__(self, module: Module, kernel: str, options: Options, from_environment: Collection[str]) -> None:
        super().__init__()
        self.session, self.kernel, self.options = Session(module), kernel, options
        self.from_environment = from_environment
        self.heading, self.panes, self.sites, self.reasons = Heading(), Panes(), Sites(), DecisionPanel()
        self.place = Place(Selection())
        #: The last translation of this kernel, and why it or its compilation failed.
        self.planned: Planned | None = None
        self.failure: InputError | CompileError | None = None

    def compose(self) -> ComposeResult:
        yield self.heading
        yield self.panes
        yield Horizontal(self.sites, self.reasons, id="details")
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.open(self.session.module, self.kernel)
        self.panes.ptx.focus()
        self.app.theme_changed_signal.subscribe(self, lambda _: self.go(self.place, self.focused))

    # Translating

    def open(self, module: Module, kernel: str) -> None:
        if module is not self.session.module:
            self.session = Session(module)
        self.kernel, self.planned = kernel, None
        self.heading.file, self.heading.kernel = Path(module.source.name).name, plain_name(kernel)
        self.heading.figures = self.heading.reference = {}
        self.heading.counts, self.heading.is_pinned = [], False
        self.panes.ptx.set_texts(module.source.lines)
        self.panes.clear()
        self.sites.table.show([], None)
        self.sites.border_title = "Sites"
        self.reasons.show_message("Decisions", "Translating…")
        self.go(Place(Selection(module.line_of(kernel))))
        self.set_options(self.options)

    def set_options(self, options: Options) -> None:
        self.from_environment = [x for x in self.from_environment if getattr(options, x) == getattr(self.options, x)]
        self.options = options
        self.heading.options, self.heading.is_stale = describe_options(options, self.from_environment), True
        self.heading.refresh(layout=True)
        self.panes.expect_new()
        self._translate()

    @work(exclusive=True)
    async def _translate(self) -> None:
        """Exclusive, so a newer request cancels this one wherever it stands."""
        self.failure, built = None, None
        try:
            planned = await self.session.plan(self.kernel, self.options)
            self._show_planned(planned)
            built = await self.session.build(planned)
            self.sites.table.show(planned.plan.sites, built.instructions_by_site)
            self.panes.show_built(built)
        except CompileError as error:
            self.failure = error
            self.panes.show_built(None, str(error))
        except InputError as error:
            self.failure = error
            self._show_input_error(error)
        if not self.heading.is_pinned and self.heading.figures:
            self.heading.reference = self.heading.figures
        self.heading.figures, self.heading.is_stale = built.figures if built else {}, False
        self.heading.refresh(layout=True)

    def _show_planned(self, planned: Planned) -> None:
        before, self.planned, plan = self.planned, planned, planned.plan
        problems = {"gap": len(planned.translation.lowered.gaps), "hazard": len(plan.hazards)}
        self.heading.counts = [(f"{count} {verdict}", verdict) for verdict, count in count_verdicts(plan).items()]
        self.heading.counts += [(counted(count, noun), "problem") for noun, count in problems.items() if count]
        self.heading.refresh(layout=True)
        self.sites.border_title = Content(" · ".join([counted(len(plan.sites), "site"), *dict(self.heading.counts)]))
        self.sites.table.show(plan.sites, None)
        self.panes.show_planned(planned)
        if before:
            self.go(navigation.carried_over(before.plan, self.place, plan))
        elif plan.sites:
            self.go(navigation.at_site(plan, 0))
        else:
            self.go(next((Place(Selection(gap.line)) for gap in planned.translation.lowered.gaps), self.place))

    def _show_input_error(self, error: InputError) -> None:
        source, line = self.session.module.source, error.position.line if error.position else self.place.selection.line
        self.panes.ptx.mark(None, [line])
        self.panes.show_built(None, f"Line {line}: {error.message}")
        self.reasons.show_message("This kernel is not valid PTX", describe_error(Path(source.name).name, error, source))
        self.go(Place(Selection(line)))

    # Moving

    def go(self, place: Place, source: object = None) -> None:
        """Shows `place` in every widget; `source` is the one whose cursor is there already."""
        self.place, selection, ptx = place, place.selection, self.panes.ptx
        self.panes.select(selection, source)
        ptx.lit = ptx.blamed = ()
        if self.planned:
            plan = self.planned.plan
            sites = selection.origin.sites if selection.origin else ()
            if selection.site is not None:
                sites += (partner,) if (partner := plan.sites[selection.site].partner) is not None else ()
                self.sites.table.place_cursor(selection.site)
            if place.decision is not None:
                decision = plan.decisions[place.decision]
                sites += decision.sites if selection.site in decision.sites else ()
                ptx.blamed = {line - 1 for line in decision.lines}
            ptx.lit = {plan.sites[site].line - 1 for site in sites}
            self.reasons.show(self.planned, self.session.module.source.lines, selection, place.decision)
        ptx.refresh()

    def go_to_line(self, line: int, source: object = None) -> None:
        plan = self.planned and self.planned.plan
        self.go(navigation.at_line(plan, self.place, line) if plan else Place(Selection(line)), source)

    def on_rows_moved(self, event: Rows.Moved) -> None:
        rows = event.rows
        if rows is self.panes.ptx:
            self.go_to_line(rows.cursor + 1, rows)
        elif self.planned and rows is self.sites.table:
            self.go(navigation.at_site(self.planned.plan, rows.cursor), rows)
        elif self.planned and isinstance(rows, ListingPane) and (origin := rows.origins[rows.cursor]):
            self.go(navigation.at_line(self.planned.plan, self.place, origin.line, origin), rows)
