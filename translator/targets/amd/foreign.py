"""Reads another compiler's assembly, and finds out what it is for."""

import re
from typing import NamedTuple

from translator.errors import InputError
from translator.options import Options
from translator.targets.amd.assembly.metadata import KernelMetadata, gpu_of, kernels_of
from translator.targets.amd.assembly.reading import plain_assembly
from translator.targets.amd.gpus import GPUS

_OUR_SOURCE = re.compile(r'^\s?\.file\s+1 "ptx"$', re.MULTILINE)


class ForeignAssembly(NamedTuple):
    #: As `plain_assembly` leaves it.
    text: str
    #: Each with the options that say which GPU it is for, and how it is placed there.
    kernels: dict[str, Options]


def read_assembly(file_text: str) -> ForeignAssembly:
    if not gpu_of(file_text):
        raise InputError(f"the assembly has no .amdgcn_target; we know {', '.join(GPUS)}")
    text = plain_assembly(file_text)
    if (gpu := gpu_of(text) or "no GPU") not in GPUS:
        raise InputError(f"the assembly is for {gpu}; we know {', '.join(GPUS)}")
    kernels = {}
    for name, metadata in kernels_of(text).items():
        if not re.search(rf'^"?{re.escape(name)}"?:', text, re.MULTILINE):
            raise InputError(f"the metadata has a kernel {name}, and the code has no such label")
        _check(name, metadata, gpu)
        kernels[name] = Options(arch=gpu, cu_mode=not metadata.settings["workgroup_processor_mode"])
    return ForeignAssembly(text, kernels)


def has_wave_for_each_warp(assembly: str, kernel: str, threads: int) -> bool:
    """Whether code for waves of 64 takes twice the `threads` of the PTX that it is set beside.

    Our own does. So does Triton's, which is built for one block and never asks for its size. HIP's takes CUDA's block.
    """
    settings, parameters = kernels_of(assembly)[kernel]
    asks_for_size = any(parameter.kind == "hidden_group_size_x" for parameter in parameters)
    is_built_for_twice = settings["max_flat_workgroup_size"] == 2 * threads and not asks_for_size
    return is_built_for_twice or bool(_OUR_SOURCE.search(assembly))


def _check(kernel: str, metadata: KernelMetadata, gpu: str) -> None:
    settings = metadata.settings
    if settings["wavefront_size"] not in (GPUS[gpu].wave_size, 64):
        raise InputError(f"the metadata of {kernel} has no .wavefront_size that {gpu} can run")
    if not settings["max_flat_workgroup_size"]:
        raise InputError(f"the metadata of {kernel} has no .max_flat_workgroup_size")
    for _, offset, size in metadata.parameters:
        if not 0 <= offset <= offset + size <= settings["kernarg_segment_size"]:
            raise InputError(f"{kernel} has an argument at {offset}, outside its .kernarg_segment_size")
