"""What if: options, vetoes, rebuilding as of a decision, and the baseline."""

from dataclasses import replace
from functools import partial
from typing import Any

from inspector.actions import Action, has_matrix_unit, translation_of
from inspector.screens.options import OptionsScreen
from inspector.screens.workbench import Workbench
from translator import InputError, Options, Veto
from translator.api.targets import first_of_each_family, gpu_of
from translator.api.terms import DESCRIPTIONS, VETOED


def _cycle(name: str, bench: Workbench) -> None:
    if name in (target := gpu_of(bench.options)).ignored_options:
        raise InputError(f"{DESCRIPTIONS[name].flag} changes nothing for {target.name}.")
    values: tuple[Any, ...] = DESCRIPTIONS[name].choices or (False, True)
    value = values[values.index(getattr(bench.options, name)) - 1]
    bench.set_options(bench.request.inherited.change(bench.options, name, value))


def next_family(options: Options) -> Options:
    firsts = first_of_each_family()
    families = list(firsts)
    following = (families.index(gpu_of(options).family) + 1) % len(families)
    return replace(options, arch=firsts[families[following]])


def _all_options(bench: Workbench) -> None:
    def count_decisions() -> int:
        return len(bench.planned.plan.all_decisions) if bench.planned else 0

    bench.app.push_screen(OptionsScreen(bench.options, bench.request.inherited, count_decisions, bench.set_options))


def _veto(kind: str, bench: Workbench) -> None:
    """Lifts the veto that stands in the way, which may be a partner's, or else makes one."""
    plan, site, vetoes = translation_of(bench).plan, bench.place.site, set(bench.options.site_off)
    if site is None:
        raise InputError("A veto is for a site. Press n to go to one.")
    involving = (plan.all_decisions[index] for index in plan.decisions_of_site[site])
    decisions = [decision for decision in involving if decision.kind == kind]
    involved = {site, *(other for decision in decisions if decision.reason == VETOED for other in decision.sites)}
    standing = vetoes & {Veto(other, kind) for other in involved}
    if not standing and not any(decision.taken for decision in decisions):
        raise InputError(f"Site {site} has no {kind} decision that is taken, so there is nothing to veto.")
    bench.set_options(replace(bench.options, site_off=tuple(vetoes ^ (standing or {Veto(site, kind)}))))


def _as_of(bench: Workbench) -> None:
    if bench.place.decision is None:
        raise InputError("There is no decision under the cursor.")
    count = bench.place.decision + 1
    bench.set_options(replace(bench.options, stop_after=None if bench.options.stop_after == count else count))


def _undo(bench: Workbench) -> None:
    bench.set_options(replace(bench.options, stop_after=None, site_off=()))


def _baseline(bench: Workbench) -> None:
    built = bench.built
    if not bench.baseline and (built is None or built.is_quick):
        raise InputError("There is nothing to pin until a compile has finished.")
    bench.pin(None if bench.baseline else built)


def _is_partial(bench: Workbench) -> bool:
    return bench.options.stop_after is not None or bool(bench.options.site_off)


ACTIONS: list[Action[Workbench]] = [
    Action("w", "toggle the matrix unit: WMMA or MFMA", partial(_cycle, "wmma"), "wmma", 4, has_matrix_unit),
    Action("p", "toggle pairing", partial(_cycle, "pair"), "pair", 3, has_matrix_unit),
    Action("s", "toggle shadowing", partial(_cycle, "shadow"), "shadow", 3, has_matrix_unit),
    Action("y", "toggle direct loads of operands", partial(_cycle, "direct")),
    Action("equals_sign", "toggle chaining along k", partial(_cycle, "chain")),
    Action("r", "switch rules: full or d4r", partial(_cycle, "rules"), "rules", 7, has_matrix_unit),
    Action(
        "T",
        "switch to the next family of targets",
        lambda bench: bench.set_options(next_family(bench.options)),
        "target",
        6,
    ),
    Action("o", "all options", _all_options, "options", 2),
    Action("W", "veto this site's WMMA or MFMA, or lift that", partial(_veto, "wmma")),
    Action("P", "veto this site's pairing, or lift that", partial(_veto, "pair")),
    Action("S", "veto this site's shadow, or lift that", partial(_veto, "shadow")),
    Action("Y", "veto this site's direct loads, or lift that", partial(_veto, "direct")),
    Action("plus", "veto this site's chain, or lift that", partial(_veto, "chain")),
    Action("ampersand", "veto this site's 32x32 MFMA, or lift that", partial(_veto, "shape")),
    Action("a", "rebuild as of this decision", _as_of, "as of", 8, has_matrix_unit),
    Action("A", "keep all decisions, lift all vetoes", _undo, "undo", 1, _is_partial),
    Action("b", "pin or unpin a baseline", _baseline, "baseline", 6),
]
