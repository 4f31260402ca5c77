"""The parts that instructions and calls play when the lanes of a warp wait for each other."""

from collections.abc import Iterable, Sequence
from enum import Flag, auto
from functools import cache, reduce
from operator import or_

from translator.graphs import reachable
from translator.ir.building import build_graph
from translator.ptx.facts import ControlFlow, Facts, Lanes, Trait
from translator.ptx.matrices import is_site
from translator.ptx.program import Function, Instruction, Label

_LARGEST_INLINED = 20_000


class Part(Flag):
    NONE = 0
    #: It waits for the members of a mask, who may stand at other instructions.
    SYNC = auto()
    #: Every lane that is left runs it, at this very instruction.
    ALIGNED = auto()
    #: It may read something new each time, so a loop around it may be waiting for another thread.
    POLL = auto()
    #: It may write what another thread polls.
    SIGNAL = auto()
    #: It is a call of a function that polls in a loop.
    SPIN = auto()
    #: It is a call of a function in which lanes may wait, and we cannot see how.
    OPAQUE = auto()


WAITING = Part.SYNC | Part.ALIGNED | Part.SPIN


@cache
def _part_with(facts: Facts) -> Part:
    part = Part.SYNC if facts.lanes is Lanes.MEMBERS else Part.ALIGNED if facts.is_aligned else Part.NONE
    if facts.polls:
        part |= Part.POLL
    # What a call does is found in its callee.
    if facts.flow is not ControlFlow.CALL and not facts.writes.isdisjoint(("global", "shared")):
        part |= Part.SIGNAL
    return part


class Calls:
    """What a kernel's functions do, each with all that it calls."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self.functions = {function.name: function for function in functions}
        called = {name: reachable(self._callees(name), self._callees) for name in self.functions}
        own = {name: _parts_in(function) for name, function in self.functions.items()}
        self.parts = {name: _union(own[callee] for callee in (name, *called[name])) for name in own}
        looping = {
            name for name, function in self.functions.items() if Part.POLL in self.parts[name] and _has_loop(function)
        }
        for name in own:
            if name in looping or not looping.isdisjoint(called[name]):
                self.parts[name] |= Part.SPIN
        #: The functions whose waits are made visible by copying them into their callers.
        self.inlined: set[str] = set()
        sizes: dict[str, int] = {}
        for name in sorted(own, key=lambda name: len(called[name])):
            function = self.functions[name]
            sizes[name] = sum(
                sizes[each.callee] if each.callee in self.inlined else 1 for each in function.instructions
            )
            can_be_copied = name not in called[name] and sizes[name] <= _LARGEST_INLINED and _can_be_copied(function)
            if self.parts[name] & WAITING and can_be_copied:
                self.inlined.add(name)
        self._of_calls = {name: self._part_of_call(name) for name in own if not self.functions[name].is_kernel}

    def part_of(self, instruction: Instruction) -> Part:
        if instruction.gap:
            return Part.NONE
        return (
            self._of_calls.get(callee, Part.NONE) if (callee := instruction.callee) else _part_with(instruction.facts)
        )

    def _callees(self, name: str) -> set[str]:
        return self.functions[name].callees & self.functions.keys()

    def _part_of_call(self, name: str) -> Part:
        parts = self.parts[name]
        if name in self.inlined or not parts & WAITING:
            return parts
        if _always_aligns(self.functions[name]):
            return Part.ALIGNED
        return parts & ~Part.ALIGNED | Part.OPAQUE


def _union(parts: Iterable[Part]) -> Part:
    return reduce(or_, parts, Part.NONE)


def _parts_in(function: Function) -> Part:
    return _union(map(_part_with, {each.opcode.facts for each in function.instructions if not each.gap}))


def _has_loop(function: Function) -> bool:
    labels: set[object] = set()
    for item in function.body:
        if isinstance(item, Label):
            labels.add(item)
        elif item.opcode.has(Trait.SWITCHES) or (item.opcode.has(Trait.JUMPS) and not labels.isdisjoint(item.sources)):
            return True
    return False


def _can_be_copied(function: Function) -> bool:
    """Each site has one verdict, a call gives back its stack, and a parameter's address depends on its function."""
    opcodes = {instruction.opcode for instruction in function.instructions}
    return not function.is_kernel and not any(
        is_site(op) or op.facts.kind == "stack" or (op.has(Trait.CONVERTS_ADDRESS) and op.space == "param")
        for op in opcodes
    )


def _always_aligns(function: Function) -> bool:
    blocks = build_graph(function).blocks
    exits = [block for block in blocks if block.terminator.opcode.has(Trait.RETURNS)]
    aligning = (
        block for block in blocks if any(each.opcode.facts.is_aligned and not each.guard for each in block.code)
    )
    return any(all(map(block.dominates, exits)) for block in aligning)
