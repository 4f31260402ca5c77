"""Reads the file again when it changes on disk."""

from dataclasses import replace

from textual import work

from inspector.model.background import in_background
from inspector.model.session import Session
from inspector.screens.workbench import Workbench
from translator import InputError
from translator.api.loading import load_again


class Reloader:
    """It polls, which works for every editor's way of saving and on every file system."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._session: Session | None = None
        self._stamp: tuple[int, ...] | None = None

    def poll(self) -> None:
        bench = self._bench
        source = bench.session.module.source
        if bench.session is not self._session:
            self._session, self._stamp = bench.session, source.stamp
        if source.stamp and (stamp := source.stamp_on_disk()) != self._stamp:
            self._stamp = stamp
            _reload(bench)


@work(group="reload", exclusive=True)
async def _reload(bench: Workbench) -> None:
    """A file that cannot be translated, perhaps since it is half written, leaves the screen as it is."""
    old, kernel = bench.session.module, bench.kernel
    try:
        if edited := await in_background(lambda: load_again(old, kernel)):
            module, successor = edited
            session, same_sites = Session(module), module.count_mmas(successor) == old.count_mmas(kernel)
            await session.plan(successor, bench.options if same_sites else replace(bench.options, site_off=()))
            if (bench.session.module, bench.kernel) == (old, kernel):
                _switch(bench, session, successor, same_sites)
    except InputError as error:
        where = f"line {error.position.line}: " if error.position else ""
        bench.heading.set_status("reload", f"not reloaded: {where}{error.message}", "problem")
    else:
        bench.heading.set_status("reload", "")


def _switch(bench: Workbench, session: Session, kernel: str, same_sites: bool) -> None:
    lifts_vetoes = bool(bench.options.site_off) and not same_sites
    bench.reload(session, kernel, replace(bench.options, site_off=()) if lifts_vetoes else bench.options)
    bench.tell("Reloaded. The sites have changed, so the vetoes are lifted." if lifts_vetoes else "Reloaded.")
