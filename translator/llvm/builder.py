"""Writes the instructions of one LLVM function. `llvmlite.ir` would take fifteen times as long."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeVar

from translator.llvm.types import I1, I32, I64, VOID, IrType, address_space_of, integer
from translator.llvm.values import (
    Value,
    constant,
    i32,
)

#: A plain number takes the type of the operand beside it.
Operand: TypeAlias = Value | float
_Kept = TypeVar("_Kept")
NOTHING = Value(VOID, "")
# C++ parameters are named after their kernel, in thousands of characters; LLVM cuts local names at 1024.
_LONGEST_STEM = 40


def _binary(operation: str) -> Callable[["Builder", Operand, Operand], Value]:
    """`partialmethod` would take as long as the call itself."""
    return lambda ir, a, b: ir.binary(operation, a, b)


class _Helper(NamedTuple):
    text: str
    result: IrType

    def __str__(self) -> str:
        return self.text


#: The helpers, variables and metadata of a module, by name. Each is written as its `str`.
Definitions: TypeAlias = dict[str, object]


class Builder:
    """Appends instructions to one function's text, with fresh names. Loops and conditions are `with` blocks."""

    def __init__(self, definitions: Definitions) -> None:
        self.lines: list[str] = []
        #: What new values are named after, and the metadata that ends their lines.
        self.stem = "t"
        self.location = ""
        self._definitions = definitions
        self._names = dict[str, int]()
        self.block = self.helper_suffix = ""

    # Names, blocks and helpers

    def fresh(self, stem: str) -> str:
        """A local name. No PTX name has a dot and a number at its end, so these cannot clash."""
        stem = _as_name(stem)
        count = self._names[stem] = self._names.get(stem, 0) + 1
        return f"%{stem}.{count}"

    def start(self, label: str) -> None:
        self.lines.append(f"{label[1:]}:")
        self.block = label

    def comment(self, text: str) -> None:
        self.lines.append(f"  ; {text}")

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}{self.location}")

    def emit(self, type: IrType, text: str) -> Value:
        name = self.fresh(self.stem)
        self.lines.append(f"  {name} = {text}{self.location}")
        return Value(type, name)

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[str]:
        """Runs the body in the lanes where `condition` holds. Yields the block that the others come from."""
        before = self.block
        inside = self.fresh("then")
        after = self.fresh("endif")
        self.do(f"br {condition}, label {inside}, label {after}")
        self.start(inside)
        try:
            yield before
        finally:  # The body may turn out to be a gap, and the kernel goes on after that.
            self.do(f"br label {after}")
            self.start(after)

    @contextmanager
    def repeating(self) -> Iterator[Callable[[Value], None]]:
        """A do-while loop. It yields the function that ends the body, with the condition under which a lane leaves."""
        head, after = self.fresh("again"), self.fresh("done")
        self.do(f"br label {head}")
        self.start(head)
        yield lambda condition: self.do(f"br {condition}, label {after}, label {head}")
        self.start(after)

    @contextmanager
    def stepping(self, first: Value, test: Callable[[Value], Value], step: Callable[[Value], Value]) -> Iterator[Value]:
        """Runs the body for `first` and for what `step` makes of each, as long as that passes the `test`."""
        before, following = self.block, Value(first.type, self.fresh("next"))
        head, body, latch, after = map(self.fresh, ("while", "do", "step", "done"))
        self.do(f"br label {head}")
        self.start(head)
        current = self.phi((first, before), (following, latch))
        self.do(f"br {test(current)}, label {body}, label {after}")
        self.start(body)
        yield current
        self.do(f"br label {latch}")
        self.start(latch)
        self.do(f"{following.text} = bitcast {step(current)} to {first.type}")
        self.do(f"br label {head}")
        self.start(after)

    def counting(self, count: Value, step: Operand = 1) -> AbstractContextManager[Value]:
        return self.stepping(i32(0), lambda index: self.icmp("ult", index, count), lambda index: self.add(index, step))

    def phi(self, *incoming: tuple[Value, str]) -> Value:
        type = incoming[0][0].type
        return self.emit(type, f"phi {type} {', '.join(f'[{value.text}, {label}]' for value, label in incoming)}")

    def define(self, name: str, text: str) -> None:
        """Adds a line or a function to the module, once."""
        self._definitions.setdefault(name, text)

    def kept(self, name: str, kind: type[_Kept]) -> _Kept:
        """The module's one object of this name, which may change until the module is written."""
        found = self._definitions.setdefault(name, kind())
        assert isinstance(found, kind)
        return found

    def variable(self, name: str, pointer: IrType, definition: str, linkage: str = "internal") -> Value:
        """Adds a variable of our own to the module, once. `definition` starts with `global` or `constant`."""
        self.define(f"@ptx.{name}", f"@ptx.{name} = {linkage} {address_space_of(pointer)} {definition}")
        return Value(pointer, f"@ptx.{name}")

    def outlined(
        self, name: str, body: Callable[..., Value | None], *arguments: Value, attributes: str = "alwaysinline"
    ) -> Value:
        """Calls a helper, which `body(builder, *parameters)` writes once: `name` must say all that it depends on.

        By default LLVM inlines it, at the call's source location. Until then the IR reads one line to a step.
        """
        name = f"@ptx.{name}{self.helper_suffix}"
        if name not in self._definitions:
            inner = self._for_helper()
            parameters = [Value(argument.type, inner.fresh("in")) for argument in arguments]
            inner.start("%entry")
            result = body(inner, *parameters) or NOTHING
            inner.do(f"ret {result}".strip())
            header = f"define internal {result.type} {name}({', '.join(map(str, parameters))}) {attributes} #0 {{"
            self._definitions[name] = _Helper("\n".join([header, *inner.lines, "}"]), result.type)
        helper = self._definitions[name]
        assert isinstance(helper, _Helper)
        return self.call(name, helper.result, *arguments)

    def _for_helper(self) -> "Builder":
        return Builder(self._definitions)

    # Instructions

    def call(self, callee: str, type: IrType, *arguments: Value) -> Value:
        text = f"call {type} {callee}({', '.join(map(str, arguments))})"
        if type is not VOID:
            return self.emit(type, text)
        self.do(text)
        return NOTHING

    def intrinsic(self, name: str, first: Value, *others: Operand) -> Value:
        """One whose result has the type of its first argument. LLVM declares it, and rejects a misspelt one."""
        return self.call(f"@llvm.{name}", first.type, first, *(_like(first, other) for other in others))

    def binary(self, operation: str, a: Operand, b: Operand) -> Value:
        if not (type(a) is Value and type(b) is Value):
            a, b = _both(a, b)
        return self.emit(a.type, f"{operation} {a.type} {a.text}, {b.text}")

    add = _binary("add")
    sub = _binary("sub")
    mul = _binary("mul")
    and_ = _binary("and")
    or_ = _binary("or")
    xor = _binary("xor")
    shl = _binary("shl")
    lshr = _binary("lshr")
    ashr = _binary("ashr")
    fadd = _binary("fadd")
    fsub = _binary("fsub")
    fmul = _binary("fmul")

    def not_(self, a: Value) -> Value:
        return self.xor(a, -1)

    def icmp(self, test: str, a: Value, b: Operand) -> Value:
        return self.emit(a.type.with_element(I1), f"icmp {test} {a}, {_like(a, b).text}")

    def fcmp(self, test: str, a: Value, b: Operand) -> Value:
        return self.emit(a.type.with_element(I1), f"fcmp {test} {a}, {_like(a, b).text}")

    def select(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        chosen, otherwise = _both(chosen, otherwise)
        return chosen if chosen == otherwise else self.emit(chosen.type, f"select {condition}, {chosen}, {otherwise}")

    def cast(self, operation: str, value: Value, type: IrType) -> Value:
        return value if value.type == type else self.emit(type, f"{operation} {value} to {type}")

    def bitcast(self, value: Value, type: IrType) -> Value:
        return self.cast("bitcast", value, type)

    def as_integers(self, value: Value) -> Value:
        return self.bitcast(value, value.type.as_integers)

    def resize(self, value: Value, bits: int, is_signed: bool = False) -> Value:
        """Truncates or extends each integer of `value`."""
        operation = "trunc" if bits < value.type.element.bits else "sext" if is_signed else "zext"
        return self.cast(operation, value, value.type.with_element(integer(bits)))

    def reinterpret(self, value: Value, type: IrType, is_signed: bool = False) -> Value:
        """The bits of `value` as `type`, cut or extended if the sizes differ."""
        if value.type == type:
            return value
        if value.bits != type.bits:
            value = self.resize(self.bitcast(value, integer(value.bits)), type.bits, is_signed)
        return self.bitcast(value, type)

    def vector(self, elements: Sequence[Value]) -> Value:
        result = Value(elements[0].type.times(len(elements)), "poison")
        for index, element in enumerate(elements):
            result = self.emit(result.type, f"insertelement {result}, {element}, i32 {index}")
        return result

    def elements(self, vector: Value) -> list[Value]:
        count, type = vector.type.length, vector.type.element
        return [self.emit(type, f"extractelement {vector}, i32 {index}") for index in range(count)] or [vector]

    def each_element(self, function: Callable[..., Value], *values: Value) -> Value:
        results = [function(*elements) for elements in zip(*map(self.elements, values), strict=True)]
        return self.vector(results) if values[0].type.length else results[0]

    def shuffle(self, first: Value, second: Value, indices: Sequence[int]) -> Value:
        count, element = first.type.length, first.type.element
        if list(indices) == list(range(count)):
            return first
        mask = f"{I32.times(len(indices))} <{', '.join(str(i32(index)) for index in indices)}>"
        return self.emit(element.times(len(indices)), f"shufflevector {first}, {second}, {mask}")

    def assembly(self, text: str, constraints: str, type: IrType, *arguments: Value) -> Value:
        """Inline assembly. It counts as a side effect, and LLVM moves none of those past another."""
        return self.call(f'asm sideeffect "{text}", "{constraints}"', type, *arguments)

    def offset(self, pointer: Value, size: Value | int) -> Value:
        if size == 0:
            return pointer
        index = size if isinstance(size, Value) else constant(I64, size)
        return self.emit(pointer.type, f"getelementptr i8, {pointer}, {index}")

    def load(self, type: IrType, pointer: Value, alignment: int, metadata: str = "") -> Value:
        return self.emit(type, f"load {type}, {pointer}, align {alignment}{metadata}")

    def store(self, value: Value, pointer: Value, alignment: int) -> None:
        self.do(f"store {value}, {pointer}, align {alignment}")


@lru_cache(maxsize=2**14)
def _as_name(stem: str) -> str:
    name = stem[-_LONGEST_STEM:].removeprefix("%")
    if name.isascii() and name.isidentifier():
        return name
    name = re.sub(r"[^\w$.]", "", name, flags=re.ASCII)
    return name if name[:1].isalpha() or name[:1] in ("_", "$") else f"_{name}"


def _like(model: Value, operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else constant(model.type, operand)


def _both(a: Operand, b: Operand) -> tuple[Value, Value]:
    model = a if isinstance(a, Value) else b if isinstance(b, Value) else i32(0)
    return _like(model, a), _like(model, b)
