"""Profiles and tunes for the UI, on a thread of its own, which stops when it is no longer awaited."""

from collections.abc import Sequence
from pathlib import Path

from inspector.model.built import Built
from inspector.model.cancelling import Cancellable
from inspector.model.launches import choose_launch
from inspector.model.planned import Planned
from inspector.progress import bar
from inspector.workers import workers
from translator import Kernel
from translator.tuning import Tuning, tune


class Profiler(Cancellable):
    def __init__(self, planned: Planned, launch: Path | None, limit: int) -> None:
        super().__init__(limit)
        self._planned, self._path = planned, launch

    async def profile(self, builds: Sequence[Built]) -> None:
        """Gives each its timing, on the same work."""

        def profile_all() -> None:
            launch, _ = choose_launch(self._planned, self._path, self.limits)
            for built in builds:
                own_launch = built.target.launch_beside(built.source, launch)
                built.keep_timing(built.target.profile(built.source, own_launch, self.limits))

        await self.do(profile_all)

    async def tune(self) -> Tuning:
        def search() -> Tuning:
            planned, (launch, _) = self._planned, choose_launch(self._planned, self._path, self.limits)
            kernel = Kernel(planned.module, planned.kernel, planned.options)
            with workers("a smaller launch takes less", gives_way=True) as pool:
                return tune(kernel, launch, self.limits.instructions, pool.map, lambda *counts: self.note(bar(*counts)))

        return await self.do(search)
