"""Says on standard error how far a long command has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from time import monotonic
from typing import TYPE_CHECKING, TypeVar, cast

from inspector.text import printable
from translator.api.jobs import Count, Progress

if TYPE_CHECKING:
    from rich.status import Status

# A short run shows nothing, and a log gets few lines.
_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 1, 10
_BAR_CELLS = 20
_Result = TypeVar("_Result")


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    on_terminal = sys.stderr.isatty()
    due = monotonic() + (_QUIET_SECONDS if on_terminal else _SECONDS_BETWEEN_LINES)

    @cache
    def spinner() -> "Status":
        from rich.console import Console  # A short run need not wait for it to load.

        return stack.enter_context(Console(stderr=True).status(""))

    def show(text: str) -> None:
        nonlocal due
        if monotonic() < due:
            return
        text = with_bar(text)
        if on_terminal:
            from rich.text import Text

            spinner().update(Text(printable(text)))
        else:
            print(printable(text), file=sys.stderr)
            due = monotonic() + _SECONDS_BETWEEN_LINES

    with ExitStack() as stack:
        yield show


def until_interrupted(work: Callable[[Progress], _Result], show: Progress) -> tuple[_Result, bool]:
    """The work's result, and whether Ctrl+C cut it short, so that this is only what it had found by then."""
    found: list[object] = []

    def keep(sentence: str) -> None:
        if isinstance(sentence, Count) and sentence.found is not None:
            found[:] = [sentence.found]
        show(sentence)

    try:
        return work(keep), False
    except KeyboardInterrupt:
        if not found:
            raise
        print("ptx-inspect: interrupted; this is what it had found", file=sys.stderr)
        return cast("_Result", found[0]), True


def with_bar(sentence: str) -> str:
    """Only one that counts something gets a bar."""
    return f"{bar(sentence.done, sentence.total)} {sentence}" if isinstance(sentence, Count) else sentence


def bar(done: int, total: int) -> str:
    filled = _BAR_CELLS * done // max(1, total)
    return f"[{'#' * filled}{'-' * (_BAR_CELLS - filled)}]"
