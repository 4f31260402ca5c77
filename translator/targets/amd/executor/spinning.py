"""Notices a wave that only waits for another.

A wave that comes round a loop with every register as it was will go round until another wave writes to memory. How
often it does so here follows from the executor's time slice, and says nothing of the kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from translator.execute.grid import WarpId
from translator.targets.amd.executor.state import State, Step


@dataclass
class _Registers:
    scalars: tuple[int, ...]
    #: These are slow to copy, so they are kept only once the scalars have stayed the same.
    vectors: bytes | None = None


def noticing_spins(branch: Step, on_spin: Callable[[WarpId], None]) -> Step:
    """After an iteration that has changed nothing, it tells `on_spin` and ends the wave's time slice."""
    last_time = WeakKeyDictionary[State, _Registers]()

    def step(wave: State) -> bool:
        following = wave.pc
        branch(wave)
        if wave.pc >= following:
            last_time.pop(wave, None)
            return False
        now = _Registers((wave.scc, *wave.s))
        before = last_time.get(wave)
        last_time[wave] = now
        if not before or before.scalars != now.scalars:
            return False
        now.vectors = wave.v.tobytes()
        if now != before:
            return False
        on_spin(wave.id)
        return True

    return step
