"""Reads the file again when it changes on disk."""

from dataclasses import replace

from inspector.model.background import in_background
from inspector.model.session import Session
from inspector.model.workbench import Workbench
from translator import InputError
from translator.api.loading import load_again


class Reloader:
    """It polls, which works for every editor's way of saving and on every file system."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._stamp = bench.study.module.source.stamp

    def poll(self) -> None:
        source = self._bench.study.module.source
        if source.stamp and (stamp := source.stamp_on_disk()) != self._stamp:
            self._stamp = stamp
            self._bench.jobs.start_unlisted("reload", self._reload)

    async def _reload(self) -> None:
        """A file that cannot be translated, perhaps since it is half written, leaves the screen as it is."""
        bench, old = self._bench, self._bench.study
        try:
            edited = await in_background(lambda: load_again(old.module, old.kernel))
            if edited:
                module, kernel = edited
                session = Session(module)
                has_other_sites = module.count_mmas(kernel) != old.module.count_mmas(old.kernel)
                await session.plan(kernel, replace(old.options, site_off=()) if has_other_sites else old.options)
                lifts_vetoes = has_other_sites and bench.study.options.site_off
                bench.reload(session, kernel, has_other_sites)
                note = " The sites have changed, so the vetoes are lifted." if lifts_vetoes else ""
                bench.jobs.tell(f"Reloaded.{note}")
        except InputError as error:
            where = f"line {error.position.line}: " if error.position else ""
            bench.publish(why_not_reloaded=where + error.message)
        else:
            bench.publish(why_not_reloaded="")
