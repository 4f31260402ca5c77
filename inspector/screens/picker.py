"""Chooses from a list, which typing narrows."""

from collections.abc import Mapping
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from inspector.text import printable


class Picker(ModalScreen[str | None]):
    """A dialog in which the user chooses one of a list, and types to narrow it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        ("escape", "dismiss(None)", "cancel"),
        ("down", "move('cursor_down')", "down"),
        ("up", "move('cursor_up')", "up"),
        ("pagedown", "move('page_down')", "a page down"),
        ("pageup", "move('page_up')", "a page up"),
    ]
    PLACEHOLDER, KEYS = "type to filter", "enter opens · esc cancels"

    def __init__(self, title: str, labels: Mapping[str, str]) -> None:
        """It is dismissed with one of the keys of `labels`."""
        super().__init__()
        self._title, self._labels = title, labels
        self._list = OptionList()
        self._list.can_focus = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = self._title, self.KEYS
            yield Input(placeholder=self.PLACEHOLDER, compact=True)
            yield self._list

    def on_mount(self) -> None:
        self._filter("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._filter(event.value)

    async def on_input_submitted(self) -> None:
        await self.action_move("select")

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option.id)

    async def action_move(self, action: str) -> None:
        await self._list.run_action(action)

    @property
    def highlighted(self) -> str | None:
        return option.id if (option := self._list.highlighted_option) else None

    def matching(self, wanted: str) -> Mapping[str, str]:
        words = wanted.lower().split()
        return {key: label for key, label in self._labels.items() if all(word in label.lower() for word in words)}

    def _filter(self, wanted: str) -> None:
        self._list.set_options(
            Option(Text(printable(label), no_wrap=True), key) for key, label in self.matching(wanted).items()
        )
        self._list.highlighted = 0
