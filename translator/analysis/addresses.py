"""Takes addresses apart into the terms that they are sums of: a base and an offset, or what differs between lanes."""

from typing import NamedTuple

from translator.analysis.convergence import Convergence
from translator.ir.def_use import DefUse
from translator.ptx.constants import signed
from translator.ptx.facts import Trait
from translator.ptx.program import Address, Immediate, Instruction, Operand, Register, Symbol

#: Only so many bits of an address in shared memory, or among the parameters, count.
_BITS = 32
_MOST_TERMS = 8


class Sum(NamedTuple):
    """An address in shared memory: what differs between lanes, what does not, and a constant."""

    varying: tuple[Operand, ...]
    uniform: tuple[Operand, ...]
    constant: int


def terms_of(value: Operand, values: DefUse, space: str = "shared") -> tuple[Operand, ...]:
    """What its writer adds up to give an address in `space`. A copy has one term, and any other instruction none."""
    writer = values.writer_of(value)
    if not writer or not all(map(_is_term, (*writer.sources, *writer.results))):
        return ()
    return writer.sources if writer.has(Trait.SUMS) or _keeps_address(writer, space) else ()


def split_address(address: Address, values: DefUse, convergence: Convergence) -> Sum:
    varying: list[Operand] = []
    uniform: list[Operand] = []
    constant = address.offset
    pending = [address.base]
    while pending:
        term = pending.pop()
        if isinstance(term, Immediate):
            constant += term.bits
        elif len(varying) + len(uniform) + len(pending) < _MOST_TERMS and (terms := terms_of(term, values)):
            pending += terms
        else:
            (uniform if convergence.is_uniform(term) else varying).append(term)
    return Sum(tuple(varying), tuple(uniform), signed(constant, _BITS))


class Bases:
    """Finds the value that addresses in one state space lie a constant from.

    It keeps what it has found, since a pointer that is stepped through an unrolled loop makes a long chain.
    """

    def __init__(self, values: DefUse, space: str) -> None:
        self._values = values
        self._space = space
        self._found: dict[Operand, Address] = {}

    def of(self, address: Operand) -> Address:
        assert isinstance(address, Address)
        steps = []
        value = address.base
        while value not in self._found and (step := self._step_back(value)):
            steps.append((value, step.offset))
            value = step.base
        found = self._found.get(value, Address(value, 0))
        for later, distance in reversed(steps):
            found = self._found[later] = Address(found.base, found.offset + distance)
        return Address(found.base, signed(found.offset + address.offset, _BITS))

    def _step_back(self, value: Operand) -> Address | None:
        match terms_of(value, self._values, self._space):
            case [Register() | Symbol() as base, Immediate(distance)]:
                return Address(base, distance)
            case [Register() | Symbol() as base] if not _is_wider(base, value):
                return Address(base, 0)
        return None


def _keeps_address(writer: Instruction, space: str) -> bool:
    op = writer.opcode
    if writer.has(Trait.CONVERTS_ADDRESS):
        return op.space == space
    is_resizing = writer.has(Trait.CONVERTS) and all(type.is_integer and type.bits >= _BITS for type in op.types)
    return writer.has(Trait.COPIES) or (is_resizing and "sat" not in op)


def _is_wider(base: Operand, value: Operand) -> bool:
    """Such a base would take more registers than the addresses that it stands for."""
    return isinstance(base, Register) and isinstance(value, Register) and base.type.bits > value.type.bits


def _is_term(operand: Operand) -> bool:
    return isinstance(operand, Immediate | Symbol) or (isinstance(operand, Register) and operand.type.bits >= _BITS)
