"""A run of a kernel on the CPU, as other programs and `ptx-inspect run` see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from translator.api.documents import SCHEMA, as_json_number, as_json_object
from translator.api.foreign import ForeignKernel
from translator.api.translating import Kernel
from translator.errors import InputError, LaunchError, RunError
from translator.execute.grid import Limits
from translator.execute.lanes import Array
from translator.execute.launch import Launch
from translator.execute.reference.run import ReferenceRun, run_reference
from translator.execute.results import AssemblyRun, Mismatch, check_expectations, check_fit, count_instructions
from translator.options import DEFAULT_LIMIT
from translator.ptx.names import find_by_name
from translator.source import blaming


@dataclass(frozen=True)
class InactiveRead:
    """An exchange between lanes that read one which was not running."""

    line: int | None
    instruction: str
    count: int


@dataclass(frozen=True, eq=False)
class Run:
    kernel: str
    on: str
    #: As the kernel left them, each with the dtype and the shape that it came with.
    buffers: Mapping[str, Array]
    #: The buffers that are not as a launch file expects.
    mismatches: tuple[Mismatch, ...]
    printed: str
    printed_all: bool
    #: The warp instructions that ran, by what they are for and by the line of PTX that they come from.
    by_role: Mapping[str, int]
    by_line: Mapping[int, int]
    inactive_reads: tuple[InactiveRead, ...]

    @property
    def instructions(self) -> int:
        return sum(self.by_role.values())

    def as_json(self) -> dict[str, Any]:
        """What `run --json` prints."""
        return {
            "schema": SCHEMA,
            "kernel": self.kernel,
            "on": self.on,
            "instructions": self.instructions,
            "by_role": dict(self.by_role),
            "by_line": {str(line): count for line, count in self.by_line.items()},
            "inactive_reads": list(map(as_json_object, self.inactive_reads)),
            "mismatches": list(map(mismatch_as_json, self.mismatches)),
            "printed": self.printed,
            "printed_all": self.printed_all,
        }


def run(
    kernel: Kernel | ForeignKernel,
    launch: Launch,
    *,
    on: Literal["gfx", "ptx", "opencl"] | None = None,
    limit: int = DEFAULT_LIMIT,
    progress: Callable[[str], object] | None = None,
) -> Run:
    """Runs the assembly, or else the PTX itself, on copies of the launch's arrays.

    It gives up after `limit` warp instructions. `progress` is told now and then how far it is, and may raise to cancel.
    """
    check_launch(kernel, launch)
    result: ReferenceRun | AssemblyRun
    if on == "ptx":
        if isinstance(kernel, ForeignKernel):
            raise InputError("assembly has no PTX to run")
        with blaming(kernel.module.name, kernel.module.source):
            result = run_reference(kernel.module, kernel.name, launch, limits_for(limit, progress))
    else:
        check_executor(kernel, on)
        if isinstance(kernel, ForeignKernel) and kernel.missing_waits:
            first = kernel.missing_waits[0]
            raise RunError(f"a wait is missing, so this may go wrong on a GPU: {first.message}", first.line)
        result = kernel.target.run(kernel.code, launch, limits_for(limit, progress))
    buffers, counts = result.buffers.contents(), count_instructions(result)
    return Run(
        kernel.name,
        on or kernel.target.executor,
        buffers,
        mismatches=tuple(check_expectations(launch, buffers)),
        printed=result.printed.text,
        printed_all=not result.printed.is_cut_short,
        by_role=dict(counts.by_role.most_common()),
        by_line=dict(sorted(counts.by_line.items())),
        inactive_reads=_inactive_reads(result) if isinstance(result, AssemblyRun) else (),
    )


def check_executor(kernel: Kernel | ForeignKernel, on: str | None) -> None:
    if on not in (None, "gfx", "opencl"):
        raise InputError(f"on must be gfx, ptx or opencl, not {on!r}")
    if on and on != kernel.target.executor:
        raise InputError(f"{kernel.target.name} runs on {kernel.target.executor}; opencl goes with --arch spirv")


def check_launch(kernel: Kernel | ForeignKernel, launch: Launch) -> None:
    if not find_by_name([kernel.name], launch.kernel):
        raise LaunchError(f"the launch is for {launch.kernel}, and not for {kernel.name}")
    if isinstance(kernel, Kernel):
        check_fit(kernel.module, kernel.name, launch, kernel.options)


def limits_for(limit: int, progress: Callable[[str], object] | None, prefix: str = "") -> Limits:
    def tell(done: int, blocks: int, instructions: int) -> None:
        if progress:
            progress(f"{prefix}running block {done + 1} of {blocks}, {instructions:,} warp instructions so far")

    return Limits(limit, tell)


def mismatch_as_json(mismatch: Mismatch) -> dict[str, Any]:
    first = [{"index": at, "got": as_json_number(got), "expected": as_json_number(x)} for at, got, x in mismatch.first]
    return {"buffer": mismatch.buffer, "count": mismatch.differing, "first": first}


def _inactive_reads(result: AssemblyRun) -> tuple[InactiveRead, ...]:
    lines = ((result.listing[row], count) for row, count in sorted(result.inactive_reads.items()))
    return tuple(InactiveRead(x.origin.line if x.origin else None, x.text.strip(), count) for x, count in lines)
