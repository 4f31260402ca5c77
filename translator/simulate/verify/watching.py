"""Watches the reference's run for `verify`."""

import numpy as np

from translator.ptx.matrices import mma_form
from translator.ptx.program import Instruction
from translator.simulate import floats
from translator.simulate.floats import FORMATS
from translator.simulate.grid import WarpId
from translator.simulate.lanes import Array
from translator.simulate.memory import Region
from translator.simulate.reference.fragments import Product
from translator.simulate.reference.reals import values_of
from translator.simulate.reference.state import Observer
from translator.simulate.verify.findings import Finding
from translator.simulate.verify.sites import SiteChecker
from translator.simulate.verify.stores import StoreLog


class Watcher(Observer):
    watches_floats = True

    def __init__(self, sites: SiteChecker) -> None:
        self._sites = sites
        self.stores = StoreLog()
        self.non_finite: Finding | None = None
        #: The first instruction whose last bits the two executors need not agree on.
        self.approximate: Instruction | None = None
        #: After that, an MMA's operand may have been rounded the other way. This is the coarsest such rounding.
        self.input_error = 0.0

    def multiplied(self, warp: WarpId, instruction: Instruction, product: Product) -> Array:
        form = mma_form(instruction.opcode)
        result, error = form.d.type.name, 0.0
        if self.approximate and form.a.type.name in FORMATS:
            error = 2.0 ** -FORMATS[form.a.type.name].fraction_bits
            self.input_error = max(self.input_error, error)
        if self.non_finite is None and result in FORMATS:
            sound = (
                np.isfinite(product.a).all(2)[:, :, None]
                & np.isfinite(product.b).all(1)[:, None, :]
                & np.isfinite(product.c)
            )
            values = floats.rounded(product.d, result)
            if (arising := sound & ~np.isfinite(values)).any():
                _, row, column = map(int, np.argwhere(arising)[0])
                self._note(warp, instruction, float(values[arising][0]), f"row {row}, column {column}", row, column)
        return self._sites.check(warp, instruction, product, result, error)

    def computed(
        self, warp: WarpId, instruction: Instruction, lanes: Array, sources: list[Array], result: Array
    ) -> None:
        op, (results, slots) = instruction.opcode, instruction.signature
        # Both executors round the other approximate instructions rightly, and so agree on them.
        if op.name in ("sin", "cos", "tanh") or "full" in op or ("approx" in op and op.type.name != "f32"):
            self.approximate = self.approximate or instruction
        if self.non_finite is None and op.name not in ("mov", "selp", "slct"):
            values = values_of(result, results[0].type)
            if (arising := lanes & ~np.isfinite(values).all(1)).any():
                for source, slot in zip(sources, slots, strict=True):
                    if slot.type.element.name in FORMATS:
                        arising &= np.isfinite(values_of(source, slot.type)).all(1)
                if arising.any():
                    lane = int(arising.argmax())
                    self._note(warp, instruction, float(values[lane][~np.isfinite(values[lane])][0]), f"lane {lane}")

    def stored(self, warp: WarpId, instruction: Instruction, region: Region, offsets: Array, size: int) -> None:
        op = instruction.opcode
        if op.name in ("atom", "red") and not op.type.is_integer:
            self.approximate = self.approximate or instruction
        self.stores.add(warp, instruction, region, offsets, size)

    def _note(self, warp: WarpId, instruction: Instruction, value: float, place: str, *at: int) -> None:
        what, line = "NaN" if np.isnan(value) else "infinity", instruction.line
        where = f"line {line}, {instruction.opcode.text}, in {place} of {warp}"
        message = f"The first {what} from finite inputs arises at {where}."
        row, column = at or (None, None)
        self.non_finite = Finding("non-finite", message, line, warp, None, row, column, ptx=value)
