"""Processes on several cores, since the front end and the executors are Python."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr

from translator.errors import WorkerError

_MOST_WORKERS_ON_WINDOWS = 61
_NICENESS = 10


@contextmanager
def pool_of(count: int, advice: str, gives_way: bool = False) -> Iterator[ProcessPoolExecutor]:
    """`advice` says how to do with less memory. Work that `gives_way` lets a screen have the cores first."""
    context = multiprocessing.get_context("spawn")
    if sys.platform == "win32":
        count = min(count, _MOST_WORKERS_ON_WINDOWS)
    # The pool gives standard error's descriptor to a helper, and Textual's stand-in for the stream has none.
    with redirect_stderr(sys.__stderr__), _quiet_tracker():
        pool = ProcessPoolExecutor(count, context, _start_worker, (gc.get_threshold(), gives_way))
    try:
        yield pool
    except BaseException as error:
        # Before Python 3.14 nothing public kills a pool's own processes, and the caller may have others.
        for worker in list(pool._processes.values()):
            worker.kill()
        if isinstance(error, BrokenExecutor):
            raise WorkerError(f"a worker process was killed, perhaps for want of memory; {advice}") from None
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _quiet_tracker() -> Iterator[None]:
    """Python's helper takes these options. If we are killed it frees the pool's semaphores, and need not say so."""
    sys.warnoptions.append("ignore:resource_tracker")
    try:
        yield
    finally:
        sys.warnoptions.pop()


def _start_worker(thresholds: tuple[int, ...], gives_way: bool) -> None:
    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    gc.set_threshold(*thresholds)
    if gives_way and sys.platform != "win32":
        os.nice(_NICENESS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
