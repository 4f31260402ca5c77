"""An instruction, as far as its waits depend on it."""

import re
from contextlib import suppress
from enum import Enum, auto
from functools import cache

from translator.targets.amd.assembly.counters import Counter, counters_raised, limits_awaited
from translator.targets.amd.assembly.dataflow import VGPR_UNITS, access_of, mask_of_operand, mask_of_units
from translator.targets.amd.assembly.isa import Action, Trait, Unit, facts_of
from translator.targets.amd.assembly.syntax import Instruction, parse_instruction

#: Registers are masks of the units of `dataflow`. The special ones follow those, and then come bits for other uses.
VECTOR_REGISTERS, SGPRS = (1 << VGPR_UNITS) - 1, (1 << 128) - 1 << VGPR_UNITS
VGPRS, VCC = (1 << VGPR_UNITS // 2) - 1, mask_of_operand("vcc")
AGPRS = VECTOR_REGISTERS & ~VGPRS
EXEC, M0, MODE, FIRST_FREE_BIT = (1 << VGPR_UNITS + 128 + index for index in range(4))

_SPECIAL = {"exec": EXEC, "exec_lo": EXEC, "exec_hi": EXEC, "m0": M0}
_MODE = re.compile(r"hwreg\((?:HW_REG_(?:WAVE_)?MODE|1)\b")
#: The counters of the ALUs, by where a wait's operand has them.
_ALU_FIELDS = {"sa_sdst": 0x1, "va_vcc": 0x2, "va_sdst": 0xE00, "va_vdst": 0xF000}


class Kind(Enum):
    """Which part of the GPU takes an instruction, in the manuals' words."""

    VALU = auto()
    SALU = auto()
    VMEM = auto()
    SMEM = auto()
    LDS = auto()
    #: One of `verify`'s, which is no instruction.
    PROBE = auto()


class Step:
    """All that the checks ask of one line. Equal lines share one."""

    def __init__(self, text: str, version: int) -> None:
        self.text, self.name = text, text.partition(" ")[0]
        self.facts = facts_of(self.name)
        self.traits, self.kind = self.facts.traits, _kind_of(self.name)
        self.is_matrix = self.facts.unit is Unit.MATRIX
        self.instruction = Instruction(self.name, (), {})
        self.reads = self.writes = 0
        self.counters: tuple[Counter, ...] = ()
        self.limits: dict[Counter, int] = {}
        #: The counters of the ALUs that it waits to be 0.
        self.drains = frozenset[str]()
        self.wait_states = 0 if self.kind is Kind.PROBE else 1
        # Assembly that was written by hand has been through no assembler. The executor says what is wrong with it.
        with suppress(LookupError, ValueError):
            self._read_operands(version)
        self.touches = self.reads | self.writes

    def _read_operands(self, version: int) -> None:
        self.instruction = instruction = parse_instruction(self.text)
        access, operands = access_of(self.text), instruction.operands
        self.reads, self.writes = mask_of_units(access.reads), mask_of_units(access.writes)
        if operands and self.facts.results:
            self.writes |= _SPECIAL.get(operands[0], 0)
        if Trait.WRITES_EXEC in self.traits:
            self.writes |= EXEC
        if Trait.READS_M0 in self.traits or "lds" in instruction.modifiers:
            self.reads |= M0
        if self.kind is Kind.VALU:
            self.reads |= EXEC
        elif self.kind is not Kind.SALU:
            self.counters = counters_raised(instruction, version)
        elif Trait.IDLES in self.traits:
            self.wait_states += int(operands[0], 0)
        elif Trait.AWAITS_ALU in self.traits:
            self.drains = _drained(" ".join(operands))
        elif _MODE.search(self.text):
            self.reads |= MODE
            self.writes |= 0 if self.facts.results else MODE
        else:
            self.limits = limits_awaited(instruction, version)

    def operand(self, index: int) -> int:
        operands = self.instruction.operands
        return mask_of_operand(operands[index]) if -len(operands) <= index < len(operands) else 0

    @property
    def is_access(self) -> bool:
        return self.facts.action is Action.ACCESS


@cache
def _kind_of(name: str) -> Kind:
    facts = facts_of(name)
    if name.startswith("v_"):
        return Kind.VALU
    if Trait.COUNTS_AS_SCALAR in facts.traits:
        return Kind.SMEM
    if name.startswith("s_"):
        return Kind.SALU
    if Trait.COUNTS_AS_MEMORY in facts.traits or facts.action is Action.FENCE:
        return Kind.VMEM
    return Kind.LDS if Trait.COUNTS_AS_LDS in facts.traits else Kind.PROBE


def _drained(operands: str) -> frozenset[str]:
    if operands[:1].isdigit():
        return frozenset(name for name, field in _ALU_FIELDS.items() if not int(operands, 0) & field)
    return frozenset(re.findall(r"depctr_(\w+)\(0\)", operands))


def first_register(mask: int) -> str:
    """The name of the lowest in a mask."""
    lowest = mask & -mask
    unit = lowest.bit_length() - 1
    if lowest & VECTOR_REGISTERS:
        return f"v{unit // 2}" if lowest & VGPRS else f"a{unit // 2 - VGPRS.bit_length() // 2}"
    return "vcc" if lowest & VCC else f"s{unit - VGPR_UNITS}"
