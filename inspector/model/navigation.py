"""Where the cursor is among a plan's sites and decisions, and where each key takes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from inspector.model.planned import Planned
from translator import InputError
from translator.api.terms import Origin, Plan


@dataclass(frozen=True)
class Place:
    """A line of PTX, its site if it has one, and the part of it that was pointed at."""

    line: int = 1
    site: int | None = None
    origin: Origin | None = None
    #: In `Plan.all_decisions`. Over lines that have none it stays, for `]` to go on from.
    decision: int | None = None


@dataclass(frozen=True)
class Start:
    """Where the command line asks for the cursor. Decisions count from 1 here, as on the screen."""

    site: int | None = None
    line: int | None = None
    decision: int | None = None


def first_place(planned: Planned, start: Start) -> Place:
    plan, last_line = planned.plan, len(planned.module.source.lines)
    if start.site is not None:
        planned.kernel.site(start.site)
    if start.decision and start.decision > len(plan.all_decisions):
        raise InputError(
            f"there is no decision {start.decision}: the kernel has {len(plan.all_decisions)}, counted from 1"
        )
    if start.line and start.line > last_line:
        raise InputError(f"there is no line {start.line}: the file has {last_line}")
    if start.line:
        place = at_line(plan, Place(), start.line)
    elif start.site is None and start.decision:
        place = at_decision(plan, start.decision - 1)
    elif plan.sites:
        place = at_site(plan, start.site or 0)
    else:
        place = Place(min(planned.problems, default=planned.module.line_of(planned.kernel.name)))
    return replace(place, decision=start.decision - 1) if start.decision else place


def at_site(plan: Plan, site: int, origin: Origin | None = None) -> Place:
    """With the site's first refusal, which says the most, or else its pairing, or else its first decision."""
    own = [index for index in plan.decisions_of_site[site] if site in plan.all_decisions[index].subjects]
    refusals = [index for index in own if plan.all_decisions[index].outcome == "refused"]
    pairings = [index for index in own if plan.all_decisions[index].kind == "pair"]
    return Place(plan.sites[site].line, site, origin, (refusals or pairings or own)[0])


def at_decision(plan: Plan, index: int) -> Place:
    if not (decision := plan.all_decisions[index]).subjects:
        return Place(decision.lines[0], decision=index)
    site = plan.sites[decision.sites[0]]
    return Place(site.line, site.index, decision=index)


def at_line(plan: Plan, place: Place, line: int, origin: Origin | None = None) -> Place:
    """`origin` is that of the IR or assembly under the cursor. A pair's code stays with the site that was selected."""
    here = [site.index for site in plan.sites_on_line.get(line, ()) if origin is None or site.index in origin.sites]
    if not here:
        return Place(line, None, origin, place.decision)
    if place.site in (origin.sites if origin else here):
        return replace(place, origin=origin)
    return at_site(plan, here[0], origin)


def next_site(plan: Plan, place: Place, direction: int, order: Sequence[int]) -> Place:
    """`order` has the sites to go through. From any other line, the way is up or down the file."""
    if place.site in order:
        return at_site(plan, order[(order.index(place.site) + direction) % len(order)])
    sites = sorted(order)[::direction]
    ahead = [site for site in sites if (plan.sites[site].line - place.line) * direction > 0]
    return at_site(plan, (ahead or sites)[0]) if sites else place


def next_decision(plan: Plan, place: Place, direction: int) -> Place:
    if not plan.all_decisions:
        return place
    return at_decision(plan, 0 if place.decision is None else (place.decision + direction) % len(plan.all_decisions))


def carried_over(old: Plan, place: Place, new: Plan, line: int) -> Place:
    """The same place in a new plan for the kernel, where it is on `line`, and the same decision if it is still made."""
    here = [site.index for site in new.sites_on_line.get(line, ())]
    site = place.site if place.site in here else next(iter(here), None)
    if place.decision is not None and len(old.sites) == len(new.sites):
        was = old.all_decisions[place.decision]
        for index in new.decisions_of_site[was.sites[0]] if was.sites else range(len(new.all_decisions)):
            if (new.all_decisions[index].kind, new.all_decisions[index].sites) == (was.kind, was.sites):
                return Place(line, site, decision=index)
        # A veto may leave a site with a decision of the same kind about other partners.
        for index in new.decisions_of_site[site] if site in was.sites and site is not None else ():
            if new.all_decisions[index].kind == was.kind:
                return Place(line, site, decision=index)
    return Place(line) if site is None else at_site(new, site)
