"""Keeps the pane of values with the cursor."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.text import Text
from textual import work

from inspector.model.calls import Calls
from inspector.model.planned import Planned
from inspector.pictures import can_be_drawn
from inspector.text import printable
from inspector.value_tables import describe_shared, describe_values
from inspector.widgets.rows import Page
from inspector.widgets.values import draw_buffer, draw_lines
from translator import Error, Values, Verification
from translator.api.inspecting import Moment, WarpId
from translator.api.targets import gpu_of

#: A cursor that only passes over a line starts no compile.
_PAUSE_SECONDS = 0.15
_REMEMBERED = 32
REGISTERS = "registers", ""


@work(group="values", exclusive=True)
async def _exclusively(page: Page, show: Callable[[], Awaitable[None]]) -> None:
    await show()


def _blamed_warp(result: Verification) -> WarpId | None:
    ends = [end for bug in result.bugs[:1] for end in bug.accesses if end.line == bug.line]
    return next((clue.warp for clue in (*ends, result.difference, result.non_finite) if clue and clue.warp), None)


class Debugger:
    """What the pane of values is to show: of which warp and iteration, as which type, and what is known so far."""

    def __init__(self, page: Page) -> None:
        self._page, self.moment = page, Moment(0)
        self._calls: Calls | None = None
        #: A kind and a name: the registers, a variable in shared memory, or a buffer.
        self.subject = REGISTERS
        #: What plain bits are taken for.
        self.type: str | None = None
        #: Those of `moment`, once they are known.
        self.found: Values | None = None
        self._known: dict[Moment, Values] = {}
        self._shown: object = None

    def follow(self, planned: Planned, launch: Path | None, limit: int, line: int) -> None:
        self.moment, calls = self.moment._replace(line=line), self._calls
        if not (calls and calls.kernel is planned.kernel and calls.verified is planned.verified):
            if calls and (calls.kernel.module.name, calls.kernel.name) != (planned.module.name, planned.kernel.name):
                self.moment, self.subject = Moment(line), REGISTERS
            if planned.verified and (warp := _blamed_warp(planned.verified.result)):
                self.moment = Moment(line, *warp)
            self._calls, self._known = Calls(planned.kernel, launch, limit, planned.verified), {}
        wanted = self._calls, self.subject, self.subject[0] == "buffer" or (self.moment, self.type)
        if wanted != self._shown:
            self._shown, self.found = wanted, None
            _exclusively(self._page, self._show)

    @property
    def buffers(self) -> list[str]:
        """Those that can be drawn, once there is a launch."""
        launch = self._calls.launch if self._calls else None
        return [name for name in launch.buffers if can_be_drawn(launch.arrays[name])] if launch else []

    async def _show(self) -> None:
        calls = self._calls
        assert calls
        kind, name = self.subject
        gpu = gpu_of(calls.kernel.options).family
        try:
            if kind == "buffer":
                self._say("Running…")
                self._page.show(partial(draw_buffer, name, *await calls.buffer(name), gpu))
                return
            found = self.found = await self._values(calls, self.moment)
        except Error as error:
            self._say(printable(f"No values: {error}"))
            return
        is_shared = kind == "shared" and name in found.shared
        lines = describe_shared(found, name, self.type or "b32") if is_shared else describe_values(found, gpu)
        self._page.show(partial(draw_lines, list(lines)), from_top=False)

    async def _values(self, calls: Calls, moment: Moment) -> Values:
        key = moment._replace(lane=0)
        if key not in self._known:
            self._say("Running…")
            await asyncio.sleep(_PAUSE_SECONDS)
            self._known = dict(list(self._known.items())[-_REMEMBERED:]) | {key: await calls.values(key)}
        found = replace(self._known[key], moment=moment)
        return found.read_as(self.type) if self.type else found

    def _say(self, message: str) -> None:
        self._page.show(lambda palette, width: [Text(message, palette["faint"])])
