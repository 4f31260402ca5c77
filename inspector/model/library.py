"""The kernels of an input as the overview shows them: more of them, and more of each, as the work goes on."""

import asyncio
from functools import partial

from inspector.model.background import Task
from translator import InputError, Module, Options
from translator.api.catalogue import Catalogue
from translator.api.library.contents import Contents
from translator.api.library.scheduling import Outcome
from translator.api.library.table import WORST_FIRST, Row, arranged
from translator.api.terms import Listed


class Library:
    """What is known of an input's `contents` under the latest options, and how the user has arranged that."""

    def __init__(self, origin: Catalogue | Module) -> None:
        self.contents = Contents(origin)
        #: Those that the outcomes are for.
        self.options: Options | None = None
        self.outcomes: dict[Listed, Outcome] = {}
        self.order = WORST_FIRST
        self.is_reversed = False
        self.filter = ""
        self._is_listed = asyncio.Event()

    @property
    def rows(self) -> list[Row]:
        return arranged(self.contents.rows(self.outcomes), self.order, self.is_reversed, self.filter)

    async def list_all(self) -> None:
        try:
            await Task().do(lambda progress: self.contents.list_all(progress, names_as_it_goes=True))
        except InputError as error:
            self.contents.errors.append(error)
        self._is_listed.set()

    async def until_listed(self) -> None:
        await self._is_listed.wait()

    async def report(self, options: Options) -> None:
        self.options, self.outcomes = options, {}
        report = partial(self.contents.report_into, self.outcomes, options, workers=None, gives_way=True)
        await Task().do(lambda progress: report(progress=progress))
