"""WMMA in wave32: the manual's chapter 7.9."""

import re

import numpy as np

from translator.backend.instructions import Instruction
from translator.simulate import floats
from translator.simulate.gfx.operands import reader, registers_of
from translator.simulate.gfx.state import EXEC, State, Step
from translator.simulate.gfx.vector import fields_of
from translator.simulate.lanes import FULL_MASK, Array
from translator.simulate.memory import Fault


def compile_wmma(instruction: Instruction) -> Step | None:
    found = re.fullmatch(r"v_wmma_(f32|i32)_16x16x16_(f16|bf16|iu8|iu4)", instruction.name)
    if not found or (found[1] == "f32" and instruction.modifiers):
        return None
    result, element = found.groups()
    d, a, b, c = (registers_of(text, "v") for text in instruction.operands)
    assert d and a and b
    constant = None if c else reader(instruction.operands[3], result)
    signs = instruction.flags("neg_lo")

    def factor(wave: State, registers: range, index: int) -> Array:
        """Lane l has all 16 k of row l of A, or of column l of B."""
        words = wave.v[registers.start : registers.stop]
        if words[:, :16].tobytes() != words[:, 16:].tobytes():
            raise Fault(f"lanes 16 to 31 of a WMMA's {('first', 'second')[index]} operand do not repeat lanes 0 to 15")
        rows = words[:, :16].T.copy()
        if result == "i32":
            return fields_of(rows, int(element[2]), bool(signs[index])).reshape(16, 16)
        return floats.decode(rows.view(np.uint16), element)

    def step(wave: State) -> None:
        if wave.s[EXEC] != FULL_MASK:
            raise Fault(f"a WMMA runs with lanes off: EXEC is {wave.s[EXEC]:#010x}")
        addend: Array = wave.v[c.start : c.stop] if c else constant and constant(wave)
        # Register v of lane l is row 2 v + l / 16 and column l % 16, so the rows follow one another in the file.
        total = (factor(wave, a, 0) @ factor(wave, b, 1).T).reshape(8, 32) + addend.view(f"{result[0]}4")
        if result == "f32":
            total = total.astype(np.float32).view(np.uint32)
        elif "clamp" in instruction.modifiers:
            total = total.clip(-(2**31), 2**31 - 1)
        wave.v[d.start : d.stop] = total

    return step
