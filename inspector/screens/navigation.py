"""Where the cursor is among a plan's sites and decisions, and where each key takes it. No widget is known here."""

from dataclasses import dataclass, replace

from inspector.widgets.code import Selection
from translator.lower.origins import Origin
from translator.mma.plan import Plan


@dataclass(frozen=True)
class Place:
    selection: Selection
    #: The decision on show. It stays while the cursor moves over lines that have none.
    decision: int | None = None


def at_site(plan: Plan, site: int, origin: Origin | None = None) -> Place:
    first = next((index for index, decision in enumerate(plan.decisions) if site in decision.sites), None)
    own = next((i for i, x in enumerate(plan.decisions) if (x.kind, x.sites) == ("wmma", (site,))), first)
    return Place(Selection(plan.sites[site].line, site, origin), own)


def at_line(plan: Plan, place: Place, line: int, origin: Origin | None = None) -> Place:
    """`origin` is that of the IR or assembly under the cursor. A pair's code stays with the site that was selected."""
    here = [site.index for site in plan.sites if site.line == line and (origin is None or site.index in origin.sites)]
    if not here:
        return replace(place, selection=Selection(line, None, origin))
    if place.selection.site in (origin.sites if origin else here):
        return replace(place, selection=replace(place.selection, origin=origin))
    return at_site(plan, here[0], origin)


def next_site(plan: Plan, place: Place, direction: int) -> Place:
    line, site = place.selection.line, place.selection.site
    if not plan.sites:
        return place
    if site is None:
        site = sum(other.line < line for other in plan.sites) - (direction > 0)
    return at_site(plan, (site + direction) % len(plan.sites))


def next_decision(plan: Plan, place: Place, direction: int) -> Place:
    if not plan.decisions:
        return place
    index = 0 if place.decision is None else (place.decision + direction) % len(plan.decisions)
    site = plan.sites[plan.decisions[index].sites[0]]
    return Place(Selection(site.line, site.index), index)


def carried_over(old: Plan, place: Place, new: Plan) -> Place:
    """The same line in a new plan for the kernel, and the same decision if it is still made."""
    selection = replace(place.selection, origin=None)
    if place.decision is not None:
        was = old.decisions[place.decision]
        for index, decision in enumerate(new.decisions):
            if (decision.kind, decision.sites) == (was.kind, was.sites):
                return Place(selection, index)
    return Place(selection, None if selection.site is None else at_site(new, selection.site).decision)
