"""The scalar ALU and the control of a wave: the manual's chapters 5 and 6."""

import operator
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from translator.execute import floats
from translator.execute.grid import Barrier
from translator.execute.memory import Fault, UnsupportedError
from translator.ptx.constants import signed
from translator.targets.amd.assembly.syntax import Instruction
from translator.targets.amd.executor.lookup import operation_named
from translator.targets.amd.executor.operation import Function
from translator.targets.amd.executor.registers import (
    by_mode,
    check_count,
    check_size,
    dtype_of,
    registers_of,
    scalar_reader,
    scalar_writer,
    size_of,
)
from translator.targets.amd.executor.state import CODE_START, M0, VCC, State, Step

_LOGIC: dict[str, Function] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "and_not1": lambda a, b: a & ~b,
    "or_not1": lambda a, b: a | ~b,
    "and_not0": lambda a, b: ~a & b,
    "or_not0": lambda a, b: ~a | b,
}
_READ_VCC = scalar_reader("vcc", "b64")
_CONDITIONS: dict[str, Callable[[State], object]] = {
    "branch": lambda wave: True,
    "cbranch_scc0": lambda wave: not wave.scc,
    "cbranch_scc1": lambda wave: wave.scc,
    "cbranch_vccz": lambda wave: not _READ_VCC(wave) & wave.full,
    "cbranch_vccnz": lambda wave: _READ_VCC(wave) & wave.full,
    "cbranch_execz": lambda wave: not wave.exec,
    "cbranch_execnz": lambda wave: wave.exec,
}


def _extract(a: int, field: int, size: int, is_signed: bool) -> int:
    shifted, length = a >> (field & size - 1), field >> 16 & 127
    return signed(shifted, length) if is_signed and length else shifted & (1 << length) - 1


@cache
def _semantics(stem: str, type: str) -> Function | None:
    """A function of SCC and the sources, which gives the result and SCC."""
    # A `k` says only that the last source is a 16-bit immediate.
    stem, size, is_signed = re.sub(r"k\b|(?<=cmp)k", "", stem), size_of(type), type[0] == "i"

    def overflowing(total: int) -> tuple[int, bool]:
        return total, total != (signed(total, size) if is_signed else total % (1 << size))

    sets_nonzero: dict[str, Function] = _LOGIC | {
        "not": operator.invert,
        "lshl": lambda a, b: a << (b & size - 1),
        "lshr": lambda a, b: a >> (b & size - 1),
        "ashr": lambda a, b: a >> (b & size - 1),
        "bfe": lambda a, b: _extract(a, b, size, is_signed),
        "abs": abs,
        "absdiff": lambda a, b: abs(signed(a - b, 32)),
        "bcnt1_i32": int.bit_count,
        "bcnt0_i32": lambda a: size - a.bit_count(),
    }
    keeps_scc: dict[str, Function] = {
        "mov": lambda a: a,
        "mul": operator.mul,
        "mul_hi": lambda a, b: a * b >> 32,
        "bfm": lambda a, b: (1 << (a & size - 1)) - 1 << (b & size - 1),
        "brev": lambda a: int(f"{a:0{size}b}"[::-1], 2),
        "sext_i32": lambda a: a,
        "ctz_i32": lambda a: (a & -a).bit_length() - 1,
        "clz_i32": lambda a: size - a.bit_length() if a else -1,
        **dict.fromkeys(("cls", "cls_i32"), lambda a: size - max(a, ~a).bit_length() if max(a, ~a) else -1),
        "bitset0": lambda a, b: a & ~(1 << (b & size - 1)),
        "bitset1": lambda a, b: a | 1 << (b & size - 1),
    }
    if (function := sets_nonzero.get(stem)) is not None:
        return lambda scc, *sources: (result := function(*sources), result % (1 << size) != 0)
    if (plain := keeps_scc.get(stem)) is not None:
        return lambda scc, *sources: (plain(*sources), scc)
    if found := re.fullmatch(r"pack_([lh])([lh])_b32", stem):
        low, high = (16 * (half == "h") for half in found.groups())
        return lambda scc, a, b: (a >> low & 0xFFFF | b >> high << 16, scc)
    if found := re.fullmatch(r"lshl(\d)_add", stem):
        shift = int(found[1])
        return lambda scc, a, b: overflowing((a << shift) + b)
    if found := re.fullmatch(r"cmp_(eq|lg|lt|le|gt|ge)", stem):
        test = getattr(operator, found[1].replace("lg", "ne"))
        return lambda scc, a, b: (0, test(a, b))
    others: dict[str, Function] = {
        "add": lambda scc, a, b: overflowing(a + b),
        "sub": lambda scc, a, b: overflowing(a - b),
        "addc": lambda scc, a, b: overflowing(a + b + scc),
        "subb": lambda scc, a, b: overflowing(a - b - scc),
        "min": lambda scc, a, b: (min(a, b), a < b),
        "max": lambda scc, a, b: (max(a, b), a >= b),
        "cselect": lambda scc, a, b: (a if scc else b, scc),
        "cmov": lambda scc, old, new: (new if scc else old, scc),
        "bitcmp0": lambda scc, a, b: (0, not a >> (b & size - 1) & 1),
        "bitcmp1": lambda scc, a, b: (0, a >> (b & size - 1) & 1),
    }
    return others.get(stem)


def compile_scalar(instruction: Instruction, labels: Mapping[str, int]) -> Step | None:
    name, operands = instruction.name.removeprefix("s_"), instruction.operands
    if instruction.modifiers:
        return None
    if name in _CONDITIONS:
        check_count(operands, 1)
        return _branch(_CONDITIONS[name], labels[operands[0]]) if operands[0] in labels else None
    if "f32" in name or "f16" in name:
        return _on_floats(name, operands)
    if found := re.fullmatch(r"(\w+)_saveexec_(b32|b64)", name):
        return _save_exec(_LOGIC[found[1]], found[2], operands)
    found = re.fullmatch(r"(\w+)_([biu]\d+)", name)
    function = _semantics(found[1], found[2]) if found else None
    return _arithmetic(found[1], found[2], function, operands) if found and function else _control(name, operands)


def _arithmetic(stem: str, type: str, function: Function, operands: tuple[str, ...]) -> Step:
    is_test = stem.startswith(("cmp", "bitcmp"))
    reads_target = is_test or stem.startswith(("addk", "mulk", "cmov", "bitset"))
    write = scalar_writer("null" if is_test else operands[0])
    readers = [_typed_reader(text, type) for text in operands[not reads_target :]]
    function(0, *[0] * len(readers))  # It fails now, and not in the run, if it takes other sources.
    for text, bits in zip(operands, _sizes_of_operands(stem, size_of(type), is_test), strict=False):
        check_size(text, bits)
    if re.fullmatch(r"(c?mov|add|mul)k|cmpk_\w+", stem):
        readers[-1] = _typed_reader(operands[-1], f"{type[0]}16")

    def step(wave: State) -> None:
        result, wave.scc = function(wave.scc, *[read(wave) for read in readers])
        write(wave, result)

    def wide_sum(wave: State) -> None:
        write(wave, function(wave.scc, *[read(wave) for read in readers])[0])

    # RDNA4's 64-bit sums leave SCC as it is.
    return wide_sum if stem in ("add", "sub") and type == "u64" else step


def _sizes_of_operands(stem: str, size: int, is_test: bool) -> tuple[int, ...]:
    """The name gives them, except for the counts of bits."""
    if stem.startswith(("bitcmp", "bitset", "bfm")):
        return size, 32, 32
    if is_test:
        return size, size
    return 32 if stem.endswith("32") else size, size, 32 if stem in ("lshl", "lshr", "ashr", "bfe") else size


def _typed_reader(text: str, type: str) -> Callable[[State], int]:
    read, size = scalar_reader(text, type), size_of(type)
    return (lambda wave: signed(read(wave), size)) if type[0] == "i" else read


def _save_exec(function: Function, type: str, operands: tuple[str, ...]) -> Step:
    target, source = operands
    for text in operands:
        check_size(text, size_of(type))
    write, read = scalar_writer(target), scalar_reader(source, type)
    set_exec = scalar_writer("exec" if type == "b64" else "exec_lo")

    def step(wave: State) -> None:
        before = wave.exec
        set_exec(wave, function(read(wave), before))
        wave.scc = wave.exec != 0
        write(wave, before)

    return step


def _on_floats(name: str, operands: tuple[str, ...]) -> Step | None:
    """From gfx115x on, the simpler floating-point instructions have scalar forms."""
    operation = operation_named(name.replace("cvt_hi_", "cvt_"))
    if operation is None:
        return None
    (type,) = operation.results
    is_test = operation.results == ("mask",)
    shift = 16 * ("cvt_hi" in name)
    sources = operands if is_test else operands[1:] + (operands[:1] if operation.implicit else ())
    check_count(sources, len(operation.sources))
    readers = list(map(scalar_reader, sources, operation.sources))
    write = scalar_writer("null" if is_test else operands[0])

    def value(wave: State, bits: int, type: str) -> Any:
        lanes = np.full(32, bits >> shift, np.uint32).astype(dtype_of(type))
        return floats.decode(by_mode(wave, lanes, type), type) if type[0] == "f" else lanes

    def step(wave: State) -> None:
        values = [value(wave, read(wave), type) for read, type in zip(readers, operation.sources, strict=True)]
        result = operation.function(wave.rounding(type), *values) if operation.rounds else operation.function(*values)
        if is_test:
            wave.scc = bool(result[0])
        write(
            wave,
            int(
                (by_mode(wave, floats.encode(result, type, wave.rounding(type)), type) if type[0] == "f" else result)[0]
            ),
        )

    return step


def _branch(condition: Callable[[State], object], target: int) -> Step:
    def step(wave: State) -> None:
        if condition(wave):
            wave.pc = target

    return step


def _control(name: str, operands: tuple[str, ...]) -> Step | None:
    def stop(wave: State) -> bool:
        wave.is_done, wave.barrier = name == "endpgm", Barrier() if name == "barrier" else None
        return True

    def trap(wave: State) -> None:
        raise Fault("the kernel trapped")

    match name:
        case "endpgm" | "barrier" | "sleep":
            return stop
        case "trap" | "sethalt":
            return trap
        case "getpc_b64" | "setpc_b64" | "swappc_b64":
            return _jump(name, operands)
        case "sendmsg_rtn_b32" | "sendmsg_rtn_b64":
            write = scalar_writer(operands[0])
            return lambda wave: write(wave, wave.executed)
        case "movrels_b32" | "movreld_b32":
            return _move_relative(name == "movrels_b32", *operands)
        case "round_mode":
            return _set_field_of_mode(0, 4, *operands)
        case "denorm_mode":
            return _set_field_of_mode(4, 4, *operands)
        case "setreg_b32" | "setreg_imm32_b32":
            field = re.fullmatch(r"hwreg\(HW_REG_(?:WAVE_)?MODE, (\d+), (\d+)\)", ", ".join(operands[:-1]))
            if not field or int(field[1]) + int(field[2]) > 8:
                raise UnsupportedError("of the hardware's registers, the executor knows only the modes of floats")
            return _set_field_of_mode(int(field[1]), int(field[2]), operands[-1])
    return None


def _jump(name: str, operands: tuple[str, ...]) -> Step:
    check_count(operands, 2 if name == "swappc_b64" else 1)
    for text in operands:
        check_size(text, 64)
    read = scalar_reader(operands[-1], "b64")
    write = scalar_writer("null" if name == "setpc_b64" else operands[0])

    def step(wave: State) -> None:
        target = (read(wave) - CODE_START) // 4
        write(wave, CODE_START + 4 * wave.pc)
        if name != "getpc_b64":
            wave.pc = target

    return step


def _move_relative(indexes_source: bool, target: str, source: str) -> Step:
    read, write = scalar_reader(source, "b32"), scalar_writer(target)
    indexed = registers_of(source if indexes_source else target, "s")
    assert indexed

    def step(wave: State) -> None:
        number = (indexed.start + wave.s[M0]) % VCC
        if indexes_source:
            write(wave, wave.s[number])
        else:
            wave.s[number] = read(wave)

    return step


def _set_field_of_mode(lowest: int, size: int, source: str) -> Step:
    """MODE has two fields for rounding and then two for subnormals, each of two bits."""
    read, mask = scalar_reader(source, "b32"), (1 << size) - 1 << lowest

    def step(wave: State) -> None:
        before = wave.mode | (0xC0 if wave.flushes else 0xF0)
        mode = before & ~mask | read(wave) << lowest & mask
        wave.mode = mode & 15
        wave.set_denormal_mode(mode >> 4 & 3, mode >> 6)

    return step
