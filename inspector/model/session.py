"""Translates and compiles for the UI, off its thread, and remembers what it has made."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from threading import Lock

from inspector.model.background import Task, in_background
from inspector.model.built import Built
from inspector.model.planned import Planned
from translator import CompileError, Module, Options

#: Seconds that LLVM may take before a quick compile starts beside it.
PATIENCE = 1.5
# About 250 MB. What falls out of memory is still in the cache on disk.
_REMEMBERED_LINES = 500_000


class Session:
    """One module, and its kernels under the options that have been tried of late."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._remembered: OrderedDict[tuple[str, Options], Planned] = OrderedDict()
        self._front_end = Lock()

    async def plan(self, kernel: str, options: Options) -> Planned:
        key = kernel, options
        if key not in self._remembered:
            self._remembered[key] = await in_background(lambda: Planned(self.module, kernel, options), self._front_end)
        self._remembered.move_to_end(key)
        while len(self._remembered) > 2 and sum(map(_lines_in, self._remembered.values())) > _REMEMBERED_LINES:
            self._remembered.popitem(last=False)
        return self._remembered[key]

    async def build(self, planned: Planned, show_quick: Callable[[Built], None]) -> None:
        """Gives `planned` its `built` or its `failure`. Cancelling this kills LLVM."""

        async def meanwhile() -> None:
            await asyncio.sleep(PATIENCE)
            with suppress(CompileError):  # the full compile will have its own say
                show_quick(await _build(planned, quick=True))

        if not planned.built:
            planned.failure = None  # LLVM may have been killed, and do better this time
            stopgap = asyncio.create_task(meanwhile())
            try:
                planned.built = await _build(planned, quick=False)
            except CompileError as error:
                planned.failure = error
            finally:
                stopgap.cancel()

    def forget_runs(self) -> None:
        """What was found by running a kernel holds for one launch."""
        for planned in self._remembered.values():
            planned.verified = planned.why_unverified = None
            if planned.built:
                planned.built.forget_runs()


async def _build(planned: Planned, quick: bool) -> Built:
    return await Task().do(lambda progress: Built(planned.kernel, quick, progress))


def _lines_in(planned: Planned) -> int:
    built = planned.built
    return len(planned.ir.lines) + (len(built.assembly.lines) + len(built.optimised_ir.lines) if built else 0)
