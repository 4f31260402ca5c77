"""What a kernel takes of the GPU, as LLVM reports it in the assembly."""

import re

from translator.targets.amd.assembly.metadata import kernels_of
from translator.targets.resources import Resources


def resources_by_kernel(assembly: str) -> dict[str, Resources]:
    # With recursion LLVM leaves the occupancy as an expression for the assembler.
    occupancies = iter(re.findall(r"^; Occupancy: (\d{1,9}$)?", assembly, re.MULTILINE))
    return {
        name: Resources(
            vgprs=settings["vgpr_count"],
            sgprs=settings["sgpr_count"],
            spills=settings["vgpr_spill_count"],
            scratch_bytes=settings["private_segment_fixed_size"],
            lds_bytes=settings["group_segment_fixed_size"],
            occupancy=int(occupancy) if (occupancy := next(occupancies, "")) else None,
            max_block=settings["max_flat_workgroup_size"],
            agprs=settings.get("agpr_count"),
        )
        for name, (settings, _) in kernels_of(assembly).items()
    }
