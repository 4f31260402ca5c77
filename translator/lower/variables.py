"""The module's variables in .global, .const and .shared, as LLVM globals: the manual's chapter 5."""

from collections.abc import Iterator

from translator.errors import UntranslatableError
from translator.lower.values import ADDRESS_SPACES, Value, global_name, pointer_type
from translator.ptx.program import Pointer, Variable

_DYNAMIC_SHARED = "@ptx.dynamic.shared"


class Globals:
    """Only what the kernels use is written."""

    def __init__(self, dynamic_alignment: int) -> None:
        self._pointers: dict[Variable, Value] = {}
        self._lines: dict[str, str] = {}
        self._dynamic_alignment = dynamic_alignment

    def pointer(self, variable: Variable) -> Value:
        if variable.is_extern and variable.space == "shared":
            # Every unsized array starts where the launch's dynamic shared memory does.
            self._dynamic_alignment = max(self._dynamic_alignment, variable.alignment)
            self._lines[_DYNAMIC_SHARED] = (
                f"{_DYNAMIC_SHARED} = external addrspace(3) global [0 x i8], align {self._dynamic_alignment}"
            )
            return Value(pointer_type("shared"), _DYNAMIC_SHARED)
        if variable not in self._pointers:
            self._define(variable)
        return self._pointers[variable]

    @property
    def lines(self) -> list[str]:
        return list(self._lines.values())

    def _define(self, variable: Variable) -> None:
        if variable.is_extern:
            raise UntranslatableError(f"{variable.name} is defined in another module")
        name = global_name(variable.name)
        if name in self._lines:
            name = global_name(f"{variable.name}.{len(self._lines)}")
        self._pointers[variable], self._lines[name] = Value(pointer_type(variable.space), name), ""
        space = f"addrspace({ADDRESS_SPACES[variable.space]})"
        if variable.space == "shared":
            definition = f"internal {space} global [{variable.size} x i8] poison"
        else:
            try:
                parts = list(self._initialiser(variable))
            except UntranslatableError:
                del self._pointers[variable], self._lines[name]
                raise
            types, values = ", ".join(part.type for part in parts), ", ".join(map(str, parts))
            # The host may write either kind before a launch.
            kind = "constant" if variable.space == "const" else "global"
            definition = f"protected {space} externally_initialized {kind} <{{{types}}}> <{{{values}}}>"
        self._lines[name] = f"{name} = {definition}, align {variable.alignment}"

    def _initialiser(self, variable: Variable) -> Iterator[Value]:
        offset = 0
        for start, pointer in variable.pointers.items():
            if start >= offset:
                yield _bytes(variable.contents[offset:start])
                yield self._address(variable, start, pointer)
                offset = start + 8
        yield _bytes(variable.contents[offset:])
        yield Value(f"[{variable.size - len(variable.contents)} x i8]", "zeroinitializer")

    def _address(self, variable: Variable, start: int, pointer: Pointer) -> Value:
        """nvcc spells an unaligned address as its eight bytes."""
        in_bytes = all(variable.pointers.get(start + i) == pointer._replace(byte=i) for i in range(8))
        if not in_bytes and (pointer.byte is not None or variable.type.bits != 64):
            raise UntranslatableError(f"{variable.name} is initialised with part of an address")
        if pointer.target.variable.space not in ("global", "const"):
            raise UntranslatableError(f"{variable.name} holds an address in .{pointer.target.variable.space}")
        base = self.pointer(pointer.target.variable)
        return Value(base.type, f"getelementptr (i8, {base}, i64 {pointer.target.offset})")


def _bytes(data: bytearray) -> Value:
    return Value(f"[{len(data)} x i8]", 'c"' + ("\\" + data.hex("\\") if data else "") + '"')
