"""Which target each value of `--arch` stands for. Each is loaded when it is first used, so that a start is quick."""

from functools import lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from translator.options import Options
from translator.targets.amd.gpus import GPUS
from translator.targets.interface import Target

if TYPE_CHECKING:
    from translator.targets.amd.foreign import ForeignAssembly

TARGETS = {name: "amd.rdna:Rdna" if gpu.wave_size == 32 else "amd.cdna:Cdna" for name, gpu in GPUS.items()}
TARGETS["spirv"] = "spirv.target:Spirv"
FOREIGN_SUFFIXES = (".s", ".S", ".asm", ".amdgcn")


@lru_cache(maxsize=64)
def target_for(options: Options) -> Target:
    target: Target = resolve_name(f"{__package__}.{TARGETS[options.arch]}")(options)
    return target


def read_foreign(assembly: str) -> "ForeignAssembly":
    """Another compiler's assembly, and its kernels, each with the options of the target that can run it."""
    from translator.targets.amd.foreign import read_assembly

    return read_assembly(assembly)
