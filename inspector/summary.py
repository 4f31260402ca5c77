"""The few words that sum up a translation, for the header and the report alike."""

from collections.abc import Collection

from translator.mma.plan import Plan, Site
from translator.options import DESCRIPTIONS, Options

LETTERS = {"paired": "P", "shadowed": "S", "converted": "C", "emulated": "E"}
_ALWAYS_SHOWN = ("arch", "rules", "max_block")


def verdicts_of(site: Site) -> list[str]:
    """A site is both shadowed and converted if its accumulator arrives one way and leaves the other."""
    return [verdict for verdict in LETTERS if verdict in (site.lowering, site.c, site.d)]


def count_verdicts(plan: Plan) -> dict[str, int]:
    found = [verdict for site in plan.sites for verdict in verdicts_of(site)]
    return {verdict: found.count(verdict) for verdict in LETTERS if verdict in found}


def describe_options(options: Options, from_environment: Collection[str] = ()) -> list[str]:
    """The target, the rules, the block bound, and whatever else is not as by default."""
    described = []
    for name, option in DESCRIPTIONS.items():
        value, flag = getattr(options, name), option.flag.lstrip("-")
        if name not in (*_ALWAYS_SHOWN, *from_environment) and value == getattr(Options(), name):
            continue
        if name in _ALWAYS_SHOWN:
            text = {"arch": value, "rules": f"{value} rules", "max_block": f"block ≤ {value or 1024}"}[name]
        elif option.is_switch:
            text = flag if value else (option.off_flag or f"no-{flag}").lstrip("-")
        else:
            text = f"{flag} {option.spell(value)}"
        notes = [f"from {option.variable}"] * (name in from_environment)
        notes += ["changes results"] * bool(option.changes_results and value)
        described.append(f"{text} ({', '.join(notes)})" if notes else text)
    return described
