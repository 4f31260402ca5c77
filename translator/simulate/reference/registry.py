"""Which function gives an instruction its meaning.

`meaning(opcode)` returns a function from the sources, each an array over the lanes (or a list of them, or None), to
the result or a tuple of results. Floats of every format come and go as their bits.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from translator.ptx.opcodes import Opcode
from translator.ptx.types import Type

Compute: TypeAlias = Callable[..., Any]
Meaning: TypeAlias = Callable[[Opcode], Compute]
_MEANINGS: dict[str, list[tuple[bool | None, Meaning]]] = defaultdict(list)


def means(*names: str, on_integers: bool | None = None) -> Callable[[Meaning], Meaning]:
    def register(meaning: Meaning) -> Meaning:
        for name in names:
            _MEANINGS[name].append((on_integers, meaning))
        return meaning

    return register


@cache
def meaning_of(opcode: Opcode) -> Compute | None:
    choices = _MEANINGS.get(opcode.name, ())
    return next(
        (x(opcode) for on_integers, x in choices if on_integers is None or on_integers == opcode.type.is_integer), None
    )


@cache
def dtype_of(type: Type) -> np.dtype[Any]:
    if type.kind == "pred":
        return np.dtype(bool)
    return np.dtype("V16" if type.bits == 128 else f"{'i' if type.is_signed and type.count == 1 else 'u'}{type.bytes}")
