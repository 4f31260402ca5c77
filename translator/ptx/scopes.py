"""Declarations, and what a name means in a nest of scopes: the manual's chapters 4.4, 5 and 10."""

import math
import re
from collections.abc import Iterator
from typing import TypeAlias

from translator.errors import InputError
from translator.ptx import constants, syntax
from translator.ptx.opcodes import SPACES
from translator.ptx.program import (
    RESERVED_SHARED,
    Callee,
    Immediate,
    Label,
    Pointer,
    Register,
    Special,
    Symbol,
    Variable,
)
from translator.ptx.types import B64, TYPES, Type

MAX_VARIABLE_BYTES = 2**40
MAX_INITIALISED_BYTES = 2**28
MAX_REGISTERS = 2**24

Meaning: TypeAlias = Register | tuple[Register, ...] | Variable | Label | tuple[Label, ...] | Callee
_SPECIAL = re.compile(
    r"%((n?tid|n?ctaid|n?clusterid|cluster_n?ctaid)\.[xyz]|laneid|n?warpid|n?smid|gridid|lanemask_(eq|le|lt|ge|gt)"
    r"|clock(_hi|64)?|pm[0-7](_64)?|envreg\d\d?|globaltimer(_lo|_hi)?|(total|aggr|dynamic)_smem_size"
    r"|is_explicit_cluster|cluster_n?ctarank|reserved_smem_offset_\w+|current_graph_exec)"
)
_VECTOR_SIZES = {"v2": 2, "v4": 4, "v8": 8}
_OTHER_QUALIFIERS = {"reg", "extern", "visible", "weak", "common", *SPACES, *_VECTOR_SIZES}
_OPAQUE_TYPES = dict.fromkeys(("texref", "samplerref", "surfref"), B64)


class Scope:
    def __init__(self, outer: "Scope | None" = None) -> None:
        self._outer = outer
        self._names: dict[str, Meaning] = {}
        # `%r<100000>` costs nothing until one of its registers is named.
        self._numbered: dict[str, tuple[syntax.Declaration, Meaning]] = {}

    def define(self, name: syntax.Name, meaning: Meaning) -> None:
        # A module may declare a function or an extern variable before it defines it.
        if name.text in self._names and self._outer is not None:
            raise InputError(f"{name.text} is declared twice in one scope", name.position)
        self._names[name.text] = meaning

    def declare(self, declaration: syntax.Declaration) -> Register | tuple[Register, ...] | Variable:
        made = _make(declaration, declaration.name.text)
        if declaration.count is not None:
            if declaration.count > MAX_REGISTERS:
                raise InputError(f"more registers than the limit of {MAX_REGISTERS:,}", declaration.name.position)
            self._numbered[declaration.name.text] = declaration, made
        else:
            self.define(declaration.name, made)
        return made

    def initialise(self, variable: Variable, declaration: syntax.Declaration) -> None:
        if declaration.initialiser is None:
            return
        if variable.space not in ("global", "const"):
            raise InputError("only .global and .const variables can have an initialiser", variable.position)
        for index, item in _elements(declaration.initialiser, _dimensions(declaration), 0):
            offset, size = index * variable.type.bytes, variable.type.bytes
            if offset >= MAX_INITIALISED_BYTES:
                raise InputError(
                    f"an initialiser reaches past the limit of {MAX_INITIALISED_BYTES} bytes", item.position
                )
            if number := constants.as_number(item):
                stored = constants.bits_as(number, variable.type)
            elif callee := self._function_in(item):
                stored = callee.address >> 8 * _masked_byte(item) & (1 << 8 * size) - 1
            else:
                stored, variable.pointers[offset] = 0, self._pointer(item)
            variable.contents += bytes(offset - len(variable.contents)) + stored.to_bytes(size, "little")

    def look_up(self, name: syntax.Name) -> Meaning | Special | Immediate:
        found = self._find(name.text)
        if found is not None:
            return found
        stem, _, component = name.text.rpartition(".")
        vector = self._find(stem)
        if isinstance(vector, tuple) and len(component) == 1:
            index = max("xyzw".find(component), "rgba".find(component))
            if 0 <= index < len(vector):
                return vector[index]
        if name.text == RESERVED_SHARED.name:
            return RESERVED_SHARED
        if _SPECIAL.fullmatch(name.text):
            return Special(name.text[1:])
        if name.text == "WARP_SZ":
            return Immediate(32)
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

    def _function_in(self, expression: syntax.Expression) -> Callee | None:
        while isinstance(expression, syntax.Operation) and expression.operator == "()":
            expression = expression.operands[-1]
        found = self.look_up(expression) if isinstance(expression, syntax.Name) else None
        return found if isinstance(found, Callee) else None

    def _pointer(self, expression: syntax.Expression) -> Pointer:
        match expression:
            case syntax.Name() if isinstance(found := self.look_up(expression), Variable):
                return Pointer(Symbol(found), False, None)
            case syntax.Operation(operator="()", operands=(syntax.Name(text="generic"), inner)):
                return self._pointer(inner)._replace(is_generic=True)
            case syntax.Operation(operator="()", operands=(syntax.Number(), inner)):
                return self._pointer(inner)._replace(byte=_masked_byte(expression))
            case syntax.Operation(operator="+", operands=(inner, offset)):
                pointer = self._pointer(inner)
                moved = Symbol(pointer.target.variable, pointer.target.offset + constants.integer_of(offset))
                return pointer._replace(target=moved)
        raise InputError("an initialiser holds constants and the addresses of variables", expression.position)


def _masked_byte(expression: syntax.Expression) -> int:
    """`0xFF00(address)` is byte 1 of it."""
    match expression:
        case syntax.Operation(operator="()", operands=(syntax.Number(value=mask), _)):
            return max(0, mask.bit_length() - 1) // 8
    return 0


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
    natural = type.bytes * math.prod(_VECTOR_SIZES.get(word, 1) for word in words)
    return Variable(name, position, spaces[0], type, size, declaration.alignment or natural, "extern" in words)


def _type(declaration: syntax.Declaration) -> Type:
    words = [word for word in declaration.qualifiers if word not in _OTHER_QUALIFIERS]
    known = TYPES | _OPAQUE_TYPES
    if unknown := [word for word in words if word not in known]:
        raise InputError(f".{unknown[0]} is not a type or a state space", declaration.name.position)
    if len(words) != 1:
        raise InputError(f"{declaration.name.text} needs one type", declaration.name.position)
    return known[words[0]]


def _dimensions(declaration: syntax.Declaration) -> list[int]:
    """The array's dimensions, then the vector's. `[]` takes its size from the initialiser."""
    given = len(declaration.initialiser.items) if isinstance(declaration.initialiser, syntax.Group) else 0
    vector = [_VECTOR_SIZES[word] for word in declaration.qualifiers if word in _VECTOR_SIZES]
    return [given if size is None else size for size in declaration.dimensions] + vector


def _elements(value: syntax.Expression, dimensions: list[int], first: int) -> Iterator[tuple[int, syntax.Expression]]:
    """The scalars of an initialiser, with their indices in the flattened array."""
    if not dimensions:
        yield first, value
    elif not isinstance(value, syntax.Group) or value.bracket != "{" or len(value.items) > dimensions[0]:
        raise InputError(f"expected a list in braces of up to {dimensions[0]} values", value.position)
    else:
        stride = math.prod(dimensions[1:])
        for index, item in enumerate(value.items):
            yield from _elements(item, dimensions[1:], first + index * stride)
