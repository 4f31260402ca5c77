"""What a decision costs, counted in the assembly that came of it."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from inspector.model.built import Built
from inspector.model.planned import Planned
from translator.kinds import KINDS
from translator.llvm.origins import Origin, Role
from translator.mma.plan import Conversion, Decision
from translator.wording import counted

SHORT_ROLES = dict(zip(Role, ("A", "B", "mul", "round", "in", "out"), strict=True))
_CONVERSIONS = {"in": Role.CONVERSION_IN, "out": Role.CONVERSION_OUT}
_OPERANDS = {"a": Role.OPERAND_A, "b": Role.OPERAND_B}
_OF_THE_PRODUCT = [role for role in Role if role not in _CONVERSIONS.values()]


class Cost(NamedTuple):
    #: Nothing is counted until there is an assembly.
    by_role: dict[Role, float] | None
    converts_in_a_loop: bool
    #: Once the kernel is profiled.
    cycles: float | None = None

    @property
    def instructions(self) -> int | None:
        return None if self.by_role is None else round(sum(self.by_role.values()))


def cost_of(decisions: Iterable[Decision], planned: Planned, built: Built | None) -> Cost:
    """Code that several of the decisions are charged with counts once."""
    products, conversions = set[tuple[int, Role]](), set[Conversion]()
    for decision in (x for x in decisions if not x.explanation.is_harmless):
        if decision.kind == "shadow" or (decision.kind == "shape" and decision.taken):
            conversions.update(_conversions_for(decision, planned))
        if decision.kind != "shadow":
            roles = [_OPERANDS[decision.matrix]] if decision.kind == "direct" else _OF_THE_PRODUCT
            products.update(product(decision.subjects, roles))
    in_a_loop = any(conversion.in_loop for conversion in conversions)
    if built is None:
        return Cost(None, in_a_loop)
    by_role = dict.fromkeys(Role, 0.0)
    for site, role in sorted(products):
        by_role[role] += built.by_site[site][role]
    origins = {Origin(x.line, x.sites, _CONVERSIONS[x.direction]) for x in conversions}
    for origin in origins:
        assert origin.role
        by_role[origin.role] += built.by_origin[origin]
    if built.timing is None:
        return Cost(by_role, in_a_loop)
    owned = (
        cycles / len(origin.sites)
        for origin, cycles in built.cycles_by_origin.items()
        for site in origin.sites
        if (site, origin.role) in products
    )
    return Cost(by_role, in_a_loop, sum(owned) + sum(built.cycles_by_origin[origin] for origin in origins))


def _conversions_for(shadow: Decision, planned: Planned) -> Iterator[Conversion]:
    """Those that serve a shadow or a square, or those that its sites need for the lack of it."""
    for conversion in (x for site in shadow.sites for x in planned.conversions_of_site[site]):
        if conversion.decision is None:
            if not shadow.taken and conversion.direction in shadow.explanation.converts:
                yield conversion
        elif planned.plan.decisions[conversion.decision] is shadow:
            yield conversion


def describe_cost(decision: Decision, planned: Planned, built: Built | None) -> str:
    if decision.explanation.is_harmless:
        return "Nothing worth counting."
    if not decision.subjects:
        return "It shows in the estimated cycles."
    cost, site = cost_of([decision], planned, built), planned.plan.sites[decision.sites[0]]
    if cost.by_role is None:
        return "Counted once there is an assembly."
    roles = ", ".join(f"{SHORT_ROLES[role]} {round(count, 1):g}" for role, count in cost.by_role.items() if count)
    count = counted(cost.instructions or 0, "instruction") + (f" ({roles})" if roles else "")
    if decision.kind == "shadow":
        if not cost.instructions:
            return "No instruction converts on its account."
        where = "It converts inside a loop" if cost.converts_in_a_loop else "It converts outside any loop"
        return f"{where}, with {count}."
    noun = decision.noun
    if costs := KINDS[decision.kind].costs:
        if_taken, if_refused = costs
        return (if_taken if decision.taken else if_refused).format(
            count=count, wmma=noun, matrix=decision.matrix.upper()
        )
    if len(decision.subjects) > 1:
        return f"The two take {count}{f', with one {noun} for both' if decision.taken else ''}."
    if site.square:
        return f"Its share of the 32x32 {noun} takes {count}."
    if site.lowering == "paired":
        return f"Its {'half of the pair' if site.chained is None else 'share of the chain'} takes {count}."
    is_wasteful = decision.kind == "pair" and site.lowering == "single"
    wasted = f"Half of its last {noun} is wasted" if len(site.parts) > 1 else f"Half of its {noun} is wasted"
    return f"{wasted}. It takes {count}." if is_wasteful else f"It takes {count}."


def describe_gain(decision: Decision, planned: Planned, built: Built | None) -> str:
    """What it would be worth to have a refusal go the other way, and likewise all those with its reason."""
    if not (built and built.timing and decision.subjects):
        return ""
    alike = [x for x in planned.plan.decisions if x.explanation is decision.explanation]
    own, all = ((cost_of(each, planned, built).cycles or 0) / built.timing.cycles for each in ([decision], alike))
    others = f", and all {len(alike)} with its reason for {all:.0%}" if len(alike) > 1 else ""
    return f" It accounts for an estimated {own:.1%} of the cycles{others}."
