"""The ways in which PTX fails to become code, or to run."""

from typing import NamedTuple


class Position(NamedTuple):
    """A place in the PTX, counted from 1. An instruction's position is its identity in every stage."""

    line: int
    column: int


class InputError(Exception):
    """The input or the options are wrong, and nothing can be translated."""

    def __init__(self, message: str, position: Position | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.position = position


class UntranslatableError(Exception):
    """One instruction has no translation. It becomes a gap, and the rest of the kernel goes on."""


class LaunchError(InputError):
    """A launch is wrong, or does not fit the kernel. Its position is one in the launch file."""


class RunError(Exception):
    """A run stopped early. `is_ours` if the executor is what fell short, and not the kernel."""

    def __init__(self, message: str, line: int | None, is_ours: bool = False) -> None:
        super().__init__(message)
        self.message, self.line, self.is_ours = message, line, is_ours


class LimitError(RunError):
    """A run reached its limit, which shows nothing about the kernel or its translation."""
