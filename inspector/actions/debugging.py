"""Looking at values: of which warp and turn, as which type, and where they come from."""

import re
from functools import partial
from typing import TYPE_CHECKING

from inspector.abbreviations import abbreviated
from inspector.actions import Action
from inspector.actions.viewing import show
from inspector.screens.picker import Picker
from inspector.screens.prompt import Prompt
from inspector.screens.workbench import Workbench
from translator import InputError
from translator.api.terms import READABLE_TYPES, WARP_SIZE

if TYPE_CHECKING:
    from inspector.screens.debugging import Debugger

_HINT = "Five numbers from 0: the block's x, y and z, the warp, and the turn. A sixth is the lane to follow."


def _is_open(bench: Workbench) -> bool:
    return bench.panes.values.display


def _debugger(bench: Workbench) -> "Debugger":
    if not (bench.debugger and _is_open(bench)):
        raise InputError("This is for the values, which V shows.")
    return bench.debugger


def _step(direction: int, bench: Workbench) -> None:
    debugger = _debugger(bench)
    turn, found = debugger.moment.turn, debugger.found
    turn = min(turn, found.turns) + direction if found else turn + direction
    if turn < 0 or (found and turn >= found.turns):
        raise InputError(f"There is no {'later' if direction > 0 else 'earlier'} turn of this line.")
    debugger.moment = debugger.moment._replace(turn=turn)
    bench.show_values()


def _choose_warp(bench: Workbench) -> None:
    debugger = _debugger(bench)

    def accept(text: str) -> None:
        if not re.fullmatch(r"[0-9]{1,10}([ ,]+[0-9]{1,10}){4,5}", text.strip()):
            raise InputError("give five or six whole numbers")
        x, y, z, warp, turn, lane, *_ = *map(int, re.split("[ ,]+", text.strip())), 0
        if lane >= WARP_SIZE:
            raise InputError(f"the lanes are 0 to {WARP_SIZE - 1}")
        debugger.moment = debugger.moment._replace(block=(x, y, z), warp=warp, turn=turn, lane=lane)
        bench.show_values()

    _, block, *others = debugger.moment
    bench.app.push_screen(Prompt("Block, warp and turn", accept, " ".join(map(str, (*block, *others))), _HINT))


def _next_type(bench: Workbench) -> None:
    debugger, types = _debugger(bench), [None, *READABLE_TYPES]
    debugger.type = types[(types.index(debugger.type) + 1) % len(types)]
    bench.tell(f"Plain bits are read as {debugger.type or 'their instruction has them'}.")
    bench.show_values()


def _choose_memory(bench: Workbench) -> None:
    debugger = _debugger(bench)
    choices = {"registers:": "the registers of the cursor's line"}
    choices |= {
        f"shared:{name}": f"shared  {abbreviated(name)}" for name in (debugger.found.shared if debugger.found else ())
    }
    choices |= {f"buffer:{name}": f"buffer  {name}" for name in debugger.buffers}

    def chosen(choice: str | None) -> None:
        if choice:
            debugger.subject = choice.partition(":")[::2]
            bench.show_values()

    bench.app.push_screen(Picker("Look at", choices), chosen)


def _go_to_cause(bench: Workbench) -> None:
    debugger, followed = _debugger(bench), bench.panes.ptx.followed
    if debugger.found is None:
        raise InputError("The values of this line are not known.")
    cause = debugger.found.cause(followed.start[1].name if followed else None)
    if cause is None:
        is_here = debugger.found.has_a_suspect_result
        raise InputError("This line makes it, of values that look sound." if is_here else "It reads no register.")
    if cause.made_at is None:
        raise InputError(f"Nothing in this block wrote what {cause.register.name} has in lane {cause.lane}.")
    # The bits are most likely of the same type where they were only moved.
    element = cause.register.read_as.element.name
    debugger.moment = cause.made_at
    debugger.type = element if element in READABLE_TYPES and not cause.register.read_as.is_integer else debugger.type
    bench.panes.ptx.forget_found()
    bench.go_to_line(cause.made_at.line)


ACTIONS: list[Action[Workbench]] = [
    Action("V", "values of this line, on both executors", partial(show, "values"), "values", 3),
    Action("left_parenthesis", "the turn before", partial(_step, -1), "back", 1, _is_open),
    Action("right_parenthesis", "the next turn", partial(_step, 1), "on", 1, _is_open),
    Action("at", "choose the block, the warp and the turn", _choose_warp, "warp", 1, _is_open),
    Action("J", "jump to what wrote a suspect value", _go_to_cause, "cause", 1, _is_open),
    Action("number_sign", "read plain bits as the next type", _next_type, "type", 2, _is_open),
    Action("M", "look at shared memory or a buffer", _choose_memory, "memory", 2, _is_open),
]
