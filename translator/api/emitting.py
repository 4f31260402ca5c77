"""One or several kernels as one piece of code: a stage's text, an object, or a code object that a runtime loads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias, get_args

from translator import pipeline
from translator.api.jobs import Job, Progress
from translator.api.shared_memory import shared_memory_of
from translator.api.translating import Kernel, check_after, check_kernel, refuse_gaps, refuse_vetoes_of_several
from translator.checking import check_choice, check_switch, check_type
from translator.containers.known_launch import known_launch
from translator.errors import InputError
from translator.ptx.module import Module
from translator.source import blaming
from translator.translation import Translation, combine

Stage: TypeAlias = Literal["ssa", "ir", "opt-ir", "asm", "obj", "hsaco"]


class Program:
    """Kernels that are translated together, with all their modules' variables, since a host may ask for any."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self._kernels = kernels
        options = kernels[0].options
        # A file that was loaded twice is one module all the same.
        modules = {kernel.module.source: kernel.module for kernel in kernels}
        names = defaultdict[Module, list[str]](list)
        for kernel in kernels:
            if kernel.options != options:
                raise InputError(f"{kernels[0].name} and {kernel.name} have different options, so they cannot be one")
            own_names = names[modules[kernel.module.source]]
            if kernel.name in own_names:
                raise InputError(f"{kernel.name} is given twice")
            own_names.append(kernel.name)
        refuse_vetoes_of_several(len(kernels), options)
        self._translations: dict[Module, Translation] = {}
        for module, own_names in names.items():
            with blaming(module.name, module.source):
                self._translations[module] = pipeline.translate(module, own_names, options, with_all_variables=True)
        self.gaps = {module: translation.lowered.gaps for module, translation in self._translations.items()}
        self._target = kernels[0].target
        #: What whoever launches the code must be told.
        self.launch_advice = list(filter(None, [self._target.launch_advice, *self._advice_on_shared_memory()]))

    def _advice_on_shared_memory(self) -> Iterator[str | None]:
        for module, translation in self._translations.items():
            for name, plan in zip(translation.kernels, translation.plans, strict=True):
                known = known_launch(module.source.path, name, translation.options)
                yield shared_memory_of(plan, known, self._target).launch_advice(name)

    def foreseen_failures(self) -> list[str]:
        """Why LLVM will refuse the IR, as far as that can be told without it."""
        kernels = (
            kernel
            for translation in self._translations.values()
            for kernel, plan in zip(translation.functions.items(), translation.plans, strict=True)
            if not plan.split_shared
        )
        return [failure for name, functions in kernels if (failure := self._target.foresee_failure(name, functions))]

    def emit(self, stage: Stage, after: str | None = None, progress: Progress | None = None) -> bytes:
        job = Job(progress=progress)
        if stage == "ssa":
            return "\n".join(kernel.listing("ssa", after=after, allow_gaps=True) for kernel in self._kernels).encode()
        whole = combine(list(self._translations.values()))
        if stage == "ir":
            return whole.lowered.text.encode()
        if stage == "opt-ir":
            return job.compile(whole.compilation(allow_missing_waits=True)).optimised_ir.encode()
        if stage == "asm":
            return job.compile(whole.compilation()).assembly.encode()
        object_code = job.compile(whole.compilation(as_object=True)).object
        return self._target.link(object_code) if stage == "hsaco" else object_code


def emit(
    kernels: Kernel | Sequence[Kernel],
    stage: Stage,
    *,
    after: str | None = None,
    allow_gaps: bool = False,
    progress: Progress | None = None,
) -> bytes:
    """What the command `emit` writes. The kernels may be of several modules, and must have the same options."""
    several = [kernels] if isinstance(kernels, Kernel) else kernels
    check_type("kernels", several, list | tuple, "a Kernel from translate(), or a list of them")
    if not several:
        raise InputError("there is no kernel to emit")
    for kernel in several:
        check_kernel(kernel)
    check_choice("stage", stage, get_args(Stage))
    check_after(stage, after)
    check_switch("allow_gaps", allow_gaps)
    program = Program(several)
    if not allow_gaps:
        for module, gaps in program.gaps.items():
            refuse_gaps(module.name, gaps)
    return program.emit(stage, after, progress)
