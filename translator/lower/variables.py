"""The module's variables in .global, .const and .shared, as LLVM globals: the manual's chapter 5."""

from collections.abc import Iterator
from typing import NamedTuple

from translator.errors import UntranslatableError
from translator.graphs import reachable
from translator.llvm.types import I8, I32, address_space_of, array_of
from translator.llvm.values import Value, global_name
from translator.lower.emitter import Emitter
from translator.lower.ops import constant_window
from translator.ptx.program import Pointer, Variable

_DYNAMIC_SHARED = "@ptx.dynamic.shared"


class _Address(NamedTuple):
    """One that an initialiser holds."""

    start: int
    size: int
    pointer: Pointer


class Globals:
    """Only what is asked for is written."""

    def __init__(self, ir: Emitter, dynamic_alignment: int) -> None:
        """`ir` is not in any function, and only adds to the module."""
        self._ir = ir
        self._pointers: dict[Variable, Value] = {}
        self._lines: dict[str, str] = {}
        self._dynamic_alignment = dynamic_alignment

    def pointer(self, variable: Variable) -> Value:
        """That of a .managed variable leads to its address."""
        if variable.is_extern and variable.space == "shared":
            # Every unsized array starts where the launch's dynamic shared memory does.
            self._dynamic_alignment = max(self._dynamic_alignment, variable.alignment)
            shared = self._ir.pointer_type("shared")
            array = f"external {address_space_of(shared)} global [0 x i8], align {self._dynamic_alignment}"
            self._lines[_DYNAMIC_SHARED] = f"{_DYNAMIC_SHARED} = {array}"
            return Value(shared, _DYNAMIC_SHARED)
        if variable not in self._pointers:
            self._define(sorted(reachable([variable], self._undefined_targets), key=lambda x: (x.position, x.name)))
        return self._pointers[variable]

    @property
    def lines(self) -> list[str]:
        return list(self._lines.values())

    def _undefined_targets(self, variable: Variable) -> list[Variable]:
        targets = (pointer.target.variable for pointer in variable.initial.pointers.values())
        return [target for target in targets if target not in self._pointers]

    def _define(self, variables: list[Variable]) -> None:
        """All or none, since they may hold each other's addresses."""
        addresses = {variable: list(_addresses_in(variable)) for variable in variables}
        holder = next(
            (variable for variable in variables if any(address.pointer.is_in_const for address in addresses[variable])),
            None,
        )
        if holder and not self._ir.target.abilities.links_constants:
            raise UntranslatableError(f"{holder.name} holds a .const address, which only a linker could work out")
        for variable in variables:
            name = global_name(variable.name)
            if name in self._lines:
                name = global_name(f"{variable.name}.{len(self._lines)}")
            self._pointers[variable], self._lines[name] = Value(self._ir.pointer_type(variable.space), name), ""
        for variable in variables:
            pointer = self._pointers[variable]
            name = pointer.text
            definition = f"{self._definition(variable, addresses[variable])}, align {variable.alignment}"
            self._lines[name] = _managed(pointer, definition) if variable.is_managed else f"{name} = {definition}"

    def _definition(self, variable: Variable, addresses: list[_Address]) -> str:
        space = address_space_of(self._pointers[variable].type)
        if variable.space == "shared":
            return f"internal {space} global [{variable.size} x i8] poison"
        contents = variable.initial.contents
        offset = 0
        parts = []
        for start, size, pointer in addresses:
            parts += [_bytes(contents[offset:start]), self._address(pointer, size)]
            offset = start + size
        parts += [_bytes(contents[offset:]), Value(array_of(I8, variable.size - len(contents)), "zeroinitializer")]
        types, values = ", ".join(part.type for part in parts), ", ".join(map(str, parts))
        # The host may write either kind before a launch.
        kind = "constant" if variable.space == "const" else "global"
        return f"protected {space} externally_initialized {kind} <{{{types}}}> <{{{values}}}>"

    def _address(self, pointer: Pointer, size: int) -> Value:
        base, offset = self._pointers[pointer.target.variable], pointer.target.offset
        if not pointer.is_in_const:
            return Value(base.type, f"getelementptr (i8, {base}, i64 {offset})")
        address = constant_window.as_constant(base, offset, constant_window.anchor_in(self._ir))
        return address if size == 8 else Value(I32, f"trunc ({address} to i32)")


def _addresses_in(variable: Variable) -> Iterator[_Address]:
    """Refuses a variable that a code object cannot hold."""
    if variable.is_extern:
        raise UntranslatableError(f"{variable.name} is defined in another module")
    pointers, end = variable.initial.pointers, 0
    for start, pointer in pointers.items():
        if start < end:
            continue
        target, size = pointer.target.variable, variable.type.bytes
        if pointer.byte is not None:
            # nvcc spells an unaligned address as its bytes.
            size = next((i for i in range(8) if pointers.get(start + i) != pointer._replace(byte=i)), 8)
        if size not in ((4, 8) if pointer.is_in_const else (8,)):
            raise UntranslatableError(f"{variable.name} is initialised with part of an address")
        if target.space not in ("global", "const"):
            raise UntranslatableError(f"{variable.name} holds an address in .{target.space}")
        if target.is_managed:
            raise UntranslatableError(f"{variable.name} holds the address of {target.name}, which HIP's loader moves")
        if pointer.is_in_const and not all(inner.is_in_const for inner in target.initial.pointers.values()):
            raise UntranslatableError(f"{variable.name} holds the .const address of {target.name}, a table of pointers")
        yield _Address(start, size, pointer)
        end = start + size


def _managed(variable: Value, definition: str) -> str:
    """HIP's loader copies `x.managed` into managed memory, and stores the address of the copy in `x`.

    Until then `x` points to the original, where clang has a null, so the kernel runs under any other loader too.
    """
    original = Value(variable.type, global_name(variable.text[1:].strip('"') + ".managed"))
    pointer = f"protected {address_space_of(variable.type)} externally_initialized global {original}, align 8"
    return f"{original.text} = {definition}\n{variable.text} = {pointer}"


def _bytes(data: bytes) -> Value:
    return Value(array_of(I8, len(data)), 'c"' + ("\\" + data.hex("\\") if data else "") + '"')
