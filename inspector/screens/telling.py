"""What the overview and the workbench have in common: a bottom line, on which they speak to the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from textual.screen import Screen

from inspector.widgets.keys import Hint, KeyBar


class Telling(Screen[None]):
    def __init__(self) -> None:
        super().__init__()
        self.key_bar = KeyBar(self.hints)

    def hints(self) -> Iterable[Hint]:
        return ()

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
