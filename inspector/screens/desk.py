"""The main screen's widgets, and how much room each has. What they show is the workbench's business."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from textual import events
from textual.containers import Container

from inspector.screens.telling import Telling
from inspector.settings import Layout, remember
from inspector.widgets.anatomy import AnatomyLine
from inspector.widgets.decision import DecisionPanel
from inspector.widgets.heading import Heading
from inspector.widgets.panes import Panes
from inspector.widgets.sites import SiteTable
from translator import InputError


class Desk(Telling):
    """The main screen's widgets, and their layout."""

    def __init__(self) -> None:
        super().__init__()
        self.heading, self.panes, self.sites, self.reasons = Heading(), Panes(), SiteTable(), DecisionPanel()
        self.anatomy, self.details = AnatomyLine(), Container(self.sites, self.reasons, id="details")
        self.panes.dragged = self.rearrange

    def lay_out(self, layout: Layout) -> None:
        self.set_class(is_hidden := "details" in layout.hidden, "no-details")
        if is_hidden:
            self.remove_class("zoomed-details")
            self.panes.current.focus()
        self.panes.lay_out(layout)

    def rearrange(self, layout: Layout) -> None:
        self.lay_out(layout)
        try:
            remember(layout=asdict(layout))
        except InputError as error:
            self.tell(error.message)

    def show_sites(self) -> None:
        """A narrow screen has room for them only while they are in use."""
        self.remove_class("no-details").add_class("surveying")
        if self.has_class("narrow") and not self.panes.is_zoomed:
            self.sites.focus()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        self.set_class(event.widget is self.sites, "surveying")
        self.show_cursor_line()

    def toggle_zoom(self) -> None:
        panes, was_zoomed = self.panes, self.panes.is_zoomed or self.has_class("zoomed-details")
        panes.zoom(not was_zoomed and panes.has_focus_within)
        self.set_class(panes.is_zoomed, "zoomed")
        self.set_class(not was_zoomed and not panes.is_zoomed, "zoomed-details")

    @contextmanager
    def as_exported(self) -> Iterator[None]:
        with super().as_exported(), self.panes.as_exported():
            self.show_cursor_line()
            yield
        self.show_cursor_line()

    def show_cursor_line(self) -> None:
        self.anatomy.show(self.panes.anatomy(), self.panes.current_code.lexer)
        self.key_bar.update()
