"""The Textual application: it has the overview and the workbench, and goes from one to the other."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from textual import work
from textual.app import SystemCommand
from textual.binding import Binding
from textual.screen import Screen
from textual.worker import WorkerFailed

from inspector.failures import UnfinishedError, describe_failure
from inspector.files import bundled
from inspector.main_screen import PANE_BINDINGS, MainScreen
from inspector.model.background import in_background
from inspector.screens.help import spell_keys
from inspector.screens.telling import Telling
from inspector.screens.workbench import Request
from inspector.status import Status
from inspector.theme import Palette, ThemedApp
from translator import InputError, Module, Options, WorkerError
from translator.api.catalogue import Catalogue
from translator.api.loading import traced_launches

if TYPE_CHECKING:  # They bring multiprocessing, for which one kernel need not wait.
    from inspector.model.library import Library
    from inspector.overview_screen import OverviewScreen
    from translator.api.terms import Listed


class Inspector(ThemedApp):
    """The application, which owns the two screens and the input that they show."""

    TITLE = "ptx-inspect"
    CSS_PATH = bundled("themes") / "inspector.tcss"

    def __init__(self, kernel: tuple[Module, str] | None, options: Options, request: Request, palette: Palette) -> None:
        """With no kernel it opens on the overview of the request's input."""
        super().__init__(palette)
        self._request = request
        self.main = MainScreen(*kernel, options, request) if kernel else None
        self.overview: OverviewScreen | None = None
        self._options = options
        self._library: Library | None = None
        self.offers_samples = False
        #: What to tell the user once there is a screen.
        self.warnings: list[str] = []
        #: The last error that nothing else dealt with.
        self.failure: BaseException | None = None

    def get_default_screen(self) -> Screen[Any]:
        if self.main:
            self.install_screen(self.main, "kernel")
        return self.main or self._overview_for(self._options)

    def on_mount(self) -> None:
        for warning in self.warnings:
            self.front.tell(warning)
        if self.offers_samples:
            self.action_pick_file()

    @property
    def front(self) -> Telling:
        """The screen in view, under any dialog."""
        return next(screen for screen in reversed(self.screen_stack) if isinstance(screen, Telling))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        own = (
            [binding for binding in screen.BINDINGS if isinstance(binding, Binding)]
            if isinstance(screen, Telling)
            else []
        )
        runners = [(binding, screen.run_action) for binding in own]
        if screen is (main := self.main):
            pane = main.focused or main.panes.ptx
            runners += [
                (binding, (main.sites if binding.action == "fold" else pane).run_action) for binding in PANE_BINDINGS
            ]
        for binding, run in runners:
            title = binding.tooltip or binding.description
            yield SystemCommand(title[0].upper() + title[1:], spell_keys(self, binding), partial(run, binding.action))

    # Going between kernels

    def action_overview(self) -> None:
        assert self.main
        self._show(self._overview_for(self.main.general_options, (self.main.session.module.name, self.main.kernel)))

    def action_kernel(self) -> None:
        if self.main:
            self._show(self.main)

    def action_open_chosen(self) -> None:
        if self.overview and (row := self.overview.table.chosen):
            self._open_listed(row.kernel, self.overview.options)

    @work(group="opening", exclusive=True)
    async def action_step(self, direction: int) -> None:
        from inspector.widgets.kernels import row_of_kernel

        main = self.main
        assert main
        await (library := self._current_library()).until_listed()
        rows = library.rows
        here = row_of_kernel(rows, main.session.module.name, main.kernel)
        if 0 <= (there := 0 if here is None else here + direction) < len(rows):
            await self._open(rows[there].kernel, main.general_options)
        else:
            main.tell(f"This is the {'last' if direction > 0 else 'first'} kernel of the overview.")

    def action_pick_file(self) -> None:
        from inspector.screens.file_picker import FilePicker

        def chosen(path: str | None) -> None:
            if path:
                self._open_file(path)

        self.push_screen(FilePicker(), chosen)

    @work(group="opening", exclusive=True)
    async def _open_file(self, path: str) -> None:
        front = self.front
        options = self.main.general_options if front is self.main else self.overview and self.overview.options
        assert options
        front.tell(f"Opening {path}…")
        try:
            input = await in_background(lambda: Catalogue(path))
            module = None if input.has_several else await in_background(lambda: input.first(None))
            kernels = module.select_kernels(None) if module else []
        except InputError as error:
            front.key_bar.forget_messages()
            front.tell(f"{path}{f':{error.position.line}' if error.position else ''}: {error.message}")
            return
        front.key_bar.forget_messages()
        self._request = replace(self._request, input=input, launch=None, blocks={})
        if module and len(kernels) == 1:
            self._show_kernel(module, kernels[0], options)
        else:
            self._show(self._overview_for(options))

    @work(group="opening", exclusive=True)
    async def _open_listed(self, kernel: "Listed", options: Options) -> None:
        await self._open(kernel, options)

    async def _open(self, kernel: "Listed", options: Options) -> None:
        shown = self.main.session.module if self.main else None
        try:
            is_at_hand = shown and shown.name == kernel.module and kernel.name in shown.kernels
            module = shown if shown and is_at_hand else await in_background(kernel.open)
            await in_background(lambda: traced_launches(module, kernel.name))
        except InputError as error:
            self.front.tell(error.message)
        else:
            self._show_kernel(module, kernel.name, options)

    def _show_kernel(self, module: Module, kernel: str, options: Options) -> None:
        if self.main is None:
            self.main = MainScreen(module, kernel, options, replace(self._request, view=None))
            self.install_screen(self.main, "kernel")
        else:
            self.main.request = replace(self.main.request, input=self._request.input)
            self.main.open(module, kernel, options)
        self._show(self.main)

    def _overview_for(self, options: Options, kernel: tuple[str, str] | None = None) -> "OverviewScreen":
        from inspector.overview_screen import OverviewScreen

        library = self._current_library()
        if self.overview is None:
            self.overview = OverviewScreen(library, options, self._request.inherited)
            self.install_screen(self.overview, "overview")
        self.overview.open(library, options, kernel)
        return self.overview

    def _current_library(self) -> "Library":
        """Of the input, or with none of the sample that is open."""
        from inspector.model.library import Library

        library, input = self._library, self._request.input
        if input and library and library.contents.origin is input and library.contents.has_changed_on_disk:
            with suppress(InputError):  # It may be half written, and then what was read of it stays.
                self._request = replace(self._request, input=(input := input.read_again()))
        origin = input or (self.main and self.main.session.module)
        assert origin
        if library is None or library.contents.origin is not origin:
            self.workers.cancel_group(self, "overview")
            library = self._library = Library(origin)
            self._list(library)
        return library

    @work(group="listing", exclusive=True)
    async def _list(self, library: "Library") -> None:
        await library.list_all()

    def _show(self, screen: Telling) -> None:
        """The one that the app started with is at the bottom of the stack, and stays there."""
        while self.screen is not screen and len(self.screen_stack) > 1:
            self.pop_screen()
        if self.screen is not screen:
            self.push_screen(screen)

    # Failing

    async def settle(self) -> None:
        """Waits until the latest options are translated, compiled and compared."""
        while any(not worker.is_finished for worker in self.workers):
            await asyncio.sleep(0.01)
        if self.overview:
            self.overview.update()
        if self.failure:
            raise self.failure

    def _handle_exception(self, error: Exception) -> None:
        """Textual has no public hook for this, and would end the app with a traceback."""
        self.failure = cause = error.error if isinstance(error, WorkerFailed) else error
        if isinstance(cause, WorkerError):
            self.failure = cause = UnfinishedError(str(cause))
        if isinstance(error, WorkerFailed) and isinstance(cause, MemoryError | OSError | UnfinishedError):
            self.front.show_failure(describe_failure(cause))  # a smaller kernel, or a second try, may well work
        else:
            super()._handle_exception(cause if isinstance(cause, Exception) else error)

    def _fatal_error(self) -> None:
        self.panic()

    def panic(self, *_tracebacks: object) -> None:
        """The command line puts `failure` in words, once the terminal is given back."""
        if not self.return_code:  # only the thread that reads the keys comes straight here
            self.failure = UnfinishedError("cannot read the keyboard; the terminal must send UTF-8")
            self.exit(return_code=Status.FAILED)
        super().panic()
