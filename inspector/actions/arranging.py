"""Hiding, resizing, zooming and wrapping the panes."""

from dataclasses import replace
from functools import partial

from inspector.actions import Action
from inspector.screens.workbench import Workbench
from inspector.settings import SLOTS, Layout
from translator import InputError

_STEP = 1.2


def _next_pane(direction: int, bench: Workbench) -> None:
    panes = bench.panes
    above, below = panes.stops, [] if bench.has_class("no-details") else [bench.sites, bench.reasons]
    stops = above if panes.is_zoomed else below if bench.has_class("zoomed-details") else above + below
    stop = stops[((stops.index(bench.focused) if bench.focused in stops else 0) + direction) % len(stops)]
    if stop in above:
        panes.switch_to(stop)
    else:
        bench.set_class(stop is bench.sites, "surveying")
        stop.focus()


def _hide(bench: Workbench) -> None:
    panes = bench.panes
    slot = "details" if bench.details.has_focus_within else SLOTS[panes.slot_of(panes.current)]
    if slot in panes.chosen.hidden:
        panes.close_middle()
    elif slot != "details" and len(panes.stops) == 1:
        raise InputError("This is the last pane. _ brings the others back.")
    else:
        bench.rearrange(replace(panes.chosen, hidden=(*panes.chosen.hidden, slot)))


def _resize(factor: float, bench: Workbench) -> None:
    bench.rearrange(bench.panes.resized(bench.panes.current, factor))


def _wrap(bench: Workbench) -> None:
    bench.rearrange(replace(bench.panes.chosen, wraps=not bench.panes.chosen.wraps))


def _is_zoomed(bench: Workbench) -> bool:
    return bench.panes.is_zoomed or bench.has_class("zoomed-details")


ACTIONS: list[Action[Workbench]] = [
    Action("tab", "next pane", partial(_next_pane, 1)),
    Action("shift+tab", "previous pane", partial(_next_pane, -1)),
    Action("z", "zoom this pane, or go back", Workbench.toggle_zoom, "unzoom", 1, _is_zoomed),
    Action("minus", "hide this pane", _hide),
    Action("less_than_sign", "make this pane smaller; or drag its left border", partial(_resize, 1 / _STEP)),
    Action("greater_than_sign", "make it larger", partial(_resize, _STEP)),
    Action("backslash", "wrap long lines, or cut them", _wrap),
    Action(
        "underscore",
        "all panes back as they were at first",
        lambda bench: bench.rearrange(Layout()),
        "unhide",
        2,
        lambda bench: bench.panes.chosen.hidden,
    ),
]
