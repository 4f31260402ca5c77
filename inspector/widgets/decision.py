"""Says why: the current decision with its cost and its remedy, the others about its site, and what is on the line."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from rich.text import Text

from inspector.model.planned import Planned
from inspector.model.study import Scene
from inspector.text import describe_error, printable
from inspector.theme import Palette, palette_of
from inspector.widgets.code import marking_names
from inspector.widgets.following import Follower
from inspector.widgets.rows import Page

OUTCOME_STYLES = {"taken": "paired", "refused": "converted", "not needed": "shadowed", "dropped": "emulated"}
#: What follows `space` to veto a kind of decision, and what the menu calls that kind.
VETO_KEYS = {
    "wmma": ("W", "WMMA or MFMA"),
    "pair": ("P", "pairing"),
    "shadow": ("S", "shadow"),
    "direct": ("Y", "direct loads"),
    "chain": ("+", "chain"),
    "shape": ("&", "32x32 MFMA"),
}
_VETO_FLAG = re.compile(rf"^--site-off \d+:({'|'.join(VETO_KEYS)})\b")
_OTHERS_SHOWN = 8


class DecisionPanel(Page, Follower):
    def __init__(self) -> None:
        super().__init__("reasons", "Decisions")
        self._shown: object = None

    def show_place(self) -> None:
        scene, planned = self.scene, self.study.planned
        index = scene.place.decision if scene.decision else None
        notes = list(_about_line(planned, scene.place.line)) if planned else []
        if (shown := (self.study, index, scene.place.site, notes)) == self._shown:
            return
        self._shown = shown
        self.border_title = "This kernel cannot be translated" if self.study.refusal else _title_of(scene)
        self.caption(status=f"{scene.decision.kind} · {scene.decision.reason}" if planned and scene.decision else "")
        self.show(partial(_explain, scene))


class DecisionLine(Follower):
    """The first line of what the panel says, for a screen that has no room for more."""

    def show_place(self) -> None:
        self.refresh()

    def render(self) -> Text:
        if self._followed is None:
            return Text()
        palette, scene = palette_of(self), self.scene
        number = f"{scene.place.decision + 1}. " if scene.decision and scene.place.decision is not None else ""
        first = next(_explain(scene, palette, self.size.width))
        return Text.assemble((number, palette["faint"]), first, no_wrap=True, overflow="ellipsis")


def _title_of(scene: Scene) -> str:
    if scene.study.planned is None or scene.decision is None or scene.place.decision is None:
        return "Decisions"
    plan = scene.study.planned.plan
    kept = f" · {len(plan.decisions)} kept" if plan.dropped else ""
    return f"Decision {scene.place.decision + 1} of {len(plan.all_decisions)}{kept}"


def _explain(scene: Scene, palette: Palette, width: int) -> Iterator[Text]:
    study, place = scene.study, scene.place
    planned, built = study.planned, study.built
    if study.refusal:
        lines = describe_error(Path(study.module.source.name).name, study.refusal).split("\n")
        yield from (Text(line.expandtabs(2)) for line in lines)
        return
    if planned is None:
        yield Text("Translating…")
        return
    plan, index = planned.plan, place.decision
    notes = list(_about_line(planned, place.line))
    for heading, note in notes:
        yield Text.assemble((f"{heading}: ", palette["problem"]), printable(note))
    if index is None or scene.decision is None:
        if not plan.all_decisions and not notes:
            yield Text("There is no MMA that we translate, so nothing is decided.", palette["faint"])
        elif not notes:
            yield Text("Nothing is decided at this line. ] goes to the next decision.", palette["faint"])
        return
    decision = plan.all_decisions[index]
    yield _verdict(planned, index, palette, "strong")
    own_line = tuple(plan.sites[site].line for site in decision.subjects[:1])
    for line in () if decision.lines == own_line else decision.lines:
        quote = Text(f"line {line}: {' '.join(printable(planned.module.source.lines[line - 1][:400]).split())}")
        yield _with_registers(quote, decision.registers, palette, "converted")
    if index < len(plan.decisions):
        costs = planned.costs_in(built)
        cost = costs.describe(decision) + costs.describe_share(decision)
        yield Text.assemble(("Cost: ", palette["shadowed"]), cost)
        is_best = (decision.taken and decision.remedy.startswith("--")) or decision.explanation.is_harmless
        # Tuning turns options off and sets vetoes because that is faster, so undoing them promises no gain.
        heading = "To compare: " if is_best or decision.is_overruled else "To be faster: "
        remedy = _VETO_FLAG.sub(lambda flag: f"A veto (space {VETO_KEYS[flag[1]][0]})", decision.remedy)
        yield Text.assemble((heading, palette["shadowed"]), remedy)
    else:
        yield Text(f"--stop-after {len(plan.decisions)} leaves it out. Press space a to rebuild as of this decision.")
    if place.site in decision.sites:
        others = [other for other in plan.decisions_of_site[place.site] if other != index]
        others.sort(key=lambda other: not plan.all_decisions[other].subjects)
        yield from (_verdict(planned, other, palette, "faint") for other in others[:_OTHERS_SHOWN])


def _verdict(planned: Planned, index: int, palette: Palette, emphasis: str) -> Text:
    decision = planned.plan.all_decisions[index]
    outcome = decision.outcome if index < len(planned.plan.decisions) else "dropped"
    registers = decision.registers if emphasis == "strong" else ()
    message = _with_registers(Text(printable(decision.message)), registers, palette, emphasis)
    return Text.assemble((f"{outcome.capitalize()}: ", palette[OUTCOME_STYLES[outcome]]), message)


def _with_registers(text: Text, registers: tuple[str, ...], palette: Palette, style: str) -> Text:
    text.stylize(palette[style])
    for start, end in marking_names(registers)(0, text.plain):
        text.stylize(palette["register"], start, end)
    return text


def _about_line(planned: Planned, line: int) -> Iterator[tuple[str, str]]:
    yield from planned.problems_and_bugs.get(line, ())
    for direction in ("in", "out") if line not in planned.plan.sites_on_line else ():
        if here := [each for each in planned.conversions_on_line.get(line, ()) if each.direction == direction]:
            what = "an accumulator is" if len(here) == 1 else f"{len(here)} accumulators are"
            yield f"Line {line}", f"{what} converted {direction} here{', inside a loop' if here[0].in_loop else ''}."
