"""Verifying and bisecting: starts them off the UI's thread, and shows what they find."""

from functools import partial

from textual import work

from inspector.actions import Action
from inspector.model import navigation
from inspector.model.calls import Calls
from inspector.model.planned import Planned
from inspector.progress import briefly
from inspector.screens.workbench import Workbench
from translator import Error, InputError
from translator.api.terms import LaunchedBlock


def check(bisects: bool, bench: Workbench) -> None:
    if bench.current is None:
        raise InputError("There is nothing to verify until the kernel is translated.")
    bench.heading.set_status("verify", "bisecting…" if bisects else "verifying…")
    _check(bench, bench.current, bisects)


@work(group="verify", exclusive=True)
async def _check(bench: Workbench, planned: Planned, bisects: bool) -> None:
    # Only a bisection goes on from an earlier result. The launch may have been edited since.
    calls = Calls(planned.kernel, bench.request.launch, bench.request.limit, planned.verified if bisects else None)
    doing = "bisecting" if bisects else "verifying"
    ticker = bench.set_interval(0.25, lambda: bench.heading.set_status("verify", f"{doing}… {briefly(calls.progress)}"))
    try:
        verified = planned.verified = await calls.verify(bisects)
    except Error as error:
        planned.verified, planned.why_unverified = None, error
        bench.show_verified()
        bench.reasons.show_message("Cannot verify", str(error))
        return
    finally:
        ticker.stop()
    planned.why_unverified = None
    launch, bisection = verified.result.launch, verified.result.bisection
    if verified.path:
        bench.assume_launch(LaunchedBlock(launch.threads, launch.dynamic_shared))
    bench.show_verified()
    finding = verified.result.difference or verified.result.non_finite
    if bisects and bisection and bisection.decision is not None:
        bench.go(navigation.at_decision(planned.plan, bisection.decision))
    elif verified.result.bugs:
        bench.go_to_line(verified.result.bugs[0].line)
    elif finding and finding.kind == "site" and finding.site is not None:
        bench.go(navigation.at_site(planned.plan, finding.site))
    elif finding and finding.line:
        bench.go_to_line(finding.line)
    title = "Bisected" if bisects else f"Verified: {verified.result.verdict}"
    bench.reasons.show_message(title, "\n".join(verified.describe(planned.plan, bisects)))


def _differs(bench: Workbench) -> bool:
    return bool(bench.current and bench.current.verified and bench.current.verified.result.outcome == "differ")


ACTIONS: list[Action[Workbench]] = [
    Action("v", "verify on the CPU", partial(check, False), "verify", 1),
    Action("B", "bisect: find the decision that fails verify", partial(check, True), "bisect", 1, _differs),
]
