"""The table of sites, by themselves or grouped by reason."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content

from inspector.model import navigation
from inspector.model.built import Built
from inspector.model.navigation import Place
from inspector.model.planned import Planned
from inspector.model.survey import Survey
from inspector.text import printable
from inspector.theme import Palette, palette_of
from inspector.widgets.decision import OUTCOME_STYLES
from inspector.widgets.rows import Rows
from translator.api.costs import SHORT_ROLES, Group
from translator.api.summary import describe_lowering, describe_verdicts

_ROOM_FOR_WORDS, _ROOM_FOR_ROLES = 52, 76
_ORDER_OF_COLUMN = {"#": "line", " lowering": "verdict", "all": "instructions"}
_ORDER_OF_COLUMN |= {name: str(role) for role, name in SHORT_ROLES.items()}


def _columns(width: int) -> dict[str, str]:
    """Their headings and formats. A narrow table has initials for C and D, and no roles."""
    words = "<11" if width >= _ROOM_FOR_WORDS else "<3"
    roles = {name: f">{max(4, len(name) + 1)}" for name in SHORT_ROLES.values()} if width >= _ROOM_FOR_ROLES else {}
    return {"#": ">4", "line": ">7", " lowering": "<12", "C": words, "D": words} | roles | {"all": ">5"}


def draw_headings(width: int, palette: Palette) -> list[Segment]:
    return [Segment(" " + "".join(format(name, spec) for name, spec in _columns(width).items()), palette["faint"])]


def draw_site(planned: Planned, built: Built | None, index: int, width: int, palette: Palette) -> list[Segment]:
    site, columns = planned.plan.sites[index], _columns(width)
    cells = {"#": (str(index), "plain"), "line": (str(site.line), "plain")}
    cells[" lowering"] = f" {describe_lowering(site)}", site.lowering
    looping = planned.directions_in_loops(index)
    for name, passage, direction in (("C", site.c, "in"), ("D", site.d, "out")):
        text = (passage or "-") if width >= _ROOM_FOR_WORDS else (passage or "-")[0].upper()
        cells[name] = (f"{text}∞", "problem") if direction in looping else (text, passage or "plain")
    counts = built.by_site[index] if built else {}
    for role, name in SHORT_ROLES.items():
        count = counts.get(role, 0)
        cells[name] = (str(max(1, round(count))), "problem" if name in looping else role) if count else ("·", "faint")
    cells["all"] = str(round(sum(counts.values()))) if built else "…", "strong"
    styles = {name: palette.styles.get(style) if style != "plain" else None for name, (_, style) in cells.items()}
    return [Segment(format(cells[name][0], spec), styles[name]) for name, spec in columns.items()]


def draw_group(group: Group, width: int, palette: Palette) -> list[Segment]:
    cost, finding = group.cost, group.example.explanation.finding
    figure = cost.instructions if cost.cycles is None else round(cost.cycles)
    instructions = "…" if figure is None else f"{figure:,}"
    loop = " ∞ in a loop" if width >= _ROOM_FOR_ROLES else "∞"
    loop *= cost.converts_in_a_loop
    room = max(1, min(width, _ROOM_FOR_ROLES + 2) - 13 - len(loop))
    finding = finding if len(finding) <= room else f"{finding[: room - 1]}…"
    return [
        Segment(f"{len(group.decision_of_site):4} ", palette["strong"]),
        Segment(finding, palette[OUTCOME_STYLES[group.example.outcome]]),
        Segment(loop, palette["problem"]),
        Segment(f"{instructions:>{7 + room - len(finding)}}"),
    ]


class SiteTable(Rows):
    """The sites of a kernel, one by one or grouped by reason."""

    BINDINGS: ClassVar[list[BindingType]] = [*Rows.BINDINGS, Binding("enter,space", "fold", "open or close a group")]

    HEADINGS = 1

    def __init__(self) -> None:
        super().__init__("sites")
        self.survey = Survey()
        #: Each row's group, its site, or both.
        self.rows: list[tuple[Group | None, int | None]] = []
        self._sites: list[int] = []
        self._open: set[tuple[str, str]] = set()
        self._planned: Planned | None = None
        self._built: Built | None = None
        self._changed: Collection[int] = ()

    def show(self, planned: Planned | None, built: Built | None, changed: Collection[int] = ()) -> None:
        self._planned, self._built, self._changed = planned, built, changed
        self._fill()

    def change_survey(self, **changes: str | bool) -> None:
        self.survey = replace(self.survey, **changes)  # type: ignore[arg-type]
        self._fill()
        self.place_cursor(0)

    def _fill(self) -> None:
        planned, was = self._planned, self._group_under_cursor
        self._sites = self.survey.sites(planned, self._built, self._changed) if planned else []
        self.rows = [(None, site) for site in self._sites]
        if planned and self.survey.is_grouped:
            self.rows = [
                (group, site)
                for group in planned.costs_in(self._built).by_reason(self._sites)
                for site in (None, *(group.decision_of_site if group.key in self._open else ()))
            ]
        self.set_size(len(self.rows))
        keys = [group and group.key for group, _ in self.rows]
        if was and was.key in keys:
            self.place_cursor(keys.index(was.key))
        survey, self.border_title = self.survey, describe_verdicts(planned.plan, " · ") if planned else "Sites"
        notes = [f"{len(self._sites)} match {survey.filter}"] if survey.filter else []
        notes += [f"by {survey.order}"] if survey.order != "line" else []
        notes += ["reversed"] * survey.is_reversed
        notes += ["no decision costs anything"] if survey.is_grouped and self._sites and not self.rows else []
        self.border_subtitle = Content(printable(" · ".join(notes))) if notes else None

    @property
    def _group_under_cursor(self) -> Group | None:
        return self.rows[self.cursor][0] if self.rows else None

    @property
    def first_refusal(self) -> int:
        """Its row among the groups, or else 0."""
        return next(
            (row for row, (group, _) in enumerate(self.rows) if group and group.example.outcome == "refused"), 0
        )

    @property
    def order(self) -> Sequence[int]:
        """The sites that `n` goes through: those of the cursor's group, or all that are listed."""
        group = self._group_under_cursor
        return list(group.decision_of_site) if group else self._sites

    def place_under_cursor(self) -> Place | None:
        if not (self._planned and self.rows):
            return None
        site = self.rows[self.cursor][1]
        return self.with_decision_of_group(
            navigation.at_site(self._planned.plan, self.order[0] if site is None else site)
        )

    def with_decision_of_group(self, place: Place) -> Place:
        group = self._group_under_cursor
        return (
            replace(place, decision=group.decision_of_site[place.site]) if group and place.site is not None else place
        )

    def follow(self, place: Place) -> None:
        """Among groups, it goes to that of the decision on show."""
        if self._planned and place.site is not None:
            decision = None if place.decision is None else self._planned.plan.all_decisions[place.decision]
            key = (decision.kind, decision.reason) if decision and self.survey.is_grouped else None
            rows = [
                row
                for row, (group, site) in enumerate(self.rows)
                if site in (place.site, None) and (group and group.key) == key
            ]
            if rows and rows[-1] != self.cursor:
                self.place_cursor(rows[-1])

    def draw_row(self, row: int, width: int, palette: Palette) -> list[Segment]:
        if row < 0 and self._has_only_groups:
            instructions = ("cycles ≈" if self._built and self._built.timing else "instructions").rjust(
                min(width, _ROOM_FOR_ROLES + 2) - 13
            )
            return [Segment(f"sites finding{instructions}", palette["faint"])]
        if row < 0:
            return draw_headings(width, palette)
        assert self._planned
        group, site = self.rows[row]
        if group and site is None:
            return [Segment("▾" if group.key in self._open else "▸"), *draw_group(group, width, palette)]
        assert site is not None
        mark = Segment("Δ" if site in self._changed else " ", palette["converted"])
        return [mark, *draw_site(self._planned, self._built, site, width, palette)]

    @property
    def _has_only_groups(self) -> bool:
        return self.survey.is_grouped and all(site is None for _, site in self.rows)

    def click_heading(self, x: int) -> None:
        """A second click reverses the order."""
        columns, survey = _columns(self.size.width), self.survey
        ends = accumulate(len(format(name, spec)) for name, spec in columns.items())
        name = next((name for name, end in zip(columns, ends, strict=True) if x <= end), None)
        if name and not self._has_only_groups:
            order = _ORDER_OF_COLUMN.get(name, name)
            self.change_survey(order=order, is_reversed=order == survey.order and not survey.is_reversed)
            self.go_to(0)

    def copied(self) -> str:
        """The whole table."""
        rows = (self.draw_row(row, _ROOM_FOR_ROLES, palette_of(self)) for row in range(-1, self.count))
        return "\n".join("".join(segment.text for segment in row).rstrip() for row in rows)

    def action_fold(self) -> None:
        if group := self._group_under_cursor:
            self._open ^= {group.key}
            self._fill()

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and event.screen_y > self.content_region.y:
            self.action_fold()
