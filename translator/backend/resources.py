"""What a kernel takes of the GPU, as LLVM reports it in the assembly."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Resources:
    vgprs: int
    sgprs: int
    #: VGPRs spilled to scratch memory. SGPRs spill to VGPR lanes, and show in `vgprs`.
    spills: int
    scratch_bytes: int
    lds_bytes: int
    #: Waves on one SIMD. Dynamic shared memory is not known here, and may lower it.
    occupancy: int | None
    #: The threads of the largest block that the code allows.
    max_block: int


def read_resources(assembly: str) -> Resources:
    """Of an assembly with one kernel."""

    def figure(name: str) -> int:
        found = re.search(rf"^    \.{name}: +(\d+)$", assembly, re.MULTILINE)
        assert found, name
        return int(found[1])

    # With recursion LLVM leaves the occupancy as an expression for the assembler.
    occupancy = re.search(r"^; Occupancy: (\d+)$", assembly, re.MULTILINE)
    return Resources(
        vgprs=figure("vgpr_count"),
        sgprs=figure("sgpr_count"),
        spills=figure("vgpr_spill_count"),
        scratch_bytes=figure("private_segment_fixed_size"),
        lds_bytes=figure("group_segment_fixed_size"),
        occupancy=int(occupancy[1]) if occupancy else None,
        max_block=figure("max_flat_workgroup_size"),
    )
