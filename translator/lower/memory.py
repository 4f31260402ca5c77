"""Moves, loads, stores, addresses and asynchronous copies: the manual's chapter 9.7.9."""

from functools import partial

from translator.errors import UntranslatableError
from translator.lower.builder import Builder
from translator.lower.registry import lowers
from translator.lower.values import Value, address_type, constant, llvm_type, pointer_type, vector_type
from translator.ptx.opcodes import Opcode
from translator.ptx.types import TYPES

_SCOPES = {"cta": "workgroup", "cluster": "agent", "gpu": "agent", "gl": "agent", "sys": ""}
_ORDERS = {"relaxed": "monotonic", "acquire": "acquire", "release": "release", "acq_rel": "acq_rel", "sc": "seq_cst"}


def ordering(op: Opcode, default: str = "relaxed") -> str:
    """The scope and the order of an atomic instruction or a fence."""
    scope = _SCOPES[op.one_of(_SCOPES) or "gpu"]
    return f'syncscope("{scope}") ' * bool(scope) + _ORDERS[op.one_of(_ORDERS) or default]


def kernel_arguments(ir: Builder) -> Value:
    """A kernel parameter's address in .param is its offset from this: Triton keeps one in 32 bits."""
    if not ir.in_kernel:
        raise UntranslatableError("a generic address in .param is translated only in a kernel")
    return ir.amdgcn("kernarg.segment.ptr", pointer_type("const"))


@lowers("mov")
def move(ir: Builder, op: Opcode, source: Value | list[Value]) -> object:
    """A packed value that goes to a list is unpacked by whoever binds it."""
    if isinstance(source, list) and op.vector_size == 1:
        return ir.bitcast(ir.vector(source), llvm_type(TYPES[f"b{op.type.bits}"]))
    return source


def _is_atomic(op: Opcode) -> bool:
    if op.one_of(_ORDERS) and op.type.bits > 64:
        raise UntranslatableError("a Radeon has no atomic access of 128 bits")
    return op.one_of(_ORDERS) is not None


@lowers("ld", "ldu")
def load(ir: Builder, op: Opcode, address: Value, _policy: Value | None = None) -> Value | list[Value]:
    type, count, size = llvm_type(op.type), op.vector_size, op.type.bytes
    if _is_atomic(op):
        # PTX makes each element of a vector an access of its own.
        pointers = [ir.offset(address, size * index) for index in range(count)]
        values = [ir.emit(type, f"load atomic {type}, {x} {ordering(op)}, align {size}") for x in pointers]
        return values if count > 1 else values[0]
    type = vector_type(type, count) if count > 1 else type
    volatile = "volatile " * bool(op.one_of(("volatile", "cv")))
    value = ir.emit(type, f"load {volatile}{type}, {address}, align {size * count}")
    return ir.elements(value) if count > 1 else value


@lowers("st")
def store(ir: Builder, op: Opcode, address: Value, data: Value | list[Value], _policy: Value | None) -> None:
    if address.type == pointer_type("const"):
        raise UntranslatableError("constants and a kernel's parameters cannot be written")
    size = op.type.bytes
    if _is_atomic(op):
        for index, value in enumerate(data if isinstance(data, list) else [data]):
            ir.do(f"store atomic {value}, {ir.offset(address, size * index)} {ordering(op)}, align {size}")
    else:
        value = ir.vector(data) if isinstance(data, list) else data
        ir.do(f"store {'volatile ' * ('volatile' in op)}{value}, {address}, align {size * op.vector_size}")


@lowers("prefetch", "prefetchu", "applypriority", "discard", "pmevent")
def hint(ir: Builder, op: Opcode, *_: Value) -> None:
    ir.comment(f"a Radeon has nothing like {op.name}, which changes no result")


@lowers("createpolicy")
def cache_policy(ir: Builder, op: Opcode, *_: Value | None) -> Value:
    """Loads and stores take a policy as a hint, and ours do not read it."""
    return constant("i64", 0)


@lowers("cvta")
def convert_address(ir: Builder, op: Opcode, address: Value) -> Value:
    if op.space == "param":
        return ir.binary("sub" if "to" in op else "add", address, ir.cast("ptrtoint", kernel_arguments(ir), "i64"))
    if address_type(op.space) == "i64":
        return address
    if "to" in op:
        return ir.resize(ir.resize(address, 32), 64)
    pointer = ir.cast("inttoptr", ir.resize(address, 32), pointer_type(op.space))
    return ir.cast("ptrtoint", ir.cast("addrspacecast", pointer, "ptr"), "i64")


@lowers("isspacep")
def is_in_space(ir: Builder, op: Opcode, address: Value) -> Value:
    if op.space in ("const", "param"):
        raise UntranslatableError(f"on a Radeon an address in .{op.space} cannot be told from a global one")
    pointer = ir.cast("inttoptr", address, "ptr")
    if op.space == "global":
        return ir.not_(ir.or_(*(ir.amdgcn(f"is.{name}", "i1", pointer) for name in ("shared", "private"))))
    return ir.amdgcn("is.shared" if op.space == "shared" else "is.private", "i1", pointer)


@lowers("cp", when=lambda op: "bulk" not in op and bool(op.one_of(("commit_group", "wait_group", "wait_all"))))
def await_copies(ir: Builder, op: Opcode, _groups: Value | None = None) -> None:
    ir.comment("each cp.async is complete already")


@lowers("cp")
def copy(ir: Builder, op: Opcode, target: Value, source: Value, size: Value, *extras: Value | None) -> None:
    """A Radeon has no copy from memory to LDS that runs by itself, so this one is done at once, which PTX allows."""
    count = size.known or 0
    if count not in ((16,) if "cg" in op else (4, 8, 16)):
        raise UntranslatableError(f"{op.text} cannot copy {count} bytes")
    wanted = next((x for x in extras if x and x.type != "i64"), size)
    if wanted.type == "i1":
        wanted = ir.select(wanted, 0, size)
    if wanted == size:
        ir.store(ir.load(vector_type("i32", count // 4), source, count), target, count)
    else:
        ir.outlined(f"cp.async.{count}", partial(_copy_or_fill, count), target, source, wanted)


def _copy_or_fill(count: int, ir: Builder, target: Value, source: Value, wanted: Value) -> None:
    """Copies `wanted` bytes, reads no others, and fills the rest with zeros."""
    ir.store(
        load_or_zeros(ir, ir.icmp("uge", wanted, count), vector_type("i32", count // 4), source, count), target, count
    )
    with ir.only_if(ir.icmp("ult", ir.sub(wanted, 1), count - 1)), ir.counting(wanted) as index:
        # Volatile, or LLVM makes a memcpy of the loop and then unrolls that.
        ir.store(ir.emit("i8", f"load volatile i8, {ir.offset(source, index)}"), ir.offset(target, index), 1)


def load_or_zeros(ir: Builder, is_wanted: Value, type: str, source: Value, alignment: int) -> Value:
    """From global memory. It takes no branch, so several such loads can be under way at once."""
    zeros = Value(source.type, "@ptx.zeros")
    ir.define(zeros.text, f"{zeros.text} = internal addrspace(1) constant i128 0, align 16")
    return ir.load(type, ir.select(is_wanted, source, zeros), alignment)
