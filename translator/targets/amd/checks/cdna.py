"""The hazards of CDNA: the wait states that chapter 4.5 of its manuals leaves to the program, and those of MFMAs.

Each instruction is one wait state, and `s_nop N` is N + 1.
"""

from collections.abc import Iterator
from typing import NamedTuple

from translator.targets.amd.assembly.isa import Trait
from translator.targets.amd.checks.hazards import Hazard
from translator.targets.amd.checks.matrices import MOST_AFTER_MFMA, accumulator_of, after_mfma
from translator.targets.amd.checks.paths import Paths
from translator.targets.amd.checks.steps import AGPRS, EXEC, M0, MODE, SGPRS, VCC, VECTOR_REGISTERS, VGPRS, Kind, Step
from translator.wording import counted

#: The bits of a mask for two VGPRs. A store of more reads its data late.
_NARROW_DATA = 4


class Rules:
    """Those of one GPU. With `as_llvm` they include what LLVM 22 waits for and the manuals do not ask."""

    def __init__(self, gpu: str, as_llvm: bool) -> None:
        self._gpu, self._as_llvm = gpu, as_llvm
        self._is_cdna3 = gpu in ("gfx942", "gfx950")

    def hazards(self, paths: Paths) -> Iterator[tuple[int, Hazard]]:
        for index, step in enumerate(paths.steps):
            if step.is_matrix:
                registers, most = step.writes | accumulator_of(step), MOST_AFTER_MFMA
            elif step.kind is Kind.VALU:
                registers, most = step.writes, 5 if step.writes & (SGPRS | EXEC) else 3
            else:
                registers, most = _late_data(step) if step.kind is Kind.VMEM else step.writes & (M0 | MODE), 2
            if registers:
                yield index, _Recent(self, step, registers, most)

    def wait_states(self, first: Step, second: Step, registers: int) -> int:
        """`registers` are those of the first that matter. The second touches some, unless the first is an MFMA."""
        if first.is_matrix:
            return after_mfma(first, second, registers, self._gpu)
        if first.kind is Kind.VMEM:
            return (2 if self._is_cdna3 else 1) if second.kind is Kind.VALU and second.writes & registers else 0
        if first.kind is not Kind.VALU:
            return 2 if second.reads & registers & MODE else 1 if second.reads & registers else 0
        return max(
            self._after_exec(second) if registers & EXEC else 0,
            self._after_sgprs(second, registers & SGPRS) if second.reads & registers & SGPRS else 0,
            self._after_vectors(first, second) if second.touches & registers & VECTOR_REGISTERS else 0,
        )

    def _after_exec(self, second: Step) -> int:
        if Trait.DPP in second.traits:
            return 5
        picks_lanes = self._is_cdna3 and not second.traits.isdisjoint((Trait.PICKS_A_LANE, Trait.PERMUTES_LANES))
        return 4 if second.is_matrix or picks_lanes or (self._gpu == "gfx908" and second.writes & AGPRS) else 0

    def _after_sgprs(self, second: Step, written: int) -> int:
        if second.kind is not Kind.VALU:
            return 5 if second.kind is Kind.VMEM else 0
        if Trait.READS_VCC in second.traits and written & VCC:
            return 4
        if Trait.PICKS_A_LANE in second.traits and second.operand(2) & written:
            return 4
        is_only_a_mask = Trait.TAKES_A_MASK in second.traits and second.operand(-1) & written
        return 2 if self._is_cdna3 and (self._as_llvm or not is_only_a_mask) else 0

    def _after_vectors(self, first: Step, second: Step) -> int:
        read = second.reads & first.writes
        if Trait.DOT_PRODUCT in first.traits and self._gpu != "gfx908":
            is_factor = (second.operand(1) | second.operand(2)) & first.writes
            return 0 if second.is_matrix or (second.name == first.name and not is_factor) else 3
        if self._gpu == "gfx908" and (states := _around_agprs(first, second, read)):
            return states
        if second.kind is not Kind.VALU:
            return 0
        if read and (second.is_matrix or Trait.DPP in second.traits or Trait.PERMUTES_LANES in second.traits):
            return 2
        if not self._is_cdna3:
            return 0
        leaves_transcendentals = Trait.TRANSCENDENTAL in first.traits and Trait.TRANSCENDENTAL not in second.traits
        reads_a_lane = Trait.PICKS_A_LANE in second.traits and second.operand(1) & read
        return 1 if read and (leaves_transcendentals or reads_a_lane or _moves_its_result(first)) else 0


class _Recent(NamedTuple):
    rules: Rules
    first: Step
    registers: int
    #: The wait states after which no rule applies, and those that have passed.
    most: int
    passed: int = 0

    def meet(self, step: Step) -> Hazard | str | None:
        rules, first, registers, most, passed = self
        if (step.touches & registers and step.kind is not Kind.PROBE) or (
            first.is_matrix and Trait.DOUBLE_FMA in step.traits
        ):
            if (needed := rules.wait_states(first, step, registers)) > passed:
                return f"it needs {counted(needed, 'wait state')} after {{}}, and has {passed}"
            if step.is_matrix:
                registers &= ~step.writes
        passed += step.wait_states
        return _Recent(rules, first, registers, most, passed) if passed < most and registers else None


def _late_data(step: Step) -> int:
    """The VGPRs that a store reads after it has issued. A buffer's has time for that if an SGPR has its offset."""
    if Trait.STORES not in step.traits:
        return 0
    if Trait.DATA_FIRST in step.traits:
        has_time = step.operand(-1) or Trait.OF_AN_IMAGE in step.traits
        data = 0 if has_time else step.operand(0)
    else:
        data = step.operand(1 + step.facts.results_of(step.instruction))
    return data if data.bit_count() > _NARROW_DATA else 0


def _around_agprs(first: Step, second: Step, read: int) -> int:
    """On gfx908 the moves to and from AGPRs run on the matrix unit."""
    if read & AGPRS:
        return 1 if second.is_matrix and not (second.operand(1) | second.operand(2)) & read else 3
    if second.kind is Kind.VALU:
        return 2 if read & VGPRS and second.writes & AGPRS else 0
    return 2 if read and first.reads & AGPRS else 0


def _moves_its_result(step: Step) -> bool:
    """To the upper half of a register, or to a part that SDWA selects."""
    modifiers, operands = step.instruction.modifiers, step.instruction.operands
    selections = modifiers.get("op_sel", "[]")[1:-1].split(",")
    selects_upper_half = len(selections) == len(operands) and selections[-1] == "1"
    return selects_upper_half or modifiers.get("dst_sel", "DWORD") != "DWORD"
