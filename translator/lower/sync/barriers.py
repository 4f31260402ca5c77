"""The barriers that the hardware has: one for the whole block, and one for a wave. The manual's chapter 9.7.13.1."""

from translator.llvm.types import I32, I64
from translator.llvm.values import Value, constant, i32
from translator.lower.emitter import Emitter
from translator.ptx.dispatch import Family, having
from translator.ptx.opcodes import Opcode
from translator.targets.operations import Ordering, Scope

lowers = Family()

#: Of the LDS in which a reducing barrier counts its votes.
COUNTER_BYTES = 4


def meet(ir: Emitter, scope: Scope) -> None:
    ir.sync.fence(scope, "release")
    ir.sync.barrier(scope)
    ir.sync.fence(scope, "acquire")


def _barrier(ir: Emitter) -> None:
    meet(ir, Scope.BLOCK)


def _barrier_for_shared_memory(ir: Emitter) -> None:
    ir.sync.fence_shared("release")
    ir.sync.barrier(Scope.BLOCK)
    ir.sync.fence_shared("acquire")


@lowers("bar", "barrier")
def barrier(ir: Emitter, op: Opcode, *_: Value | None) -> None:
    """When all of a block takes part in every barrier, their numbers make no difference."""
    if "warp" in op:
        meet(ir, Scope.WARP)
    elif op.space == "shared":
        ir.outlined("barrier.shared", _barrier_for_shared_memory)
    else:
        ir.outlined("barrier", _barrier)


@lowers("bar", "barrier", when=having("red"))
def reducing_barrier(ir: Emitter, op: Opcode, *sources: Value) -> Value:
    return from_votes(ir, op, ir.outlined("barrier.count", _count_in_block, as_vote(ir, op, sources[-1])))


def as_vote(ir: Emitter, op: Opcode, truth: Value) -> Value:
    """Every reduction counts votes: `.and` is true if nobody votes against it."""
    return ir.not_(truth) if "and" in op else truth


def from_votes(ir: Emitter, op: Opcode, votes: Value) -> Value:
    return votes if "popc" in op else ir.icmp("eq" if "and" in op else "ne", votes, 0)


def _count_in_block(ir: Emitter, truth: Value) -> Value:
    placed = ir.memory.place_in_shared("barrier.counter", COUNTER_BYTES, 4)
    counter = placed or ir.variable("barrier.counter", ir.pointer_type("shared"), "global i32 poison, align 4")
    _barrier(ir)  # others may still be reading the last count
    ir.store(i32(0), counter, 4)
    _barrier(ir)
    ir.sync.update("add", counter, ir.resize(truth, 32), Ordering(Scope.BLOCK))
    _barrier(ir)
    return ir.load(I32, counter, 4)


def clear_lds(size: int, ir: Emitter, start: Value) -> None:
    """At the start of a kernel: LDS holds what the last block left."""
    for offset in range(0, size, 16):
        ir.store(constant(I64.times(2), 0), ir.offset(start, offset), 8)
    _barrier(ir)
