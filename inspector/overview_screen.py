"""The overview's keys."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from textual import events
from textual.binding import BindingType

from inspector.actions import Action, bindings_of, common, hints_of, perform
from inspector.actions.experimenting import next_family
from inspector.screens.help import HelpScreen
from inspector.screens.options import OptionsScreen
from inspector.screens.overview import Overview
from inspector.screens.prompt import Prompt
from inspector.widgets.keys import Hint
from translator import InputError, Options
from translator.api.library.table import WORST_FIRST

_FILTER_HINT = (
    "Words that a kernel must have, or with - must not: a part of its name or its module's, or one of gaps hazards "
    "spills mmas paired shadowed converted emulated launches failed. Nothing shows all."
)
_LEGEND = (
    ("P", "paired", "MMAs that share a matrix instruction with another"),
    ("S", "shadowed", "MMAs whose accumulator arrives or leaves in the matrix unit's layout"),
    ("C", "converted", "MMAs whose accumulator moves between lanes"),
    ("E", "emulated", "MMAs that are done with dot products"),
    ("≈", "strong", "cycles of one warp, judged from the text alone; H in a kernel does better"),
)


def _help(overview: Overview) -> None:
    overview.app.push_screen(HelpScreen(_LEGEND, {title: bindings_of(actions) for title, actions in SECTIONS.items()}))


def _filter(overview: Overview) -> None:
    overview.app.push_screen(Prompt("Filter the kernels", overview.filter, overview.library.filter, _FILTER_HINT))


def _next_order(overview: Overview) -> None:
    orders, order = [WORST_FIRST, *overview.table.widths], overview.library.order
    overview.sort(orders[(orders.index(order) + 1) % len(orders)] if order in orders else WORST_FIRST)


def _options(overview: Overview) -> None:
    def apply(options: Options) -> None:
        if options != replace(options, stop_after=None, site_off=()):
            raise InputError("that numbers the sites or the decisions of one kernel; open it first")
        overview.set_options(options)

    overview.app.push_screen(OptionsScreen(overview.options, overview.inherited, lambda: 0, apply))


def _errors(overview: Overview) -> None:
    if not overview.library.contents.errors:
        raise InputError("Every module could be read.")
    overview.show_errors()


SECTIONS: dict[str, list[Action[Overview]]] = {
    "General": [Action("question_mark", "help and legend", _help, "help", 0), *common.GENERAL],
    "Kernels": [
        Action("enter", "open this kernel", common.of_the_app("open_chosen"), "open", 0),
        Action("K,escape", "back to the open kernel", common.of_the_app("kernel"), "back", 1, common.has_two_screens),
        Action(
            "exclamation_mark",
            "unreadable modules",
            _errors,
            "errors",
            1,
            lambda overview: overview.library.contents.errors,
        ),
    ],
    "The table": [
        Action("slash,f", "filter the kernels", _filter, "filter", 1),
        Action("O", "order by the next column; or click its heading", _next_order, "order", 1),
        Action("r", "reverse the order", lambda overview: overview.sort(overview.library.order), "reverse", 4),
    ],
    "What if": [
        Action(
            "T",
            "the next family of targets",
            lambda overview: overview.set_options(next_family(overview.options)),
            "target",
            3,
        ),
        Action("o", "all options", _options, "options", 3),
    ],
    "Files": [*common.FILES],
}
ACTIONS = {action.key: action for actions in SECTIONS.values() for action in actions}


class OverviewScreen(Overview):
    BINDINGS: ClassVar[list[BindingType]] = [*bindings_of(ACTIONS.values())]
    AUTO_FOCUS = "#kernels"

    def hints(self) -> Iterator[Hint]:
        return hints_of(SECTIONS, self)

    async def action_perform(self, key: str) -> None:
        await perform(ACTIONS[key], self)

    async def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and event.widget is self.table and event.screen_y > self.table.content_region.y:
            await self.action_perform("enter")
