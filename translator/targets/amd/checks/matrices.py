"""The wait states that must follow an MFMA: the tables of required NOPs in chapter 7 of CDNA's manuals."""

import re
from enum import Enum, auto
from typing import NamedTuple

from translator.targets.amd.assembly.isa import Trait
from translator.targets.amd.checks.steps import Kind, Step

#: The most that any of these rules asks for.
MOST_AFTER_MFMA = 20
_SHAPE = re.compile(r"_(\d+)x\d+x\d+_?(?:\d+b_)?([a-z]+\d*)")
_UNITS_OF_A_REGISTER, _LANES = 2, 64


class Pipeline(Enum):
    """In the manuals' words. From gfx942 on, MFMAs of f32 run on the vector unit, as those of f64 do."""

    XDL = auto()
    SGEMM = auto()
    DGEMM = auto()


class Mfma(NamedTuple):
    pipeline: Pipeline
    #: A pass takes four cycles, as a wait state does.
    passes: int


def mfma_of(step: Step, gpu: str) -> Mfma:
    found = _SHAPE.search(step.name)
    size, inputs = (int(found[1]), found[2]) if found else (4, "")
    if inputs == "f64":
        return Mfma(Pipeline.DGEMM, 4 if size == 4 else 16 if gpu == "gfx950" else 8)
    if gpu in ("gfx908", "gfx90a"):
        return Mfma(Pipeline.XDL, size // 2)
    has_one_block = step.writes.bit_count() // _UNITS_OF_A_REGISTER * _LANES == size * size
    formats = (step.instruction.modifiers.get(name, "0") for name in ("cbsz", "blgp"))
    has_scaled_bytes = step.name.endswith("f8f6f4") and any(format in ("0", "1") for format in formats)
    is_quick = has_one_block and inputs != "f32" and not has_scaled_bytes
    return Mfma(Pipeline.SGEMM if inputs == "f32" else Pipeline.XDL, size // 4 if is_quick else size // 2)


def accumulator_of(step: Step) -> int:
    """A sparse MFMA adds to its result, and has an index in the place of C."""
    return step.writes if Trait.KEEPS in step.traits else step.operand(3)


def after_mfma(first: Step, second: Step, registers: int, gpu: str) -> int:
    """`registers` are those of the first's result and its C that no other MFMA has written since."""
    mfma, result = mfma_of(first, gpu), first.writes & registers
    if second.is_matrix:
        return _before_mfma(first, second, result, gpu)
    overwrites_sum = second.writes & accumulator_of(first) & registers
    if gpu == "gfx908":  # Only the moves to and from AGPRs can touch an accumulator.
        if second.reads & result:
            return mfma.passes + 2
        return mfma.passes - 1 if second.writes & result else mfma.passes - 3 if overwrites_sum else 0
    if mfma.pipeline is Pipeline.DGEMM:
        if second.reads & result and second.kind is not Kind.VALU:
            return 9 if mfma.passes == 4 else 18
        if second.touches & result:
            return _until_written(mfma, gpu) if second.reads & result else min(_until_written(mfma, gpu), 11)
        return 2 if Trait.DOUBLE_FMA in second.traits else 0
    if second.touches & result:
        return _until_written(mfma, gpu)
    return mfma.passes - 1 if overwrites_sum and mfma.pipeline is Pipeline.XDL else 0


def _until_written(mfma: Mfma, gpu: str) -> int:
    if mfma.pipeline is Pipeline.SGEMM:
        return mfma.passes + 2
    if mfma.pipeline is Pipeline.DGEMM:
        return 6 if mfma.passes == 4 else mfma.passes + 3
    return mfma.passes + (4 if gpu == "gfx950" and mfma.passes > 2 else 3)


def _before_mfma(first: Step, second: Step, result: int, gpu: str) -> int:
    earlier, later = mfma_of(first, gpu), mfma_of(second, gpu)
    index = second.operand(3) if Trait.KEEPS in second.traits else 0
    if (second.operand(1) | second.operand(2) | index) & result:
        return 4 if gpu == "gfx908" else _until_written(earlier, gpu)
    if not accumulator_of(second) & result:
        return 0
    # The manuals forward a sum between MFMAs of as many passes. gfx950 needs the same MFMA (llvm-project 218363).
    is_alike = first.name == second.name if gpu == "gfx950" else earlier.passes == later.passes or gpu == "gfx908"
    if accumulator_of(second) == first.writes and is_alike:
        if earlier == (Pipeline.DGEMM, 4):
            return 4
        return 2 if earlier.passes == 2 and gpu in ("gfx942", "gfx950") else 0
    return 2 if gpu == "gfx908" else _before_overlapping_sum(earlier, later, gpu)


def _before_overlapping_sum(earlier: Mfma, later: Mfma, gpu: str) -> int:
    if earlier.pipeline is not Pipeline.XDL:
        if later.pipeline is Pipeline.XDL:
            return 0
        return earlier.passes + 1 if earlier.pipeline is Pipeline.DGEMM and earlier.passes > 4 else earlier.passes
    if gpu == "gfx90a":
        return earlier.passes + 1 if later.pipeline is Pipeline.DGEMM else earlier.passes
    is_slower = gpu == "gfx950" and (earlier.passes > 2 or later.pipeline is Pipeline.XDL)
    return earlier.passes + (2 if is_slower else 1)
