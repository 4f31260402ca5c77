"""The three runs of a verification, and its verdict."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from translator.backend.compiler import Compilation, Compiled
from translator.errors import LimitError, RunError
from translator.lower.module import lower_module
from translator.options import Options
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
    gpu = options.target.generation.name
    probed = lower_module([plan], options, probed=True) if plan.sites else translation.lowered
    recording = Recording(plan, probed.probes)
    with ThreadPoolExecutor(1) as pool:
        compiling = pool.submit(compile, Compilation(probed.text, options)) if plan.sites else None
        assembly = compile(translation.compilation()).assembly
        probed_run = shown = _attempt(lambda: run_gfx(assembly, translation.lowered.source_map, launch, limits))
    if compiling:
        probed_run = _attempt(
            lambda: run_gfx(compiling.result().assembly, probed.source_map, launch, limits, recording)
        )

    sites = SiteChecker(plan, recording, options.wide_accumulators)
    watcher = Watcher(sites)
    reference = _attempt(lambda: run_reference(module, kernel, launch, limits, watcher))
    sites.finish()

    result = Verification("inconclusive", "", non_finite=watcher.non_finite, site_runs=sites.runs)
    cut_short = next((run for run in (shown, probed_run) if isinstance(run, LimitError)), None)
    if isinstance(reference, RunError):
        blame = "" if isinstance(reference, LimitError) else ", so the kernel or the launch is at fault"
        result.message = f"The PTX reference cannot finish this launch{blame}: {reference}"
        result.difference = Finding("fault", reference.message, reference.line)
        return result
    result.reference, result.gfx = reference, None if isinstance(shown, RunError) else shown
    if cut_short and not sites.first_wrong:
        result.message = f"The PTX reference ends after {reference.counts.total()} instructions; {gpu} is {cut_short}"
        return result
    difference = sites.first_wrong or _after_sites(module, kernel, gpu, shown, reference, watcher) or sites.unmatched
    _conclude(
        result, gpu, difference or sites.widened, sites.unmatched is None, watcher.stores.reached(reference.buffers)
    )
    if sites.widened and not difference:
        result.notes.append("--wide-accumulators is the cause: once that is allowed for, all else agrees.")
    elif difference:
        result.notes += _suspects(result, options)
    if inexact := watcher.approximate:
        result.notes.append(f"{inexact.opcode.text} at line {inexact.line} is inexact, so floats have a tolerance.")
    for mismatch in check_expectations(launch, result.gfx.buffers.contents()) if result.gfx else ():
        result.notes.append(
            f"On {gpu}, {mismatch.differing} elements of {mismatch.buffer} are not as the launch expects."
        )
    return result


def _attempt(run: Callable[[], _Run]) -> _Run | RunError:
    try:
        return run()
    except RunError as error:
        if error.is_ours:
            raise
        return error


def _after_sites(
    module: Module, kernel: str, gpu: str, shown: GfxRun | RunError, reference: ReferenceRun, watcher: Watcher
) -> Finding | None:
    if isinstance(shown, RunError):
        return Finding("fault", f"The PTX reference runs to its end, and {gpu} does not: {shown}", shown.line)
    formats = stored_formats(module.reachable_from(kernel))
    slack = 2 * watcher.input_error if watcher.approximate else None
    with np.errstate(all="ignore"):
        return first_differing_store(watcher.stores, formats, reference.buffers, shown.buffers, slack, gpu)


def _conclude(result: Verification, gpu: str, difference: Finding | None, sites_match: bool, has_stored: bool) -> None:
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
        result.outcome, result.message = "agree", f"{gpu} and the PTX reference agree on {checked}all that is stored."


def _suspects(result: Verification, options: Options) -> Iterator[str]:
    """What may explain a difference, other than a fault in the translator."""
    assert result.reference
    names = {instruction.opcode.name for instruction in result.reference.counts}
    if options.ignore_ftz:
        yield "--ignore-ftz changes results, and may be the cause."
    if any(x.opcode.name == "cp" and "bulk" not in x.opcode for x in result.reference.counts):
        yield "A missing wait would look like this: a cp.async arrives at once in our code, and late in the reference."
    if "atom" in names:
        yield "The kernel has atomics, and their order may differ between the two."
    if result.gfx and result.gfx.inactive_reads:
        first = result.gfx.listing[min(result.gfx.inactive_reads)]
        where = f", from line {first.origin.line}" if first.origin else ""
        yield f"A lane exchange read an inactive lane: `{first.text.strip()}`{where}."
