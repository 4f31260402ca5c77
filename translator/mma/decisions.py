"""The decisions that both rule sets make alike."""

from dataclasses import replace

from translator.mma.layouts import TILE, gathered_type
from translator.mma.plan import Decision, Site, name_sites
from translator.options import Options
from translator.ptx.matrices import MmaForm

_OVERRULED = {
    "wmma": "is not computed by WMMA",
    "pair": "are not paired",
    "shadow": "cannot use a shadow",
    "direct": "must gather an operand from NVIDIA's layout",
}


def describe_wmma(form: MmaForm) -> str:
    a, name = form.a, form.a.type.name
    carrier = "u4" if name == "b1" else gathered_type(a.type).name
    steps = [f"{name} is widened to that"] * (carrier != name) + ["A is expanded with its zeros"] * a.is_sparse
    steps += ["k is padded with zeros"] * (form.shape.k < TILE) + ["two products share each"] * a.is_four_products
    return f"gfx11 has one for {carrier} inputs" + f"; {', and '.join(steps)}" * bool(steps)


def use_wmma(site: Site) -> Decision:
    message = f"Site {site.index} is computed by WMMA: {describe_wmma(site.form)}."
    return Decision("wmma", True, "has-wmma", (site.index,), (), message, site.registers("ab"))


def emulate(site: Site, reason: str, why: str) -> Decision:
    message = f"Site {site.index} is emulated with dot products: {why}."
    return Decision("wmma", False, reason, (site.index,), (site.line,), message, site.registers("ab"))


def unless_overruled(decision: Decision, options: Options) -> Decision:
    """Refuses a decision that the rules would take, if its option is off or one of its sites has a veto."""
    if not decision.taken:
        return decision
    # A pair needs both of its WMMAs.
    kinds = ("pair", "wmma") if decision.kind == "pair" else (decision.kind,)
    veto = next((x for x in options.site_off if x.kind in kinds and x.site in decision.sites), None)
    if getattr(options, decision.kind) and not veto:
        return decision
    reason, flag = ("vetoed", f"--site-off {veto}") if veto else ("option-off", f"--no-{decision.kind}")
    message = f"{name_sites(decision.sites).capitalize()} {_OVERRULED[decision.kind]}: {flag} is set."
    return replace(decision, taken=False, reason=reason, lines=(), message=message)
