"""Copies functions into their callers. LLVM inlines for speed; this is for passes that must see across calls."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from translator.errors import Position
from translator.ir.editing import copy, negated
from translator.ptx.facts import Trait
from translator.ptx.opcodes import decode_opcode
from translator.ptx.program import (
    Address,
    Function,
    Instruction,
    Label,
    Operand,
    Parameter,
    Register,
    Signature,
    Slot,
    Symbol,
    Variable,
    items_of,
)
from translator.ptx.types import B64, TYPES, Type


def inline_calls(function: Function, callees: Mapping[str, Function]) -> Function:
    """None of the `callees` may be recursive. A lane is then in one copy at a time, so copies can share registers."""
    if callees.keys().isdisjoint(function.callees):
        return function
    return replace(function, body=list(_expanded(function.body, callees)))


def _expanded(body: Sequence[Instruction | Label], callees: Mapping[str, Function]) -> Iterator[Instruction | Label]:
    for item in body:
        if isinstance(item, Label) or not (callee := callees.get(item.callee or "")):
            yield item
            continue
        at = item.position
        returned, after = Label("returned", at), Label("called", at)
        if item.guard:
            yield Instruction(at, decode_opcode("bra"), sources=(after,), guard=negated(item.guard))
        for formal, given in zip(_operands(callee.parameters), _flat(item.sources[1:]), strict=True):
            yield from _assign(at, formal, given)
        yield from _expanded(list(_copy_of_body(callee, returned)), callees)
        yield returned
        for target, formal in zip(_flat(item.results), _operands(callee.returns), strict=True):
            yield from _assign(at, target, formal)
        yield after


def _copy_of_body(function: Function, returned: Label) -> Iterator[Instruction | Label]:
    labels: dict[Operand, Label] = {item: replace(item) for item in function.body if isinstance(item, Label)}

    def relabelled(operand: Operand) -> Operand:
        return tuple(map(relabelled, operand)) if isinstance(operand, tuple) else labels.get(operand, operand)

    for item in function.body:
        if isinstance(item, Label):
            yield labels[item]
        elif item.opcode.has(Trait.RETURNS):
            yield Instruction(item.position, decode_opcode("bra"), sources=(returned,), guard=item.guard)
        else:
            yield _in_local_memory(item.duplicate(sources=tuple(map(relabelled, item.sources))))


def _in_local_memory(access: Instruction) -> Instruction:
    """A function's parameters are in local memory. In a kernel, an address in .param would mean the kernel's."""
    if access.opcode.space != "param" or access.facts.is_pure or access.gap:
        return access
    words = ("local" if word.startswith("param") else word for word in access.opcode.text.split("."))
    slots = tuple(Slot(slot.type, slot.space and "local") for slot in access.signature.sources)
    return replace(access, opcode=decode_opcode(".".join(words)), signature=access.signature._replace(sources=slots))


def _flat(operands: tuple[Operand, ...]) -> list[Operand]:
    return [item for operand in operands for item in items_of(operand)]


def _operands(parameters: tuple[Parameter, ...]) -> list[Operand]:
    return _flat(tuple(Symbol(each) if isinstance(each, Variable) else each for each in parameters))


def _assign(at: Position, target: Operand, source: Operand) -> Iterator[Instruction]:
    """Either may be a .param variable."""
    origin = source.variable if isinstance(source, Symbol) and source.variable.space == "param" else None
    if isinstance(target, Register):
        yield _load(at, target, source, 0) if origin else copy(at, target, source)
    elif isinstance(target, Symbol) and origin:
        step = math.gcd(origin.size, origin.alignment, 4)
        part = Register("%passed", TYPES[f"b{8 * step}"])
        for offset in range(0, origin.size, step):
            yield from (_load(at, part, source, offset), _store(at, target, offset, part, part.type))
    elif isinstance(target, Symbol):
        yield _store(at, target, 0, source, target.variable.type)


def _load(at: Position, target: Register, variable: Operand, offset: int) -> Instruction:
    signature = Signature((Slot(target.type),), (Slot(B64, "param"),))
    opcode = decode_opcode(f"ld.param.{target.type.name}")
    return Instruction(at, opcode, (target,), (Address(variable, offset),), signature)


def _store(at: Position, variable: Operand, offset: int, value: Operand, type: Type) -> Instruction:
    signature = Signature((), (Slot(B64, "param"), Slot(type), Slot(B64)))
    opcode = decode_opcode(f"st.param.{type.name}")
    return Instruction(at, opcode, (), (Address(variable, offset), value, None), signature)
