"""A workspace's lists, above the panes: side by side, or where room is short as tabs."""

from textual.app import ComposeResult
from textual.containers import Container

from inspector.widgets.arrangement import WIDTH_FOR_THREE, tabs
from inspector.widgets.following import Follower
from inspector.widgets.rows import Rows


class Shelf(Container, Follower):
    def __init__(self, *lists: Rows) -> None:
        super().__init__()
        self.all = lists
        self.offered: list[Rows] = []
        self._front: Rows | None = None

    def compose(self) -> ComposeResult:
        self._choose()
        yield from self.all

    def offer(self, ids: tuple[str, ...]) -> None:
        self.offered = [each for each in self.all if each.id in ids]
        self._front = next(iter(self.offered), None)
        self._choose()

    def reveal(self, wanted: Rows) -> None:
        had_focus = self.has_focus_within
        self._front = wanted
        self._choose()
        if had_focus:
            self.screen.set_focus(wanted)

    def show_place(self) -> None:
        # A list's label may have a count, which it works out after this widget has been told.
        self.call_next(self._choose)

    def on_resize(self) -> None:
        self._choose()

    def _choose(self) -> None:
        has_room = self.app.size.width >= WIDTH_FOR_THREE
        for each in self.all:
            each.display = each in self.offered and (has_room or each is self._front)
            if each.display:
                title = tabs({tab: tab.label for tab in ([each] if has_room else self.offered)}, each)
                if title.plain != each.title_shown:
                    each.title_shown, each.border_title = title.plain, title
