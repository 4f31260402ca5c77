"""Declarations, and what a name means in a nest of scopes: the manual's chapters 4.4, 5 and 10."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from translator.errors import InputError
from translator.ptx import initialisers, syntax
from translator.ptx.opcodes import SPACES
from translator.ptx.program import (
    RESERVED_SHARED,
    Callee,
    Immediate,
    Initial,
    Label,
    Register,
    Special,
    Variable,
)
from translator.ptx.specials import is_special
from translator.ptx.syntax import refusing_deep_nests
from translator.ptx.types import OPAQUE, TYPES, Type

MAX_VARIABLE_BYTES = 2**40
MAX_REGISTERS = 2**24

Meaning: TypeAlias = Register | tuple[Register, ...] | Variable | Label | tuple[Label, ...] | Callee
_VECTOR_SIZES = {"v2": 2, "v4": 4, "v8": 8}
_VISIBLE = {"visible", "weak", "common"}
_OTHER_QUALIFIERS = {"reg", "extern", "managed", *_VISIBLE, *SPACES, *_VECTOR_SIZES}
_OPAQUE_TYPES = dict.fromkeys(("texref", "samplerref", "surfref"), OPAQUE)


class Scope:
    """The names that a module, a function or a pair of braces declares. Others are sought in the enclosing scope."""

    def __init__(self, outer: "Scope | None" = None) -> None:
        self._outer = outer
        self._names: dict[str, Meaning] = {}
        # `%r<100000>` costs nothing until one of its registers is named.
        self._numbered: dict[str, tuple[syntax.Declaration, Meaning]] = {}

    def define(self, name: syntax.Name, meaning: Meaning) -> None:
        # A module may declare a function or an extern variable before it defines it.
        if name.text in self._names and self._outer is not None:
            raise InputError(f"{name.text} is declared twice in one scope", name.position)
        if not (name.text in self._names and isinstance(meaning, Variable) and meaning.is_extern):
            self._names[name.text] = meaning

    def declare(
        self, declaration: syntax.Declaration, read: Callable[[syntax.Expression], syntax.Expression] = lambda x: x
    ) -> Register | tuple[Register, ...] | Variable:
        """`read` gives the whole of an initialiser that is blank in the declaration."""
        if declaration.initialiser and None in declaration.dimensions:
            length = initialisers.length_of(read(declaration.initialiser))
            declaration = replace(declaration, dimensions=(length, *declaration.dimensions[1:]))
        made = _make(declaration, declaration.name.text)
        if declaration.initialiser:
            if not isinstance(made, Variable) or made.space not in ("global", "const"):
                raise InputError("only .global and .const variables can have an initialiser", declaration.name.position)
            made.initialiser = partial(self._evaluate, declaration, declaration.initialiser, read)
        if declaration.count is not None:
            if declaration.count > MAX_REGISTERS:
                raise InputError(f"more registers than the limit of {MAX_REGISTERS:,}", declaration.name.position)
            self._numbered[declaration.name.text] = declaration, made
        else:
            self.define(declaration.name, made)
        return made

    @property
    def variables(self) -> list[Variable]:
        return [meaning for meaning in self._names.values() if isinstance(meaning, Variable)]

    def look_up(self, name: syntax.Name) -> Meaning | Special | Immediate | tuple[Special | Immediate, ...]:
        found = self._find(name.text)
        if found is not None:
            return found
        stem, _, component = name.text.rpartition(".")
        vector = self._find(stem) or _special_vector(stem)
        if isinstance(vector, tuple) and len(component) == 1:
            index = max("xyzw".find(component), "rgba".find(component))
            if 0 <= index < len(vector):
                return vector[index]
        if name.text == RESERVED_SHARED.name:
            return RESERVED_SHARED
        if not stem and name.text.startswith("%") and is_special(name.text[1:]):
            return Special(name.text[1:])
        if whole := _special_vector(name.text):
            return whole
        what = "register " if name.text.startswith("%") else ""
        raise InputError(f"{what}{name.text} is not declared", name.position)

    def register(self, name: str) -> Register | None:
        return found if type(found := self._names.get(name) or self._find(name)) is Register else None

    def _find(self, text: str) -> Meaning | None:
        if (found := self._names.get(text)) is not None:
            return found
        stem = text.rstrip("0123456789")
        if stem in self._numbered and 0 < len(text) - len(stem) <= 10:
            (declaration, model), number = self._numbered[stem], int(text[len(stem) :])
            if number < (declaration.count or 0):
                name = f"{stem}{number}"
                made = Register(name, model.type) if type(model) is Register else _make(declaration, name)
                return self._names.setdefault(name, made)
        return self._outer._find(text) if self._outer else None

    def _evaluate(
        self,
        declaration: syntax.Declaration,
        initialiser: syntax.Expression,
        read: Callable[[syntax.Expression], syntax.Expression],
    ) -> Initial:
        with refusing_deep_nests(initialiser.position):
            return initialisers.evaluate(read(initialiser), _type(declaration), _dimensions(declaration), self.look_up)


def _special_vector(name: str) -> tuple[Special | Immediate, ...]:
    """The fourth component is unused, and zero."""
    if not (name.startswith("%") and is_special(f"{name[1:]}.x")):
        return ()
    return (*(Special(f"{name[1:]}.{axis}") for axis in "xyz"), Immediate(0))


def _make(declaration: syntax.Declaration, name: str) -> Register | tuple[Register, ...] | Variable:
    words, position = declaration.qualifiers, declaration.name.position
    type = _type(declaration)
    dimensions = _dimensions(declaration)
    spaces = [word for word in words if word in ("reg", *SPACES)]
    if len(spaces) != 1:
        raise InputError(f"{name} needs one state space, such as .reg or .global", position)
    if spaces == ["reg"]:
        if declaration.dimensions:
            raise InputError("a register cannot be an array", position)
        components = "xyzw0123"[: math.prod(dimensions)]
        return tuple(Register(f"{name}.{c}", type) for c in components) if dimensions else Register(name, type)
    size = type.bytes * math.prod(dimensions)
    if size > MAX_VARIABLE_BYTES or min(dimensions, default=0) < 0:
        raise InputError(f"{name} must have between 0 and {MAX_VARIABLE_BYTES} bytes", position)
    # ptxas lets `.align` raise an alignment, and never lower it.
    natural = type.bytes * math.prod(_VECTOR_SIZES.get(word, 1) for word in words)
    alignment, is_visible = max(natural, declaration.alignment or 1), not _VISIBLE.isdisjoint(words)
    if "managed" in words and spaces != ["global"]:
        raise InputError("only a .global variable can be .managed", position)
    return Variable(name, position, spaces[0], type, size, alignment, "extern" in words, is_visible, "managed" in words)


def _type(declaration: syntax.Declaration) -> Type:
    words = [word for word in declaration.qualifiers if word not in _OTHER_QUALIFIERS]
    known = TYPES | _OPAQUE_TYPES
    if unknown := [word for word in words if word not in known]:
        raise InputError(f".{unknown[0]} is not a type or a state space", declaration.name.position)
    if len(words) != 1:
        raise InputError(f"{declaration.name.text} needs one type", declaration.name.position)
    return known[words[0]]


def _dimensions(declaration: syntax.Declaration) -> list[int]:
    """The array's dimensions, then the vector's."""
    vector = [_VECTOR_SIZES[word] for word in declaration.qualifiers if word in _VECTOR_SIZES]
    return [size or 0 for size in declaration.dimensions] + vector
