"""Says why: the current decision with its cost and its remedy, the others about its site, and what is on the line."""

from collections.abc import Iterator
from functools import partial

from rich.text import Text

from inspector.model.built import Built
from inspector.model.navigation import Place
from inspector.model.planned import Planned
from inspector.text import printable
from inspector.theme import Palette
from inspector.widgets.code import marking_names
from inspector.widgets.rows import Page

OUTCOME_STYLES = {"taken": "paired", "refused": "converted", "not needed": "shadowed", "dropped": "emulated"}
_OTHERS_SHOWN = 8


class DecisionPanel(Page):
    def __init__(self) -> None:
        super().__init__("reasons")
        self._shown: object = None

    def show_message(self, title: str, message: str) -> None:
        self._shown, self.border_title, self.border_subtitle = None, title, None
        self.show(lambda palette, width: [Text(printable(line).expandtabs(2)) for line in message.split("\n")])

    def show_place(self, planned: Planned, built: Built | None, place: Place) -> None:
        plan, index, notes = planned.plan, place.decision, tuple(_about_line(planned, place.line))
        if (
            shown := (planned, built, built and built.timing and built.timing.cycles, index, place.site, notes)
        ) == self._shown:
            return
        self._shown = shown
        if index is None:
            self.border_title, self.border_subtitle = "Decisions", None
        else:
            kept = f" · {len(plan.decisions)} kept" if plan.dropped else ""
            self.border_title = f"Decision {index + 1} of {len(plan.all_decisions)}{kept}"
            self.border_subtitle = f"{plan.all_decisions[index].kind} · {plan.all_decisions[index].reason}"
        self.show(partial(_explain, planned, built, place, notes))


def _explain(
    planned: Planned,
    built: Built | None,
    place: Place,
    notes: tuple[tuple[str, str], ...],
    palette: Palette,
    width: int,
) -> Iterator[Text]:
    plan, index = planned.plan, place.decision
    for heading, note in notes:
        yield Text.assemble((f"{heading}: ", palette["problem"]), printable(note))
    if index is None:
        if not notes:
            yield Text(
                "Press ] for the first."
                if plan.all_decisions
                else "There is no MMA that we translate, so nothing is decided."
            )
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
        yield Text.assemble((heading, palette["shadowed"]), decision.remedy)
    else:
        yield Text(f"--stop-after {len(plan.decisions)} leaves it out. Press a to rebuild as of this decision.")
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
