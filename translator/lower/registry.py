"""Which function lowers which instruction.

A handler is called as `handler(builder, opcode, *sources)`, with the sources of its form in forms.txt: each a value
of the form's type, a list of them, a pointer for an address, or None if it is left out. It returns its result, or
a tuple if the form has several. In place of a result that is seldom wanted it may return a function that makes it.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

from translator.ptx.opcodes import Opcode

Handler: TypeAlias = Callable[..., Any]
_Handler = TypeVar("_Handler", bound=Handler)
_HANDLERS: dict[str, list[tuple[Callable[[Opcode], bool] | None, Handler]]] = defaultdict(list)


def lowers(*names: str, when: Callable[[Opcode], bool] | None = None) -> Callable[[_Handler], _Handler]:
    """A handler with a `when` is tried before the one without."""

    def register(handler: _Handler) -> _Handler:
        for name in names:
            _HANDLERS[name].insert(0 if when else len(_HANDLERS[name]), (when, handler))
        return handler

    return register


@lru_cache(maxsize=4096)
def handler_for(opcode: Opcode) -> Handler:
    return next(handler for when, handler in _HANDLERS[opcode.name] if when is None or when(opcode))


def on_integers(opcode: Opcode) -> bool:
    return opcode.type.is_integer


def having(*modifiers: str) -> Callable[[Opcode], bool]:
    return lambda opcode: opcode.one_of(modifiers) is not None
