"""The GPUs that we compile for, and all that we need to know of each."""

from typing import NamedTuple

from translator.llvm.types import I32, I64, pointer_in
from translator.targets.interface import AddressSpace

WAVE_SIZE = 32
#: An address in LDS or scratch memory is an offset.
SPACES = {
    "generic": AddressSpace(pointer_in(0), I64),
    "global": AddressSpace(pointer_in(1), I64),
    "shared": AddressSpace(pointer_in(3), I32),
    "const": AddressSpace(pointer_in(4), I64),
    "local": AddressSpace(pointer_in(5), I32),
}


class Generation(NamedTuple):
    """An instruction set. The WMMAs are those of wave32: chapter 7.9 of RDNA3's manual, and 7.12 of RDNA4's."""

    name: str
    #: The bit of a result's row that says which half of the wave has it. The other three pick the VGPR.
    row_bit_of_halves: int
    #: Each half of the wave has half of an operand's k. Otherwise the upper half must repeat the lower.
    splits_k: bool
    multiplies_fp8: bool
    #: The k of a WMMA with 4-bit inputs.
    k_of_nibbles: int


GFX11 = Generation("gfx11", 0, splits_k=False, multiplies_fp8=False, k_of_nibbles=16)
GFX12 = Generation("gfx12", 3, splits_k=True, multiplies_fp8=True, k_of_nibbles=32)


class ComputeUnit(NamedTuple):
    simds: int
    #: What one SIMD can hold: its waves, and their VGPRs. A wave gets those in steps, and can name only so many.
    waves: int
    vgprs: int
    vgpr_step: int
    vgprs_of_a_wave: int
    lds_bytes: int


class Gpu(NamedTuple):
    family: str
    wave_size: int
    unit: ComputeUnit
    #: Of the largest product that has it.
    compute_units: int
    #: Of the real-time counter, which the manuals of gfx908 and gfx90a give as 25 MHz, and the others' as 100.
    nanoseconds_per_tick: int = 10


_LARGE_RDNA, _SMALL_RDNA = ComputeUnit(2, 16, 1536, 24, 256, 2**16), ComputeUnit(2, 16, 1024, 16, 256, 2**16)
#: From gfx90a on, the AGPRs are half of the same file as the VGPRs. gfx908 has as many again in a file of their own.
_CDNA = ComputeUnit(4, 8, 512, 8, 512, 2**16)
GENERATIONS = {"gfx11": GFX11, "gfx12": GFX12}
GPUS = {
    "gfx1100": Gpu("gfx11", 32, _LARGE_RDNA, 96),
    "gfx1101": Gpu("gfx11", 32, _LARGE_RDNA, 60),
    "gfx1102": Gpu("gfx11", 32, _SMALL_RDNA, 32),
    "gfx1103": Gpu("gfx11", 32, _SMALL_RDNA, 12),
    "gfx1150": Gpu("gfx11", 32, _SMALL_RDNA, 16),
    "gfx1151": Gpu("gfx11", 32, _LARGE_RDNA, 40),
    "gfx1200": Gpu("gfx12", 32, _LARGE_RDNA, 32),
    "gfx1201": Gpu("gfx12", 32, _LARGE_RDNA, 64),
    "gfx908": Gpu("gfx908", 64, ComputeUnit(4, 10, 256, 4, 256, 2**16), 120, nanoseconds_per_tick=40),
    "gfx90a": Gpu("gfx90a", 64, _CDNA, 110, nanoseconds_per_tick=40),
    "gfx942": Gpu("gfx942", 64, _CDNA, 304),
    "gfx950": Gpu("gfx950", 64, _CDNA._replace(lds_bytes=160 * 2**10), 256),
}
