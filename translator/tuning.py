"""Searches the options and vetoes that keep a kernel's results, for those that make it fastest on the model.

Each round tries every change that is left on top of the best so far, and takes the one that gains most.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

from translator.api.profiling import profile
from translator.api.translating import Kernel
from translator.errors import Error
from translator.execute.launch import Launch
from translator.kinds import KINDS
from translator.mma.plan import Site
from translator.options import DESCRIPTIONS, SCHEDULERS, Options, Veto
from translator.ptx.module import Module
from translator.source import Source

#: A smaller gain is within the model's error.
_LEAST_GAIN = 0.01
_SWITCHES = [name for name, kind in KINDS.items() if kind.is_tuned]
#: Like `map`, and perhaps on several cores.
Map: TypeAlias = Callable[[Callable[[Options], int | None], list[Options]], Iterable[int | None]]


class Trial(NamedTuple):
    options: Options
    #: None if it does not compile, or cannot take the launch.
    cycles: int | None


class Tuning(NamedTuple):
    start: Options
    start_cycles: int
    best: Options
    best_cycles: int
    trials: list[Trial]

    @property
    def gain(self) -> float:
        return 1 - self.best_cycles / self.start_cycles


def tune(kernel: Kernel, launch: Launch, limit: int, each: Map, progress: Callable[[int, int], object]) -> Tuning:
    """`progress` is told how many trials of how many are done. More may follow."""
    best = kernel.options
    start_cycles = best_cycles = profile(kernel, launch, limit=limit).cycles
    in_memory = Launch(launch.description | {"expect": {}}, launch.arrays_in_use())
    estimate = partial(_cycles, kernel.module.source, kernel.name, in_memory, limit)
    changes, trials = list(_changes(kernel, launch)), list[Trial]()
    while changes:
        tried, gains = [_changed(best, change) for change in changes], {}
        total = len(trials) + len(tried)
        for index, cycles in enumerate(each(estimate, tried)):
            trials.append(Trial(tried[index], cycles))
            progress(len(trials), total)
            if cycles is not None and cycles < best_cycles * (1 - _LEAST_GAIN):
                gains[index] = cycles
        if not gains:
            break
        chosen = min(gains, key=gains.__getitem__)
        best, best_cycles = tried[chosen], gains.pop(chosen)
        changes = [changes[index] for index in gains if _changed(best, changes[index]) != best]
    return Tuning(kernel.options, start_cycles, best, best_cycles, trials)


def _changes(kernel: Kernel, launch: Launch) -> Iterator[dict[str, Any]]:
    options, taken = kernel.options, [decision for decision in kernel.decisions if decision.taken]
    kinds: set[str] = {decision.kind for decision in taken}
    yield from ({name: False} for name in _SWITCHES if name in kinds)
    yield from ({name: True} for name in KINDS if not getattr(options, name))
    # Sites that were decided alike gain or lose alike, so they are vetoed together.
    alike = defaultdict[tuple[str, str], set[Veto]](set)
    for decision in (x for x in taken if x.sites and x.kind in _SWITCHES):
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


_module_of = lru_cache(maxsize=1)(Module)


def _cycles(source: Source, name: str, launch: Launch, limit: int, options: Options) -> int | None:
    try:
        return profile(Kernel(_module_of(source), name, options), launch, limit=limit).cycles
    except Error:
        return None
