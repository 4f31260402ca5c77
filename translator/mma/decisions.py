"""The decisions that both rule sets make alike."""

from dataclasses import replace

from translator.mma.plan import Decision, Site, name_sites
from translator.options import Options


def use_wmma(site: Site) -> Decision:
    return Decision("wmma", True, "has-wmma", (site.index,), (), f"Site {site.index} is computed by WMMA.")


def emulate(site: Site, reason: str, why: str) -> Decision:
    message = f"Site {site.index} is emulated with dot products: {why}."
    return Decision("wmma", False, reason, (site.index,), (site.line,), message)


def unless_switched_off(decision: Decision, options: Options) -> Decision:
    """Refuses a decision that the rules would take, if its option is off."""
    if not decision.taken or getattr(options, decision.kind):
        return decision
    outcome = {"wmma": "is not computed by WMMA", "pair": "are not paired", "shadow": "cannot use a shadow"}
    message = f"{name_sites(decision.sites).capitalize()} {outcome[decision.kind]}: --no-{decision.kind} is set."
    return replace(decision, taken=False, reason="option-off", lines=(), message=message)
