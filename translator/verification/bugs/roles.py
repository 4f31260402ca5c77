"""What each access is for. `volatile` and `.cg` are on flags and on data alike, so this looks at the code round it."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property

from translator.analysis.taint import Holder, Taint, through_anything, through_computation
from translator.ptx.facts import ControlFlow, Trait
from translator.ptx.program import Instruction, Operand, registers_in
from translator.verification.bugs.control import Control

_LOADS = ("load", "strong_load")
_STORES = ("store", "strong_store")
_ATOMICS = ("atomic", "reduction")


class Role(Enum):
    PLAIN = auto()
    #: It passes the caches by, but it moves data, which needs ordering like any other.
    UNCACHED = auto()
    #: A plain load that only saves an atomic some work. That atomic corrects a stale value.
    GUESS = auto()
    #: A flag or an atomic, which may meet others of its like.
    STRONG = auto()
    #: A load or an atomic that its thread spins on, so that all that follows comes after what it has seen.
    WAITING = auto()
    #: An atomic whose result decides a branch. Only what lies under that branch comes after what it has seen.
    TICKET = auto()

    @property
    def is_strong(self) -> bool:
        return self in (Role.STRONG, Role.WAITING, Role.TICKET)


def is_atomic(instruction: Instruction) -> bool:
    return instruction.facts.kind in _ATOMICS


def is_strong(instruction: Instruction) -> bool:
    """Whether it can carry a release or an acquire."""
    return instruction.facts.kind in ("strong_load", "strong_store", *_ATOMICS) and not instruction.has(Trait.EDITS_MAP)


def _is_relaxed_or_stronger(instruction: Instruction) -> bool:
    return bool(instruction.opcode.one_of(("relaxed", "acquire", "release")))


class Roles:
    """What the code does with each access: whether it polls a flag, takes a lock, or only uses the data."""

    def __init__(self, taint: Taint, control: Control) -> None:
        self._taint, self._control = taint, control
        self._awaited: dict[Operand, bool] = {}
        #: For each ticket that `of` has been asked about, the instructions that it lets run.
        self._admitted: dict[Instruction, set[Instruction]] = {}

    def of(self, instruction: Instruction, is_in_shared: bool) -> Role:
        kind = instruction.facts.kind
        if is_atomic(instruction):
            return self._of_atomic(instruction)
        if not is_strong(instruction):
            return Role.GUESS if kind == "load" and self._is_guess(instruction) else Role.PLAIN
        if kind == "strong_store":
            is_hinted = not (_is_relaxed_or_stronger(instruction) or "volatile" in instruction.opcode)
            is_update = any(map(is_strong, self.updates_with(instruction)))
            return Role.UNCACHED if is_hinted or is_update else Role.STRONG
        if self._decides(instruction) and self._is_awaited(instruction.sources[0]):
            return Role.WAITING
        if self.updates_with(instruction):
            return Role.UNCACHED
        # In shared memory, `volatile` is how old code counts on a warp's lanes running in step.
        is_flag = _is_relaxed_or_stronger(instruction) or (self._decides(instruction) and not is_in_shared)
        return Role.STRONG if is_flag or self._is_guess(instruction) else Role.UNCACHED

    def _of_atomic(self, atomic: Instruction) -> Role:
        if self._deciding_from_afar.isdisjoint(atomic.writes()) or self._takes_a_slot(atomic):
            return Role.STRONG
        admitted = self._control.decided_by(atomic)
        # Compilers peel a spin's first try, and a debug build has each atomic in a function.
        tries = [*self._at_same_address(atomic, _ATOMICS), *self._control.calls_that_may_run(atomic)]
        is_retried = any(self._is_retried(attempt, admitted) for attempt in tries if attempt in admitted)
        # In a barrier that is made by hand, all but the last to come spin.
        if is_retried or any(map(self._is_polling, admitted)):
            return Role.WAITING
        self._admitted[atomic] = admitted
        return Role.TICKET

    def _takes_a_slot(self, atomic: Instruction) -> bool:
        """Its result is an index, which may be held against a capacity, and is never asked to be one number."""
        fed = self._taint.reached_from(atomic.writes(), through_computation)
        readers = {reader for holder in fed for reader in self._taint.readers(holder)}
        stores = [reader for reader in readers if reader.facts.kind in _STORES]
        as_address = [not fed.isdisjoint(registers_in(store.sources[0])) for store in stores]
        is_singled_out = any(_compares(reader) and reader.opcode.one_of(("eq", "ne")) for reader in readers)
        return bool(stores) and all(as_address) and not is_singled_out

    def _is_retried(self, attempt: Instruction, admitted: set[Instruction]) -> bool:
        """Whether it runs again and again, to wait: not to take work, and not to update a value by compare-and-swap."""
        meanwhile = self._control.after(attempt, admitted.__contains__) & admitted
        if attempt not in meanwhile or not is_atomic(attempt):
            return attempt in meanwhile
        others = (writer for writer in meanwhile if _writes_memory(writer) and writer.sources[0] != attempt.sources[0])
        is_working = any("global" in writer.facts.writes for writer in others)
        return not is_working and self._guessed.isdisjoint(attempt.writes())

    def _is_polling(self, instruction: Instruction) -> bool:
        return instruction.facts.kind == "strong_load" and self._is_awaited(instruction.sources[0])

    def tickets_for(self, access: Instruction) -> list[Instruction]:
        """The atomics so far whose results decide whether it runs."""
        return [ticket for ticket, admitted in self._admitted.items() if access in admitted]

    def takes_a_lock(self, store: Instruction) -> bool:
        """It is the first store after a spin on its own place, and its thread writes there again before it looks."""
        if store.facts.kind != "strong_store":
            return False
        place = store.sources[0]
        loads = list(self._at_same_address(store, ("strong_load",)))
        if not (loads and self._is_awaited(place)):
            return False
        if not any(store in self._control.after(load, lambda between: not _writes_memory(between)) for load in loads):
            return False
        holding = self._control.after(store, lambda between: between not in loads)
        return any(release in holding for release in self._at_same_address(store, _STORES + _ATOMICS))

    def is_result_used(self, instruction: Instruction) -> bool:
        return any(map(self._taint.readers, instruction.writes()))

    def updates_with(self, access: Instruction) -> list[Instruction]:
        """The stores that make an update of one place with this load, as in `*p += 1`, or the loads with this store."""
        if access.facts.kind in _LOADS:
            return [store for store in self._at_same_address(access, _STORES) if self._is_update(access, store)]
        if access.facts.kind in _STORES:
            return [load for load in self._at_same_address(access, _LOADS) if self._is_update(load, access)]
        return []

    def _is_update(self, load: Instruction, store: Instruction) -> bool:
        """The store's data is computed from the load's or compared with it, and the load is not spun on."""
        data = registers_in(store.sources[1])
        comparisons = (reader for register in data for reader in self._taint.readers(register) if _compares(reader))
        compared = [register for comparison in comparisons for register in comparison.reads()]
        if self._taint.sources_of([*data, *compared], through_computation).isdisjoint(load.writes()):
            return False
        return not (self._decides(load) and self._is_awaited(load.sources[0]))

    def _is_guess(self, load: Instruction) -> bool:
        """It gives a compare-and-swap its first try, or only tells whether a minimum or a maximum is worth taking."""
        if not self._guessed.isdisjoint(load.writes()):
            return True
        atomics = self._at_same_address(load, _ATOMICS)
        if not any(atomic.opcode.one_of(("min", "max")) or atomic in self._checked_swaps for atomic in atomics):
            return False
        fed = self._taint.reached_from(load.writes(), through_computation)
        return not any(reader.facts.writes for holder in fed for reader in self._taint.readers(holder))

    def _decides(self, load: Instruction) -> bool:
        return not self._deciding.isdisjoint(load.writes())

    def _is_awaited(self, address: Operand) -> bool:
        """Compilers peel a spin's first try, so this goes by the address and not by the load."""
        if address not in self._awaited:
            loads = [access for access in self._by_address[address] if access.facts.kind == "strong_load"]
            self._awaited[address] = any(self._decides(load) and self._spins(load) for load in loads)
        return self._awaited[address]

    def _spins(self, load: Instruction) -> bool:
        """Whether its value alone can lead back to it, with nothing stored on the way."""
        fed = self._taint.reached_from(load.writes(), through_computation)

        def passes(instruction: Instruction) -> bool:
            if len(self._control.successors[instruction]) > 1:
                return not fed.isdisjoint(instruction.reads())
            return instruction.facts.kind not in _STORES

        return load in self._control.after(load, passes)

    def _at_same_address(self, access: Instruction, kinds: tuple[str, ...]) -> Iterator[Instruction]:
        return (other for other in self._by_address[access.sources[0]] if other.facts.kind in kinds)

    @cached_property
    def _by_address(self) -> dict[Operand, list[Instruction]]:
        found = defaultdict[Operand, list[Instruction]](list)
        for instruction in self._taint.code:
            if instruction.facts.kind in (*_LOADS, *_STORES, *_ATOMICS) and len(instruction.sources) > 1:
                found[instruction.sources[0]].append(instruction)
        return found

    @cached_property
    def _conditions(self) -> list[Holder]:
        branches = (each for each in self._taint.code if each.facts.flow in (ControlFlow.BRANCH, ControlFlow.LEAVE))
        return [register for branch in branches for register in branch.reads()]

    @cached_property
    def _deciding(self) -> set[Holder]:
        return self._taint.sources_of(self._conditions, through_computation)

    @cached_property
    def _deciding_from_afar(self) -> set[Holder]:
        """One thread takes a ticket, and tells the others through shared memory."""
        guards = [register for each in self._taint.code for register in registers_in(each.guard)]
        return self._taint.sources_of([*self._conditions, *guards], through_anything)

    @cached_property
    def _checked_swaps(self) -> list[Instruction]:
        """The compare-and-swaps whose thread looks at whether they took."""
        return [each for each in self._taint.code if is_atomic(each) and "cas" in each.opcode and self._decides(each)]

    @cached_property
    def _guessed(self) -> set[Holder]:
        expected = [register for swap in self._checked_swaps for register in registers_in(swap.sources[1])]
        return self._taint.sources_of(expected, through_computation) if expected else set()


def _writes_memory(instruction: Instruction) -> bool:
    return instruction.facts.kind in _STORES + _ATOMICS


def _compares(instruction: Instruction) -> bool:
    return instruction.facts.is_pure and any(register.type.name == "pred" for register in instruction.writes())
