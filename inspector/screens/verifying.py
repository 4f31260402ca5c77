"""The main screen's part in verifying: starts it off the UI's thread, and shows what it finds."""

from operator import itemgetter
from pathlib import Path

from textual import work

from inspector.outcomes import describe_counts, describe_verification
from inspector.screens import navigation
from inspector.screens.workbench import Workbench
from inspector.session import Planned
from inspector.verifier import Verified, Verifier
from translator.backend.compiler import CompileError
from translator.errors import InputError, RunError
from translator.options import DEFAULT_LIMIT, Options
from translator.simulate.running import count_instructions

_STYLES = {"agree": "paired", "differ": "problem", "inconclusive": "converted"}


class VerifyingWorkbench(Workbench):
    #: From the command line. The launch is for the file that was named there.
    launch: tuple[str, Path] | None = None
    limit = DEFAULT_LIMIT
    verified: Verified | None = None

    def set_options(self, options: Options) -> None:
        """What was verified was another translation."""
        self.workers.cancel_group(self, "verify")
        self.verified = None
        self._show_status(None)
        self.panes.show_counts({}, {})
        super().set_options(options)

    def action_verify(self) -> None:
        if self.verified:
            self._show(self.verified)
        elif self.planned and self.planned.translation.options == self.options:
            self._verify(self.planned)
        else:
            self.notify("There is nothing to verify until the kernel is translated.")

    @work(exclusive=True, group="verify")
    async def _verify(self, planned: Planned) -> None:
        module = self.session.module
        launch = self.launch[1] if self.launch and self.launch[0] == module.source.name else None
        verifier = Verifier(module, planned.translation, launch, self.limit)
        self._show_status("verifying…")
        ticker = self.set_interval(0.25, lambda: self._show_status(f"verifying… {verifier.progress}"))
        try:
            self.verified = await verifier.run()
        except (InputError, RunError, CompileError) as error:
            self._show_status("not verified", "problem")
            self.reasons.show_message("Cannot verify", str(error))
        else:
            self._show(self.verified)
        finally:
            ticker.stop()

    def _show(self, verified: Verified) -> None:
        result = verified.result
        # A line with several instructions shows how often it ran, and not their sum.
        runs = sorted(result.reference.counts.items(), key=itemgetter(1)) if result.reference else []
        by_line = {instruction.line - 1: count for instruction, count in runs}
        self.panes.show_counts(by_line, result.gfx.counts if result.gfx else {})
        finding = result.difference or result.non_finite
        if finding and finding.line:
            self.go_to_line(finding.line)
            if finding.kind == "site" and finding.site is not None and self.planned:
                self.go(navigation.at_site(self.planned.plan, finding.site))
        counts = [f"gfx11 ran {describe_counts(count_instructions(result.gfx))}."] if result.gfx else []
        self._show_status(f"verified: {result.outcome}", _STYLES[result.outcome])
        paragraphs = [*describe_verification(result), *counts, f"Launch: {verified.launch}."]
        self.reasons.show_message(f"Verified: {result.outcome}", "\n".join(paragraphs))

    def _show_status(self, text: str | None, style: str = "faint") -> None:
        self.heading.status = [(text, style)] if text else []
        self.heading.refresh(layout=True)
