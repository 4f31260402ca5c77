"""What a compiled kernel takes of the GPU, and what that leaves for others."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Resources:
    """What only a driver decides, as with SPIR-V, is None."""

    vgprs: int | None
    sgprs: int | None
    #: VGPRs spilled to scratch memory. SGPRs spill to VGPR lanes, and show in `vgprs`.
    spills: int | None
    scratch_bytes: int | None
    lds_bytes: int
    #: Waves on one SIMD. Dynamic shared memory is not known here, and may lower it.
    occupancy: int | None
    #: The threads of the largest block that the code allows.
    max_block: int
    #: The matrix unit's own registers, on GPUs that have any.
    agprs: int | None = None


class Demands(NamedTuple):
    """What a loader must know of one kernel of a module."""

    resources: Resources
    #: Its stack is as large as the host's limit makes it.
    has_dynamic_stack: bool


class Bound(NamedTuple):
    resource: str
    waves: int
    #: What would allow one wave more, if we can tell.
    relief: str = ""


class LaunchedBlock(NamedTuple):
    """What a launch asks for each block, which LLVM cannot know."""

    threads: int
    dynamic_shared: int
