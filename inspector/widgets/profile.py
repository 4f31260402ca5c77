"""Draws a profile: its summary, a timeline of some waves, and the tables of loops and lines."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from inspector.hot_spots import notable_loops, summarise, tables
from inspector.model.built import Built
from inspector.text import printable
from inspector.theme import Palette
from translator.api.terms import Cause, Role, Step, Timing

_ITERATIONS_SHOWN = 2
#: A character and a style for each thing that a wave may be doing. The characters serve with no colours too.
_MARKS: dict[str, tuple[str, str]] = {
    "multiplies": ("█", "paired"),
    "issues": ("▄", "shadowed"),
    Cause.BUSY: ("·", "faint"),
    Cause.DEPENDENCE: ("d", "emulated"),
    Cause.BRANCH: ("j", "emulated"),
    Cause.MEMORY: ("M", "problem"),
    Cause.SCALAR_MEMORY: ("s", "problem"),
    Cause.LDS: ("L", "converted"),
    Cause.BARRIER: ("=", "converted"),
}


def draw_profile(built: Built | None, source: Sequence[str], palette: Palette, width: int) -> Iterator[Text]:
    if not (built and (timing := built.timing)):
        yield Text("The loops, the hottest lines and a timeline show here once there is a profile.")
        return
    first, *others = summarise(timing)
    yield from (Text(first, palette["strong"]), *map(Text, others), Text())
    yield from _timeline(built, timing, palette, width)
    yield from (Text(printable(line), no_wrap=True) for line in tables(timing, source))


def _timeline(built: Built, timing: Timing, palette: Palette, width: int) -> Iterator[Text]:
    start, end, what = _window(timing)
    cells, shown = max(1, min(width - 2, end - start)), set[str]()
    yield Text.assemble(("Waves of one block", palette["strong"]), f", in {what}: {end - start:,} cycles")
    if timing.blocks_resident > 1:
        sharing = f"{timing.blocks_resident} blocks share these cycles, and the estimate counts each block's part."
        yield Text(sharing, palette["faint"])
    for number, steps in enumerate(timing.timeline):
        doing = [Counter[str]() for _ in range(cells)]
        for since, until, name in _spans(built, steps):
            for cycle in range(max(since, start), min(until, end), max(1, (end - start) // cells // 8)):
                doing[(cycle - start) * cells // (end - start)][name] += 1
        names = [cell.most_common(1)[0][0] if cell else "" for cell in doing]
        shown.update(names)
        marks = (_marked(name, palette) if name else " " for name in names)
        yield Text.assemble((f"{number} ", palette["faint"]), *marks, no_wrap=True)
    yield Text("  ").join(
        Text.assemble(_marked(name, palette), (f" {name}", palette["faint"])) for name in _MARKS if name in shown
    )


def _marked(name: str, palette: Palette) -> Text:
    return Text(_MARKS[name][0], palette[_MARKS[name][1]])


def _window(timing: Timing) -> tuple[int, int, str]:
    steps = timing.timeline[0]
    for loop in notable_loops(timing):
        starts = [step.issued for step in steps if step.row == loop.rows.start]
        if len(starts) > _ITERATIONS_SHOWN:
            first = (len(starts) - _ITERATIONS_SHOWN - 1) // 2
            return (
                starts[first],
                starts[first + _ITERATIONS_SHOWN],
                f"{_ITERATIONS_SHOWN} iterations of the loop to line {loop.line}",
            )
    return 0, max(steps[-1].issued for steps in timing.timeline) + 1, "all of their run"


def _spans(built: Built, steps: list[Step]) -> Iterator[tuple[int, int, str]]:
    ends = [*(step.since for step in steps[1:]), steps[-1].issued + 1]
    for (since, cause, issued, row), end in zip(steps, ends, strict=True):
        origin = built.assembly.lines[row].origin
        yield since, issued, cause or Cause.BUSY
        yield issued, end, "multiplies" if origin and origin.role is Role.MULTIPLY else "issues"
