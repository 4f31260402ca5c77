"""Which panes are in view: as many as there is room for, with tabs for the others."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content
from textual.style import Style

from inspector.settings import LEAST_WEIGHT, MOST_WEIGHT, SLOTS, Layout
from inspector.widgets.code import CodePane
from inspector.widgets.rows import Rows

#: With less than the first, two panes are above each other.
WIDTH_FOR_TWO, WIDTH_FOR_THREE = 100, 140
_LEFT, _MIDDLE, _RIGHT = range(3)


class Arrangement(Container):
    """Three slots. The panes of one that is hidden, or has no room, are tabs of its neighbour."""

    def __init__(self, left: Rows, between: tuple[Rows, ...], right: Rows) -> None:
        super().__init__()
        self.all: tuple[Rows, ...] = left, *between, right
        self.is_zoomed = False
        #: The pane that was used last, and the one in the middle.
        self.current, self.middle = left, between[0]
        #: The last that was asked for, other than the left one.
        self._beside = right
        self.chosen = Layout()
        #: Is told when the user has dragged a border.
        self.dragged: Callable[[Layout], None] = lambda layout: None
        #: Is told when others may have come into view.
        self.changed: Callable[[], object] = lambda: None
        self._dragging: tuple[Rows, Rows] | None = None

    def compose(self) -> ComposeResult:
        self.choose_panes()
        yield from self.all

    def has_a_tab(self, pane: Rows) -> bool:
        raise NotImplementedError

    def label_of(self, pane: Rows, is_shown: bool) -> str:
        raise NotImplementedError

    def slot_of(self, pane: Rows) -> int:
        return {self.all[0]: _LEFT, self.all[-1]: _RIGHT}.get(pane, _MIDDLE)

    @property
    def stops(self) -> list[Rows]:
        """One pane for each slot that is not hidden."""
        return [
            pane
            for pane in (self.all[0], self.middle, self.all[-1])
            if SLOTS[self.slot_of(pane)] not in self.chosen.hidden
        ]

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
        pane.focus()

    def reveal(self, pane: Rows) -> None:
        """The focus stays where it is, unless that pane gives way."""
        if self.slot_of(pane) != _LEFT:
            self._beside, self.middle = pane, pane if self.slot_of(pane) == _MIDDLE else self.middle
        if self._slot_that_shows(pane) == self._slot_that_shows(self.current):
            self.current = pane
            self.choose_panes()
            if self.has_focus_within or self.screen.focused is None:
                pane.focus()
        self.choose_panes()

    def close_middle(self) -> None:
        self.reveal(self.all[1])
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
        self.choose_panes()

    def _slot_that_shows(self, pane: Rows) -> int:
        slots = [self.slot_of(stop) for stop in self.stops]
        if self.is_zoomed:
            return slots[0]
        if len(slots) == 3 and self.app.size.width < WIDTH_FOR_THREE:
            slots.remove(_MIDDLE)
        return next((slot for slot in slots if slot >= self.slot_of(pane)), slots[-1])

    def choose_panes(self) -> None:
        groups: dict[int, list[Rows]] = {}
        for pane in self.all:
            groups.setdefault(self._slot_that_shows(pane), []).append(pane)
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
        self.changed()

    def _tabs(self, group: list[Rows], shown: Rows, room: int) -> Content:
        names = {pane: self.label_of(pane, pane is shown) for pane in group if pane is shown or self.has_a_tab(pane)}
        for pane in (*self.all[-2:1:-1], *self.all):
            if pane is not shown and len(" │ ".join(names.values())) > room:
                names.pop(pane, None)
        return Content(" │ ").join(self._tab(pane, name, pane is shown) for pane, name in names.items())

    def _tab(self, pane: Rows, name: str, is_shown: bool) -> Content:
        click = Style.from_meta({"@click": f"screen.show_pane({self.all.index(pane)})"})
        return Content(name).stylize("bold") if is_shown else Content(name).stylize("dim").stylize(click)

    # A pane's left border can be dragged. Its right one is its scroll bar.

    def on_mouse_down(self, event: events.MouseDown) -> None:
        shown = [pane for pane in self.all if pane.display]
        self._dragging = next((x for x in pairwise(shown) if 0 < x[1].region.x == event.screen_x), None)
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
            self.dragged(self.chosen)

    def _weighted(self, changes: dict[int, float]) -> Layout:
        weights = (round(changes.get(slot, weight)) for slot, weight in enumerate(self.chosen.weights))
        return replace(self.chosen, weights=tuple(min(max(weight, LEAST_WEIGHT), MOST_WEIGHT) for weight in weights))
