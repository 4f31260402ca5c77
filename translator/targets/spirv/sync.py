"""Lanes, fences, atomics and barriers."""

from collections.abc import Callable

from translator.llvm.builder import Builder
from translator.llvm.types import I32, I64, VOID, IrType, integer
from translator.llvm.values import Value, i1, i32
from translator.targets.operations import LaneOperations, MemoryOperations, Ordering, Scope, SyncOperations
from translator.targets.spirv.builtins import builtin, lane_number

#: As SPIR-V numbers them. A buffer is not the host's while a kernel runs, so the device is the widest scope.
_SCOPES = {Scope.WARP: 3, Scope.BLOCK: 2, Scope.GPU: 1, Scope.SYSTEM: 1}
_ORDERS = {"monotonic": 0, "acquire": 2, "release": 4, "acq_rel": 8, "seq_cst": 16}
_ALL_MEMORY = 0x300
_ATOMICS = {"add": "IAdd", "and": "And", "or": "Or", "xor": "Xor", "xchg": "Exchange"}
_ATOMICS |= {"min": "SMin", "max": "SMax", "umin": "UMin", "umax": "UMax"}


class SpirvLanes(LaneOperations):
    def number(self) -> Value:
        return lane_number(self.ir)

    def ballot(self, truth: Value) -> Value:
        votes = builtin(self.ir, "sub_group_ballot", "i", I32.times(4), self.ir.select(truth, 1, 0))
        return self.ir.emit(I32, f"extractelement {votes}, i32 0")

    def permute(self, word: Value, address: Value) -> Value:
        return self._shuffle(word, self.ir.and_(self.ir.lshr(address, 2), 31))

    def from_opposite(self, word: Value, mask: int) -> Value:
        return self._shuffle(word, self.ir.xor(self.number(), mask))

    def broadcast(self, value: Value, lane: Value | None = None) -> Value:
        ir = self.ir
        source = lane or ir.intrinsic("cttz", self.ballot(i1(True)), i1(False))
        words = ir.reinterpret(value, I32.times(2) if value.bits == 64 else I32)
        return ir.reinterpret(ir.each_element(lambda word: self._shuffle(word, source), words), value.type)

    def _shuffle(self, word: Value, lane: Value) -> Value:
        return builtin(self.ir, "sub_group_shuffle", "jj", I32, word, lane)


class SpirvSync(SyncOperations):
    """Fences, barriers and atomics as calls of SPIR-V's built-in functions."""

    def __init__(self, ir: Builder, memory: MemoryOperations) -> None:
        super().__init__(ir)
        self._memory = memory

    def fence(self, scope: Scope, order: str) -> None:
        builtin(self.ir, "__spirv_MemoryBarrier", "ii", VOID, *_meaning(Ordering(scope, order)))

    def barrier(self, scope: Scope) -> None:
        builtin(
            self.ir, "__spirv_ControlBarrier", "iii", VOID, i32(_SCOPES[scope]), *_meaning(Ordering(scope, "acq_rel"))
        )

    def pause(self) -> None:
        """Nothing that would call for it is translated."""

    def load(self, type: IrType, pointer: Value, ordering: Ordering, alignment: int) -> Value:
        value = self.ir.emit(type, f"load volatile {type}, {self._memory.resolved(pointer)}, align {alignment}")
        if ordering.acquires:
            self.fence(ordering.scope, "acquire")
        return value

    def store(self, value: Value, pointer: Value, ordering: Ordering, alignment: int) -> None:
        if ordering.releases:
            self.fence(ordering.scope, "release")
        self.ir.do(f"store volatile {value}, {self._memory.resolved(pointer)}, align {alignment}")

    def update(self, name: str, pointer: Value, value: Value, ordering: Ordering, not_on_host: bool = False) -> Value:
        if name in _ATOMICS and value.bits >= 32:
            return self._atomic(_ATOMICS[name], pointer, *_meaning(ordering), value)
        return self._retried(pointer, value.type, ordering, lambda old: self._updated(name, old, value))

    def swap_if_equal(self, pointer: Value, expected: Value, new: Value, ordering: Ordering) -> tuple[Value, Value]:
        ir = self.ir
        if new.bits >= 32:
            old = self._atomic("CompareExchange", pointer, *_meaning(ordering), i32(0), new, expected)
        else:
            old = self._retried(pointer, new.type, ordering, lambda x: ir.select(ir.icmp("eq", x, expected), new, x))
        return old, ir.icmp("eq", old, expected)

    def _updated(self, name: str, old: Value, value: Value) -> Value:
        ir = self.ir
        if name == "uinc_wrap":
            return ir.select(ir.icmp("uge", old, value), 0, ir.add(old, 1))
        if name == "udec_wrap":
            return ir.select(ir.or_(ir.icmp("eq", old, 0), ir.icmp("ugt", old, value)), value, ir.sub(old, 1))
        return ir.fadd(old, value) if name == "fadd" else ir.intrinsic(f"{name[1:]}num", old, value)

    def _retried(self, pointer: Value, type: IrType, ordering: Ordering, change: Callable[[Value], Value]) -> Value:
        """By a compare-and-swap of the word that has it."""
        ir = self.ir
        word = integer(max(32, type.bits))
        own = integer(type.bits)
        byte = ir.and_(self._memory.address_of(pointer, I64), 3)
        pointer, shift = ir.offset(pointer, ir.sub(0, byte)), ir.resize(ir.shl(byte, 3), word.bits)
        with ir.repeating() as until:
            before = self.load(word, pointer, Ordering(ordering.scope), word.bits // 8)
            old = ir.resize(ir.lshr(before, shift), type.bits)
            flipped = ir.xor(old, ir.bitcast(change(ir.bitcast(old, type)), own))
            until(
                self.swap_if_equal(
                    pointer, before, ir.xor(before, ir.shl(ir.resize(flipped, word.bits), shift)), ordering
                )[1]
            )
        return ir.bitcast(old, type)

    def _atomic(self, name: str, pointer: Value, *rest: Value) -> Value:
        pointer = self._memory.resolved(pointer)
        letters = "".join("l" if argument.bits == 64 else "i" for argument in rest)
        space = "".join(filter(str.isdigit, pointer.type)) or "0"
        return builtin(
            self.ir, f"__spirv_Atomic{name}", f"PU3AS{space}{letters[-1]}{letters}", rest[-1].type, pointer, *rest
        )


def _meaning(ordering: Ordering) -> tuple[Value, Value]:
    order = _ORDERS[ordering.order]
    return i32(_SCOPES[ordering.scope]), i32(order and order | _ALL_MEMORY)
