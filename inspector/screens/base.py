"""What the overview and a kernel's screen have in common: the general keys, and a bottom line that speaks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from textual import events
from textual.binding import BindingType
from textual.dom import DOMNode
from textual.screen import Screen

from inspector.model.jobs import Told
from inspector.widgets.keys import Hint, Key, KeyBar, keys_of
from inspector.widgets.rows import Rows
from translator import Options
from translator.api.environment import Inherited


class FullScreen(Screen[None]):
    """A screen that is no dialog. It shows something under a set of options, and can be exported."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Key("space", "app.menu", "the menu of what can be done here", words="actions"),
        Key("o", "options", "all options", words="settings flags"),
        Key("e", "app.export", "export the screen", words="save screenshot png svg html picture"),
        Key("question_mark", "app.help", "help and legend", words="keys marks"),
        Key("q", "app.quit", "quit", words="exit"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.key_bar = KeyBar(self._hints)

    @property
    def options(self) -> Options:
        raise NotImplementedError

    @property
    def inherited(self) -> Inherited:
        raise NotImplementedError

    def set_options(self, options: Options) -> None:
        raise NotImplementedError

    def change_option(self, name: str, value: object) -> None:
        self.set_options(self.inherited.change(self.options, name, value))

    @property
    def subject(self) -> str:
        """What a picture of it is named after."""
        raise NotImplementedError

    @property
    def described_options(self) -> list[str]:
        raise NotImplementedError

    @property
    def inputs(self) -> list[Path | None]:
        """The files that nothing may replace."""
        raise NotImplementedError

    def hints(self) -> Iterable[Hint]:
        """Of its own keys, those that are of use now."""
        return ()

    def global_keyholders(self) -> list[DOMNode]:
        """Those whose keys work wherever the focus is."""
        return [self]

    def keyholders(self) -> list[Rows]:
        """The widgets in view whose keys work now. Where two have the same key, it is for the first."""
        return [self.focused] if isinstance(self.focused, Rows) else []

    def keys_in_view(self) -> dict[str, tuple[Rows, Key]]:
        """`enter` is always for the widget with the focus."""
        found: dict[str, tuple[Rows, Key]] = {}
        for holder in self.keyholders():
            for key in keys_of(holder):
                if key.is_in_menu and (key.key != "enter" or holder is self.focused):
                    found.setdefault(key.key, (holder, key))
        return found

    def reveal(self, widget: Rows) -> None:
        """Brings it into view."""

    def tell(self, message: str) -> None:
        self.key_bar.tell(message)

    @contextmanager
    def as_exported(self) -> Iterator[None]:
        """Meanwhile the screen shows only what may leave the machine. A message may tell where a file was saved."""
        self.key_bar.forget_messages()
        yield

    def show_failure(self, message: str) -> None:
        """Work in the background has ended without a result."""
        self.tell(f"The work could not be finished: {message}")

    def on_told(self, message: Told) -> None:
        message.stop()
        self.tell(message.text)

    async def on_rows_menu_wanted(self) -> None:
        await self.app.run_action("menu")

    async def on_key(self, event: events.Key) -> None:
        """No binding of the focused widget has taken this key, so it may be for another widget in view."""
        if found := self.keys_in_view().get(event.key):
            event.stop()
            holder, key = found
            await holder.run_action(key.action)

    def _hints(self) -> Iterator[Hint]:
        yield Hint("space", "menu", "general", 0)
        for holder, key in self.keys_in_view().values():
            if label := holder.label_of_key(key):
                yield Hint(key.key, label, "widgets", key.rank)
        yield from self.hints()
        yield from (Hint("o", "options", "last", 2), Hint("e", "export", "last", 4))
        yield from (Hint("question_mark", "help", "last", 0), Hint("q", "quit", "last", 3))
