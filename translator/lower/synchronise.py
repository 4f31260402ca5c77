"""Barriers, fences and atomics: the manual's chapter 9.7.13."""

from functools import partial

from translator.errors import UntranslatableError
from translator.lower.builder import Builder
from translator.lower.memory import ordering
from translator.lower.registry import having, lowers
from translator.lower.values import Value, i32, pointer_type, with_element
from translator.ptx.opcodes import Opcode

_OPERATIONS = {"and": "and", "or": "or", "xor": "xor", "exch": "xchg", "inc": "uinc_wrap", "dec": "udec_wrap"}
# Without these LLVM allows for memory on the host's side of the bus, and makes a loop of most atomics.
_ON_THIS_GPU = "".join(f", !amdgpu.{x} !{{}}" for x in ("no.fine.grained.memory", "no.remote.memory"))


def _meet(ir: Builder, scope: str, barrier: str) -> None:
    ir.do(f'fence syncscope("{scope}") release')
    ir.amdgcn(barrier, "void")
    ir.do(f'fence syncscope("{scope}") acquire')


def _barrier(ir: Builder) -> None:
    _meet(ir, "workgroup", "s.barrier")


def _require_whole_block(ir: Builder, threads: Value | None) -> None:
    """When all of a block takes part in every barrier, their numbers make no difference."""
    if threads and (threads.known is None or threads.known != ir.block_size):
        raise UntranslatableError(
            "gfx11 has one barrier, for the whole block; one for some of its threads is not translated"
        )


@lowers("bar", "barrier")
def barrier(ir: Builder, op: Opcode, _number: Value, threads: Value | None = None) -> None:
    _require_whole_block(ir, threads)
    if "warp" in op:
        _meet(ir, "wavefront", "wave.barrier")
    else:
        ir.outlined("barrier", _barrier)


@lowers("bar", "barrier", when=having("red"))
def reducing_barrier(ir: Builder, op: Opcode, _number: Value, *rest: Value) -> Value:
    *threads, truth = rest
    _require_whole_block(ir, threads[0] if threads else None)
    count = ir.outlined("barrier.count", _count_in_block, ir.not_(truth) if "and" in op else truth)
    return count if "popc" in op else ir.icmp("eq" if "and" in op else "ne", count, 0)


def _count_in_block(ir: Builder, truth: Value) -> Value:
    counter = Value(pointer_type("shared"), "@ptx.barrier.counter")
    ir.define(counter.text, f"{counter.text} = internal addrspace(3) global i32 poison, align 4")
    _barrier(ir)  # others may still be reading the last count
    ir.store(i32(0), counter, 4)
    _barrier(ir)
    ir.emit("i32", f'atomicrmw add {counter}, {ir.resize(truth, 32)} syncscope("workgroup") monotonic')
    _barrier(ir)
    return ir.load("i32", counter, 4)


@lowers("membar", "fence")
def fence(ir: Builder, op: Opcode) -> None:
    ir.do(f"fence {ordering(op, 'sc' if op.name == 'membar' else 'acq_rel')}")


@lowers("nanosleep")
def sleep(ir: Builder, op: Opcode, _nanoseconds: Value) -> None:
    """PTX promises only to sleep no more than twice as long as it is asked to."""
    ir.amdgcn("s.sleep", "void", i32(1))


@lowers("atom", "red")
def atomic(ir: Builder, op: Opcode, address: Value, data: Value | list[Value], _policy: Value | None) -> object:
    update = partial(_update, ir, op)
    if isinstance(data, list):
        return [update(ir.offset(address, op.type.bytes * index), value) for index, value in enumerate(data)]
    return update(address, data)


def _update(ir: Builder, op: Opcode, address: Value, value: Value) -> Value:
    name = op.one_of(("add", "min", "max")) or _OPERATIONS[op.one_of(_OPERATIONS) or ""]
    prefix = "f" if not op.type.is_integer else "u" * (name in ("min", "max") and not op.type.is_signed)
    # PTX's own atomic addition of f32 flushes in global memory, as gfx11's does.
    metadata = "" if "sys" in op else _ON_THIS_GPU + ", !amdgpu.ignore.denormal.mode !{}" * (op.type.name == "f32")
    operand = ir.bitcast(value, with_element(value.type, "bfloat")) if op.type.kind == "bf" else value
    old = ir.emit(operand.type, f"atomicrmw {prefix}{name} {address}, {operand} {ordering(op)}{metadata}")
    return ir.bitcast(old, value.type)


@lowers("atom", when=having("cas"))
def compare_and_swap(ir: Builder, op: Opcode, address: Value, expected: Value, new: Value) -> Value:
    on_failure = "acquire" if op.one_of(("acquire", "acq_rel")) else "monotonic"
    outcome = ir.emit(f"{{{new.type}, i1}}", f"cmpxchg {address}, {expected}, {new} {ordering(op)} {on_failure}")
    return ir.emit(new.type, f"extractvalue {outcome}, 0")
