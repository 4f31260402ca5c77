"""Which panes are in view, and how the sites are listed."""

from functools import partial

from inspector.actions import Action, has_matrix_unit, has_sites
from inspector.model.survey import ORDERS
from inspector.screens.prompt import Prompt
from inspector.screens.workbench import Workbench
from translator import InputError

_FILTER_HINT = (
    "Words that a site must have, or with - must not: paired single emulated shadowed converted free refused "
    "in-loop changed, a reason such as different-a, or a modifier such as f32. Nothing shows all."
)


def show(name: str, bench: Workbench) -> None:
    """A second press goes back to the IR, or on a narrow screen to the assembly."""
    panes = bench.panes
    pane = getattr(panes, name)
    if name == "cuda" and bench.planned and not panes.sources:
        raise InputError("This kernel has no .loc. nvcc writes them with -lineinfo.")
    bench.remove_class("zoomed-details")
    if pane.display and pane is not panes.ir:
        panes.close_middle()
    else:
        panes.reveal(pane)


def _ir(bench: Workbench) -> None:
    if bench.panes.ir.display:
        bench.panes.toggle_optimised()
    show("ir", bench)
    bench.show_progress()


def _survey(bench: Workbench, **changes: str | bool) -> None:
    """The cursor goes to what was asked about: the top of the new list, or the costliest thing that could be mended."""
    table = bench.sites
    table.change_survey(**changes)
    bench.show_sites()
    if changes == {"is_grouped": False} or changes == {"filter": ""}:
        table.follow(bench.place)
    else:
        table.go_to(table.first_refusal)


def _filter(bench: Workbench) -> None:
    prompt = Prompt(
        "Filter the sites", lambda text: _survey(bench, filter=text), bench.sites.survey.filter, _FILTER_HINT
    )
    bench.app.push_screen(prompt)


def _sort(bench: Workbench) -> None:
    orders, order = list(ORDERS), bench.sites.survey.order
    _survey(bench, order=orders[(orders.index(order) + 1) % len(orders) if order in orders else 0], is_reversed=False)


def _group(bench: Workbench) -> None:
    _survey(bench, is_grouped=not bench.sites.survey.is_grouped)


def _has_lane_map(bench: Workbench) -> bool:
    return has_matrix_unit(bench) and bench.place.site is not None


ACTIONS: list[Action[Workbench]] = [
    Action("F", "group the sites by reason", _group, "findings", 4, has_sites),
    Action("f", "filter the sites", _filter, "filter", 2, lambda bench: bench.sites.has_focus),
    Action(
        "O", "order the sites by the next column; or click it", _sort, "order", 2, lambda bench: bench.sites.has_focus
    ),
    Action("m", "lane map", partial(show, "lanes"), "lanes", 5, _has_lane_map),
    Action("c", "figures, compared with the baseline", partial(show, "figures"), "figures", 1),
    Action("D", "diff against the baseline", partial(show, "diff"), "diff", 2, lambda bench: bench.baseline),
    Action("C", "CUDA source", partial(show, "cuda"), "CUDA", 4, lambda bench: bench.panes.sources),
    Action("i", "lowered or optimised IR", _ir),
    Action("d", "show all that is folded or shortened", lambda bench: bench.panes.toggle_details(), "unfold", 8),
]
