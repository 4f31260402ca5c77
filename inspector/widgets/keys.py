"""The bottom line: the keys that are of use now, in groups, and the version, which so reaches every export."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import NamedTuple

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.timer import Timer
from textual.widget import Widget

from inspector.text import printable
from inspector.theme import palette_of
from translator import __version__

_ROOM_FOR_THE_NAME = 120
_MESSAGE_SECONDS = 10


class Hint(NamedTuple):
    key: str
    label: str
    group: str
    #: Where room is short, those of the highest rank go first.
    rank: int


class KeyBar(Widget):
    """Not Textual's footer, which makes a widget for each key, and makes them all again whenever the focus moves.

    A message takes the place of the keys for a while, and so covers nothing that the user is reading.
    """

    def __init__(self, hints: Callable[[], Iterable[Hint]]) -> None:
        super().__init__()
        self._find_hints, self._hints = hints, list[Hint]()
        self._messages: list[str] = []
        self._expiry: Timer | None = None
        #: The column where each key's label ends.
        self._ends: dict[int, str] = {}

    def on_mount(self) -> None:
        self.update()

    def update(self) -> None:
        if (hints := list(self._find_hints())) != self._hints:
            self._hints = hints
            self.refresh()

    def tell(self, message: str) -> None:
        self._messages = [*(other for other in self._messages if other != message), message]
        if self._expiry:
            self._expiry.stop()
        self._expiry = self.set_timer(_MESSAGE_SECONDS, self.forget_messages)
        self.refresh(layout=True)

    def forget_messages(self) -> None:
        if self._messages:
            self._messages = []
            self.refresh(layout=True)

    def render(self) -> Text:
        palette, width = palette_of(self), self.app.size.width - 2
        version = Text(f" {'ptx-inspect ' if width >= _ROOM_FOR_THE_NAME else 'v'}{__version__}", palette["faint"])
        room, hints = max(1, width - len(version)), self._hints.copy()
        if self._messages:
            self._ends = {}
            *lines, line = Text(printable("  ".join(self._messages)), palette["converted"]).wrap(self.app.console, room)
        else:
            while (line := self._drawn(hints)).cell_len > room:
                hints.remove(max(reversed(hints), key=lambda hint: hint.rank))
            lines = []
        line.align("left", room)
        return Text("\n").join([*lines, Text.assemble(line, version)])

    def _drawn(self, hints: list[Hint]) -> Text:
        palette, line, self._ends = palette_of(self), Text(), {}
        for _, group in groupby(hints, lambda hint: hint.group):
            for index, hint in enumerate(group):
                line.append("  " if index else " │ " if line else "", palette["faint"])
                line.append(self._spelled(hint.key), palette["converted"])
                self._ends[line.append(f" {hint.label}").cell_len] = hint.key
        return line

    def _spelled(self, key: str) -> str:
        """The font of the exports lacks Textual's sign for enter."""
        return key if key == "enter" else self.app.get_key_display(Binding(key, ""))

    def on_click(self, event: events.Click) -> None:
        if key := next((key for end, key in self._ends.items() if event.x <= end), None):
            self.app.simulate_key(key)
