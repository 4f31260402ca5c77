"""The hazards of gfx11 and gfx12 in wave32, whose hardware resolves nearly all dependences by itself.

That of WMMAs is in the manuals' chapters on them. The others are errata, which LLVM's `GCNHazardRecognizer` and
`AMDGPUWaitSGPRHazards` describe.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from translator.targets.amd.assembly.dataflow import VGPR_UNITS
from translator.targets.amd.assembly.isa import Action, Trait
from translator.targets.amd.checks.hazards import Hazard
from translator.targets.amd.checks.paths import Paths
from translator.targets.amd.checks.steps import SGPRS, VCC, VGPRS, Kind, Step, first_register

_EVEN_SGPRS = int("01" * 64, 2) << VGPR_UNITS
#: LLVM 19 and Mesa count on the scalar unit's result after so many more of its instructions.
_LIFE_OF_SCALAR_RESULTS = 10


def hazards_of_rdna(paths: Paths, gpu: str, as_llvm: bool) -> Iterator[tuple[int, Hazard]]:
    """With `as_llvm` they include what LLVM 22 waits for and other compilers do not."""
    has_late_transcendentals = gpu.startswith("gfx110")
    for index, step in enumerate(paths.steps):
        if as_llvm and step.text.endswith("(MSG_DEALLOC_VGPRS)") and Trait.IDLES not in paths.steps[index - 1].traits:
            yield index - 1, _BeforeDeallocation()
        if step.kind is not Kind.VALU:
            continue
        if step.is_matrix:
            yield index, _WmmaResult(step.writes)
        elif Trait.WRITES_EXEC in step.traits:
            yield index, _ComparedExec()
        elif has_late_transcendentals and Trait.TRANSCENDENTAL in step.traits:
            yield index, _TranscendentalResult(step.writes & VGPRS)
    if gpu.startswith("gfx12"):
        yield from _scalar_results(paths, None if as_llvm else _LIFE_OF_SCALAR_RESULTS)


class _WmmaResult(NamedTuple):
    """The next vector instruction cannot be a WMMA that has it as A, as B or as the index of a sparse A."""

    registers: int

    def meet(self, step: Step) -> Hazard | str | None:
        if step.kind is not Kind.VALU:
            return self
        inputs = step.operand(1) | step.operand(2) | (step.operand(3) if Trait.KEEPS in step.traits else 0)
        if step.is_matrix and (shared := inputs & self.registers):
            return f"a v_nop must come first, since {first_register(shared)} is a result of the WMMA at {{}}"
        return None


class _BeforeDeallocation(NamedTuple):
    """The last instruction before a wave gives its VGPRs back must be an `s_nop`."""

    def meet(self, step: Step) -> Hazard | str | None:
        return "an s_nop must come between this and {}"


class _ComparedExec(NamedTuple):
    """The next vector instruction after a `v_cmpx` cannot be a `v_permlane`. A `v_nop` does not count."""

    def meet(self, step: Step) -> Hazard | str | None:
        if Trait.PERMUTES_LANES in step.traits:
            return "another vector instruction must come first, since exec is written at {}"
        return None if step.kind is Kind.VALU and step.facts.action is not Action.NOTHING else self


class _TranscendentalResult(NamedTuple):
    """It is there after six more vector instructions, or two more transcendentals. An access waits for it."""

    registers: int
    vector_steps: int = 0
    transcendentals: int = 0

    def meet(self, step: Step) -> Hazard | str | None:
        if step.kind is not Kind.VALU:
            return None if step.kind in (Kind.VMEM, Kind.LDS) or "va_vdst" in step.drains else self
        if shared := step.reads & self.registers:
            return f"{first_register(shared)} is read before the wait for va_vdst, which the result of {{}} needs"
        vector_steps = self.vector_steps + 1
        transcendentals = self.transcendentals + (Trait.TRANSCENDENTAL in step.traits)
        if vector_steps == 6 or transcendentals == 2:
            return None
        return _TranscendentalResult(self.registers & ~step.writes, vector_steps, transcendentals)


class _ScalarResult(NamedTuple):
    """On gfx12, once the vector unit has read either of a pair of SGPRs, a write to it must be waited for."""

    registers: int
    #: What a wait must drain.
    counter: str
    #: The scalar instructions after which it is harmless, if any are.
    life: int | None

    def meet(self, step: Step) -> Hazard | str | None:
        is_flat = step.kind is Kind.VMEM and Trait.DATA_FIRST not in step.traits
        if self.counter in step.drains or (step.kind in (Kind.SMEM, Kind.VMEM) and not is_flat):
            return None
        if step.kind not in (Kind.VALU, Kind.SALU):
            return self
        is_of_salu = self.counter == "sa_sdst"
        if step.kind is Kind.SALU and not is_of_salu:
            # The scalar unit waits by itself for all that the vector unit writes.
            reads_an_sgpr = step.reads & SGPRS & ~VCC or "ttmp" in step.text.partition(",")[2]
            has_waited = step.reads & VCC if self.counter == "va_vcc" else reads_an_sgpr
            if has_waited:
                return None
        elif shared := step.reads & self.registers:
            return f"{first_register(shared)} is read before the wait for {self.counter}, which the write at {{}} needs"
        life = self.life - 1 if self.life and step.kind is Kind.SALU and step.touches else self.life
        left = self.registers & ~step.writes & ~(VCC if step.writes & VCC else 0)  # VCC's halves go together.
        return _ScalarResult(left, self.counter, life) if left and life != 0 else None


def _scalar_results(paths: Paths, life: int | None) -> Iterator[tuple[int, Hazard]]:
    read_at_start, read_before_write = defaultdict[int, int](int), dict[int, int]()

    def visit(block: range) -> Iterator[int]:
        read = read_at_start[block.start]
        for index in block:
            step = paths.steps[index]
            if step.kind is Kind.VALU:
                read |= step.reads
            if step.writes & SGPRS and step.kind in (Kind.VALU, Kind.SALU):
                read_before_write[index] = read
        for start in paths.after(block[-1]):
            if read & SGPRS & ~read_at_start[start]:
                read_at_start[start] |= read & SGPRS
                yield start

    paths.settle(visit)
    for index, read in read_before_write.items():
        step, even = paths.steps[index], (read | read >> 1) & _EVEN_SGPRS
        if written := step.writes & (even | even << 1):
            counter = "sa_sdst" if step.kind is Kind.SALU else "va_vcc" if written & VCC else "va_sdst"
            yield index, _ScalarResult(written, counter, life if step.kind is Kind.SALU else None)
