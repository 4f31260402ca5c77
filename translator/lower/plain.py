"""Writes only the IR that any driver takes: integers of the usual widths, short vectors, and few intrinsics."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce

from translator.errors import UntranslatableError
from translator.llvm.builder import Builder, Operand
from translator.llvm.types import DOUBLE, FLOAT, IrType, array_of
from translator.llvm.values import Value
from translator.lower.emitter import Emitter

_WIDTHS, _LENGTHS = (0, 1, 8, 16, 32, 64), (0, 2, 3, 4, 8, 16)
_FRACTION_BITS = {16: 10, 32: 23, 64: 52}


class PlainEmitter(Emitter):
    """The emitter of a target that does not take any IR: it spells what that lacks in operations that it has."""

    def emit(self, type: IrType, text: str) -> Value:
        self._require(type)
        return super().emit(type, text)

    def _require(self, type: IrType) -> None:
        """LLVM would write any other into a module that is not valid, or silently widen it."""
        if type.element.bits not in _WIDTHS or type.length not in _LENGTHS:
            raise UntranslatableError(f"it works on an {type}, which {self.target.noun} does not have")

    @cached_property
    def _cut_from(self) -> dict[Value, Value]:
        return {}

    def cast(self, operation: str, value: Value, type: IrType) -> Value:
        """LLVM would merge a truncation and an extension into a mask, and forget that the widths may differ."""
        if operation == "zext" and (whole := self._cut_from.get(value)) and value.type != type:
            return self.and_(self.resize(whole, type.element.bits), 2**value.type.element.bits - 1)
        self._require(value.type)
        result = super().cast(operation, value, type)
        if operation == "trunc":
            self._cut_from[result] = self._cut_from.get(value, value)
        return result

    def call(self, callee: str, type: IrType, *arguments: Value) -> Value:
        if expand := _EXPANSIONS.get(callee.removeprefix("@llvm.")):
            return expand(self, type, *arguments)
        if callee == "@llvm.sqrt" and type is FLOAT:
            return self.cast("fptrunc", self.intrinsic("sqrt", self.cast("fpext", arguments[0], DOUBLE)), FLOAT)
        return super().call(callee, type, *arguments)

    def binary(self, operation: str, a: Operand, b: Operand) -> Value:
        """A driver need not round an f32 quotient or root rightly. In f64 it must, and that can be rounded again."""
        model = a if isinstance(a, Value) else b
        if operation == "fdiv" and isinstance(model, Value) and model.type is FLOAT:
            a, b = (
                self.cast("fpext", operand, DOUBLE) if isinstance(operand, Value) else operand for operand in (a, b)
            )
            return self.cast("fptrunc", super().binary(operation, a, b), FLOAT)
        return super().binary(operation, a, b)

    def roughly_divided(self, a: Value, b: Value) -> Value:
        return self.binary("fdiv", a, b)

    def vector(self, elements: Sequence[Value]) -> Value:
        """One of one element is that element. One that is too long is an array, to hand on to another helper."""
        if len(elements) == 1:
            return elements[0]
        if len(elements) in _LENGTHS:
            return super().vector(elements)
        result = Value(array_of(elements[0].type, len(elements)), "poison")
        for index, element in enumerate(elements):
            result = self.emit(result.type, f"insertvalue {result}, {element}, {index}")
        return result

    def elements(self, vector: Value) -> list[Value]:
        if not vector.type.items:
            return super().elements(vector)
        return [self.emit(type, f"extractvalue {vector}, {index}") for index, type in enumerate(vector.type.items)]

    def offset(self, pointer: Value, size: Value | int) -> Value:
        if not pointer.bits or size == 0:
            return super().offset(pointer, size)
        return self.add(pointer, self.resize(size, pointer.bits, True) if isinstance(size, Value) else size)

    def load(self, type: IrType, pointer: Value, alignment: int, metadata: str = "") -> Value:
        return super().load(type, self.memory.resolved(pointer), alignment, metadata)

    def store(self, value: Value, pointer: Value, alignment: int) -> None:
        self._require(value.type)
        super().store(value, self.memory.resolved(pointer), alignment)


def _to_integer(is_signed: bool) -> Callable[[Builder, IrType, Value], Value]:
    def saturated(ir: Builder, type: IrType, x: Value) -> Value:
        bits = type.element.bits - is_signed
        least = -(2**bits) if is_signed else 0
        is_inside = ir.and_(ir.fcmp("ogt", x, least), ir.fcmp("olt", x, 2.0**bits))
        whole = ir.cast("fptosi" if is_signed else "fptoui", ir.select(is_inside, x, 0), type)
        return ir.select(ir.fcmp("oge", x, 2.0**bits), 2**bits - 1, ir.select(ir.fcmp("ole", x, least), least, whole))

    return saturated


def _is_in_class(ir: Builder, type: IrType, x: Value, classes: Value) -> Value:
    """Lowering never tells the signs apart, nor quiet NaNs from others."""
    bits = x.type.element.bits
    size, normal = ir.and_(ir.as_integers(x), 2 ** (bits - 1) - 1), 1 << _FRACTION_BITS[bits]
    infinite = 2 ** (bits - 1) - normal
    spans = {0x40: (0, 1), 0x80: (1, normal), 0x100: (normal, infinite), 0x200: (infinite, infinite + 1)}
    spans[0x1] = infinite + 1, 2 ** (bits - 1)
    wanted = (span for flag, span in spans.items() if (classes.known or 0) & flag)
    return reduce(ir.or_, (ir.icmp("ult", ir.sub(size, first), end - first) for first, end in wanted))


def _reversed_bits(ir: Builder, type: IrType, x: Value) -> Value:
    for step in (1 << power for power in range(type.bits.bit_length() - 1)):
        lower = sum(1 << bit for bit in range(type.bits) if not bit & step)
        x = ir.or_(ir.shl(ir.and_(x, lower), step), ir.and_(ir.lshr(x, step), lower))
    return x


def _funnel(is_left: bool) -> Callable[[Builder, IrType, Value, Value, Value], Value]:
    def shifted(ir: Builder, type: IrType, high: Value, low: Value, amount: Value) -> Value:
        both, by = ir.or_(ir.shl(ir.resize(high, 64), 32), ir.resize(low, 64)), ir.and_(amount, 31)
        return ir.resize(ir.lshr(both, ir.resize(ir.sub(32, by) if is_left else by, 64)), 32)

    return shifted


def _extreme(test: str, of_equals: str) -> Callable[[Builder, IrType, Value, Value], Value]:
    """-0 is less than +0, and a NaN gives way to a number."""

    def chosen(ir: Builder, type: IrType, a: Value, b: Value) -> Value:
        merged = ir.bitcast(ir.binary(of_equals, ir.as_integers(a), ir.as_integers(b)), type)
        first = ir.select(ir.or_(ir.fcmp(test, a, b), ir.fcmp("uno", b, b)), a, b)
        return ir.select(ir.fcmp("oeq", a, b), merged, first)

    return chosen


_EXPANSIONS: dict[str, Callable[..., Value]] = {
    "fptosi.sat": _to_integer(True),
    "fptoui.sat": _to_integer(False),
    "is.fpclass": _is_in_class,
    "bitreverse": _reversed_bits,
    "fshl": _funnel(True),
    "fshr": _funnel(False),
    "minnum": _extreme("olt", "or"),
    "maxnum": _extreme("ogt", "and"),
    "strip.invariant.group": lambda ir, type, pointer: pointer,
}
