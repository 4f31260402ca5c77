"""The scratch memory that HIP gives a kernel, and what a launch would need."""

from collections.abc import Callable

from translator.errors import RunError
from translator.execute.grid import WarpId
from translator.execute.launch import MAX_STACK
from translator.execute.memory import Private
from translator.execute.observer import Access, AssemblyInstruction, Observer
from translator.targets.amd.executor.loader import Assembly

_ALIGNMENT = 16


def scratch_bytes(assembly: Assembly, stack: int) -> int:
    """For each lane. `stack` is `hipLimitStackSize`, which counts only if LLVM cannot bound the stack."""
    fixed = assembly.settings["private_segment_fixed_size"]
    return max(fixed, stack) if assembly.settings["uses_dynamic_stack"] else fixed


class _Gauge(Observer[AssemblyInstruction]):
    """How far into scratch memory any lane has reached."""

    def __init__(self) -> None:
        self.depth = 0

    def accessed(self, warp: WarpId, instruction: AssemblyInstruction, access: Access) -> None:
        if isinstance(access.region, Private):
            self.depth = max(self.depth, int(access.offsets.max()) + access.size)


def overflow_behind(
    error: RunError, given: int, run: Callable[[int, Observer[AssemblyInstruction]], object]
) -> RunError | None:
    """If `error` came from the `given` bytes being too few, a better one. `run` runs again with more, and watched."""
    gauge, fault = _Gauge(), None
    try:
        run(MAX_STACK, gauge)
    except RunError as again:
        fault = again
    if fault and gauge.depth <= given:
        return None
    needed = gauge.depth + -gauge.depth % _ALIGNMENT
    overflow = f"the stack overflows the {given} bytes that HIP gives each thread"
    if fault:
        return RunError(f"{overflow}, and with {MAX_STACK} the run stops too: {fault.message}", fault.line)
    remedy = f'Set hipLimitStackSize to at least that, and give the launch "stack": {needed}'
    return RunError(f"{overflow}, and this launch needs {needed}. {remedy}", error.line)
