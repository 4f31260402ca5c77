"""Searches the options and vetoes that keep a kernel's results, for those that make it fastest on the model.

Each round tries every change that is left on top of the best so far, and takes the one that gains most.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from translator.api.documents import SCHEMA
from translator.api.jobs import Count, Job, Progress
from translator.api.launching import LaunchOrPath, launch_for
from translator.api.profiling import profile
from translator.api.translating import Kernel, check_kernel
from translator.checking import check_switch, count_workers
from translator.errors import Error
from translator.execute.launch import Launch
from translator.kinds import KINDS
from translator.mma.plan import Site
from translator.options import DEFAULT_LIMIT, DESCRIPTIONS, SCHEDULERS, Options, Veto
from translator.ptx.module import module_of
from translator.source import Source
from translator.workers import pool_of

#: A smaller gain is within the model's error.
_LEAST_GAIN = 0.01
_SWITCHES = [name for name, kind in KINDS.items() if kind.is_tuned]


class Trial(NamedTuple):
    options: Options
    #: None if it does not compile, or cannot take the launch.
    cycles: int | None


@dataclass(frozen=True, eq=False)
class Tuning:
    """What a search has found. `start` has the kernel's own options, and so has `best` if nothing is faster."""

    kernel: str
    launch: Launch
    start: Options
    start_cycles: int
    best: Options
    best_cycles: int
    trials: tuple[Trial, ...]

    @property
    def gain(self) -> float:
        return 1 - self.best_cycles / self.start_cycles

    def as_json(self) -> dict[str, Any]:
        """What `tune --json` prints."""
        return {
            "schema": SCHEMA,
            "kernel": self.kernel,
            "cycles": self.start_cycles,
            "best": {"flags": self.best.as_words(), "options": self.best.as_json(), "cycles": self.best_cycles},
            "gain": round(self.gain, 4),
            "trials": [{"flags": trial.options.as_words(), "cycles": trial.cycles} for trial in self.trials],
        }


def tune(
    kernel: Kernel,
    launch: LaunchOrPath | None = None,
    *,
    workers: int | None = 1,
    gives_way: bool = False,
    limit: int = DEFAULT_LIMIT,
    progress: Progress | None = None,
) -> Tuning:
    """Finds the options under which `profile` gives the fewest cycles. With no launch it makes one up.

    With several `workers`, or None for all cores, the trials run in processes, at a low priority if it `gives_way`.
    """
    check_kernel(kernel)
    check_switch("gives_way", gives_way)
    job, count = Job(limit, progress), count_workers(workers)
    chosen = launch_for(kernel, launch, job)
    best = kernel.options
    start_cycles = best_cycles = profile(kernel, chosen, limit=limit, progress=progress).cycles
    in_memory = Launch(chosen.description | {"expect": {}}, chosen.arrays_in_use())
    estimate = partial(_estimate, kernel.module.source, kernel.name, in_memory, job.limit)
    changes = list(_changes(kernel, chosen))
    trials: list[Trial] = []
    with nullcontext() if workers == 1 else pool_of(count, "a smaller launch takes less", gives_way) as pool:
        while changes:
            candidates = [_changed(best, change) for change in changes]
            latest = list(_try_each(candidates, estimate, pool, job, done_before=len(trials)))
            trials += latest
            enough = best_cycles * (1 - _LEAST_GAIN)
            faster = {
                index: cycles for index, (_, cycles) in enumerate(latest) if cycles is not None and cycles < enough
            }
            if not faster:
                break
            fastest = min(faster, key=faster.__getitem__)
            best, best_cycles = candidates[fastest], faster.pop(fastest)
            changes = [changes[index] for index in faster if _changed(best, changes[index]) != best]
    return Tuning(kernel.name, chosen, kernel.options, start_cycles, best, best_cycles, tuple(trials))


def _try_each(
    candidates: list[Options],
    estimate: Callable[[Options], int | None],
    pool: Executor | None,
    job: Job,
    done_before: int,
) -> Iterator[Trial]:
    futures = [pool.submit(estimate, options) for options in candidates] if pool else []
    for index, options in enumerate(candidates):
        job.tell(count := Count.of(done_before + index, done_before + len(candidates), "trials"))
        if futures:
            job.first_done([futures[index]], count)
        yield Trial(options, futures[index].result() if futures else estimate(options))


def _changes(kernel: Kernel, launch: Launch) -> Iterator[dict[str, Any]]:
    options = kernel.options
    taken = [decision for decision in kernel.decisions if decision.taken]
    kinds = {decision.kind for decision in taken}
    yield from ({name: False} for name in _SWITCHES if name in kinds)
    yield from ({name: True} for name in KINDS if not getattr(options, name))
    # Sites that were decided alike gain or lose alike, so they are vetoed together.
    alike = defaultdict[tuple[str, str], set[Veto]](set)
    for decision in taken:
        if decision.sites and decision.kind in _SWITCHES:
            alike[decision.kind, decision.reason].add(Veto(decision.sites[0], decision.kind))
    for (kind, _), vetoes in alike.items():
        if sum(other == kind for other, _ in alike) > 1:
            yield {"site_off": tuple(vetoes)}
    if expanded := [Veto(site.index, "wmma") for site in kernel.plan.sites if _may_be_faster_emulated(site)]:
        yield {"wmma": False} if len(expanded) == len(kernel.plan.sites) else {"site_off": tuple(expanded)}
    yield from map(dict, {decision.explanation.forced_by for decision in kernel.decisions} - {()})
    yield from ({"sched": name} for name in SCHEDULERS if name != options.sched)
    yield from ({"opt_level": level} for level in DESCRIPTIONS["opt_level"].choices[1:] if level != options.opt_level)
    yield {"cu_mode": not options.cu_mode}
    if options.max_block != launch.threads:
        yield {"max_block": launch.threads}


def _may_be_faster_emulated(site: Site) -> bool:
    """A WMMA takes bits and sparse rows only at several times their size. Integers come out the same without it."""
    a, d = site.form.a, site.form.d
    return site.lowering != "emulated" and d.type.is_integer and (a.is_sparse or a.type.bits == 1)


def _changed(options: Options, change: dict[str, Any]) -> Options:
    changed = replace(options, **change)
    return replace(changed, site_off=(*options.site_off, *change.get("site_off", ())))


def _estimate(source: Source, name: str, launch: Launch, limit: int, options: Options) -> int | None:
    try:
        return profile(Kernel(module_of(source), name, options), launch, limit=limit).cycles
    except Error:
        return None
