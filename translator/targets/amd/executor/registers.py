"""Compiles operands to functions that read and write them. Types are named as in opcodes: u32, i16, f64, b32."""

import re
from collections.abc import Callable, Sized
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from translator.execute.lanes import FULL_MASK, Array, Repeated, lanes_of
from translator.execute.memory import LOCAL_WINDOW, SHARED_WINDOW, UnsupportedError
from translator.ptx.constants import float_bits
from translator.targets.amd.assembly.dataflow import FIRST_AGPR
from translator.targets.amd.executor.state import EXEC, FLAT_SCRATCH, M0, NULL, TTMP, VCC, State

Reader: TypeAlias = Callable[[State], Array]
#: Writes the active lanes, or else those that it is given.
Writer: TypeAlias = Callable[..., None]

_REGISTER = re.compile(r"([asv])(?:(\d+)(\.[lh])?|\[(\d+):(\d+)\])")
_MODIFIED = re.compile(r"(-(?=[^\d])|neg\()?(\||abs\()?(.+?)[|)]*")
_NAMED = {"vcc": VCC, "vcc_lo": VCC, "vcc_hi": VCC + 1, "m0": M0, "exec": EXEC, "exec_lo": EXEC, "exec_hi": EXEC + 1}
_NAMED |= {"flat_scratch": FLAT_SCRATCH, "flat_scratch_lo": FLAT_SCRATCH, "flat_scratch_hi": FLAT_SCRATCH + 1}
_NAMED |= {f"ttmp{number}": TTMP + number for number in range(16)}
_CONSTANTS = {"null": 0, "off": 0, "src_shared_base": SHARED_WINDOW << 32, "src_private_base": LOCAL_WINDOW << 32}


class OperandError(ValueError):
    """An instruction has operands that no assembler would take."""


def size_of(type: str) -> int:
    return int(type[1:])


def dtype_of(type: str) -> str:
    """Floats travel as their bits."""
    return f"{'i' if type[0] == 'i' else 'u'}{size_of(type) // 8}"


@lru_cache(maxsize=4096)
def registers_of(text: str, file: str) -> range | None:
    found = _REGISTER.fullmatch(text)
    if file == "s" and (text in _NAMED or text == "null"):
        return range(first := _NAMED.get(text, NULL), first + 1 + (text in ("vcc", "exec", "flat_scratch")))
    if not found or found[1].replace("a", "v") != file:
        return None
    first, last = (int(found[2] or end) + (FIRST_AGPR if found[1] == "a" else 0) for end in (found[4], found[5]))
    return range(first, last + 1)


def check_count(operands: Sized, count: int) -> None:
    if len(operands) != count:
        raise OperandError("it takes another number of operands")


def check_size(text: str, bits: int) -> None:
    """That an operand which names registers names as many as hold so many bits."""
    registers = registers_of(text, "v") or registers_of(text, "s")
    if registers and text != "null" and len(registers) != -(-bits // 32):
        raise OperandError(f"{text} stands where {bits} bits belong")


def vgprs_of(text: str, bits: int) -> range:
    if not (registers := registers_of(text, "v")):
        raise OperandError(f"{text} stands where VGPRs belong")
    check_size(text, bits)
    return registers


def _constant(text: str, type: str) -> int:
    size = size_of(type)
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if re.fullmatch(r"-?\d+\.\d+", text):
        return float_bits(float(text), size if type[0] in "fh" or size == 64 else 32)
    if not re.fullmatch(r"-?(0x[0-9a-fA-F]+|\d+)", text):
        raise UnsupportedError(f"the executor does not know the operand {text}")
    value = int(text, 16 if "x" in text else 10)
    if size <= 32 and not -(2**31) <= value <= FULL_MASK:
        raise OperandError(f"{text} has more than 32 bits")
    # A literal has 32 bits, and is the upper half of an f64.
    return (
        value << 32
        if type in ("f64", "h64") and text.startswith("0x") and value <= FULL_MASK
        else value % (1 << max(32, size))
    )


def scalar_reader(text: str, type: str) -> Callable[[State], int]:
    """Returns the bits, unsigned: 64 of them, or else 32."""
    registers = registers_of(text, "s")
    if registers is None or text == "null":
        value = _constant(text, type)
        return lambda wave: value
    first, is_pair = registers.start, size_of(type) == 64 and len(registers) > 1
    return (lambda wave: wave.s[first] | wave.s[first + 1] << 32) if is_pair else lambda wave: wave.s[first]


def scalar_writer(text: str) -> Callable[[State, int], None]:
    registers = registers_of(text, "s")
    if registers is None:
        raise UnsupportedError(f"the executor does not know the operand {text}")
    first = registers.start

    def write_one(wave: State, value: int) -> None:
        wave.s[first] = value & FULL_MASK

    def write_several(wave: State, value: int) -> None:
        wave.s[first : registers.stop] = [value >> 32 * index & FULL_MASK for index in range(len(registers))]

    return write_one if len(registers) == 1 else write_several


@lru_cache(maxsize=4096)
def reader(text: str, type: str, half: int = 0, negate: bool = False) -> Reader:
    """The type "mask" is a scalar with a bit for each lane. `half` is for a 16-bit operand that names none."""
    if type == "mask":
        read_mask = scalar_reader(text, "b64")
        return lambda wave: lanes_of(wave.mask(read_mask), wave.width)
    found = _MODIFIED.fullmatch(text)
    assert found
    read, is_negated = _plain_reader(found[3], type, half), bool(found[1]) != negate
    if not (is_negated or found[2]):
        return read
    dtype, sign = dtype_of(type), 1 << size_of(type) - 1
    keep, flip = np.array([sign - 1 if found[2] else 2 * sign - 1, sign * is_negated], np.uint64).astype(dtype)
    return lambda wave: read(wave) & keep ^ flip


def _plain_reader(text: str, type: str, half: int) -> Reader:
    dtype = dtype_of(type)
    size = size_of(type)
    half = {".l": 0, ".h": 1}.get(text[-2:], half)
    check_size(text, size)
    if (registers := registers_of(text, "v")) and size == 64:
        rows = slice(registers.start, registers.start + 2)
        return lambda wave: wave.v[rows].T.copy().view(dtype)[:, 0]
    if registers:
        key = registers.start, half, dtype
        return lambda wave: wave.views[key]
    read = scalar_reader(text, type)
    shift = 16 * half * (size == 16)
    unsigned = f"u{size // 8}"
    span = 1 << size
    if registers_of(text, "s"):

        def spread(wave: State) -> Array:
            values = np.empty(wave.width, unsigned)  # np.full takes three times as long.
            values[:] = wave.scalar(read) >> shift & span - 1
            return values.view(dtype)

        return spread
    constant = Repeated(np.full(1, (_constant(text, type) >> shift) % span, unsigned).view(dtype))
    return lambda wave: constant[wave.width]


@lru_cache(maxsize=4096)
def writer(text: str, type: str, half: int = 0) -> Writer:
    if type == "mask":
        write_mask = scalar_writer(text)
        return lambda wave, truth, lanes=None: wave.set_mask(write_mask, truth)
    registers, dtype = vgprs_of(text, size_of(type)), dtype_of(type)
    if size_of(type) == 64:
        return lambda wave, value, lanes=None: write_rows(wave, registers.start, value.astype(dtype), lanes)
    key = registers.start, {".l": 0, ".h": 1}.get(text[-2:], half), dtype

    def write(wave: State, value: Array, lanes: Array = None) -> None:
        if lanes is None and wave.exec == wave.full:
            wave.views[key][:] = value
        else:
            np.copyto(wave.views[key], value, "unsafe", wave.active if lanes is None else lanes)

    return write


def write_rows(wave: State, first: int, rows: Array, lanes: Array = None) -> None:
    """Writes a row of words for each lane to consecutive registers."""
    words = rows.view(np.uint32).reshape(wave.width, -1).T
    if lanes is None and wave.exec == wave.full:
        wave.v[first : first + len(words)] = words
    else:
        np.copyto(wave.v[first : first + len(words)], words, where=wave.active if lanes is None else lanes)


def read_rows(wave: State, registers: range) -> Array:
    return wave.v[registers.start : registers.stop].T.copy()


def by_mode(wave: State, bits: Array, type: str) -> Array:
    """The bits of floats, with the subnormals flushed if the wave's mode says so."""
    return np.where(bits & 0x7F800000, bits, bits & 0x80000000) if wave.flushes and type == "f32" else bits
