"""The Textual application."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from inspector.files import bundled
from inspector.screens.main import MainScreen
from inspector.theme import palette_named, palettes


class Inspector(App[None]):
    TITLE = "ptx-inspect"
    CSS_PATH = bundled("themes") / "inspector.tcss"

    def __init__(self, main: MainScreen, theme: str = "dark", offers_samples: bool = False) -> None:
        super().__init__()
        self.main, self._offers_samples = main, offers_samples
        for palette in palettes().values():
            self.register_theme(palette.theme)
        self.theme = palette_named(theme).theme.name

    def get_default_screen(self) -> Screen[Any]:
        return self.main

    def on_mount(self) -> None:
        if self._offers_samples:
            self.main.action_pick_sample()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for binding in self.main.BINDINGS if screen is self.main else ():
            if isinstance(binding, Binding) and "command_palette" not in binding.action:
                title = binding.tooltip[0].upper() + binding.tooltip[1:]
                yield SystemCommand(title, self.get_key_display(binding), partial(screen.run_action, binding.action))

    async def settle(self) -> None:
        """Waits until the latest options are translated and compiled."""
        while any(not worker.is_finished for worker in self.workers):
            await asyncio.sleep(0.01)
