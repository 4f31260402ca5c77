"""Notes what wrote the registers and the memory that a line reads, within one block."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np

from translator.execute.grid import WarpId
from translator.execute.lanes import Array, lanes_of
from translator.execute.memory import Private
from translator.execute.observer import Access, Observer
from translator.execute.reference.matrix_rows import places_of_bytes
from translator.ptx.facts import Trait
from translator.ptx.matrices import packed_bits
from translator.ptx.program import Instruction, Register
from translator.verification.values.found import Moment

#: For each lane, and each of its bytes.
Makers: TypeAlias = list[list[Moment | None]]
#: A region, the thread if it is private, and an offset.
_Byte: TypeAlias = tuple[str, tuple[int, int] | None, int]


class Origins(Observer[Instruction]):
    """For each byte that the instructions read in one turn, the moment that wrote it."""

    def __init__(self, instructions: Collection[Instruction], warp: WarpId, turn: int) -> None:
        self._instructions = instructions
        self._warp = warp
        self._turn = turn
        self._read = {register for instruction in instructions for register in instruction.reads()}
        self._minds_stores = any(load.opcode.space != "param" for load in filter(_is_traced_load, instructions))
        self._turns = defaultdict[tuple[Instruction, int], Array](lambda: np.full(32, -1))
        self._writers = defaultdict[Register, list[Moment | None]](lambda: [None] * 32)
        self._stores: dict[_Byte, Moment] = {}
        self._sources: dict[tuple[Instruction, Register], Makers] = {}
        #: For each lane that gives an address.
        self._loaded = defaultdict[Instruction, dict[int, list[Moment | None]]](dict)

    def watches(self, instruction: Instruction) -> bool:
        stores = self._minds_stores and instruction.facts.writes
        return bool(stores) or instruction in self._instructions or not self._read.isdisjoint(instruction.writes())

    def issued(self, warp: WarpId, instruction: Instruction, mask: int, sources: Callable[[], list[Any]]) -> None:
        if warp.block != self._warp.block:
            return
        turns = self._turns[instruction, warp.number]
        turns += lanes_of(mask)
        if warp != self._warp:
            return
        for lane in _lanes_in(mask):
            if instruction in self._instructions and turns[lane] == self._turn:
                for register in instruction.reads():
                    makers = self._sources.setdefault((instruction, register), [[None] * register.type.bytes] * 32)
                    makers[lane] = [self._writers[register][lane]] * register.type.bytes
            for register in self._read.intersection(instruction.writes()):
                self._writers[register][lane] = self._moment(warp, instruction, lane)

    def reserved(self, warp: WarpId, instruction: Instruction, access: Access) -> None:
        if warp.block == self._warp.block:
            for lane, places in _bytes_of(warp, access):
                self._stores |= dict.fromkeys(places, self._moment(warp, instruction, lane))

    def accessed(self, warp: WarpId, instruction: Instruction, access: Access) -> None:
        op = instruction.opcode
        if access.is_store:
            # The store of a plain `cp.async` comes in a later iteration, and was noted when it was reserved.
            if op.facts.kind != "copy_in" or op.is_bulk_copy:
                self.reserved(warp, instruction, access)
        elif warp == self._warp and instruction in self._instructions and _is_traced_load(instruction):
            for lane, places in _bytes_of(warp, access):
                if self._turns[instruction, warp.number][lane] == self._turn:
                    self._loaded[instruction][lane] = list(map(self._stores.get, places))

    def of_source(self, instruction: Instruction, register: Register) -> Makers:
        return self._sources.get((instruction, register), [])

    def of_result(self, instruction: Instruction, index: int) -> Makers:
        """Of the word `index` of a load."""
        op, loaded = instruction.opcode, self._loaded.get(instruction)
        if not loaded or op.space == "param":
            return []
        size = 4 if op.has(Trait.READS_ROWS) else op.type.bytes

        def maker(lane: int, byte: int) -> Moment | None:
            owner, at = lane, index * size + byte
            if op.has(Trait.READS_ROWS):
                owner, element = (int(places[index, lane, byte]) for places in places_of_bytes(op))
                at = element * (packed_bits(op) or 8) // 8
            return loaded[owner][at] if owner in loaded else None

        return [[maker(lane, byte) for byte in range(size)] for lane in range(32)]

    def _moment(self, warp: WarpId, instruction: Instruction, lane: int) -> Moment:
        return Moment(instruction.line, warp.block, warp.number, int(self._turns[instruction, warp.number][lane]), lane)


def _is_traced_load(instruction: Instruction) -> bool:
    return instruction.facts.is_load or instruction.has(Trait.READS_ROWS)


def _lanes_in(mask: int) -> list[int]:
    return [lane for lane in range(32) if mask >> lane & 1]


def _bytes_of(warp: WarpId, access: Access) -> list[tuple[int, list[_Byte]]]:
    """What several lanes move together goes to the first."""
    lanes = _lanes_in(access.mask)
    region = access.region
    offsets = access.offsets.tolist()
    owners = lanes if len(lanes) == len(offsets) else lanes[:1] * len(offsets)
    return [
        (
            lane,
            [
                (region.name, (warp.number, lane) if isinstance(region, Private) else None, offset + byte)
                for byte in range(access.size)
            ],
        )
        for lane, offset in zip(owners, offsets, strict=True)
    ]
