"""Compiles and profiles one kernel under other options, on one launch."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from translator.api.jobs import Count, Job, Progress
from translator.api.profiling import profile
from translator.api.translating import Kernel
from translator.checking import count_workers
from translator.errors import Error
from translator.execute.launch import Launch
from translator.options import Options
from translator.ptx.module import module_of
from translator.source import Source
from translator.workers import pool_of


class Trial(NamedTuple):
    options: Options
    #: None if it does not compile, or cannot take the launch.
    cycles: int | None

    def as_json(self) -> dict[str, Any]:
        return {"flags": self.options.as_words(), "cycles": self.cycles}


class Trials:
    """All that have been `done`, and the means to do more."""

    def __init__(self, kernel: Kernel, launch: Launch, job: Job, pool: Executor | None) -> None:
        in_memory = Launch(launch.description | {"expect": {}}, launch.arrays_in_use())
        self._estimate = partial(_estimate, kernel.module.source, kernel.name, in_memory, job.limit)
        self._job, self._pool = job, pool
        self.done: list[Trial] = []

    def try_each(self, candidates: Sequence[Options], result_so_far: Callable[[], object]) -> list[Trial]:
        before = len(self.done)
        futures = [self._pool.submit(self._estimate, None, options) for options in candidates] if self._pool else []
        for index, options in enumerate(candidates):
            count = Count.of(len(self.done), before + len(candidates), "trials", result_so_far())
            self._job.tell(count)
            if futures:
                self._job.first_done([futures[index]], count)
                cycles = futures[index].result()
            else:
                cycles = self._estimate(self._job.repeating(count), options)
            self._job.raise_if_cancelled()
            self.done.append(Trial(options, cycles))
        return self.done[before:]


@contextmanager
def trials_of(kernel: Kernel, launch: Launch, job: Job, workers: int | None, gives_way: bool) -> Iterator[Trials]:
    count = count_workers(workers)
    with nullcontext() if workers == 1 else pool_of(count, "a smaller launch takes less", gives_way) as pool:
        yield Trials(kernel, launch, job, pool)


def _estimate(
    source: Source, name: str, launch: Launch, limit: int | None, progress: Progress | None, options: Options
) -> int | None:
    try:
        return profile(Kernel(module_of(source), name, options), launch, limit=limit, progress=progress).cycles
    except Error:
        return None
