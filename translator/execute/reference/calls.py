"""Calls and returns. Arguments and results pass as bytes, between registers and .param variables alike."""

from typing import TypeAlias

import numpy as np

from translator.execute.lanes import Array, mask_of
from translator.execute.memory import Fault, UnsupportedError
from translator.execute.observer import Access, Handover
from translator.execute.reference.printing import fail_assertion, print_formatted
from translator.execute.reference.program import Compiled, Program
from translator.execute.reference.state import Frame, Group
from translator.execute.reference.storage import Operands
from translator.execute.reference.values import Compute, dtype_of
from translator.ptx.program import Address, Callee, Instruction, Operand, Parameter, Register, Slot, Symbol, Variable
from translator.ptx.system_calls import SYSTEM_CALLS, why_not_a_system_call
from translator.ptx.types import B32, B64, TYPES

_Moves: TypeAlias = list[tuple[Operand | Access, Operand | Access]]
_FRAME_ALIGNMENT = 64
_SYSTEM: dict[str, Compute] = {"vprintf": print_formatted, "__assertfail": fail_assertion}


def enter(program: Program, group: Group, caller: Operands, call: Instruction) -> None:
    callee, *arguments = call.sources
    compiled = program.compiled[group.pc]
    assert isinstance(callee, Callee) and compiled
    if callee.name not in program.operands:
        _call_system(group, caller, call, compiled.is_watched)
        return
    operands = program.operands[callee.name]
    formals = operands.function.parameters
    values = [_get(group, caller, argument, formal) for argument, formal in zip(arguments, formals, strict=True)]
    base = group.frame.top + _FRAME_ALIGNMENT - group.frame.top % _FRAME_ALIGNMENT
    _check_room(group, base + operands.frame_bytes)
    sources = [_place(group, caller, argument) for argument in arguments] if compiled.is_watched else []
    group.frame = Frame(operands.initial(group.threads.width), base, base + operands.frame_bytes, group.frame, group.pc)
    for formal, rows in zip(formals, values, strict=True):
        _put(group, operands, _own(formal), formal, rows)
    if compiled.is_watched:
        targets = [_place(group, operands, _own(formal)) for formal in formals]
        _tell(group, call, operands, group.frame, list(zip(sources, targets, strict=True)))
    group.pc = program.starts[callee.name]


def _call_system(group: Group, caller: Operands, call: Instruction, is_watched: bool) -> None:
    if why := why_not_a_system_call(call):
        raise UnsupportedError(why)
    name = call.callee or ""
    formals = (Register(name, TYPES[f"b{8 * size}"]) for size in SYSTEM_CALLS[name].parameters)
    rows = (_get(group, caller, argument, formal) for argument, formal in zip(call.sources[1:], formals, strict=True))
    result = _SYSTEM[name](group.threads, group.lanes, *(row.view(f"u{row.shape[1]}").ravel() for row in rows))
    for target in call.results:
        _put(group, caller, target, Register(name, B32), result.view(np.uint8).reshape(32, -1))
    if is_watched:
        moves: _Moves = [(None, _place(group, caller, target)) for target in call.results]
        group.threads.observer.handed_over(group.threads.id, call, Handover(group.mask, None, None, None, True, moves))
    group.pc += 1


def leave(program: Program, group: Group, callee: Operands) -> None:
    frame, formals = group.frame, callee.function.returns
    values = [_get(group, callee, _own(formal), formal) for formal in formals]
    compiled = program.compiled[frame.call]
    assert frame.caller and compiled
    sources = [_place(group, callee, _own(formal)) for formal in formals] if compiled.is_watched else []
    group.frame, group.pc = frame.caller, frame.call + 1
    group.joins = tuple(join for join in group.joins if join.frame is not frame)
    for target, formal, rows in zip(compiled.instruction.results, formals, values, strict=True):
        _put(group, compiled.operands, target, formal, rows)
    if compiled.is_watched:
        targets = [_place(group, compiled.operands, result) for result in compiled.instruction.results]
        _tell(group, compiled.instruction, callee, frame, list(zip(sources, targets, strict=True)))


def _place(group: Group, operands: Operands, operand: Operand) -> Operand | Access:
    if not isinstance(operand, Symbol) or operand.variable.space != "param":
        return operand
    if operands.space_of("param", operand) == "entry":
        return None
    return Access(group.threads.local, group.mask, _offsets(group, operands, operand), operand.variable.size, False)


def _tell(
    group: Group,
    call: Instruction,
    callee: Operands,
    frame: Frame,
    moves: _Moves,
) -> None:
    """The lanes are by now in the frame that the values go to."""
    threads, bases = group.threads, np.full(group.mask.bit_count(), frame.base)
    extent = Access(threads.local, group.mask, bases, callee.frame_bytes, False)
    handover = Handover(group.mask, callee.function, frame, extent, group.frame is not frame, moves)
    threads.observer.handed_over(threads.id, call, handover)


def move_stack(group: Group, lanes: Array, compiled: Compiled) -> Array:
    """The lanes of a call share its top, so each takes what the greediest asks for, and only all can give it back."""
    frame = group.frame
    op = compiled.instruction.opcode
    values = [read(group) for read in compiled.readers]
    start = frame.top
    if op.name == "alloca":
        start += -start % max(8, 0 if values[1] is None else int(values[1][0]))
        frame.top = start + int(values[0][lanes].max())
        _check_room(group, frame.top)
    elif op.name == "stackrestore" and mask_of(lanes) == group.threads.alive:
        frame.top = int(values[0][lanes].max())
    return np.full(32, start, dtype_of(op.type))


def _check_room(group: Group, top: int) -> None:
    if top > group.threads.local.size:
        raise Fault(
            f'the stack overflows its {group.threads.local.size} bytes; a larger "stack" in the launch gives more'
        )


def _own(formal: Parameter) -> Operand:
    return Symbol(formal) if isinstance(formal, Variable) else formal


def _slot(formal: Parameter) -> Slot:
    return Slot(formal[0].type if isinstance(formal, tuple) else formal.type)


def _offsets(group: Group, operands: Operands, symbol: Symbol) -> Array:
    return operands.reader(Address(symbol, 0), Slot(B64, "param"))(group)[group.lanes]


def _get(group: Group, operands: Operands, operand: Operand, formal: Parameter) -> Array:
    if isinstance(operand, Symbol) and operand.variable.space == "param":
        rows, threads = np.zeros((32, operand.variable.size), np.uint8), group.threads
        region = threads.parameters if operands.space_of("param", operand) == "entry" else threads.local
        rows[group.lanes] = region.for_lanes(group.lanes).load(_offsets(group, operands, operand), rows.shape[1])
        return rows
    value = operands.reader(operand, _slot(formal))(group)
    return np.stack(value if isinstance(value, list) else [value], 1).view(np.uint8)


def _put(group: Group, operands: Operands, operand: Operand, formal: Parameter, rows: Array) -> None:
    if isinstance(operand, Symbol):
        group.threads.local.for_lanes(group.lanes).store(_offsets(group, operands, operand), rows[group.lanes])
    else:
        operands.writer(operand, _slot(formal))(group, group.lanes, rows.view(dtype_of(_slot(formal).type)).ravel())
