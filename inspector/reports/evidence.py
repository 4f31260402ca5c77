"""What a bug report is made from, and the facts in it that give nothing of the source away.

The functions here use numbers, options and our own words, and never a decision's message, which names registers.
"""

from dataclasses import dataclass

from inspector.model.built import Built
from inspector.model.launches import LaunchChoice
from inspector.model.navigation import Place
from inspector.model.planned import Planned
from inspector.reports.export import Capture
from translator.api.summary import describe_form, describe_verdict
from translator.api.terms import counted, name_sites


@dataclass(frozen=True)
class Evidence:
    planned: Planned
    #: None if LLVM failed.
    built: Built | None
    place: Place
    #: In words, with where they came from.
    options: list[str]
    view: str | None
    launch: LaunchChoice
    screen: Capture

    @property
    def decisions(self) -> list[int]:
        """The one on show, and then the others about the site."""
        place = self.place
        of_site = [] if place.site is None else self.planned.plan.decisions_of_site[place.site]
        return list(dict.fromkeys([*([] if place.decision is None else [place.decision]), *of_site]))


def summarise_place(evidence: Evidence) -> str:
    if evidence.place.site is None:
        return f"Line {evidence.place.line}"
    site = evidence.planned.plan.sites[evidence.place.site]
    return f"Site {site.index}, at line {site.line}: {describe_form(site)}; {describe_verdict(site)}"


def summarise_decision(evidence: Evidence, index: int) -> str:
    plan = evidence.planned.plan
    decision = plan.all_decisions[index]
    blame = "".join(f", by line {line}" for line in decision.lines)
    subject = name_sites(decision.sites) if decision.sites else "the kernel"
    what = f"{subject}, {decision.explanation.finding} ({decision.reason}{blame})"
    if index >= len(plan.decisions):
        return f"Decision {index + 1}, dropped by --stop-after: {what}."
    cost = evidence.planned.costs_in(evidence.built).describe(decision)
    return f"Decision {index + 1}, {decision.outcome}: {what}. Cost: {cost} To change it: {decision.remedy}"


def summarise_problems(planned: Planned) -> list[str]:
    found = [f"{kind} at line {line}." for line, problems in sorted(planned.problems.items()) for kind, _ in problems]
    if planned.failure:
        found.append("LLVM failed.")
    if planned.why_unverified:
        found.append("Not verified: the verification could not run.")
    if verified := planned.verified:
        found.append(f"Verified: {verified.result.verdict}.")
        found += [
            f"Bug of the kind {bug.kind}, at lines {bug.accesses[0].line} and {bug.accesses[1].line}."
            for bug in verified.result.bugs
        ]
        if mismatches := verified.result.mismatches:
            found.append(f"The launch's expect is not met in {counted(len(mismatches), 'buffer')}.")
        if non_finite := verified.result.non_finite:
            found.append(f"The first NaN or infinity from finite inputs arises at line {non_finite.line}.")
        if difference := verified.result.difference:
            places = {name: getattr(difference, name) for name in ("site", "line", "row", "column")}
            where = "".join(f", {name} {value}" for name, value in places.items() if value is not None)
            found.append(f"The first difference is of the kind {difference.kind}{where}.")
        if (bisection := verified.result.bisection) and bisection.decision is not None:
            found.append(f"Bisection blames decision {bisection.decision + 1}.")
    return found
