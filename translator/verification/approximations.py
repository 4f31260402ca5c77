"""Holds each approximate instruction's result in the assembly against the error that PTX allows it.

The probes give sources and results. The reference looks a result up by the bits of its sources, so it does not matter
which lane made it or when, and the rewrite may move such work between lanes. It goes on with the assembly's result.
If the assembly never had those sources, it goes on with its own, and whatever depends on them will differ.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import reduce

import numpy as np

from translator.errors import Position
from translator.execute import floats
from translator.execute.grid import Index, WarpId
from translator.execute.lanes import LANES, Array
from translator.execute.reference.reals import unrounded_function, values_of
from translator.ptx.opcodes import Opcode
from translator.ptx.program import Instruction
from translator.ptx.types import Type
from translator.verification.findings import Finding

#: The manual's bounds, from its notes on each instruction: in last places, or as the logarithm of an error.
_LAST_PLACES = {("div", "f32"): 2, ("rcp", "f32"): 1, ("ex2", "f32"): 2}
_RELATIVE = {("sqrt", "f32"): -23, ("rsqrt", "f32"): -22.9, ("tanh", "f32"): -11}
_RELATIVE |= {("ex2", "f16"): -9.9, ("ex2", "bf16"): -7}
_ABSOLUTE = {("tanh", "f16"): -10.987, ("tanh", "bf16"): -8}


class Approximations:
    def __init__(self, gpu: str) -> None:
        self._gpu = gpu
        #: By warp and opcode, rows of words: the instruction's position, its lanes, its sources and its result.
        self._recorded: dict[tuple[WarpId, str], bytearray] = defaultdict(bytearray)
        self._block: Index | None = None
        self._tables: dict[tuple[WarpId, str], _Table] = {}
        self.first_wrong: Finding | None = None

    def record(self, warp: WarpId, instruction: Instruction, mask: int, registers: list[Array]) -> None:
        heading = np.array([instruction.position.line, instruction.position.column, mask], np.uint32)
        self._recorded[warp, instruction.opcode.text] += b"".join(array.tobytes() for array in (heading, *registers))

    def check(self, warp: WarpId, instruction: Instruction, lanes: Array, sources: list[Array], own: Array) -> Array:
        """Returns the result to go on with. `own` is the reference's, which is rightly rounded."""
        op = instruction.opcode
        table = self._table(warp, op, len(sources))
        if table is None:
            return own
        got = table.look_up(instruction.position, lanes, sources, own)
        if self.first_wrong is None and (got != own).any():
            self.first_wrong = self._find_wrong(warp, instruction, sources, got, own)
        return got

    def _table(self, warp: WarpId, op: Opcode, sources: int) -> "_Table | None":
        if warp.block != self._block:
            self._block, self._tables = warp.block, {}
        if rows := self._recorded.pop((warp, op.text), None):
            self._tables[warp, op.text] = _Table(np.frombuffer(rows, np.uint32).reshape(-1, 35 + 32 * sources), op.type)
        return self._tables.get((warp, op.text))

    def _find_wrong(
        self, warp: WarpId, instruction: Instruction, sources: list[Array], got: Array, own: Array
    ) -> Finding | None:
        op = instruction.opcode
        inputs = [values_of(source, op.type) for source in sources]
        got = values_of(got, op.type)
        own = values_of(own, op.type)
        wrong = ~is_allowed(op, inputs, got, own)
        if not wrong.any():
            return None
        at = tuple(np.argwhere(wrong)[0])
        message = (
            f"{op.text}, at line {instruction.line}, errs by more than PTX allows in lane {at[0]} of {warp}: for "
            f"{' and '.join(f'{values[at]:.9g}' for values in inputs)} it gives {got[at]:.9g} on {self._gpu}, "
            f"and {own[at]:.9g} is right."
        )
        return Finding("approximation", message, instruction.line, warp, gfx=float(got[at]), ptx=float(own[at]))


class _Table:
    """What one opcode gave in one warp, element by element."""

    def __init__(self, rows: Array, type: Type) -> None:
        self._type = type
        row, lane = np.nonzero(rows[:, 2:3] >> LANES & 1)
        *sources, results = rows[:, 3:].reshape(len(rows), -1, 32)[row, :, lane].T
        keys, results = self._keys_of(sources), self._elements(results)
        order = np.argsort(keys, axis=None)
        self._keys, self._results = keys.ravel()[order], results.ravel()[order]
        # LLVM rounds rightly where it folds constants, so the same sources can have had two results.
        self._contested = self._keys[1:][(np.diff(self._keys) == 0) & (np.diff(self._results) != 0)]
        self._in_order: dict[tuple[int, ...], deque[int]] = defaultdict(deque)
        for at, half in np.argwhere(np.isin(keys, self._contested)):
            line, column = rows[row[at], :2]
            self._in_order[line, column, lane[at], half, keys[at, half]].append(results[at, half])

    def look_up(self, position: Position, lanes: Array, sources: list[Array], otherwise: Array) -> Array:
        keys = self._keys_of(sources)
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        found = lanes[:, None] & (self._keys[places] == keys)
        results = np.where(found, self._results[places], self._elements(otherwise))
        for lane, half in np.argwhere(found & np.isin(keys, self._contested)) if self._in_order else ():
            if waiting := self._in_order.get((position.line, position.column, lane, half, keys[lane, half])):
                results[lane, half] = waiting.popleft()
        return results.view(otherwise.dtype)[:, 0]

    def _elements(self, words: Array) -> Array:
        return words.astype(f"u{self._type.bytes}").view(f"u{self._type.element.bytes}").reshape(len(words), -1)

    def _keys_of(self, sources: Sequence[Array]) -> Array:
        return reduce(lambda key, x: key << 32 | x, (self._elements(x).astype(np.uint64) for x in sources))


def is_allowed(op: Opcode, sources: list[Array], got: Array, rightly_rounded: Array) -> Array:
    """All three hold values, and not bits."""
    format = op.type.element.name
    if "ftz" in op:
        sources = [floats.flushed(source, format) for source in sources]
    exact = unrounded_function(op)(*sources)
    low, high = _allowed_range(op, sources[0], exact)
    # Past either end of the format's normal numbers, a result may be what the range's end becomes there.
    low, high = (np.where(_is_normal(bound, format), bound, floats.rounded(bound, format)) for bound in (low, high))
    if "ftz" in op:
        low, high = floats.flushed(low, format), floats.flushed(high, format)
    has_its_sign = np.signbit(got) == np.signbit(rightly_rounded)
    is_near = (low <= got) & (got <= high) & (has_its_sign | ((low < 0) & (high > 0) & (op.name != "div")))
    if "ftz" in op:
        is_near &= got == floats.flushed(got, format)
    # The manual lists the results for zeros and infinities.
    is_listed = np.any([(source == 0) | ~np.isfinite(source) for source in sources], 0) | (
        (exact == 0) & (op.name == "div")
    )
    is_right = ((got == rightly_rounded) & has_its_sign) | (np.isnan(got) & np.isnan(rightly_rounded))
    return is_right | (is_near & ~is_listed)


def _is_normal(values: Array, format: str) -> Array:
    limits = floats.FORMATS[format]
    return (np.abs(values) >= limits.smallest_normal) & (np.abs(values) <= limits.largest)


def _allowed_range(op: Opcode, x: Array, exact: Array) -> tuple[Array, Array]:
    form = op.name, op.type.element.name
    if form in _LAST_PLACES:
        step = floats.spacing(exact, form[1])
        exact, error = np.rint(exact / step) * step, _LAST_PLACES[form] * step
    elif op.name in ("sin", "cos"):
        # PTX promises nothing beyond 100 pi. There we let the last bound grow with the angle, as its rounding does.
        error = np.where(np.abs(x) <= 2 * np.pi, 2**-20.5, 2**-14.7 * np.clip(np.abs(x) / (100 * np.pi), 1, 2**16))
    elif op.name == "lg2":
        error = 2**-22 * np.maximum(1, np.abs(exact))
    else:
        error = 2.0 ** _ABSOLUTE[form] if form in _ABSOLUTE else 2.0 ** _RELATIVE[form] * np.abs(exact)
    return exact - error, exact + error
