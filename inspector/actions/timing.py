"""The profile, its hottest lines, and the search for faster options."""

from textual import work

from inspector.actions import Action
from inspector.actions.viewing import show
from inspector.hot_spots import describe_tuning, hottest_lines
from inspector.model.calls import Calls
from inspector.model.planned import Planned
from inspector.progress import briefly
from inspector.screens.workbench import Workbench
from translator import Error, InputError
from translator.api.targets import gpu_of

_HOT_LINES = 12


def _profile(bench: Workbench) -> None:
    """Profiling goes on after each change, until its pane is closed with this key."""
    show("profile", bench)
    if bench.is_profiling != bench.panes.profile.display:
        bench.toggle_profiling()


def _hottest(bench: Workbench) -> None:
    if not (bench.built and bench.built.timing):
        raise InputError("There is no profile yet. H makes one.")
    lines = hottest_lines(bench.built.timing)[:_HOT_LINES]
    following = lines[lines.index(bench.place.line) + 1 :] if bench.place.line in lines else []
    for line in (following or lines)[:1]:
        bench.go_to_line(line)


def _tune(bench: Workbench) -> None:
    if bench.current is None:
        raise InputError("There is nothing to tune until the kernel is translated.")
    _search(bench, bench.current)


@work(group="tune", exclusive=True)
async def _search(bench: Workbench, planned: Planned) -> None:
    calls = Calls(planned.kernel, bench.request.launch, bench.request.limit)
    ticker = bench.set_interval(0.25, lambda: bench.heading.set_status("tune", f"tuning… {briefly(calls.progress)}"))
    try:
        found = await calls.tune()
    except Error as error:
        bench.reasons.show_message("Cannot tune", str(error))
        return
    finally:
        ticker.stop()
        bench.heading.set_status("tune", "")
    if not bench.is_profiling:
        bench.toggle_profiling()
    bench.tell(" ".join(describe_tuning(found)))
    if found.best != found.start:
        bench.set_options(found.best)


def _has_a_model(bench: Workbench) -> bool:
    return gpu_of(bench.options).can_be_profiled


ACTIONS: list[Action[Workbench]] = [
    Action("H", "profile: estimate where the cycles go", _profile, "profile", 3, _has_a_model),
    Action(
        "percent_sign",
        "next of the hottest lines",
        _hottest,
        "hottest",
        2,
        lambda bench: bench.built and bench.built.timing,
    ),
    Action("X", "tune: search for faster options, and take them", _tune),
]
