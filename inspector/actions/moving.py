"""Moving among sites, decisions and the notable lines."""

import re
from dataclasses import replace
from functools import partial

from inspector.actions import Action, has_sites, translation_of
from inspector.model import navigation
from inspector.model.built import Built
from inspector.screens.prompt import Prompt
from inspector.screens.workbench import Workbench
from inspector.widgets.figures import describe_occupancy
from translator import InputError
from translator.api.terms import counted


def _site(direction: int, bench: Workbench) -> None:
    table = bench.sites
    place = navigation.next_site(translation_of(bench).plan, bench.place, direction, table.order)
    bench.go(table.with_decision_of_group(place))


def _decision(direction: int, bench: Workbench) -> None:
    bench.go(navigation.next_decision(translation_of(bench).plan, bench.place, direction))


def _blamed_line(bench: Workbench) -> None:
    decision = bench.place.decision
    if not bench.panes.ptx.blamed:
        raise InputError("This decision blames no line.")
    bench.go_to_line(min(bench.panes.ptx.blamed) + 1)
    bench.go(replace(bench.place, decision=decision))


def _problem(bench: Workbench) -> None:
    rows = sorted(line - 1 for line in translation_of(bench).problems_and_bugs)
    if not rows:
        raise InputError("There is no gap and no hazard.")
    bench.go_to_line(bench.panes.ptx.next_among(rows) + 1)


def _line(bench: Workbench) -> None:
    def accept(text: str) -> None:
        last = bench.panes.ptx.count
        if not re.fullmatch(r"\d{1,10}", text) or not 1 <= int(text) <= last:
            raise InputError(f"the lines are 1 to {last}")
        bench.go_to_line(int(text))

    bench.app.push_screen(Prompt("Go to a line of the PTX", accept))


def _peak(bench: Workbench) -> None:
    built = _assembly_of(bench)
    if not built.live:
        raise InputError("Here it is the driver that allocates registers.")
    peak = built.live[built.peak]
    _next_in_assembly(bench, [index for index, live in built.live.items() if live == peak])
    summary = f"{peak} VGPRs are live here, the most anywhere. The kernel is given {built.resources.vgprs}."
    bench.reasons.show_message("The peak", f"{summary}\nOccupancy: {describe_occupancy(built)}")


def _spill(bench: Workbench) -> None:
    built = _assembly_of(bench)
    if not built.spills:
        raise InputError("No VGPR is spilled.")
    number = _next_in_assembly(bench, built.spills)
    accesses = f"This is {number} of the {len(built.spills)} stores and loads"
    bench.reasons.show_message("Spills", f"{accesses} for {counted(built.resources.spills or 0, 'spilled VGPR')}.")


def _assembly_of(bench: Workbench) -> Built:
    if bench.built is None:
        raise InputError("There is no assembly yet.")
    return bench.built


def _next_in_assembly(bench: Workbench, indices: list[int]) -> int:
    """Returns the number of the one that it went to, from 1."""
    pane = bench.panes.assembly
    rows = list(map(pane.row_of, indices))
    bench.panes.reveal(pane)
    pane.go_to(row := pane.next_among(rows))
    return rows.index(row) + 1


def _has_problems(bench: Workbench) -> bool:
    return bool(bench.planned and bench.planned.problems_and_bugs)


ACTIONS: list[Action[Workbench]] = [
    Action("n", "next site in the table", partial(_site, 1), "site", 1, has_sites),
    Action("N", "previous site", partial(_site, -1)),
    Action("right_square_bracket", "next decision", partial(_decision, 1), "why", 2, has_sites),
    Action("left_square_bracket", "previous decision", partial(_decision, -1)),
    Action("x", "go to the line to blame", _blamed_line, "blame", 5, lambda bench: bench.panes.ptx.blamed),
    Action("exclamation_mark", "next gap or hazard", _problem, "problem", 1, _has_problems),
    Action("colon", "go to a line of the PTX", _line),
    Action("circumflex_accent", "go to the peak of live VGPRs", _peak),
    Action("dollar_sign", "next spill", _spill, "spill", 4, lambda bench: bench.built and bench.built.spills),
]
