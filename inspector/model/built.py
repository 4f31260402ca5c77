"""A build as the screen knows it."""

from pathlib import Path
from typing import TYPE_CHECKING

from translator import InputError, Options, load, load_assembly, translate
from translator.api.building import Build
from translator.api.jobs import Progress
from translator.api.problems import Problem
from translator.api.targets import is_assembly
from translator.api.terms import Bound, LaunchedBlock, Resources

if TYPE_CHECKING:  # It brings NumPy, which is slow to load.
    from translator import Profile


class Built(Build):
    """A build, and what has been learnt since it was made: the blocks that it is launched with, and its profile."""

    block: LaunchedBlock | None = None
    timing: "Profile | None" = None
    #: The profile's problems, once the gains of their options have been measured: all, or as many as were in time.
    measured: tuple[Problem, ...] | None = None
    is_all_measured = False

    @property
    def problems(self) -> tuple[Problem, ...]:
        if self.measured is not None:
            return self.measured
        return self.timing.problems if self.timing else ()

    def forget_runs(self) -> None:
        self.timing = self.measured = None
        self.is_all_measured = False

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


def build_file(path: Path, kernel: str, options: Options, progress: Progress | None = None) -> Built:
    """Of other PTX or of another compiler's assembly: its only kernel, or else the one with the same name."""
    if is_assembly(str(path)):
        try:
            return Built(load_assembly(path))
        except InputError:
            return Built(load_assembly(path, kernel))
    module = load(path)
    return Built(translate(module, kernel if len(module.kernels) > 1 else None, options), progress=progress)
