"""A build as the screen knows it."""

from typing import TYPE_CHECKING

from translator.api.building import Build
from translator.api.terms import Bound, LaunchedBlock, Resources

if TYPE_CHECKING:  # It brings NumPy, which is slow to load.
    from translator import Profile


class Built(Build):
    """A build, and what has been learnt since it was made: the blocks that it is launched with, and its profile."""

    block: LaunchedBlock | None = None
    timing: "Profile | None" = None

    @property
    def resources(self) -> Resources:
        return self.resources_with(self.block)

    @property
    def limits(self) -> list[Bound]:
        return self.limits_with(self.block)

    @property
    def figures(self) -> dict[str, int | None]:
        resources = self.resources
        if not self.target.abilities.allocates_registers:
            return {"shared bytes": resources.lds_bytes, "instructions": len(self.instructions)}
        return {
            "VGPRs": resources.vgprs,
            **({} if resources.agprs is None else {"AGPRs": resources.agprs}),
            "live at peak": self.live.get(self.peak, 0),
            "SGPRs": resources.sgprs,
            "spills": resources.spills,
            "scratch bytes": resources.scratch_bytes,
            "LDS bytes": resources.lds_bytes,
            "waves": resources.occupancy,
            "instructions": len(self.instructions),
            **({"cycles ≈": self.timing.cycles} if self.timing else {}),
        }
