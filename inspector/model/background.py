"""Work off the UI's thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from threading import Thread
from typing import TypeVar

from translator.api.jobs import Progress

Result = TypeVar("Result")


async def in_background(work: Callable[[], Result], turn: AbstractContextManager[object] | None = None) -> Result:
    """Work that is cancelled while it waits for its `turn` is never started.

    Not `asyncio.to_thread`: quitting would wait for that thread, and a huge kernel keeps it busy for a long time.
    """
    future: Future[Result] = Future()

    def run() -> None:
        with turn or nullcontext():
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


class _AbandonedError(Exception):
    pass


class Task:
    """A call of the API on a thread of its own, which is cancelled once it is no longer awaited."""

    def __init__(self) -> None:
        #: The last that it has said of its progress.
        self.progress = ""
        self._is_abandoned = False

    async def do(self, call: Callable[[Progress], Result]) -> Result:
        """`call` is given the function that it is to pass as `progress`."""
        try:
            return await in_background(lambda: call(self._note))
        finally:
            self._is_abandoned = True

    def _note(self, sentence: str) -> None:
        if self._is_abandoned:
            raise _AbandonedError
        self.progress = sentence
