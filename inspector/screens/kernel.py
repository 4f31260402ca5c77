"""The screen of one kernel. It holds the scene that its widgets follow, and has the keys that work everywhere."""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.dom import DOMNode
from textual.reactive import var
from textual.widget import Widget

from inspector.model import navigation
from inspector.model.checker import BISECTING, VERIFYING, Checker
from inspector.model.jobs import Jobs
from inspector.model.navigation import Place, Start
from inspector.model.profiler import MEASURING, PROFILING, TUNING, Profiler
from inspector.model.reloader import Reloader
from inspector.model.request import Request
from inspector.model.session import Session
from inspector.model.study import Scene, Study
from inspector.model.workbench import FINDING_A_LAUNCH, PINNING, Workbench
from inspector.model.workspaces import CHECK, CODE, SPEED, Workspace
from inspector.screens.base import FullScreen
from inspector.screens.options import OptionsScreen
from inspector.theme import palette_of
from inspector.widgets.arrangement import WIDTH_FOR_THREE, WIDTH_FOR_TWO
from inspector.widgets.code import CodePane
from inspector.widgets.figures import draw_headline
from inspector.widgets.following import Apply, Jump
from inspector.widgets.heading import WIDTH_FOR_FIGURES, Heading
from inspector.widgets.keys import Hint, Key
from inspector.widgets.prompt import Prompt
from inspector.widgets.rows import Rows
from inspector.widgets.workspaces import Workspaces
from translator import InputError, Module, Options
from translator.api.environment import Inherited
from translator.api.targets import gpu_of
from translator.api.terms import DESCRIPTIONS, plain_name

_TICK_SECONDS, _FIRST_FRAME_SECONDS = 0.25, 0.15
_WIDTHS = [(0, "narrow"), (WIDTH_FOR_TWO, "modest"), (WIDTH_FOR_THREE, "medium"), (180, "wide")]
_HEIGHTS = [(0, "short"), (32, "tall")]
_LONG_JOBS = (BISECTING, VERIFYING, TUNING, PINNING, FINDING_A_LAUNCH, PROFILING, MEASURING)


class _Departure(NamedTuple):
    """Where a jump has started. A pane's row counts only while that pane has the same text."""

    workspace: Workspace
    line: int
    pane: CodePane | None = None
    row: int = 0
    texts: object = None


class KernelScreen(FullScreen):
    """Its widgets watch `scene`, and post messages to ask for another. The workbench makes the studies."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Key("right_square_bracket", "step(1)", "next decision, problem or fault", words="why"),
        Key("left_square_bracket", "step(-1)", "previous decision, problem or fault"),
        Key("slash", "search", "search this pane", words="find"),
        Key("n", "match(1)", "next match; with no search, MMA", words="site"),
        Key("N", "match(-1)", "previous match or MMA", words="site"),
        Key("colon", "go_to_line", "go to a line of the PTX"),
        Key("escape", "back", "cancel, clear or go back", words="stop abort return jump"),
        Key("w", "toggle_option('wmma')", "toggle the matrix unit: WMMA or MFMA", words="emulate tensor cores"),
        Key("p", "toggle_option('pair')", "toggle pairing"),
        Key("s", "toggle_option('shadow')", "toggle shadowing"),
        Key("u", "undo", "undo a change of options", words="revert history"),
        Key("U", "redo", "redo it", words="history"),
        Key("b", "baseline", "pin or unpin a baseline", words="compare diff"),
    ]
    HORIZONTAL_BREAKPOINTS = _WIDTHS
    VERTICAL_BREAKPOINTS = _HEIGHTS
    AUTO_FOCUS = ""

    scene: var[Scene] = var(None, init=False)  # type: ignore[arg-type]

    def __init__(self, module: Module, kernel: str, options: Options, request: Request) -> None:
        super().__init__()
        self.heading = Heading()
        self.workspaces = Workspaces()
        self.panes = self.workspaces.panes
        self.jobs = Jobs(self)
        #: Why the place to start at was refused.
        self.bad_start: InputError | None = None
        self._last_search = ""
        self._set_up(Session(module), kernel, options, request)
        self.set_reactive(KernelScreen.scene, Scene(self.bench.study, Place(module.line_of(kernel))))

    def compose(self) -> ComposeResult:
        # If it came later it would have every widget styled again before the first frame.
        self.add_class(CODE.name.lower())
        yield from (self.heading, self.workspaces)
        yield Widget(id="foot")  # It keeps a line free under the key bar, which lies above all else.
        yield self.key_bar

    async def on_mount(self) -> None:
        self.workspaces.lay_out(self.study.request.layout)
        self.watch(self.workspaces, "current", self._enter_workspace, init=False)
        self.workspaces.current = CODE
        self.bench.rebuild()
        if view := self.study.request.view:
            self.action_show(view)
        self.set_interval(_TICK_SECONDS, self._tick)
        # Most kernels are planned in less time than it takes to draw the screen without their verdicts.
        with suppress(TimeoutError):
            await asyncio.wait_for(self.bench.has_verdicts.wait(), _FIRST_FRAME_SECONDS)

    def open(self, module: Module, kernel: str, options: Options, request: Request) -> None:
        self.jobs.cancel(*self.jobs.running)
        self.workers.cancel_group(self, "reload")
        session = self.bench.session if module is self.study.module else Session(module)
        self._set_up(session, kernel, options, request)
        self.scene = Scene(self.bench.study, Place(module.line_of(kernel)))
        self.bench.has_verdicts.set()
        self.bench.rebuild()

    def _set_up(self, session: Session, kernel: str, options: Options, request: Request) -> None:
        self.bench = Workbench(session, kernel, options, request, self.jobs, self._show_study)
        self.profiler = Profiler(self.bench)
        self.checker = Checker(self.bench)
        self._reloader = Reloader(self.bench)
        self._departures: list[_Departure] = []

    # What every full screen tells of itself

    @property
    def study(self) -> Study:
        return self.scene.study

    @property
    def place(self) -> Place:
        return self.scene.place

    @property
    def workspace(self) -> Workspace:
        return self.workspaces.current

    @property
    def options(self) -> Options:
        return self.study.options

    @property
    def inherited(self) -> Inherited:
        return self.study.request.inherited

    @property
    def subject(self) -> str:
        return plain_name(self.study.kernel)

    @property
    def described_options(self) -> list[str]:
        return self.study.described_options

    @property
    def inputs(self) -> list[Path | None]:
        return [Path(self.study.module.source.path), self.study.launch.path or self.study.launch.named]

    def set_options(self, options: Options) -> None:
        self.bench.set_options(options)

    def show_failure(self, message: str) -> None:
        self.bench.compiling_since = None
        self._show_work()
        super().show_failure(message)

    @contextmanager
    def as_exported(self) -> Iterator[None]:
        with super().as_exported(), self.panes.as_exported():
            self._show_cursor_line()
            yield
        self._show_cursor_line()

    def global_keyholders(self) -> list[DOMNode]:
        return [self.workspaces, self]

    def keyholders(self) -> list[Rows]:
        return [*super().keyholders(), self.panes.current_code, *self.workspaces.in_view]

    def reveal(self, widget: Rows) -> None:
        self.workspaces.reveal(widget)

    def hints(self) -> Iterator[Hint]:
        study = self.study
        yield Hint("right_square_bracket,left_square_bracket", self.workspace.item, "moving", 1)
        if self.panes.current_code.matches:
            yield Hint("n", "next match", "moving", 1)
        elif study.planned and study.planned.plan.sites:
            yield Hint("n", "next MMA", "moving", 4)
        yield Hint("slash", "search", "moving", 4)
        if way_back := self._way_back():
            yield Hint("escape", way_back[0], "moving", 0 if way_back[0] == "cancel" else 1)
        gpu = gpu_of(study.options)
        if study.planned and study.planned.plan.sites and "wmma" not in gpu.ignored_options:
            for key, label in (("w", gpu.matrix_noun.word.lower()), ("p", "pair"), ("s", "shadow")):
                yield Hint(key, label, "building", 3)
        if study.history.can_undo:
            yield Hint("u", "undo", "building", 1)
        if study.history.can_redo:
            yield Hint("U", "redo", "building", 2)
        yield Hint("b", "unpin" if study.baseline else "baseline", "building", 5)

    # The scene

    def _show_study(self) -> None:
        before, study = self.scene, self.bench.study
        if study.refusal and study.refusal.position and study.refusal is not before.study.refusal:
            self.scene = Scene(study, Place(study.refusal.position.line))
        elif study.planned is None or study.planned is before.study.planned:
            self.scene = replace(before, study=study)
        elif before.study.planned is None:
            self.scene = Scene(study, self._first_place(study))
        else:
            line = study.edit[before.place.line] if study.edit else before.place.line
            place = navigation.carried_over(before.study.planned.plan, before.place, study.planned.plan, line)
            self.scene = Scene(study, place)
        self._keep_up()

    def _first_place(self, study: Study) -> Place:
        try:
            return navigation.first_place(study.translated(), study.request.start)
        except InputError as error:
            self.bad_start = error
            self.tell(error.message)
            return navigation.first_place(study.translated(), Start())

    def _keep_up(self) -> None:
        self.profiler.keep_up(measures=self.workspace is SPEED)
        if self.workspace is CHECK:
            self.checker.keep_up()
        self._show_work()

    def _enter_workspace(self, workspace: Workspace) -> None:
        self.heading.workspace = workspace
        self.profiler.try_again()
        self._keep_up()

    def on_descendant_focus(self) -> None:
        self._show_cursor_line()

    def watch_scene(self) -> None:
        self.call_next(self._show_cursor_line)  # It reads the panes, which follow after this.

    def go(self, place: Place, source: object = None) -> None:
        self.scene = Scene(self.study, place, source)

    def jump(self, place: Place | None = None, workspace: Workspace | None = None) -> None:
        self._departures.append(_Departure(self.workspace, self.place.line))
        self.workspaces.enter(workspace or self.workspace)
        self.go(place or self.place)

    def at_line(self, line: int) -> Place:
        return navigation.at_line(self.study.planned.plan, self.place, line) if self.study.planned else Place(line)

    def on_rows_moved(self, message: Rows.Moved) -> None:
        self.go(message.rows.place_under_cursor(self.scene) or self.place, message.rows)

    def on_jump(self, message: Jump) -> None:
        self.jump(message.place, message.workspace)

    def on_code_pane_leaving(self, message: CodePane.Leaving) -> None:
        pane = message.pane
        self._departures.append(_Departure(self.workspace, self.place.line, pane, message.row, pane.texts))

    def on_apply(self, message: Apply) -> None:
        self.set_options(message.options)

    def on_checked(self) -> None:
        if self.study.verified is None:
            return
        result = self.study.verified.result
        has_a_clue = result.bugs or result.difference or result.non_finite
        faults = self.workspaces.faults.faults
        if has_a_clue and faults and self.workspace is CHECK:
            self.jump(faults[0].place)

    def _show_cursor_line(self) -> None:
        self.workspaces.anatomy.show(self.panes.anatomy(), self.panes.current_code.lexer)
        self.key_bar.update()

    # Work under way

    def on_jobs_ended(self) -> None:
        self._show_work()

    def _tick(self) -> None:
        self._show_work()
        self._reloader.poll()

    def _show_work(self) -> None:
        study, since = self.study, self.bench.compiling_since
        seconds = 0 if since is None else int(monotonic() - since)
        compiling = "" if since is None else _describe_compile(study, seconds)
        self.panes.show_compiling(compiling)
        is_narrow = self.app.size.width < WIDTH_FOR_FIGURES
        self.panes.show_figures(draw_headline(study, palette_of(self), is_brief=True) if is_narrow else None)
        jobs = (self.jobs.describe(name) for name in _LONG_JOBS if name in self.jobs.running)
        # The assembly may be behind a tab.
        self.key_bar.work = next(jobs, compiling if seconds or not self.panes.assembly.display else "")
        self.key_bar.update()

    # What the heading and the tabs ask for when they are clicked

    def action_workspace(self, name: str) -> None:
        self.workspaces.action_open(name)

    def action_show(self, widget_id: str) -> None:
        self.reveal(self.query_one(f"#{widget_id}", Rows))

    # Moving

    def action_step(self, direction: int) -> None:
        if self.workspace in (SPEED, CHECK):
            entries = self.workspaces.problems if self.workspace is SPEED else self.workspaces.faults
            self.workspaces.shelf.reveal(entries)
            entries.step(direction)
        else:
            self.go(navigation.next_decision(self.study.translated().plan, self.place, direction))

    def action_search(self) -> None:
        pane = self.panes.current_code

        def accept(text: str) -> None:
            self._last_search = text
            if not pane.find(text):
                raise InputError("not found in this pane")
            self.reveal(pane)

        self.app.push_screen(Prompt(f"Search the {pane.label} pane", accept, self._last_search))

    def action_match(self, direction: int) -> None:
        if (pane := self.panes.current_code).matches:
            pane.go_to_match(direction)
        elif order := self.workspaces.sites.order:
            self.go(navigation.next_site(self.study.translated().plan, self.place, direction, order))
        else:
            raise InputError("There is no MMA to go to, and nothing is searched for. / searches.")

    def action_go_to_line(self) -> None:
        def accept(text: str) -> None:
            last = self.panes.ptx.count
            if not re.fullmatch(r"\d{1,10}", text) or not 1 <= int(text) <= last:
                raise InputError(f"the lines are 1 to {last}")
            self.jump(self.at_line(int(text)))

        self.app.push_screen(Prompt("Go to a line of the PTX", accept))

    def action_back(self) -> None:
        if way_back := self._way_back():
            way_back[1]()

    def _way_back(self) -> tuple[str, Callable[[], object]] | None:
        """What `esc` would do now, and its label. The profile starts unasked, so only its own workspace stops it."""
        jobs = [name for name in _LONG_JOBS if name in self.jobs.running]
        if jobs := [name for name in jobs if name not in (PROFILING, MEASURING) or self.workspace is SPEED]:
            return "cancel", lambda: self._cancel(jobs)
        if marked := next((pane for pane in self.panes.all if isinstance(pane, CodePane) and pane.matches), None):
            return "clear", marked.forget_found
        if self.workspaces.is_zoomed:
            return "unzoom", self.workspaces.action_zoom
        if self.panes.loop:
            return "all lines", self._show_all_lines
        if self._departures:
            return "back", self._return
        if self.workspace is not CODE:
            return "code", lambda: self.workspaces.enter(CODE)
        return ("kernels", lambda: self.app.call_later(self.app.run_action, "overview")) if self.has_others else None

    @property
    def has_others(self) -> bool:
        input = self.study.request.input
        return len(self.study.module.kernels) > 1 or bool(input and input.has_several)

    def _cancel(self, jobs: list[str]) -> None:
        self.jobs.cancel(*jobs)
        self._show_work()
        self.tell(f"Stopped {' and '.join(jobs)}. What was found by then is kept.")

    def _show_all_lines(self) -> None:
        self.panes.isolate(None)
        self.go(self.place)

    def _return(self) -> None:
        workspace, line, pane, row, texts = self._departures.pop()
        self.workspaces.enter(workspace)
        self.go(self.at_line(min(line, self.panes.ptx.count)))
        if pane and pane.texts is texts:
            pane.go_to(row)

    # Building

    def action_options(self) -> None:
        def count_decisions() -> int:
            return len(self.study.planned.plan.all_decisions) if self.study.planned else 0

        self.app.push_screen(OptionsScreen(self.options, self.inherited, count_decisions, self.set_options))

    def action_toggle_option(self, name: str) -> None:
        if name in (target := gpu_of(self.options)).ignored_options:
            raise InputError(f"{DESCRIPTIONS[name].flag} changes nothing for {target.name}.")
        self.change_option(name, not getattr(self.options, name))

    def action_undo(self) -> None:
        self.bench.undo()

    def action_redo(self) -> None:
        self.bench.redo()

    def action_baseline(self) -> None:
        """In the list of builds it is the one under the cursor, and elsewhere the one in force."""
        builds = self.workspaces.builds
        if self.focused is builds and not builds.is_baseline(builds.chosen):
            self.bench.pin_options(builds.chosen.options)
        elif self.study.baseline or self.study.finished:
            self.bench.pin(None if self.study.baseline else self.study.finished)
        else:
            raise InputError("There is nothing to pin until a compile has finished.")


def _describe_compile(study: Study, seconds: int) -> str:
    stage = "stale · compiling" if study.last_built else "compiling"
    if study.built:
        stage = "quick mode · full compile"
    return f"{stage}… {seconds} s" if seconds else f"{stage}…"
