"""Def-use chains: where each value of a function in SSA form is written, and where it is read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from translator.graphs import reachable
from translator.ir.graph import Block, Graph, Phi
from translator.ptx.program import Instruction, Operand, Register, registers_in, renamed


class Place(NamedTuple):
    """An instruction or a phi. A phi reads at the end of a predecessor, so that is the `block` of its use."""

    block: Block
    owner: Instruction | Phi

    @property
    def line(self) -> int:
        return (self.owner if isinstance(self.owner, Instruction) else self.block.terminator).line

    @property
    def instruction(self) -> Instruction:
        assert isinstance(self.owner, Instruction)
        return self.owner


class DefUse:
    """A pass that changes the graph keeps this up to date, which costs far less than making it again."""

    def __init__(self, graph: Graph) -> None:
        self.definitions: dict[Register, Place] = {}
        self.uses: dict[Register, list[Place]] = defaultdict(list)
        for block in graph.blocks:
            for phi in block.phis:
                self.add(block, phi)
            for instruction in block.instructions:
                self.add(block, instruction)

    def uses_of(self, words: tuple[object, ...]) -> list[Place]:
        return [use for word in words if isinstance(word, Register) for use in self.uses[word]]

    def writer_of(self, operand: Operand) -> Instruction | None:
        """The instruction that gives every lane this value."""
        owner = self.definitions[operand].owner if isinstance(operand, Register) else None
        return owner if isinstance(owner, Instruction) and not owner.guard and not owner.gap else None

    def writers_through_phis(self, words: Operand) -> list[Instruction]:
        """The instructions whose results may be among `words`."""

        def incoming(value: Register) -> list[Register]:
            owner = self.definitions[value].owner
            return owner.reads() if isinstance(owner, Phi) else []

        owners = (self.definitions[value].owner for value in reachable(registers_in(words), incoming))
        return [owner for owner in owners if isinstance(owner, Instruction)]

    def add(self, block: Block, owner: Instruction | Phi) -> None:
        place, uses = Place(block, owner), self.uses
        if isinstance(owner, Phi):
            self.definitions[owner.result] = place
            for source, operand in owner.incoming.items():
                for value in registers_in(operand):
                    uses[value].append(Place(source, owner))
            return
        for value in owner.writes():
            self.definitions[value] = place
        for value in owner.reads():
            uses[value].append(place)

    def drop_uses(self, owner: Instruction | Phi) -> list[Register]:
        """Forgets that `owner` reads anything, and returns the values that it read."""
        read = owner.reads()
        for value in read:
            uses = self.uses[value]
            # Passes go down the code, so the search is short even where thousands read one value.
            del uses[next(index for index, use in enumerate(uses) if use.owner is owner)]
        return read

    def set_sources(self, place: Place, sources: tuple[Operand, ...]) -> list[Register]:
        """Returns the values that the instruction read before, which may now be dead."""
        before, place.instruction.sources = self.drop_uses(place.owner), sources
        self.add(*place)
        return before

    def rename_reads(self, use: Place, new: Mapping[Register, Register]) -> None:
        """A phi changes only what it reads at the end of the use's block."""
        owner, block = use.owner, self.definitions[use.owner.result].block if isinstance(use.owner, Phi) else use.block
        self.drop_uses(owner)
        if isinstance(owner, Phi):
            owner.incoming[use.block] = renamed(owner.incoming[use.block], lambda x: new.get(x, x))
        else:
            changed = owner.reading(lambda x: new.get(x, x))
            owner.sources = changed.sources
            owner.guard = changed.guard
            owner.otherwise = changed.otherwise
        self.add(block, owner)

    def remove_unread(self, suspects: Set[Place]) -> None:
        """Removes those that only others of them read, even round a loop. They must have no effects."""
        owners = {place.owner for place in suspects}

        def has_other_readers(place: Place) -> bool:
            return any(use.owner not in owners for use in self.uses_of(tuple(place.owner.writes())))

        def suspects_read_by(place: Place) -> Set[Place]:
            return suspects & {self.definitions[value] for value in place.owner.reads()}

        dead = suspects - reachable(filter(has_other_readers, suspects), suspects_read_by)
        owners = {place.owner for place in dead}
        for value in {value for owner in owners for value in owner.reads()}:
            self.uses[value] = [use for use in self.uses[value] if use.owner not in owners]
        for value in (value for owner in owners for value in owner.writes()):
            del self.definitions[value]
        _remove(dead)

    def prune(self, suspects: Iterable[Register]) -> None:
        """Removes what wrote any of `suspects` if nothing reads it now, and so on upward."""
        pending, removed = [value for value in suspects if value in self.definitions], set[Place]()
        while pending:
            place = self.definitions[value := pending.pop()]
            if not self.uses[value] and place not in removed and self._is_needless(place.owner):
                removed.add(place)
                pending += self.drop_uses(place.owner)
        _remove(removed)

    def _is_needless(self, owner: Instruction | Phi) -> bool:
        if isinstance(owner, Phi):
            return True
        has_no_effect = owner.facts.is_pure or owner.facts.kind in ("matrix_load", "load")
        return has_no_effect and not any(self.uses[value] for value in owner.writes())


def _remove(places: Set[Place]) -> None:
    owners = {place.owner for place in places}
    for block in {place.block for place in places}:
        block.code = [instruction for instruction in block.code if instruction not in owners]
        block.phis = [phi for phi in block.phis if phi not in owners]
