"""Addresses that have to be computed, spelled out as the instructions that compute them."""

import re
from collections.abc import Collection
from dataclasses import replace

from translator.errors import InputError, UntranslatableError
from translator.ptx import syntax
from translator.ptx.facts import Trait
from translator.ptx.opcodes import decode_opcode
from translator.ptx.operands import base_and_offset
from translator.ptx.program import (
    Address,
    Instruction,
    Parameter,
    Register,
    Signature,
    Slot,
    Symbol,
    Variable,
    variables_in,
)
from translator.ptx.scopes import Scope
from translator.ptx.types import B64


def with_index_computed(
    statement: syntax.Statement, scope: Scope, of_kernel: Collection[Parameter]
) -> syntax.Scope | None:
    """If an operand is `array[register + constant]`, a block that does without it: the manual's chapter 6.4.2."""
    for place, operand in enumerate(statement.operands):
        if type(operand) is syntax.Operation and operand.operator == "[]":
            name, index = operand.operands
            (array, _), (register, offset) = base_and_offset(name, scope), base_and_offset(index, scope)
            if isinstance(array, Variable) and isinstance(register, Register) and register.type.is_integer:
                if array.space == "param" and array not in of_kernel:
                    # The parameters of calls are in local memory, and that is where their addresses lead.
                    statement = replace(statement, opcode=re.sub(r"\.param(::func)?", ".local", statement.opcode))
                    array = replace(array, space="local")
                return _indexing(statement, place, array, register, offset)
    return None


def _indexing(statement: syntax.Statement, place: int, array: Variable, index: Register, offset: int) -> syntax.Scope:
    """Like ptxas, this takes the index as 32 bits with no sign, whatever its register is."""
    opcode, at = decode_opcode(statement.opcode), statement.position
    items: list[syntax.Statement | syntax.Declaration] = []

    def compute(name: str, bits: int, instruction: str, *sources: syntax.Expression | int) -> syntax.Name:
        # No declaration can have a dot in its name, so this hides no register.
        result = syntax.Name(at, f"%array.{name}")
        written = (syntax.Number(at, "s64", source) if isinstance(source, int) else source for source in sources)
        items.append(syntax.Declaration(result, None, (), None, ("reg", f"b{bits}")))
        items.append(syntax.Statement(at, None, instruction, (result, *written)))
        return result

    number = compute("index", 32, f"cvt.u32.u{min(index.type.bits, 32)}", syntax.Name(at, index.name))
    number = compute("number", 32, "add.u32", number, offset)
    start = compute("start", 64, "mov.u64", syntax.Name(at, array.name))
    element = compute("element", 64, "mad.wide.u32", number, array.type.bytes, start)
    if opcode.has(Trait.COPIES) or opcode.has(Trait.CONVERTS_ADDRESS):
        if opcode.types and opcode.type.bits == 32:
            if array.space == "global":
                raise InputError("an address in .global needs 64 bits", at)
            element = compute("narrow", 32, "cvt.u32.u64", element)
        operand: syntax.Expression = element
    else:
        if opcode.space == "generic":
            element = compute("generic", 64, f"cvta.{array.space}.u64", element)
        elif opcode.space != array.space:
            raise InputError(f"{array.name} is in .{array.space}, not in .{opcode.space}", at)
        operand = syntax.Group(at, "[", (element,))
    operands = (*statement.operands[:place], operand, *statement.operands[place + 1 :])
    return syntax.Scope((*items, replace(statement, operands=operands)))


def with_const_pointers_converted(instruction: Instruction, parameters: Collection[Variable]) -> list[Instruction]:
    """For a `.ptr .const` parameter, which is OpenCL's `__constant`, the host passes a buffer's generic address."""
    if not any(variable in parameters for variable in variables_in(instruction.sources)):
        return [instruction]
    match instruction.results, instruction.sources:
        case [Register() as pointer], [Address(Symbol(), 0), *_] if instruction.opcode.type.bits == 64:
            signature = Signature((Slot(B64),), (Slot(B64),))
            opcode = decode_opcode("cvta.to.const.u64")
            return [instruction, instruction.duplicate(opcode=opcode, sources=(pointer,), signature=signature)]
    raise UntranslatableError("a .ptr .const parameter is translated only where it is loaded whole, by its name")
