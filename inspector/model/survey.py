"""The sites of a kernel: filtered and sorted."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from inspector.model.built import Built
from inspector.model.planned import Planned
from translator.api.terms import Role, Site

#: Each order's key, from a site and its instructions by role.
ORDERS: dict[str, Callable[[Site, dict[Role, float]], object]] = {
    "line": lambda site, roles: 0,
    "instructions": lambda site, roles: -sum(roles.values()),
    "conversions": lambda site, roles: -roles[Role.CONVERSION_IN] - roles[Role.CONVERSION_OUT],
    "verdict": lambda site, roles: (("emulated", "single", "paired").index(site.lowering), site.c or "", site.d or ""),
}


def _by_role(role: Role) -> Callable[[Site, dict[Role, float]], float]:
    return lambda site, roles: -roles[role]


#: A click on a heading can ask for these too.
_ALL_ORDERS = ORDERS | {str(role): _by_role(role) for role in Role}
_ALL_ORDERS |= {"C": lambda site, roles: site.c or "", "D": lambda site, roles: site.d or ""}


@dataclass(frozen=True)
class Survey:
    """How the user has arranged the table of sites."""

    #: Words that a site must have, or with a minus in front must not. The start of a word is enough.
    filter: str = ""
    order: str = "line"
    is_reversed: bool = False

    def sites(self, planned: Planned, built: Built | None, changed: Collection[int] = ()) -> list[int]:
        sites, wanted = planned.plan.sites, self.filter.lower().split()
        if wanted:
            sites = [site for site in sites if _matches(wanted, _words(planned, site, site.index in changed))]
        unknown = dict.fromkeys(Role, 0.0)
        keys = {
            site.index: _ALL_ORDERS[self.order](site, built.by_site[site.index] if built else unknown) for site in sites
        }
        return sorted(keys, key=keys.__getitem__)[:: -1 if self.is_reversed else 1]  # type: ignore[arg-type]


def _words(planned: Planned, site: Site, is_changed: bool) -> list[str]:
    words = [site.lowering, site.c or "", site.d or "", *site.opcode.split(".")]
    words += [
        word for _, decision in planned.kernel.decisions_on(site.index) for word in (decision.reason, decision.outcome)
    ]
    if planned.directions_in_loops(site.index):
        words.append("in-loop")
    return [*words, "changed"] if is_changed else words


def _matches(wanted: list[str], words: list[str]) -> bool:
    return all(
        any(word.startswith(start.removeprefix("-")) for word in words) != start.startswith("-") for start in wanted
    )
