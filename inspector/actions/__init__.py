"""What the menu offers beyond the keys of the screens and the widgets, a module for each subject."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from inspector.screens.base import FullScreen

On = TypeVar("On", bound=FullScreen, contravariant=True)


@dataclass(frozen=True)
class Action(Generic[On]):
    #: The one that follows `space`. With none, only the palette has it.
    key: str
    title: str
    #: It raises an InputError to say why nothing can be done.
    run: Callable[[On], object]
    #: Others that a user may look for it by.
    words: str = ""
    #: Whether the menu is to list it now.
    is_of_use: Callable[[On], object] = lambda screen: True


def never(screen: FullScreen) -> bool:
    """For what is so seldom wanted that the help and the palette are enough."""
    return False
