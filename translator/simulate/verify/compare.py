"""The three runs of a verification, and its verdict."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from translator.backend.compiler import Compilation, Compiled
from translator.errors import RunError
from translator.lower.module import lower_module
from translator.pipeline import Translation
from translator.ptx.module import Module
from translator.simulate.gfx.run import GfxRun, run_gfx
from translator.simulate.grid import Limits
from translator.simulate.launch import Launch
from translator.simulate.reference.run import ReferenceRun, run_reference
from translator.simulate.running import check_expectations
from translator.simulate.verify.findings import Finding, Verification
from translator.simulate.verify.sites import Recording, SiteChecker
from translator.simulate.verify.stores import first_differing_store, stored_formats
from translator.simulate.verify.watching import Watcher

_Run = TypeVar("_Run")


def verify(
    module: Module,
    translation: Translation,
    launch: Launch,
    limits: Limits,
    compile: Callable[[Compilation], Compiled] = Compilation.run,
) -> Verification:
    """Raises a RunError only where an executor falls short. `compile` lets a caller keep a handle to cancel with."""
    (kernel,), (plan,), options = translation.kernels, translation.plans, translation.options
    assembly = compile(translation.compilation()).assembly
    shown = _attempt(lambda: run_gfx(assembly, translation.lowered.source_map, launch, limits))

    probed = lower_module([plan], options, probed=True)
    recording = Recording(plan, probed.probes)
    if plan.sites:
        probed_assembly = compile(Compilation(probed.text, options)).assembly
        _attempt(lambda: run_gfx(probed_assembly, probed.source_map, launch, limits, recording))

    sites = SiteChecker(plan, recording, options.wide_accumulators)
    watcher = Watcher(sites)
    reference = _attempt(lambda: run_reference(module, kernel, launch, limits, watcher))
    sites.finish()

    result = Verification("inconclusive", "", non_finite=watcher.non_finite, site_runs=sites.runs)
    if isinstance(reference, RunError):
        result.message = (
            f"The PTX reference cannot finish this launch, so the kernel or the launch is at fault: {reference}"
        )
        result.difference = Finding("fault", reference.message, reference.line)
        return result
    result.reference, result.gfx = reference, None if isinstance(shown, RunError) else shown
    slack = 2 * watcher.input_error if watcher.approximate else None
    with np.errstate(all="ignore"):
        difference = sites.first_wrong or _first_difference_after_sites(
            module, kernel, shown, reference, watcher, slack
        )
    difference = difference or sites.unmatched
    _conclude(result, difference, sites.unmatched is None, watcher.stores.reached(reference.buffers))
    result.notes += _notes(launch, result, watcher, translation)
    return result


def _attempt(run: Callable[[], _Run]) -> _Run | RunError:
    try:
        return run()
    except RunError as error:
        if error.is_ours:
            raise
        return error


def _first_difference_after_sites(
    module: Module,
    kernel: str,
    shown: GfxRun | RunError,
    reference: ReferenceRun,
    watcher: Watcher,
    slack: float | None,
) -> Finding | None:
    if isinstance(shown, RunError):
        return Finding("fault", f"The PTX reference runs to its end, and gfx11 does not: {shown}", shown.line)
    formats = stored_formats(module.reachable_from(kernel))
    return first_differing_store(watcher.stores, formats, reference.buffers, shown.buffers, slack)


def _conclude(result: Verification, difference: Finding | None, sites_match: bool, has_stored: bool) -> None:
    runs = result.site_runs
    if difference:
        agreed = "The MMAs agree. " * (difference.kind == "store" and any(runs) and sites_match)
        result.outcome, result.message, result.difference = "differ", agreed + difference.message, difference
    elif runs and not any(runs):
        result.message = "The launch reached no site, so it shows nothing about them."
    elif not has_stored:
        result.message = "The launch stored nothing, so there is nothing to compare."
    else:
        checked = f"the results of {sum(runs)} MMAs and " * bool(runs)
        result.outcome, result.message = "agree", f"gfx11 and the PTX reference agree on {checked}all that is stored."


def _notes(launch: Launch, result: Verification, watcher: Watcher, translation: Translation) -> list[str]:
    notes = []
    if inexact := watcher.approximate:
        notes.append(
            f"{inexact.opcode.text} at line {inexact.line} has no one right result, so floats got a tolerance."
        )
    if result.outcome == "differ" and translation.options.ignore_ftz:
        notes.append("--ignore-ftz changes results, and may be the cause.")
    if result.outcome == "differ" and result.gfx and result.gfx.inactive_reads:
        first = result.gfx.listing[min(result.gfx.inactive_reads)]
        where = f", from line {first.origin.line}" if first.origin else ""
        notes.append(f"A lane exchange read an inactive lane: `{first.text.strip()}`{where}.")
    if result.gfx:
        notes += [
            str(x).partition("\n")[0] + " by the launch file."
            for x in check_expectations(launch, result.gfx.buffers.contents())
        ]
    return notes
