"""How CDNA's vector instructions use parts of a register: SDWA, and the upper half of a 16-bit result.

Both are done around the plain instruction, which works on spare registers.
"""

import re

import numpy as np

from translator.targets.amd.assembly.syntax import Instruction
from translator.targets.amd.executor.lookup import operation_named
from translator.targets.amd.executor.registers import Reader, reader, writer
from translator.targets.amd.executor.state import FIRST_SPARE, State, Step
from translator.targets.amd.executor.vector import compile_vector

_SOURCE = re.compile(r"(-?\|?)(sext\()?([^|)]+)\)?(\|?)")
#: The lowest bit and the size of each part.
_PARTS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)} | {
    f"BYTE_{byte}": (8 * byte, 8) for byte in range(4)
}
_SELECTIONS = ("dst_sel", "dst_unused", "src0_sel", "src1_sel")
#: These can write either half of a register, and leave the other as it is. Their `_legacy` forms clear the upper.
_KEEPS_A_HALF = re.compile(
    r"v_(?:mad|fma|div_fixup|min3|max3|med3|bitop3|fma_mix(?:lo|hi))_.16|v_(?:add|sub)_i16|v_pk_.*"
)


def compile_cdna_vector(instruction: Instruction) -> Step | None:
    if instruction.name.endswith("_sdwa"):
        return _with_selection(instruction)
    step = compile_vector(instruction, 64)
    if not step or not _has_half_result(instruction.name) or _KEEPS_A_HALF.fullmatch(instruction.name):
        return step
    if instruction.flags("op_sel")[3]:  # The result goes to the upper half, and the lower stays.
        return step
    clear, zeros = writer(instruction.operands[0], "b16", 1), np.uint16(0)

    def clearing(wave: State) -> None:
        step(wave)
        clear(wave, zeros)

    return clearing


def _has_half_result(name: str) -> bool:
    operation = operation_named(re.sub(r"^v_|_(e32|e64|dpp|sdwa)$", "", name))
    return bool(operation and operation.results[0].endswith("16"))


def _with_selection(instruction: Instruction) -> Step | None:
    operands, modifiers = list(instruction.operands), instruction.modifiers
    selections: list[tuple[Reader, tuple[int, int], bool]] = []
    first = 2 if "_co_" in instruction.name else 1
    for index in (source for source in (0, 1) if f"src{source}_sel" in modifiers):
        found = _SOURCE.fullmatch(operands[first + index])
        assert found
        is_constant = re.fullmatch(r"-?[\d.]+", found[0])
        type = "f16" if is_constant and "f16" in instruction.name.split("_")[-2] else "b32"
        selections.append(
            (reader(found[0] if is_constant else found[3], type), _PARTS[modifiers[f"src{index}_sel"]], bool(found[2]))
        )
        operands[first + index] = (
            f"v{FIRST_SPARE + index}" if is_constant else f"{found[1]}v{FIRST_SPARE + index}{found[4]}"
        )
    target, has_target = operands[0], "dst_sel" in modifiers
    if has_target:
        read_target, write_target = reader(target, "b32"), writer(target, "b32")
        place, width = _PARTS[modifiers["dst_sel"]]
        mask = np.uint32((1 << width) - 1 << place)
        kept = ~mask if modifiers["dst_unused"] == "UNUSED_PRESERVE" else np.uint32(0)
    operands[0] = f"v{FIRST_SPARE + 2}" if has_target else target
    others = {name: value for name, value in modifiers.items() if name not in _SELECTIONS}
    plain = compile_cdna_vector(Instruction(instruction.name.removesuffix("_sdwa"), tuple(operands), others))
    if plain is None or modifiers.get("dst_unused") == "UNUSED_SEXT":
        return None

    def step(wave: State) -> None:
        for spare, (read, (lowest, size), is_signed) in enumerate(selections, FIRST_SPARE):
            at_top = read(wave).astype(np.uint32) << 32 - lowest - size
            wave.v[spare] = (at_top.view(np.int32) if is_signed else at_top) >> 32 - size
        if has_target:
            wave.v[FIRST_SPARE + 2] = read_target(wave)
        plain(wave)
        if has_target:
            write_target(wave, wave.v[FIRST_SPARE + 2] << place & mask | read_target(wave) & kept)

    return step
