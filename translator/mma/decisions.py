"""The decisions that both rule sets make alike."""

from dataclasses import replace

from translator.mma.plan import Decision, Site, name_sites
from translator.options import Options

_OFF = {"wmma": "--no-wmma is set", "pair": "--no-pair is set", "shadow": "--no-shadow is set"}


def use_wmma(site: Site) -> Decision:
    return Decision("wmma", True, "has-wmma", (site.index,), (), f"Site {site.index} is computed by WMMA.")


def emulate(site: Site, reason: str, why: str) -> Decision:
    message = f"Site {site.index} is emulated with dot products: {why}."
    return Decision("wmma", False, reason, (site.index,), (site.line,), message)


def unless_switched_off(decision: Decision, options: Options) -> Decision:
    """Refuses a decision that the rules would take, if its option is off."""
    if not decision.taken or getattr(options, decision.kind):
        return decision
    sites = name_sites(decision.sites)
    what = {"wmma": f"{sites} is emulated", "pair": f"{sites} are not paired", "shadow": f"{sites} get no shadow"}
    if decision.kind == "shadow" and len(decision.sites) == 1:
        what["shadow"] = f"{sites} gets no shadow"
    message = f"{what[decision.kind].capitalize()}: {_OFF[decision.kind]}."
    return replace(decision, taken=False, reason="option-off", lines=(), message=message)
