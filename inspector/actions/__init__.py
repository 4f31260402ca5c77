"""What the keys do, a module for each subject. The bindings, the help and the palette are made from their tables."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any, Generic, TypeVar

from textual.binding import Binding

from inspector.model.planned import Planned
from inspector.screens.telling import Telling
from inspector.screens.workbench import Workbench
from inspector.widgets.keys import Hint
from translator import InputError
from translator.api.targets import gpu_of

On = TypeVar("On", bound=Telling, contravariant=True)


@dataclass(frozen=True)
class Action(Generic[On]):
    key: str
    purpose: str
    #: It raises an InputError to say why nothing can be done.
    run: Callable[[On], Awaitable[object] | object]
    #: Its label on the bottom line, if it is to be there; how readily it gives way; and when it is of use.
    label: str = ""
    rank: int = 5
    is_of_use: Callable[[On], object] = lambda screen: True


def bindings_of(actions: Iterable[Action[Any]]) -> list[Binding]:
    return [Binding(action.key, f"perform({action.key!r})", action.label, tooltip=action.purpose) for action in actions]


def hints_of(sections: Mapping[str, Iterable[Action[On]]], screen: On) -> Iterator[Hint]:
    for title, actions in sections.items():
        useful = (action for action in actions if action.label and action.is_of_use(screen))
        yield from (Hint(action.key.partition(",")[0], action.label, title, action.rank) for action in useful)


async def perform(action: Action[On], screen: On) -> None:
    screen.key_bar.forget_messages()
    try:
        if isawaitable(result := action.run(screen)):
            await result
    except InputError as error:
        screen.tell(error.message)
    screen.key_bar.update()


def translation_of(bench: Workbench) -> Planned:
    if bench.planned is None:
        raise InputError("The kernel is not translated yet.")
    return bench.planned


def has_sites(bench: Workbench) -> bool:
    return bool(bench.planned and bench.planned.plan.sites)


def has_matrix_unit(bench: Workbench) -> bool:
    return has_sites(bench) and "wmma" not in gpu_of(bench.options).ignored_options
