"""Textures and surfaces: the manual's chapters 9.7.10 and 9.7.11. Nearly all of it is the target's."""

from collections.abc import Callable
from typing import Any

from translator.llvm.values import Value, constant, i1
from translator.lower.emitter import Emitter
from translator.ptx.dispatch import Family
from translator.ptx.opcodes import Opcode

lowers = Family()


def _unless_null(ir: Emitter, handle: Value, read: Callable[[], Value]) -> Value:
    """An object of 0 reads as zeros on NVIDIA's GPUs, and DLSS counts on that."""
    with ir.only_if(ir.icmp("ne", handle, 0)) as skipping:
        value = read()
        reading = ir.block
    return ir.phi((value, reading), (constant(value.type, 0), skipping))


@lowers("txq", "suq")
def query(ir: Emitter, op: Opcode, handle: Value) -> Value:
    axis = next(axis for axis, name in enumerate(("width", "height", "depth")) if name in op)
    return _unless_null(ir, handle, lambda: ir.images.size(handle, axis))


@lowers("tex", "tld4")
def fetch(ir: Emitter, op: Opcode, handle: Value, *sources: Any) -> tuple[Value, Value]:
    """The second result says that the data is resident: we have no sparse textures."""
    return _unless_null(ir, handle, lambda: ir.images.fetch(op, handle, *sources)), i1(True)


@lowers("suld")
def load(ir: Emitter, op: Opcode, handle: Value, coordinates: list[Value]) -> Value:
    return _unless_null(ir, handle, lambda: ir.images.load(op, handle, coordinates))


@lowers("sust")
def store(ir: Emitter, op: Opcode, handle: Value, coordinates: list[Value], data: list[Value]) -> None:
    with ir.only_if(ir.icmp("ne", handle, 0)):
        ir.images.store(op, handle, coordinates, data)
