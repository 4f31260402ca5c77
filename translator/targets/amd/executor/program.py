"""Loads an assembly, and compiles each instruction when it is first reached."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from translator.errors import InputError
from translator.execute.grid import WarpId
from translator.execute.lanes import FULL_MASK
from translator.execute.memory import Fault, GlobalMemory, Region
from translator.execute.observer import AssemblyInstruction, Observer
from translator.llvm.listing import Line
from translator.targets.amd.assembly.dataflow import FIRST_AGPR, access_of, mask_of_units
from translator.targets.amd.assembly.isa import Trait, facts_of, facts_of_text
from translator.targets.amd.assembly.syntax import Instruction, parse_instruction
from translator.targets.amd.executor.decoding import counted, decode_anywhere, decoded
from translator.targets.amd.executor.loader import Assembly
from translator.targets.amd.executor.spinning import noticing_spins
from translator.targets.amd.executor.state import CODE_START, Step
from translator.targets.amd.executor.watching import watched
from translator.targets.amd.gpus import GPUS

_RELOCATION = re.compile(r'"?([^"@]+)"?@(rel|abs)32@(lo|hi)([-+]\d+)?')
_PROBE = re.compile(r"probe (\d+)")
_TERM = re.compile(r'(-?)"?([^-+()"]+)')
_LONG_BRANCH = re.compile(r"\((\.L\w+)-(\.L\w+)\)(&4294967295|>>32)")


class Program:
    """An instruction's address is four times its index, whatever its real size."""

    def __init__(
        self, assembly: Assembly, listing: list[Line], memory: GlobalMemory, observer: Observer[AssemblyInstruction]
    ) -> None:
        self.assembly = assembly
        self._listing = listing
        self.observer = observer
        self.inactive_reads = Counter[int]()
        #: If it is set, a wave that spins gives way at once, and this is told.
        self.on_spin: Callable[[WarpId], None] | None = None
        self.steps: list[Step | None] = [None] * len(assembly.code)
        self._unallocated = _unallocated_units(assembly)
        self.counts = [0] * len(assembly.code)
        #: For each instruction, the registers that no load may still be filling when it runs.
        self.needs = [0] * len(assembly.code)
        regions = {
            name: Region(name, data.size, bytes(data.contents), data.is_writable)
            for name, data in assembly.data.items()
        }
        for region in regions.values():
            (memory.add if region.writable else memory.add_constant)(region)
        self._addresses = {name: region.address for name, region in regions.items()}
        self._addresses |= {name: CODE_START + 4 * index for name, index in assembly.labels.items()}
        for name, region in regions.items():
            allow_wide_loads(region)
            for place, expression in assembly.data[name].addresses.items():
                region.bytes[place] = np.array([self._value_of(expression)]).view(np.uint8)[: len(place)]

    def compile(self, pc: int) -> Step:
        step, instruction = self.decode(pc)
        step, self.needs[pc] = counted(step, instruction, self.assembly.code[pc], self.assembly.version)
        if self.on_spin and facts_of(instruction.name).traits & {Trait.JUMPS, Trait.MAY_JUMP}:
            step = noticing_spins(step, self.on_spin)
        if shown := self.watched_at(pc):
            step = watched(step, instruction, shown, self.observer)
        self.steps[pc] = step
        return step

    def watched_at(self, pc: int) -> AssemblyInstruction | None:
        return shown if self.observer.watches(shown := self.instruction_at(pc)) else None

    def instruction_at(self, pc: int) -> AssemblyInstruction:
        text, row = self.assembly.code[pc], self.assembly.rows[pc]
        origin, probe = self._listing[row].origin, _PROBE.match(text)
        return AssemblyInstruction(text, row, origin.line if origin else 0, int(probe[1]) if probe else None)

    def decode(self, pc: int) -> tuple[Step, Instruction]:
        """Its step, which takes no notice of the wait counters."""
        step, instruction = self._decode(pc)
        access = access_of(self.assembly.code[pc])
        for register in access.reads + access.writes:
            if mask_of_units([register]) & self._unallocated:
                raise Fault(f"{register.name} is past the VGPRs that .amdhsa_next_free_vgpr asks for")
        return step, instruction

    def _decode(self, pc: int) -> tuple[Step, Instruction]:
        assembly, text = self.assembly, self.assembly.code[pc]
        has_label = facts_of_text(text).traits & {Trait.JUMPS, Trait.MAY_JUMP}
        if not (has_label or "@" in text or ".L" in text):
            return decode_anywhere(text, assembly.gpu, assembly.wave_size)
        instruction = parse_instruction(text)
        instruction = replace(
            instruction, operands=tuple(self._resolved(operand, pc) for operand in instruction.operands)
        )
        return decoded(instruction, text, assembly.gpu, assembly.wave_size, assembly.labels), instruction

    def _value_of(self, expression: str) -> int:
        terms = _TERM.findall(expression)
        if unknown := [name for _, name in terms if not name.isdigit() and name not in self._addresses]:
            raise InputError(f"the assembly's data has the address of {unknown[0]}, which it does not define")
        return sum(
            (-1 if sign == "-" else 1) * (int(term) if term.isdigit() else self._addresses[term])
            for sign, term in terms
        )

    def _resolved(self, operand: str, pc: int) -> str:
        if (found := _LONG_BRANCH.fullmatch(operand)) and {found[1], found[2]} <= self._addresses.keys():
            distance = self._addresses[found[1]] - self._addresses[found[2]]
            return hex(distance >> 32 * (found[3] == ">>32") & FULL_MASK)
        found = _RELOCATION.fullmatch(operand)
        if not found or found[1] not in self._addresses:
            return operand
        value = self._addresses[found[1]] + int(found[4] or 0)
        if found[2] == "rel":
            # It is relative to the literal's own place, and is added to what s_getpc gave, some real bytes earlier.
            code, start = self.assembly.code, pc
            while start and not code[start - 1].startswith("s_getpc"):
                start -= 1
            if not start:
                return operand
            value -= CODE_START + 4 * start + 4 + sum(8 if "@" in text else 4 for text in code[start:pc])
        return hex(value >> 32 * (found[3] == "hi") & FULL_MASK)


def _unallocated_units(assembly: Assembly) -> int:
    """The mask of the VGPRs that a wave does not get, if its descriptor has a number for them."""
    asked, step = assembly.settings["next_free_vgpr"], GPUS[assembly.gpu].unit.vgpr_step
    allocated = min(asked + -asked % step, FIRST_AGPR) or FIRST_AGPR
    return (1 << 2 * FIRST_AGPR) - (1 << 2 * allocated)


def allow_wide_loads(region: Region) -> None:
    """LLVM widens a load up to its alignment."""
    region.readable = region.size + -region.size % 16
