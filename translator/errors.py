"""The two ways in which PTX fails to become code: it is wrong, or it is beyond us."""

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
