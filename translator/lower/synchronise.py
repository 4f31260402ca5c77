"""Fences, atomics and pauses: the manual's chapters 9.7.13 and 9.7.19."""

from functools import partial

from translator.lower.builder import Builder
from translator.lower.memory import ordering
from translator.lower.registry import having, lowers
from translator.lower.values import Value, i32, with_element
from translator.ptx.opcodes import Opcode

_OPERATIONS = {"and": "and", "or": "or", "xor": "xor", "exch": "xchg", "inc": "uinc_wrap", "dec": "udec_wrap"}
# Without these LLVM allows for memory on the host's side of the bus, and makes a loop of most atomics.
_ON_THIS_GPU = "".join(f", !amdgpu.{x} !{{}}" for x in ("no.fine.grained.memory", "no.remote.memory"))


@lowers("membar", "fence")
def fence(ir: Builder, op: Opcode, *_: Value) -> None:
    if "async" in op:
        # What PTX gives to the async proxy is done by the lanes of the warp that asks.
        ir.do('fence syncscope("wavefront") acq_rel')
        return
    ir.do(f"fence {ordering(op, 'sc' if op.name == 'membar' else 'acq_rel')}")


@lowers("nanosleep")
def sleep(ir: Builder, op: Opcode, _nanoseconds: Value) -> None:
    """PTX promises only to sleep no more than twice as long as it is asked to."""
    ir.amdgcn("s.sleep", "void", i32(1))


@lowers("brkpt")
def break_point(ir: Builder, op: Opcode) -> None:
    ir.call("@llvm.debugtrap", "void")


@lowers("atom", "red")
def atomic(ir: Builder, op: Opcode, address: Value, data: Value | list[Value], _policy: Value | None) -> object:
    update = partial(_update, ir, op)
    if isinstance(data, list):
        return [update(ir.offset(address, op.type.bytes * index), value) for index, value in enumerate(data)]
    return update(address, data)


def _update(ir: Builder, op: Opcode, address: Value, value: Value) -> Value:
    name = op.one_of(("add", "min", "max")) or _OPERATIONS[op.one_of(_OPERATIONS) or ""]
    prefix = "f" if not op.type.is_integer else "u" * (name in ("min", "max") and not op.type.is_signed)
    # PTX's own atomic addition of f32 flushes in global memory, as gfx11's does and gfx12's does not.
    metadata = "" if "sys" in op else _ON_THIS_GPU + ", !amdgpu.ignore.denormal.mode !{}" * (op.type.name == "f32")
    operand = ir.bitcast(value, with_element(value.type, "bfloat")) if op.type.kind == "bf" else value
    old = ir.emit(operand.type, f"atomicrmw {prefix}{name} {address}, {operand} {ordering(op)}{metadata}")
    return ir.bitcast(old, value.type)


@lowers("atom", when=having("cas"))
def compare_and_swap(ir: Builder, op: Opcode, address: Value, expected: Value, new: Value) -> Value:
    on_failure = "acquire" if op.one_of(("acquire", "acq_rel")) else "monotonic"
    outcome = ir.emit(f"{{{new.type}, i1}}", f"cmpxchg {address}, {expected}, {new} {ordering(op)} {on_failure}")
    return ir.emit(new.type, f"extractvalue {outcome}, 0")
