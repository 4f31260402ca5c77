"""Finds the first store whose bytes differ in the end."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from translator.flow.dominance import reachable
from translator.ptx.program import Function, Instruction, registers_in
from translator.simulate import floats
from translator.simulate.grid import Buffers, WarpId
from translator.simulate.lanes import Array
from translator.simulate.memory import Region
from translator.simulate.verify.findings import Finding

_CARRYING = ("mov", "selp", "slct", "shfl", "prmt", "movmatrix", "and", "or", "xor", "bfi", "shl", "shr")
_FORMATS = {"f64": 8, "f32": 4, "f16": 2, "bf16": 2}
#: After an approximate instruction a stored float may be off by this much of the largest that its store wrote.
_TOLERANCES = {"f64": 2.0**-16, "f32": 2.0**-16, "f16": 2.0**-9, "bf16": 2.0**-6}


class Store(NamedTuple):
    warp: WarpId
    instruction: Instruction


class StoreLog:
    """For each byte of each buffer, the last store of the reference to write it."""

    def __init__(self) -> None:
        self.stores: list[Store] = []
        self.writers: dict[int, Array] = {}

    def add(self, warp: WarpId, instruction: Instruction, region: Region, offsets: Array, size: int) -> None:
        if region.address:
            if region.address not in self.writers:
                self.writers[region.address] = np.full(region.size, -1, np.int32)
            self.writers[region.address][offsets[:, None] + np.arange(size)] = len(self.stores)
            self.stores.append(Store(warp, instruction))

    def reached(self, buffers: Buffers) -> bool:
        return any(region.address in self.writers for region in buffers.regions.values())


def stored_formats(functions: Iterable[Function]) -> dict[Instruction, list[str]]:
    """The float formats that each store may be writing: `st.b32` does not say, so this looks at who makes its data."""
    sources: dict[object, list[object]] = defaultdict(list)
    stores: list[Instruction] = []
    for x in (x for function in functions for x in function.instructions if not x.gap):
        op, data = x.opcode, [*registers_in(x.sources[1:])]
        own = [type.element.name for type in op.types[:1] if type.element.name in _FORMATS]
        if op.name in ("st", "stmatrix", "atom", "red") or "store" in op:
            sources[x] += own or data
            stores.append(x)
            # What goes through shared or local memory may come back from any load of it.
            sources["memory"] += [x] * (op.space != "global")
        if "bulk_group" in op or op.name == "tensormap":
            sources[x].append("memory")
            stores.append(x)
        is_load = op.name in ("ld", "ldmatrix") and op.space != "global"
        is_carrying = op.name in _CARRYING or (op.name == "cvt" and all(type.is_integer for type in op.types))
        for result in x.writes():
            sources[result] += own or (["memory"] if is_load else [*registers_in(x.sources)] if is_carrying else [])
    found = {store: reachable(sources[store], lambda node: sources[node]) for store in stores}
    return {store: [name for name in _FORMATS if name in nodes] for store, nodes in found.items()}


def first_differing_store(
    log: StoreLog, formats: Mapping[Instruction, list[str]], ptx: Buffers, gfx: Buffers, slack: float | None, gpu: str
) -> Finding | None:
    """With `slack`, floats may differ by the tolerances or by that, whichever is more."""
    found = []
    for name, region in ptx.regions.items():
        ours, theirs = (each.regions[name].bytes[: region.size + -region.size % 8] for each in (ptx, gfx))
        writers = np.pad(
            log.writers.get(region.address, np.full(region.size, -1)), (0, -region.size % 8), constant_values=-1
        )
        wrong = ours != theirs
        for format in _FORMATS if wrong.any() else ():
            is_of_format = np.array([format in formats[store.instruction] for store in log.stores] + [False])[writers]
            wrong &= ~(is_of_format & _are_close(ours, theirs, is_of_format, format, slack))
        if wrong.any():
            # A byte that only the assembly wrote has no store of the reference, and comes after those that have.
            at = int(np.flatnonzero(wrong)[writers[wrong].astype(np.uint32).argmin()])
            store = log.stores[writers[at]] if writers[at] >= 0 else None
            finding = _describe(gpu, name, at, store, formats[store.instruction] if store else [], ours, theirs)
            found.append((int(writers[at]) % 2**32, finding))
    return min(found, key=lambda entry: entry[0])[1] if found else None


def _are_close(ours: Array, theirs: Array, relevant: Array, format: str, slack: float | None) -> Array:
    """For each byte. The bits of a NaN and the sign of a zero never count."""
    size = _FORMATS[format]
    x, y = (floats.decode(each.view(f"u{size}"), format) for each in (ours, theirs))
    scale = np.abs(x[relevant[::size] & np.isfinite(x)]).max(initial=0)
    allowed = 0 if slack is None else max(slack, _TOLERANCES[format]) * scale
    return np.repeat((x == y) | (np.isnan(x) & np.isnan(y)) | (np.abs(x - y) <= allowed), size)


def _describe(
    gpu: str, name: str, at: int, store: Store | None, formats: Sequence[str], ours: Array, theirs: Array
) -> Finding:
    types = store.instruction.opcode.types if store else ()
    size = _FORMATS[formats[0]] if len(formats) == 1 else min(8, types[-1].bytes) if types else 4
    at -= at % size
    bits = [each[at : at + size].view(f"u{size}") for each in (theirs, ours)]
    got, wanted = ((floats.decode(x, formats[0]) if len(formats) == 1 else x)[0].item() for x in bits)
    shown = [f"{x:#x}" if isinstance(x, int) else f"{x:.9g}" for x in (got, wanted)]
    values = f"byte {at} of buffer {name} holds {shown[0]} on {gpu} and {shown[1]} in the PTX reference."
    if store is None:
        return Finding("store", f"Only {gpu} stores here: {values}", None, gfx=got, ptx=wanted)
    line = store.instruction.line
    message = f"The first store that differs is at line {line}, in {store.warp}: {values}"
    return Finding("store", message, line, store.warp, gfx=got, ptx=wanted)
