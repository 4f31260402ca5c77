"""Says why: the current decision, the others about its site, and what is wrong with the cursor's line."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from inspector.session import Planned
from inspector.text import printable
from inspector.widgets.code import Selection
from inspector.widgets.rows import palette_of
from translator.mma.plan import Decision

_OUTCOME_STYLES = {"taken": "paired", "refused": "converted", "not needed": "shadowed"}


class DecisionPanel(VerticalScroll):
    def __init__(self) -> None:
        super().__init__()
        self._body = Static()

    def compose(self) -> ComposeResult:
        yield self._body

    def show_message(self, title: str, message: str) -> None:
        self._show(title, [Text(printable(line)) for line in message.split("\n")])

    def show(self, planned: Planned, source: Sequence[str], selection: Selection, index: int | None) -> None:
        plan, paragraphs = planned.plan, self._about_line(planned, selection.line)
        if index is None:
            self._show("Decisions", paragraphs or [Text(_why_none(planned))])
            return
        decision = plan.decisions[index]
        paragraphs.append(self._verdict(decision, "strong"))
        for line in decision.lines:
            quote = f"  line {line}: {' '.join(printable(source[line - 1][:400]).split())}"
            paragraphs.append(Text(quote, palette_of(self)["converted"]))
        if selection.site in decision.sites:
            others = [x for x in plan.decisions if selection.site in x.sites and x is not decision]
            paragraphs += [self._verdict(other, "faint") for other in others]
        dropped = f" ({plan.decisions_made} in all)" * (plan.decisions_made > len(plan.decisions))
        self._show(f"Decision {index + 1} of {len(plan.decisions)}{dropped}", paragraphs)
        self.border_subtitle = f"{decision.kind} · {decision.reason}"

    def _about_line(self, planned: Planned, line: int) -> list[Text]:
        palette, plan = palette_of(self), planned.plan
        problems = [("Gap", gap.message + ".") for gap in planned.translation.lowered.gaps if gap.line == line]
        problems += [("Hazard", hazard.message) for hazard in plan.hazards if hazard.line == line]
        found = [Text.assemble((f"{kind}: ", palette["problem"]), printable(text)) for kind, text in problems]
        if not any(site.line == line for site in plan.sites):
            for direction in ("in", "out"):
                if here := [x for x in plan.conversions if (x.line, x.direction) == (line, direction)]:
                    what = "an accumulator is" if len(here) == 1 else f"{len(here)} accumulators are"
                    text = f"{what} converted {direction} here{', inside a loop' * here[0].in_loop}."
                    found.append(Text.assemble((f"Line {line}: ", palette["converted"]), text))
        return found

    def _verdict(self, decision: Decision, emphasis: str) -> Text:
        palette = palette_of(self)
        outcome = f"{decision.outcome.capitalize()}: ", palette[_OUTCOME_STYLES[decision.outcome]]
        return Text.assemble(outcome, (printable(decision.message), palette[emphasis]))

    def _show(self, title: str, paragraphs: list[Text]) -> None:
        self.border_title, self.border_subtitle = title, None
        self._body.update(Text("\n").join(paragraphs))
        self.scroll_home(animate=False)


def _why_none(planned: Planned) -> str:
    if not planned.plan.sites:
        return "This kernel has no MMA that we translate, so there is nothing to decide."
    return "No decision about this site is kept, so it is emulated. See stop-after, among the options."
