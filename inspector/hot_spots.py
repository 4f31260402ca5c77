"""A profile in words and tables, for the command and the inspector alike."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from translator.api.problems import NOTABLE_SHARE, Problem
from translator.api.terms import Cost, Loop, Timing, counted

if TYPE_CHECKING:  # It brings NumPy, which is slow to load.
    from translator import Profile, Tuning

_HOT_LINES, _QUOTE_WIDTH = 12, 60


def describe_profile(profile: "Profile", source: Sequence[str]) -> Iterator[str]:
    yield from summarise(profile)
    yield from ("", describe_split(profile), "")
    for problem in profile.problems:
        where = f", most at line {problem.line}" if problem.line else ""
        yield f"{problem.share:4.0%}  {problem.title}{where}"
        yield from (f"      {sentence}" for sentence in (problem.finding, describe_remedy(problem)))
    if profile.successes:
        yield f"  ok  {', '.join(profile.successes)}"
    yield from ("", "Where waves stand, also in waits that other waves hide:")
    yield from tables(profile, source)


def describe_split(profile: "Profile") -> str:
    parts = (f"{part} {cycles / profile.cycles:.0%}" for part, cycles in profile.split.items() if cycles)
    return f"The cycles go to: {', '.join(parts)}."


def describe_remedy(problem: Problem) -> str:
    if problem.options is None:
        return f"{problem.remedy_kind}: {problem.remedy}"
    gain = "not measured" if problem.gain is None else f"{problem.gain:.0%} fewer cycles"
    return f"option: {problem.remedy}, {gain}"


def tables(timing: Timing, source: Sequence[str]) -> Iterator[str]:
    if loops := notable_loops(timing):
        yield from ("", f"{'loop to':>8}  {'share':>5}  {'iterations':>10}  cycles")
        yield from (
            f"{loop.line or '?':>8}  {share(loop.cost, timing):>5}  {loop.iterations:10,.0f}  {describe_loop(loop)}"
            for loop in loops
        )
    yield from ("", f"{'line':>8}  {'share':>5}  {'mostly':14}  source")
    for line in hottest_lines(timing)[:_HOT_LINES]:
        cost, text = timing.lines[line], " ".join(source[line - 1].split())[:_QUOTE_WIDTH]
        yield f"{line:8}  {share(cost, timing):>5}  {main_cause(cost):14}  {text}"


def summarise(timing: "Profile") -> Iterator[str]:
    blocks = counted(timing.blocks, "block") + (" of a made-up launch" if timing.launch.is_made_up else "")
    sample = f", from the first {timing.blocks_timed}" if timing.blocks_timed < timing.blocks else ""
    yield f"An estimated {timing.cycles:,} cycles of one compute unit for {blocks}{sample}."
    yield f"Bound by {timing.bound}, with {timing.waves:g} waves on a SIMD."
    if timing.occupancy not in (None, timing.waves):
        yield f"The code's occupancy is {timing.occupancy}, before this launch's block and dynamic shared memory count."
    busy = sorted(timing.busy.items(), key=lambda item: -item[1])
    yield f"Busy: {', '.join(f'{unit} {part:.0%}' for unit, part in busy if part >= NOTABLE_SHARE) or 'nothing much'}."
    stalls = sorted(timing.total.stalls.items(), key=lambda item: -item[1])
    parts = [
        f"{cause} {cycles / timing.cycles:.0%}" for cause, cycles in stalls if cycles >= NOTABLE_SHARE * timing.cycles
    ]
    yield f"Waves stall, whether or not others hide it, on: {', '.join(parts) or 'nothing much'}."


def share(cost: Cost, timing: Timing) -> str:
    return f"{cost.cycles / timing.cycles:.0%}"


def main_cause(cost: Cost) -> str:
    parts = {"issue": cost.cycles - sum(cost.stalls.values())} | {
        str(cause): cycles for cause, cycles in cost.stalls.items()
    }
    return max(parts, key=parts.__getitem__)


def hottest_lines(timing: Timing) -> list[int]:
    return sorted(filter(None, timing.lines), key=lambda line: -timing.lines[line].cycles)


def notable_loops(timing: Timing) -> list[Loop]:
    notable = (loop for loop in timing.loops if loop.cost.cycles >= NOTABLE_SHARE * timing.cycles)
    return sorted(notable, key=lambda loop: -loop.cost.cycles)


def describe_loop(loop: Loop) -> str:
    each = (
        f", {loop.cost.cycles / loop.multiplications:.1f} for each matrix instruction" if loop.multiplications else ""
    )
    return f"{loop.cost.cycles / loop.iterations:,.1f} an iteration{each}; mostly {main_cause(loop.cost)}"


def describe_tuning(tuning: "Tuning") -> Iterator[str]:
    tried = counted(len(tuning.trials), "trial") + (" on a made-up launch" if tuning.launch.is_made_up else "")
    if tuning.best == tuning.start:
        yield f"None of {tried} is faster than the estimated {tuning.start_cycles:,} cycles of these options."
        return
    gain = f"{tuning.best_cycles:,} cycles in place of {tuning.start_cycles:,}, which is {tuning.gain:.0%} fewer"
    yield f"The best of {tried} takes an estimated {gain}, with: {' '.join(tuning.best.as_words()) or 'the defaults'}"
