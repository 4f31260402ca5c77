"""The instructions that move data between lanes. Each notes when an active lane reads an inactive one."""

from functools import cache, lru_cache

import numpy as np

from translator.execute.lanes import Array, Repeated, lanes_of
from translator.execute.memory import UnsupportedError
from translator.targets.amd.assembly.syntax import Instruction
from translator.targets.amd.executor.registers import (
    Reader,
    check_count,
    reader,
    registers_of,
    scalar_reader,
    scalar_writer,
    writer,
)
from translator.targets.amd.executor.state import M0, State, Step

_LANES = np.arange(64)
DPP_MODIFIERS = {"bound_ctrl", "fi", "row_mask", "bank_mask", "quad_perm", "dpp8", "row_bcast", "row_newbcast"}
DPP_MODIFIERS |= {f"row_{move}" for move in ("shl", "shr", "ror", "share", "xmask", "mirror", "half_mirror")}
DPP_MODIFIERS |= {f"wave_{move}" for move in ("shl", "shr", "rol", "ror")}


def _present(wave: State, sources: Array, readers: Array) -> Array:
    present = wave.active[sources]
    wave.note_inactive_reads(readers & ~present)
    return present


def _in_own_wave(sources: Array, size: int) -> Array:
    """From the lane of its wave that each lane reads, to that lane's number among all the waves."""
    return sources + np.arange(len(sources)) // size * size


class Dpp:
    """The first source comes from another lane: the manual's chapter 7.7."""

    def __init__(self, instruction: Instruction, size: int) -> None:
        sources = _dpp_sources(instruction)[:size]
        self._sources = cache(lambda width: _in_own_wave(np.resize(np.maximum(sources, 0), width), size))
        self._reads_zero = "bound_ctrl" in instruction.modifiers or "dpp8" in instruction.modifiers
        self._fetches_inactive = bool(instruction.number("fi"))
        rows, banks = instruction.number("row_mask", 15), instruction.number("bank_mask", 15)
        unmasked = (rows >> _LANES // 16 & banks >> _LANES // 4 % 4 & 1).astype(bool)[:size]
        self._in_range, self._unmasked = Repeated(sources >= 0), Repeated(unmasked)
        self.may_disable_lanes = not (self._reads_zero and unmasked.all())
        self._is_total = bool((sources >= 0).all())

    def reading(self, read: Reader) -> Reader:
        def moved(wave: State) -> Array:
            values = read(wave)[sources := self._sources(wave.width)]
            if self._is_total and wave.exec == wave.full:
                return values
            in_range = self._in_range[wave.width]
            present = _present(wave, sources, wave.active & in_range & self._unmasked[wave.width])
            return np.where(in_range & (present | self._fetches_inactive), values, 0)

        return moved

    def enabled(self, wave: State) -> Array:
        has_source = self._in_range[wave.width] & (wave.active[self._sources(wave.width)] | self._fetches_inactive)
        return wave.active & self._unmasked[wave.width] & (has_source | self._reads_zero)


def dpp_of(instruction: Instruction, width: int) -> Dpp | None:
    return _dpp_with(tuple(instruction.modifiers.items()), width) if instruction.name.endswith("_dpp") else None


@lru_cache(maxsize=256)
def _dpp_with(modifiers: tuple[tuple[str, str], ...], width: int) -> Dpp:
    return Dpp(Instruction("a DPP instruction", (), dict(modifiers)), width)


def _dpp_sources(instruction: Instruction) -> Array:
    for name, size in (("quad_perm", 4), ("dpp8", 8)):
        if name in instruction.modifiers:
            return _LANES - _LANES % size + np.array(instruction.flags(name))[_LANES % size]
    if spread := instruction.number("row_bcast"):
        return np.maximum(_LANES // (spread + 1) * (spread + 1) - 1, -1)
    for name, by in (("wave_shl", 1), ("wave_rol", 1), ("wave_shr", -1), ("wave_ror", -1)):
        if name in instruction.modifiers:
            return np.where(("ro" in name) | ((_LANES + by) // 64 == 0), (_LANES + by) % 64, -1)
    i = _LANES % 16
    for name in instruction.modifiers:
        n = int(instruction.modifiers[name] or "0", 0) if name.startswith("row_") else 0
        within = {
            "row_shl": i + n,
            "row_shr": i - n,
            "row_ror": (i - n) % 16,
            "row_share": 0 * i + n,
            "row_xmask": i ^ n,
        }
        within |= {"row_mirror": 15 - i, "row_half_mirror": i ^ 7, "row_newbcast": 0 * i + n}
        if name in within:
            return np.where((within[name] >= 0) & (within[name] < 16), _LANES - i + within[name], -1)
    raise UnsupportedError(f"the executor does not know the DPP control of {instruction.name}")


def compile_exchange(instruction: Instruction, version: int) -> Step | None:
    if instruction.name == "ds_bpermute_b32":
        return _backward_permute(instruction, version)
    compiler = _COMPILERS.get(instruction.name.removesuffix("_e32").removesuffix("_e64"))
    return compiler(instruction) if compiler else None


@lru_cache(maxsize=256)
def _lanes_at(addresses: bytes, offset: int, size: int) -> Array:
    """A kernel permutes by the same few patterns over and over."""
    return _in_own_wave((np.frombuffer(addresses, np.uint32).astype(int) + offset >> 2) % size, size)


def _backward_permute(instruction: Instruction, version: int) -> Step:
    target, address, data = instruction.operands
    write = writer(target, "b32")
    read_address = reader(address, "u32")
    read = reader(data, "b32")
    offset = instruction.number("offset")

    def step(wave: State) -> None:
        # On gfx11 a lane stays within its half of a wave64.
        sources = _lanes_at(read_address(wave).tobytes(), offset, 32 if version == 11 else wave.size)
        values = read(wave).take(sources)
        write(wave, values if wave.exec == wave.full else values * _present(wave, sources, wave.active))

    return step


def _permute_rows(instruction: Instruction) -> Step:
    target, data, *selectors = instruction.operands
    write = writer(target, "b32")
    read = reader(data, "b32")
    low, high = (reader(selector, "b32") for selector in selectors)
    other_row = 16 * ("x16" in instruction.name)
    fetches_inactive, reads_zero, *_ = map(bool, instruction.flags("op_sel"))

    def step(wave: State) -> None:
        lanes = np.arange(wave.width)
        sources = lanes & ~15 ^ other_row | np.where(lanes & 8, high(wave), low(wave)) >> 4 * (lanes & 7) & 15
        present = _present(wave, sources, wave.active) | fetches_inactive
        write(wave, read(wave)[sources] * present, wave.active & (present | reads_zero))

    return step


def _swap_rows(instruction: Instruction) -> Step:
    """The odd rows of the first register trade places with the even rows of the second."""
    check_count(instruction.operands, 2)
    size = 16 if "16" in instruction.name else 32
    readers = [reader(text, "b32") for text in instruction.operands]
    writers = [writer(text, "b32") for text in instruction.operands]

    def step(wave: State) -> None:
        first, second = (read(wave)[_LANES ^ size] for read in readers)
        writers[0](wave, second, wave.active & (_LANES & size != 0))
        writers[1](wave, first, wave.active & (_LANES & size == 0))

    return step


def _read_lane(instruction: Instruction) -> Step:
    """These ignore EXEC by design, and LLVM spills SGPRs with them, so they are not noted."""
    check_count(instruction.operands, 2 if "first" in instruction.name else 3)
    target, data, *which = instruction.operands
    write, read = scalar_writer(target), reader(data, "b32")
    lane = scalar_reader(which[0], "b32") if which else lambda wave: int(wave.active.argmax())
    return lambda wave: write(wave, int(read(wave)[lane(wave) % wave.width]))


def _write_lane(instruction: Instruction) -> Step:
    target, data, which = instruction.operands
    write = writer(target, "b32")
    read = reader(data, "b32")
    lane = scalar_reader(which, "b32")
    return lambda wave: write(wave, read(wave), lanes_of(1 << lane(wave) % wave.width, wave.width))


def _move_relative(instruction: Instruction) -> Step:
    target, source = instruction.operands
    read = reader(source, "b32")
    write = writer(target, "b32")
    indexed = source if "rels" in instruction.name else target
    registers = registers_of(indexed, "v")
    assert registers

    def step(wave: State) -> None:
        row = wave.v[(registers.start + wave.s[M0]) % 256]
        if "rels" in instruction.name:
            write(wave, row)
        else:
            np.copyto(row, read(wave), where=wave.active)

    return step


def _swap(instruction: Instruction) -> Step:
    check_count(instruction.operands, 2)
    type = "b16" if "b16" in instruction.name else "b32"
    readers = [reader(text, type) for text in instruction.operands]
    writers = [writer(text, type) for text in instruction.operands]

    def step(wave: State) -> None:
        for write, value in zip(writers, [read(wave).copy() for read in reversed(readers)], strict=True):
            write(wave, value)

    return step


_COMPILERS = {
    **dict.fromkeys(("v_permlane16_swap_b32", "v_permlane32_swap_b32"), _swap_rows),
    **dict.fromkeys(("v_permlane16_b32", "v_permlanex16_b32"), _permute_rows),
    **dict.fromkeys(("v_readlane_b32", "v_readfirstlane_b32"), _read_lane),
    "v_writelane_b32": _write_lane,
    **dict.fromkeys(("v_movrels_b32", "v_movreld_b32"), _move_relative),
    **dict.fromkeys(("v_swap_b32", "v_swap_b16"), _swap),
}
