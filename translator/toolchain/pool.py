"""The processes that run worker.py. Starting one takes many times as long as a small compile, so they are kept."""

import atexit
import os
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from translator.processes import Child

#: After this much work a worker ends, and so gives back its memory. By then its start has cost little in proportion.
WORKING_SECONDS = 3.0
_MAX_MESSAGE = 4000


class Worker:
    """One such process, which answers a line with a line."""

    def __init__(self, script: Path) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  (`close` closes it)
        self._start_of_errors, self.seconds = 0, 0.0
        self.process = Child([sys.executable, "-P", script], stderr=self._errors)

    def ask(self, request: bytes) -> bytes | None:
        """None if the worker has ended instead of replying."""
        assert self.process.stdin and self.process.stdout
        self._start_of_errors, start = os.fstat(self._errors.fileno()).st_size, time.monotonic()
        with suppress(BrokenPipeError):
            self.process.stdin.write(request)
            self.process.stdin.flush()
        reply = self.process.stdout.readline()
        self.seconds += time.monotonic() - start
        if reply.endswith(b"\n"):
            return reply
        self.process.wait()
        return None

    def last_words(self) -> str:
        self._errors.seek(self._start_of_errors)
        return self._errors.read(_MAX_MESSAGE).decode(errors="replace").strip()

    def close(self) -> None:
        with self._errors, self.process:
            self.process.kill()


_lock = threading.Lock()
# By our process, since a fork must not share them, and by their setup, since LLVM's options cannot be unset.
_idle = defaultdict[tuple[int, Path, Hashable], list[Worker]](list)


@contextmanager
def borrowed(script: Path, setup: Hashable, may_keep: bool = True) -> Iterator[Worker]:
    """A worker that is idle, or else a new one. It is kept only if nothing was raised."""
    with _lock:
        idle = _idle[os.getpid(), script, setup]
        while idle and idle[-1].process.poll() is not None:
            idle.pop().close()
        worker = idle.pop() if idle else Worker(script)
    is_kept = False
    try:
        yield worker
        is_kept = may_keep and worker.seconds < WORKING_SECONDS
    finally:
        if is_kept:
            with _lock:
                idle.append(worker)
        else:
            worker.close()


@atexit.register
def dismiss_idle() -> None:
    with _lock:
        for (owner, *_), idle in _idle.items():
            while idle and owner == os.getpid():
                idle.pop().close()
