"""The API's calls that run a kernel, made for the screen: off its thread, and with the launch that it has chosen.

They bring NumPy, which would double the time to start, so they are imported on that thread too.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import translator
from inspector.model.background import Task
from inspector.model.built import Built
from inspector.model.verified import Verified
from translator import Kernel
from translator.api.jobs import Progress

if TYPE_CHECKING:
    from translator import Launch, Tuning, Values
    from translator.api.inspecting import BufferValues, Moment


class Calls:
    """For one kernel. It keeps its launch, so that all that it gives belongs together."""

    def __init__(self, kernel: Kernel, named: Path | None, limit: int, verified: Verified | None = None) -> None:
        """The launch is that of `verified`, or the `named` one, or one beside the PTX, or else is made up."""
        self.kernel = kernel
        self.verified = verified
        self.launch = verified.result.launch if verified else None
        self._path = verified.path if verified else None
        self._named = named
        self._limit = limit
        self._task = Task()

    @property
    def progress(self) -> str:
        """Of the latest call."""
        return self._task.progress

    async def verify(self, bisects: bool) -> Verified:
        def call(progress: Progress) -> Verified:
            from translator.api.verifying import bisected

            if self.verified:
                result = self.verified.result
            else:
                result = translator.verify(self.kernel, self._launch(progress), limit=self._limit, progress=progress)
            if bisects and not result.bisection:
                result = bisected(self.kernel, result, limit=self._limit, progress=progress)
            return Verified(result, self._path)

        return await self._new_task().do(call)

    async def profile(self, builds: Sequence[Built]) -> None:
        """Gives each its timing, on the same work."""

        def call(progress: Progress) -> None:
            for built in builds:
                launch = built.launch_like(self._launch(progress))
                built.timing = translator.profile(built.kernel, launch, limit=self._limit, progress=progress)

        await self._new_task().do(call)

    async def tune(self) -> "Tuning":
        def call(progress: Progress) -> "Tuning":
            launch = self._launch(progress)
            return translator.tune(
                self.kernel, launch, workers=None, gives_way=True, limit=self._limit, progress=progress
            )

        return await self._new_task().do(call)

    async def values(self, moment: "Moment") -> "Values":
        def call(progress: Progress) -> "Values":
            return translator.values(
                self.kernel,
                moment.line,
                self._launch(progress),
                block=moment.block,
                warp=moment.warp,
                turn=moment.turn,
                limit=self._limit,
                progress=progress,
            )

        return await self._new_task().do(call)

    async def buffer(self, name: str) -> "BufferValues":
        def call(progress: Progress) -> "BufferValues":
            from translator.api.inspecting import buffer_values

            return buffer_values(self.kernel, name, self._launch(progress), limit=self._limit, progress=progress)

        return await self._new_task().do(call)

    def _new_task(self) -> Task:
        self._task = Task()
        return self._task

    def _launch(self, progress: Progress) -> "Launch":
        from translator.api.launching import find_launch, make_up_launch

        if self.launch is None:
            found, self._path = find_launch(self.kernel, self._named)
            self.launch = found or make_up_launch(self.kernel, self._limit, progress)
        return self.launch
