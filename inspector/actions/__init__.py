"""What the keys do, a module for each subject. The bindings, the help and the palette are made from their tables."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from inspector.model.planned import Planned
from inspector.screens.workbench import Workbench
from translator.errors import InputError


class Action(NamedTuple):
    key: str
    purpose: str
    #: It raises an InputError to say why nothing can be done.
    run: Callable[[Workbench], Awaitable[None] | None]
    #: Its label on the bottom line, if it is to be there.
    label: str = ""


def translation_of(bench: Workbench) -> Planned:
    if bench.planned is None:
        raise InputError("The kernel is not translated yet.")
    return bench.planned
