"""Where values may flow in PTX as it is written, whatever the order of its instructions.

Each user says which inputs of an instruction carry its taint to the outputs, and follows that forwards or backwards.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Self, TypeAlias

from translator.graphs import reachable
from translator.ptx.facts import ControlFlow
from translator.ptx.program import Function, Instruction, Register, Variable, registers_in

#: A register, or the name of a state space, which stands for all that is in it.
Holder: TypeAlias = Register | str
#: The inputs of an instruction that pass their taint to its outputs.
Carried: TypeAlias = Callable[[Instruction], Iterable[Holder]]

#: Global memory is left out, since it holds the launch's data, and so nearly every value would come from every other.
_OWN_SPACES = frozenset(("shared", "local", "param"))


def through_anything(instruction: Instruction) -> list[Holder]:
    return [*instruction.reads(), *instruction.facts.reads & _OWN_SPACES]


def through_registers(instruction: Instruction) -> list[Register]:
    """What is loaded has the taint of its address."""
    return instruction.reads()


def through_computation(instruction: Instruction) -> list[Register]:
    """What is loaded has none."""
    return [] if instruction.facts.reads else instruction.reads()


class Taint:
    """The flow of values through some functions. Arguments and results all pass through the space "param"."""

    def __init__(self, functions: Iterable[Function]) -> None:
        self._functions = list(functions)
        self.code = [instruction for function in self._functions for instruction in function.instructions]

    @classmethod
    def within(cls, code: Iterable[Instruction]) -> Self:
        """The flow through just these instructions, which follows no call."""
        taint = cls([])
        taint.code = list(code)
        return taint

    def outputs(self, instruction: Instruction) -> list[Holder]:
        found: list[Holder] = [*instruction.writes(), *instruction.facts.writes & _OWN_SPACES]
        return found + self._formals if instruction.facts.flow is ControlFlow.CALL else found

    def writers(self, holder: Holder) -> list[Instruction]:
        return self._writers.get(holder, [])

    def readers(self, holder: Holder) -> list[Instruction]:
        return self._readers.get(holder, [])

    def reached_from(self, starts: Iterable[Holder], carried: Carried) -> set[Holder]:
        """`starts`, and all that they may flow into."""

        def fed(holder: Holder) -> Iterable[Holder]:
            for reader in self.readers(holder):
                if holder in carried(reader):
                    yield from self.outputs(reader)
            if holder in self._returned:
                yield "param"

        return reachable(starts, fed)

    def sources_of(self, ends: Iterable[Holder], carried: Carried) -> set[Holder]:
        """`ends`, and all that may flow into them."""

        def feeding(holder: Holder) -> Iterable[Holder]:
            for writer in self.writers(holder):
                yield from carried(writer)
            if holder == "param":
                yield from self._returned

        return reachable(ends, feeding)

    @cached_property
    def _writers(self) -> dict[Holder, list[Instruction]]:
        return self._index(self.outputs)

    @cached_property
    def _readers(self) -> dict[Holder, list[Instruction]]:
        return self._index(through_anything)

    def _index(self, holders_of: Carried) -> dict[Holder, list[Instruction]]:
        found = defaultdict[Holder, list[Instruction]](list)
        for instruction in self.code:
            for holder in holders_of(instruction):
                found[holder].append(instruction)
        return found

    @cached_property
    def _formals(self) -> list[Holder]:
        return [register for function in self._functions for register in _registers_among(function.parameters)]

    @cached_property
    def _returned(self) -> set[Holder]:
        return {register for function in self._functions for register in _registers_among(function.returns)}


def _registers_among(formals: Iterable[Variable | Register | tuple[Register, ...]]) -> list[Register]:
    return registers_in(tuple(formal for formal in formals if not isinstance(formal, Variable)))
