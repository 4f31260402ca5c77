"""Which panes are in view: as many as there is room for, with tabs for the others."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content
from textual.message import Message
from textual.style import Style

from inspector.settings import LEAST_WEIGHT, MOST_WEIGHT, SLOTS, Layout
from inspector.widgets.code import CodePane
from inspector.widgets.rows import Rows

#: With less than the first, two panes are above each other.
WIDTH_FOR_TWO, WIDTH_FOR_THREE = 100, 140
_LEFT, _MIDDLE, _RIGHT = range(3)
#: Two panes with eight lines of code each, and their borders.
_HEIGHT_FOR_TWO = 20


def tabs(labels: Mapping[Rows, str], shown: Rows) -> Content:
    def tab(pane: Rows, label: str) -> Content:
        click = Style.from_meta({"@click": f"screen.show({pane.id!r})"})
        return Content(label).stylize("bold") if pane is shown else Content(label).stylize("dim").stylize(click)

    return Content(" │ ").join(tab(pane, label) for pane, label in labels.items())


class Arrangement(Container):
    """Three slots. The panes of one that is hidden, or has no room, are tabs of its neighbour."""

    class Dragged(Message):
        """The user has dragged a border, so there is a new layout to remember."""

    def __init__(self, left: Rows, between: tuple[Rows, ...], right: Rows) -> None:
        super().__init__()
        self.all: tuple[Rows, ...] = left, *between, right
        self.is_zoomed = False
        #: The pane that was used last, and the one in the middle.
        self.current, self.middle = left, between[0]
        #: The last that was asked for, other than the left one.
        self._beside = right
        self.chosen = Layout()
        #: The workspace's own panes for the middle, and whether it heeds the layout's hidden slots.
        self._between = between[:1]
        self._may_hide = True
        #: The last that was asked for in this workspace, which stays in view when there comes to be less room.
        self._asked_for: Rows | None = None
        self._dragging: tuple[Rows, Rows] | None = None

    def compose(self) -> ComposeResult:
        self.choose_panes()
        yield from self.all

    def has_a_tab(self, pane: Rows) -> bool:
        raise NotImplementedError

    def offer(self, ids: tuple[str, ...], is_for_code: bool) -> None:
        """Where only two panes fit, one that is for code has the assembly beside the PTX, and others their own."""
        self._between = tuple(pane for id in ids for pane in self.all if pane.id == id)
        self._may_hide = is_for_code
        self._asked_for = None
        self.middle = self._between[0]
        self._beside = self.stops[-1] if is_for_code else self.middle
        self.current = self.stops[0]
        self.choose_panes()

    @property
    def offered(self) -> list[Rows]:
        """Those that have a tab, from left to right."""
        return [pane for pane in (self.all[0], *self._between, self.all[-1]) if pane.display or self.has_a_tab(pane)]

    def is_hidden(self, pane: Rows) -> bool:
        return self._may_hide and SLOTS[self.slot_of(pane)] in self.chosen.hidden

    def slot_of(self, pane: Rows) -> int:
        return {self.all[0]: _LEFT, self.all[-1]: _RIGHT}.get(pane, _MIDDLE)

    @property
    def stops(self) -> list[Rows]:
        """One pane for each slot that is not hidden."""
        return [pane for pane in (self.all[0], self.middle, self.all[-1]) if not self.is_hidden(pane)]

    def lay_out(self, layout: Layout) -> None:
        was, self.chosen = self.chosen, layout
        for pane in self.all:
            if isinstance(pane, CodePane) and pane.wraps != layout.wraps:
                pane.wraps = layout.wraps
                pane.place_cursor(pane.cursor)
        if layout.hidden != was.hidden:
            self._rest()
        self.choose_panes()

    def resized(self, pane: Rows, factor: float) -> Layout:
        slot = self._slot_that_shows(pane)
        return self._weighted({slot: self.chosen.weights[slot] * factor})

    def zoom(self, is_zoomed: bool) -> None:
        self.is_zoomed = is_zoomed
        self.reveal(self.current)

    def switch_to(self, pane: Rows) -> None:
        self.reveal(pane)
        self.current = pane
        self.choose_panes()
        self.screen.set_focus(pane)

    def reveal(self, pane: Rows) -> None:
        """The focus stays where it is, unless that pane gives way."""
        self._asked_for = pane
        if self.slot_of(pane) != _LEFT:
            self._beside, self.middle = pane, pane if self.slot_of(pane) == _MIDDLE else self.middle
        if self._slot_that_shows(pane) == self._slot_that_shows(self.current):
            self.current = pane
            takes_focus = self.has_focus_within or self.screen.focused is None
            self.choose_panes()
            if takes_focus:
                self.screen.set_focus(pane)
        self.choose_panes()

    def close_middle(self) -> None:
        self.reveal(self._between[0])
        self._rest()

    def _rest(self) -> None:
        """Each slot shows a pane of its own again."""
        self._beside = self.stops[-1]
        if self.current not in self.stops:
            self.switch_to(self.stops[-1 if self.slot_of(self.current) else 0])
        self.reveal(self._beside)

    def on_descendant_focus(self) -> None:
        if (focused := self.screen.focused) is not self.current and isinstance(focused, Rows) and focused in self.all:
            self.switch_to(focused)

    def on_resize(self) -> None:
        if self._asked_for:
            self.reveal(self._asked_for)
        self.choose_panes()

    def _slot_that_shows(self, pane: Rows) -> int:
        slots = [self.slot_of(stop) for stop in self.stops]
        is_cramped = self.app.size.width < WIDTH_FOR_TWO and 0 < self.size.height < _HEIGHT_FOR_TWO
        if self.is_zoomed or is_cramped:
            return slots[0]
        if len(slots) == 3 and self.app.size.width < WIDTH_FOR_THREE:
            slots.remove(_MIDDLE)
        return next((slot for slot in slots if slot >= self.slot_of(pane)), slots[-1])

    def choose_panes(self) -> None:
        groups: dict[int, list[Rows]] = {}
        for pane in self.all:
            if self.slot_of(pane) != _MIDDLE or pane in self._between:
                groups.setdefault(self._slot_that_shows(pane), []).append(pane)
            else:
                pane.display = False
        width, weights = self.app.size.width, {slot: self.chosen.weights[slot] for slot in groups}
        for slot, group in groups.items():
            shown = next(pane for pane in (self.current, self._beside, self.middle, *group) if pane in group)
            for pane in group:
                pane.display = pane is shown
            is_stacked = width < WIDTH_FOR_TWO
            # Assembly needs more columns than PTX, but no more rows.
            share = f"{weights[slot] / (Layout().weights[slot] if is_stacked else 1)}fr"
            shown.styles.width, shown.styles.height = ("100%", share) if is_stacked else (share, "100%")
            room = width if is_stacked else width * weights[slot] // sum(weights.values())
            shown.border_title = self._tabs(group, shown, room - len("╭─  ─╮"))

    def _tabs(self, group: list[Rows], shown: Rows, room: int) -> Content:
        names = {pane: pane.label for pane in group if pane is shown or self.has_a_tab(pane)}
        for pane in (*self.all[-2:1:-1], *self.all):
            if pane is not shown and len(" │ ".join(names.values())) > room:
                names.pop(pane, None)
        return tabs(names, shown)

    # A pane's left border can be dragged. Its right one is its scroll bar.

    def on_mouse_down(self, event: events.MouseDown) -> None:
        shown = [pane for pane in self.all if pane.display]
        self._dragging = next((pair for pair in pairwise(shown) if 0 < pair[1].region.x == event.screen_x), None)
        if self._dragging:
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragging:
            left, right = map(self._slot_that_shows, self._dragging)
            start, end = self._dragging[0].region.x, self._dragging[1].region.right
            both = self.chosen.weights[left] + self.chosen.weights[right]
            weight = min(max(both * (event.screen_x - start) / (end - start), LEAST_WEIGHT), both - LEAST_WEIGHT)
            self.lay_out(self._weighted({left: weight, right: both - weight}))

    def on_mouse_up(self) -> None:
        if self._dragging:
            self._dragging = None
            self.release_mouse()
            self.post_message(self.Dragged())

    def _weighted(self, changes: dict[int, float]) -> Layout:
        weights = (round(changes.get(slot, weight)) for slot, weight in enumerate(self.chosen.weights))
        return replace(self.chosen, weights=tuple(min(max(weight, LEAST_WEIGHT), MOST_WEIGHT) for weight in weights))
