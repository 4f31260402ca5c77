"""The ways in which PTX fails to become code, or to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_MOST_LISTED = 5


class Position(NamedTuple):
    """A place in a text, counted from 1."""

    line: int
    column: int


class Error(Exception):
    """The base of all that `translator` raises to its callers."""


class InputError(Error):
    """The input or the options are wrong, and nothing can be translated."""

    def __init__(self, message: str, position: Position | None = None, notes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.position = position
        self.notes = notes
        #: The file or module at fault, and the text of the line, once `source.blaming` has said.
        self.file: str | None = None
        self.quoted: str | None = None


class NoPtxError(InputError):
    """A file is sound, and of no use to us."""


class UntranslatableError(Exception):
    """One instruction has no translation. It becomes a gap, and the rest of the kernel goes on."""


@dataclass(frozen=True)
class Gap:
    """Something in the PTX that has no translation. The code around it can be read, but must not be run."""

    line: int
    opcode: str
    message: str


class GapError(Error):
    """Code was asked for that gaps would make wrong."""

    def __init__(self, message: str, gaps: Sequence[Gap] = ()) -> None:
        super().__init__(message)
        self.gaps = gaps


class LaunchError(InputError):
    """A launch is wrong, or does not fit the kernel. Its position is one in the launch file."""


class RunError(Error):
    """A run stopped early. `is_ours` if the executor is what fell short, and not the kernel."""

    def __init__(self, message: str, line: int | None = None, is_ours: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.line = line
        self.is_ours = is_ours
        #: What the kernel had printed by then.
        self.printed = ""


class LimitError(RunError):
    """A run reached its limit, which shows nothing about the kernel or its translation."""


class CompileError(Error):
    """LLVM refused the module, crashed on it, or was stopped."""


@dataclass(frozen=True)
class MissingWait:
    """An instruction that a GPU may run before an earlier one has done what it counts on."""

    #: In the assembly.
    line: int
    instruction: str
    message: str
    ptx_line: int | None

    def __str__(self) -> str:
        origin = f", from line {self.ptx_line} of the PTX" if self.ptx_line else ""
        return f"line {self.line} of the assembly{origin}: {self.instruction}: {self.message}"


class MissingWaitError(CompileError):
    """LLVM has made code that lacks a wait, and so may go wrong on a GPU."""

    def __init__(self, missing_waits: Sequence[MissingWait]) -> None:
        super().__init__(missing_waits)
        self.missing_waits = missing_waits

    def __str__(self) -> str:
        refusal = "the code lacks a wait, and may go wrong on a GPU. That is our fault or LLVM's; please report it"
        return "\n  ".join([refusal, *map(str, self.missing_waits[:_MOST_LISTED])])


class WorkerError(Error):
    """A worker process was killed from outside, which shows nothing about the input."""


class EarlyReadError(RunError):
    """The reference has stopped at a read of what an asynchronous instruction has yet to write."""

    def __init__(self, message: str, line: int | None = None, writer: int = 0) -> None:
        super().__init__(message, line)
        #: The line of that instruction.
        self.writer = writer
