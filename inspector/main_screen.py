"""The main screen: lays the workbench out, and binds its keys."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from inspector.actions import (
    Action,
    arranging,
    bindings_of,
    checking,
    common,
    debugging,
    experimenting,
    files,
    finding,
    hints_of,
    moving,
    perform,
    timing,
    viewing,
)
from inspector.screens.help import HelpScreen
from inspector.screens.reloading import Reloader
from inspector.screens.workbench import Workbench
from inspector.widgets.arrangement import WIDTH_FOR_THREE, WIDTH_FOR_TWO
from inspector.widgets.keys import Hint
from inspector.widgets.rows import Page
from inspector.widgets.sites import SiteTable
from translator.api.targets import gpu_of

_TICK_SECONDS, _FIRST_FRAME_SECONDS = 0.25, 0.15
_LEGEND = (
    ("P", "paired", "paired: it shares {wmma.one} with the site that the gutter joins it to"),
    ("S", "shadowed", "shadowed: its accumulator arrives or leaves in {wmma} layout"),
    ("C", "converted", "converted: its accumulator moves between lanes at this site"),
    ("c", "converted", "an accumulator is converted at this line, away from its sites"),
    ("∞", "problem", "that conversion is inside a loop"),
    ("E", "emulated", "emulated: dot products, and no matrix instruction"),
    ("!", "problem", "a gap, which is not translated, or a hazard"),
    ("› ×", "strong", "a site of the selection, and a line that the decision blames"),
    ("Δ", "converted", "the site's verdict differs from the baseline's"),
    ("96█", "pressure", "the VGPRs that are live at this instruction"),
    ("9×", "emulated", "after a verification: how often a warp ran the line"),
)


def _help(bench: Workbench) -> None:
    noun = gpu_of(bench.options).matrix_noun
    sections = {title: bindings_of(actions) for title, actions in SECTIONS.items()}
    legend = [(mark, style, meaning.format(wmma=noun)) for mark, style, meaning in _LEGEND]
    bench.app.push_screen(HelpScreen(legend, sections | {"In a pane": PANE_BINDINGS}))


SECTIONS: dict[str, list[Action[Workbench]]] = {
    "General": [Action("question_mark", "help and legend", _help, "help", 0), *common.GENERAL],
    "Moving": moving.ACTIONS,
    "Finding": finding.ACTIONS,
    "What if": experimenting.ACTIONS,
    "Views": viewing.ACTIONS,
    "Checking": checking.ACTIONS,
    "Values": debugging.ACTIONS,
    "Speed": timing.ACTIONS,
    "Arranging": arranging.ACTIONS,
    "Files": files.ACTIONS,
}
ACTIONS = {action.key: action for actions in SECTIONS.values() for action in actions}
PANE_BINDINGS = [binding for binding in SiteTable.BINDINGS if isinstance(binding, Binding)]


class MainScreen(Workbench):
    """The workbench, with the keys of its actions."""

    BINDINGS: ClassVar[list[BindingType]] = [*bindings_of(ACTIONS.values())]
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (WIDTH_FOR_TWO, "modest"), (WIDTH_FOR_THREE, "medium"), (180, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (30, "tall")]  # noqa: RUF012
    AUTO_FOCUS = "Panes > Rows"

    def compose(self) -> ComposeResult:
        yield from (self.heading, self.panes, self.anatomy, self.details, self.key_bar)

    def hints(self) -> Iterator[Hint]:
        noun = gpu_of(self.options).matrix_noun.word.lower()
        return (hint._replace(label=noun) if hint.label == "wmma" else hint for hint in hints_of(SECTIONS, self))

    async def on_mount(self) -> None:
        self.lay_out(self.request.layout)
        self.open(self.session.module, self.kernel, self.options)
        if self.request.baseline:
            self.pin(self.request.baseline)
        if self.request.view:
            self.panes.reveal(getattr(self.panes, self.request.view))
        self.set_interval(_TICK_SECONDS, self.show_progress)
        self.set_interval(_TICK_SECONDS, Reloader(self).poll)
        self.app.theme_changed_signal.subscribe(self, lambda _: self._rewrite_pages())
        # Most kernels are planned in less time than it takes to draw the screen without their verdicts.
        with suppress(TimeoutError):
            await asyncio.wait_for(self.has_verdicts.wait(), _FIRST_FRAME_SECONDS)

    def _rewrite_pages(self) -> None:
        for page in self.query(Page):
            page.rewrite()

    async def action_perform(self, key: str) -> None:
        await perform(ACTIONS[key], self)

    def action_show_pane(self, index: int) -> None:
        self.panes.switch_to(self.panes.all[index])
