"""How long work tells its caller of its progress, and how the caller cancels it."""

from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from threading import Lock, Thread
from typing import TYPE_CHECKING, Self, TypeAlias, TypeVar

from translator.checking import check_function, whole_number
from translator.toolchain.compiler import Compilation, Compiled

if TYPE_CHECKING:
    from translator.execute.grid import Limits

Progress: TypeAlias = Callable[[str], object]
_Result = TypeVar("_Result")
#: How soon work that waits for another process learns that it is cancelled.
POLL_SECONDS = 0.05


class Count(str):
    """A sentence of progress that also has its numbers, for a bar. The total may yet grow."""

    done: int
    total: int
    #: The call's result so far, if it has one, for a caller that shows it or cancels.
    found: object

    @classmethod
    def of(cls, done: int, total: int, things: str, found: object = None) -> Self:
        count = cls(f"{done} of {total} {things}")
        count.done, count.total = done, total
        count.found = found
        return count


class Job:
    """The work of one call: how far each of its runs may go, and the function that hears of it and may cancel it."""

    def __init__(self, limit: int | None = None, progress: Progress | None = None) -> None:
        check_function("progress", progress)
        self.limit = None if limit is None else whole_number("limit", limit, least=1)
        self._progress = progress
        #: What each sentence starts with.
        self.stage = ""
        self._telling = Lock()
        self._cancellation: BaseException | None = None

    def tell(self, sentence: str) -> None:
        """Two compiles may be under way, so what cancels one thread is raised in the other too."""
        if self._progress is None:
            return
        with self._telling:
            if self._cancellation:
                raise self._cancellation
            try:
                self._progress(self.stage + sentence if self.stage else sentence)
            except BaseException as cancellation:
                self._cancellation = cancellation
                raise

    def raise_if_cancelled(self) -> None:
        """For work that goes on after errors, since `progress` may have raised one of ours."""
        if self._cancellation:
            raise self._cancellation

    def repeating(self, sentence: str) -> Progress:
        """For a step of the work, which can then be cancelled, while the caller hears only of the whole."""
        return lambda _: self.tell(sentence)

    @property
    def limits(self) -> "Limits":
        from translator.execute.grid import Limits  # It brings NumPy, which a compile need not wait for.

        def tell_of_run(done: int, blocks: int, instructions: int) -> None:
            self.tell(f"running block {done + 1} of {blocks}, {instructions:,} warp instructions so far")

        return Limits(self.limit, tell_of_run)

    def first_done(self, futures: Collection[Future[_Result]], sentence: str) -> set[Future[_Result]]:
        """Waits until some of them are done, and meanwhile repeats the sentence, so that the caller can cancel."""
        while not (done := wait(futures, POLL_SECONDS, FIRST_COMPLETED).done):
            self.tell(sentence)
        return done

    def compile(self, compilation: Compilation) -> Compiled:
        """Cancelling kills LLVM."""
        if self._progress is None:
            return compilation.run()
        outcome = Future[Compiled]()

        def run() -> None:
            try:
                outcome.set_result(compilation.run())
            except BaseException as error:
                outcome.set_exception(error)

        Thread(target=run, daemon=True).start()
        try:
            self.first_done([outcome], "compiling")
        except BaseException:
            compilation.cancel()
            raise
        return outcome.result()
