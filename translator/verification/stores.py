"""Finds the first store whose bytes differ in the end."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from translator.analysis.taint import Holder, Taint
from translator.execute import floats
from translator.execute.grid import WarpId
from translator.execute.lanes import Array
from translator.execute.memory import GlobalMemory, Region
from translator.execute.observer import Access, Observer
from translator.ptx.facts import Trait
from translator.ptx.program import Function, Instruction, registers_in
from translator.verification.findings import Finding

_CARRYING = frozenset(
    (Trait.COPIES, Trait.SELECTS, Trait.MOVES_BITS_OF_ONE, Trait.MOVES_BITS_OF_TWO, Trait.BITWISE),
)
_FORMATS = {"f64": 8, "f32": 4, "f16": 2, "bf16": 2}
#: Memory is compared in pieces, since that takes many times their size.
_PIECE = 2**20


class Store(NamedTuple):
    """Some lanes' part of a store: `size` bytes at each of `offsets`, which lie from `start` up to `end`."""

    warp: WarpId
    instruction: Instruction
    offsets: bytes
    size: int
    start: int
    end: int


class StoreLog(Observer[Instruction]):
    """The reference's stores of anything but what the assembly left there in the end. No other can be to blame."""

    def __init__(self, gfx: GlobalMemory) -> None:
        self.final = _comparable(gfx)
        self.has_stored = False
        #: By the region's name, each with its place among those of all regions.
        self.stores: dict[str, list[tuple[int, Store]]] = defaultdict(list)
        self._count = 0
        self._computed_nans = set[int]()

    def watches(self, instruction: Instruction) -> bool:
        return "global" in instruction.facts.writes

    def accessed(self, warp: WarpId, instruction: Instruction, access: Access) -> None:
        region, _, offsets, size, is_store, data, *_ = access
        if is_store and region.address and (final := self.final.get(region.name)):
            self.has_stored, last = True, final.peek(offsets, size)
            if data.tobytes() != last.tobytes():
                offsets = offsets[(data != last).any(1)].astype(np.int32)
                start, end = int(offsets.min()), int(offsets.max()) + size
                if (np.diff(offsets) == size).all():
                    offsets, size = offsets[:1], end - start
                self._count += 1
                store = Store(warp, instruction, offsets.tobytes(), size, start, end)
                self.stores[region.name].append((self._count, store))

    def note_nans(self, bits: Array) -> None:
        """PTX leaves open the bits of a NaN that is computed. One that is only moved may well be an integer."""
        self._computed_nans.update(_payloads(bits).tolist())

    def are_open_nans(self, ours: Array, theirs: Array, format: str) -> Array:
        """For each byte."""
        size = _FORMATS[format]
        x, y = ours.view(f"u{size}"), theirs.view(f"u{size}")
        both = np.isnan(floats.decode(x, format)) & np.isnan(floats.decode(y, format))
        both[both] = np.isin(_payloads(x[both]), np.fromiter(self._computed_nans, np.uint64))
        return np.repeat(both, size)


def _payloads(bits: Array) -> Array:
    """With the sign shifted out, and aligned to the left, since a bf16 is widened by a shift."""
    return bits.astype(np.uint64) << 65 - 8 * bits.itemsize


def _comparable(memory: GlobalMemory) -> dict[str, Region]:
    """The buffers and variables. Where variables share a name, the assembly numbers them, and we cannot pair them."""
    regions = [region for region in memory.regions if region.writable]
    numbered = {region.name.rpartition(".")[0] for region in regions if not region.name.startswith("buffer ")}
    return {region.name: region for region in regions if region.name not in numbered}


def stored_formats(functions: Iterable[Function]) -> dict[Instruction, list[str]]:
    """The float formats that each store may be writing: `st.b32` does not say, so this looks at who makes its data."""
    taint, found = Taint(functions), {}
    for store in taint.code:
        if "global" in store.facts.writes and not store.gap:
            holders = taint.sources_of(_carried(store), _carried)
            makers = [store, *(writer for holder in holders for writer in taint.writers(holder))]
            formats = set(map(_own_format, makers))
            found[store] = [name for name in _FORMATS if name in formats]
    return found


def _own_format(instruction: Instruction) -> str | None:
    types = instruction.opcode.types
    return types[0].element.name if types and types[0].element.name in _FORMATS else None


def _carried(instruction: Instruction) -> list[Holder]:
    """What its data comes from, if it has no format of its own and leaves bits as they are.

    What goes through shared or local memory may come back from any load of it.
    """
    facts = instruction.facts
    if _own_format(instruction):
        return []
    if facts.reads or facts.writes:
        data = registers_in(instruction.sources[1:]) if facts.writes else []
        return [*data, *facts.reads - {"global"}]
    is_resizing = Trait.CONVERTS in facts.traits and all(type.is_integer for type in instruction.opcode.types)
    return [*registers_in(instruction.sources)] if is_resizing or facts.traits & _CARRYING else []


def first_differing_store(
    log: StoreLog, formats: Mapping[Instruction, list[str]], ptx: GlobalMemory, gpu: str
) -> Finding | None:
    pairs = [(region, log.final[region.name]) for region in ptx.regions if region.name in log.final]
    differences = (difference for ours, theirs in pairs for difference in _differences(log, formats, ours, theirs, gpu))
    return min(differences, key=lambda entry: entry[0], default=(0, None))[1]


def _differences(
    log: StoreLog, formats: Mapping[Instruction, list[str]], ptx: Region, gfx: Region, gpu: str
) -> Iterator[tuple[float, Finding]]:
    """The first of each piece that has any, with the time of its store."""
    logged = log.stores[ptx.name]
    for start in range(0, ptx.size, _PIECE):
        end = min(start + _PIECE, ptx.size + -ptx.size % 8)
        ours, theirs = ptx.bytes[start:end], gfx.bytes[start:end]
        if not (wrong := ours != theirs).any():
            continue
        near = [(time, store) for time, store in logged if store.start < end and store.end > start]
        writers = _last_writers([store for _, store in near], start, end)
        for format in _FORMATS:
            is_of_format = np.array([format in formats.get(store.instruction, ()) for _, store in near] + [False])
            if is_of_format.any():
                wrong &= ~(is_of_format[writers] & log.are_open_nans(ours, theirs, format))
        if wrong.any():
            at = int(np.flatnonzero(wrong)[writers[wrong].argmin()])
            # A byte that only the assembly wrote has no store of the reference, and comes after those that have.
            time, store = near[writers[at]] if writers[at] < len(near) else (np.inf, None)
            own_formats = formats.get(store.instruction, []) if store else []
            yield time, _describe(gpu, ptx.name, start + at, store, own_formats, ptx.bytes, gfx.bytes)


def _last_writers(stores: Sequence[Store], start: int, end: int) -> Array:
    """For each byte, an index into `stores`, which is past their end if none wrote it."""
    writers = np.full(end - start, len(stores), np.int32)
    for index, store in enumerate(stores):
        places = np.frombuffer(store.offsets, np.int32)[:, None] + np.arange(store.size) - start
        writers[places[(places >= 0) & (places < end - start)]] = index
    return writers


def _describe(
    gpu: str, name: str, at: int, store: Store | None, formats: Sequence[str], ours: Array, theirs: Array
) -> Finding:
    types = store.instruction.opcode.types if store else ()
    size = _FORMATS[formats[0]] if len(formats) == 1 else min(8, types[-1].bytes) if types else 4
    at -= at % size
    bits = [each[at : at + size].view(f"u{size}") for each in (theirs, ours)]
    got, wanted = ((floats.decode(stored, formats[0]) if len(formats) == 1 else stored)[0].item() for stored in bits)
    shown = [f"{number:#x}" if isinstance(number, int) else f"{number:.9g}" for number in (got, wanted)]
    if shown[0] == shown[1]:
        shown = [f"{stored[0]:#x}" for stored in bits]
    values = f"byte {at} of {name} holds {shown[0]} on {gpu} and {shown[1]} in the PTX reference."
    if store is None:
        return Finding("store", f"Only {gpu} stores here: {values}", None, gfx=got, ptx=wanted)
    line = store.instruction.line
    message = f"The first store that differs is at line {line}, in {store.warp}: {values}"
    return Finding("store", message, line, store.warp, gfx=got, ptx=wanted)
