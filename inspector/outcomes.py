"""Runs and verifications in words, for the commands and the inspector alike."""

from translator.mma.plan import name_sites
from translator.simulate.running import Counts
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
