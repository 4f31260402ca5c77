"""Writes a native override for each kernel, which d4r loads in place of what it would compile, and removes them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from translator.api.installing.dumps import Dumped
from translator.api.installing.launchable import Built, UnfitError, build, options_for, reason_of
from translator.api.installing.results import Step
from translator.api.jobs import Count, Job
from translator.containers.d4r_overrides import LONGEST_NAME, Override, OverrideFolder, fnv1a
from translator.containers.inputs import opened
from translator.errors import InputError
from translator.options import Options
from translator.ptx.module import Module
from translator.ptx.program import variables_in

#: How nvcc names its own strings and tables, which nothing writes.
_COMPILERS_CONSTANTS = ("$str", "__unnamed_", "__cudart_")


def install_into_d4r(modules: Sequence[Dumped], path: Path, options: Options, job: Job) -> list[Step]:
    try:
        options = options_for(options.arch, options)
    except UnfitError as error:
        raise InputError(str(error)) from None
    folder = OverrideFolder(path / options.arch)
    # Windows takes two names that differ only in case for one file.
    namesakes = Counter(name.lower() for dumped in modules if dumped.is_compiled for name in _kernels_of(dumped, job))
    wanted = [dumped for dumped in modules if dumped.is_wanted]
    steps, overrides = list[Step](), dict[str, Override]()
    for done, dumped in enumerate(wanted):
        job.tell(Count.of(done, len(wanted), "modules"))
        name = dumped.member.name
        if not dumped.is_compiled:
            steps.append(Step(name, None, "absent", "ZLUDA takes another module of its fatbin"))
        elif isinstance(module := opened(dumped.member), InputError):
            steps.append(Step(name, options.arch, "left", reason_of(module)))
        elif not module.kernels:
            steps.append(Step(name, None, "absent", "it has no kernel"))
        else:
            ptx_hash = fnv1a(dumped.ptx)
            for kernel in module.kernels:
                try:
                    _check_name(kernel, namesakes, folder)
                    built = _build(dumped, module, kernel, options, job)
                except UnfitError as error:
                    remark = "; our earlier code stays until --undo" if kernel in folder.listed else ""
                    steps.append(Step(name, options.arch, "left", f"{error}{remark}", kernel))
                else:
                    overrides[kernel] = Override(ptx_hash, built.code_object)
                    steps.append(Step(name, options.arch, "installed", built.summary, kernel))
    if overrides:
        folder.add(overrides)
    return steps


def restore_d4r(modules: Sequence[Dumped], path: Path, options: Options) -> list[Step]:
    folder = OverrideFolder(path / options.arch)
    steps = []
    for dumped in (dumped for dumped in modules if dumped.is_wanted):
        name, own_hash = dumped.member.name, fnv1a(dumped.ptx)
        kernels = [kernel for kernel, ptx_hash in folder.listed.items() if ptx_hash == own_hash]
        steps += [Step(name, options.arch, "restored", "its override is removed", kernel) for kernel in kernels]
        if not kernels:
            steps.append(Step(name, options.arch, "absent", "the folder has no code of ours for it"))
    if removed := {step.kernel for step in steps if step.kernel}:
        folder.remove(removed)
    return steps


def _kernels_of(dumped: Dumped, job: Job) -> list[str]:
    job.tell("listing")
    module = opened(dumped.member)
    return module.kernels if isinstance(module, Module) else []


def _check_name(kernel: str, namesakes: Counter[str], folder: OverrideFolder) -> None:
    if namesakes[kernel.lower()] > 1:
        raise UnfitError("another kernel has its name, and would be given the same override")
    if len(kernel) > LONGEST_NAME:
        raise UnfitError(f"d4r's manifest takes names of up to {LONGEST_NAME} characters")
    if folder.is_anothers(kernel):
        raise UnfitError("the folder has an override for it that is not ours")


def _build(dumped: Dumped, module: Module, kernel: str, options: Options, job: Job) -> Built:
    try:
        code = [instruction for function in module.reachable_from(kernel) for instruction in function.instructions]
    except InputError as error:
        raise UnfitError(reason_of(error)) from None
    for variable in (variable for instruction in code for variable in variables_in(instruction.sources)):
        if variable.space in ("global", "const") and not variable.name.startswith(_COMPILERS_CONSTANTS):
            raise UnfitError(f"it uses {variable.name}, of which an override has a copy that nothing else reaches")
    return build(dumped, module, [kernel], options, job, with_all_variables=False)
