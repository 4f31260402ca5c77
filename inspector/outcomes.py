"""Runs and verifications in words, for the commands and the inspector alike."""

from translator.mma.plan import Plan, name_sites
from translator.simulate.running import Counts
from translator.simulate.verify.bisection import Bisection
from translator.simulate.verify.findings import Verification


def describe_counts(counts: Counts) -> str:
    roles = ", ".join(f"{role} {count:,}" for role, count in counts.by_role.most_common())
    return f"{counts.total:,} warp instructions ({roles})"


def describe_verification(result: Verification) -> list[str]:
    paragraphs = [result.message, *([result.non_finite.message] if result.non_finite else [])]
    if result.site_runs:
        missed = tuple(index for index, count in enumerate(result.site_runs) if not count)
        ran = f"{len(result.site_runs) - len(missed)} of {len(result.site_runs)} sites ran"
        paragraphs.append(f"{ran}; not {name_sites(missed)}." if missed else f"{ran}.")
    return paragraphs + result.notes


def describe_bisection(found: Bisection, plan: Plan) -> list[str]:
    paragraphs = [found.message]
    if found.decision is not None:
        paragraphs.append(f"It is: {plan.decisions[found.decision].message}")
    if found.result and len(found.trials) > 1:
        trials = ", ".join(f"{count} {outcome}" for count, outcome in sorted(found.trials.items()))
        fewest = min(count for count, outcome in found.trials.items() if outcome == "differ")
        paragraphs += [f"With --stop-after {fewest}: {found.result.message}", f"Tried: {trials}."]
    return paragraphs
