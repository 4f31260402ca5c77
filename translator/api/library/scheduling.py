"""Reports on many kernels, in this process or on several cores."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import pairwise
from typing import TypeAlias

from translator.api.jobs import Job
from translator.api.library.kernels import KernelReport, report_on
from translator.containers.catalogue import Listed
from translator.errors import InputError
from translator.options import Options
from translator.ptx.module import module_of
from translator.source import Source, blaming
from translator.workers import pool_of

#: So that no core is idle, and a large folder is not all in memory at once.
_QUEUED_FOR_EACH_CORE = 2
#: Copying this much takes about a millisecond.
_TEXT_FOR_EACH_KERNEL = 2**18
_LEAST_BATCHES_FOR_EACH_CORE = 16
Outcome: TypeAlias = KernelReport | InputError


def report_here(kernels: Sequence[Listed], options: Options, job: Job) -> Iterator[tuple[Listed, Outcome]]:
    """The kernels are those of one module."""
    try:
        source = kernels[0].read()
    except InputError as error:
        yield from ((kernel, error) for kernel in kernels)
        return
    for kernel in kernels:
        yield kernel, _attempt(source, kernel.name, options, job)


def report_in_workers(
    modules: Iterable[Sequence[Listed]], options: Options, job: Job, workers: int, gives_way: bool = False
) -> Generator[tuple[Listed, Outcome], None, None]:
    """Takes the kernels a module at a time, and gives each when it is done. Closing it kills the workers."""
    running: dict[Future[list[Outcome]], Sequence[Listed]] = {}

    def leave_running(most: int) -> Iterator[tuple[Listed, Outcome]]:
        while len(running) > most:
            for future in job.first_done(running, "waiting for the workers"):
                yield from zip(running.pop(future), future.result(), strict=True)

    with pool_of(workers, "--kernel or --module takes less at a time", gives_way) as pool:
        for kernels in modules:
            try:
                source = kernels[0].read()
            except InputError as error:
                yield from ((kernel, error) for kernel in kernels)
                continue
            for batch in _batches(source, kernels, workers):
                running[pool.submit(_attempt_each, source, [kernel.name for kernel in batch], options)] = batch
                yield from leave_running(_QUEUED_FOR_EACH_CORE * workers)
        yield from leave_running(0)


def _batches(source: Source, kernels: Sequence[Listed], workers: int) -> Iterator[Sequence[Listed]]:
    """Each batch takes a copy of its module's text to a worker, so a large module's many kernels go several at once."""
    most = len(kernels) // (_LEAST_BATCHES_FOR_EACH_CORE * workers)
    size = 1 + min(len(source.text) // _TEXT_FOR_EACH_KERNEL, most)
    # The first go singly, so that there is soon something to show.
    singles = min(len(kernels), workers)
    starts = [*range(singles), *range(singles, len(kernels), size)]
    return (kernels[start:end] for start, end in pairwise([*starts, len(kernels)]))


def _attempt_each(source: Source, kernels: list[str], options: Options) -> list[Outcome]:
    return [_attempt(source, kernel, options, Job()) for kernel in kernels]


def _attempt(source: Source, kernel: str, options: Options, job: Job) -> Outcome:
    try:
        with blaming(source.name, source):
            return report_on(module_of(source), kernel, options, job)
    except InputError as error:
        return error
