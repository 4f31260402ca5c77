"""A translated kernel, as other programs and `ptx-inspect report` see it."""

from collections import Counter
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Literal

from translator import pipeline
from translator.api.documents import as_json_object
from translator.errors import CompileError, Gap, GapError, InputError
from translator.mma.plan import Conversion, Decision, Hazard, Lowering, Passage, Plan
from translator.options import Options
from translator.ptx.module import Module
from translator.source import blaming
from translator.targets.interface import Code, Target
from translator.targets.resources import LaunchedBlock, Resources
from translator.toolchain.compiler import Compiled
from translator.translation import Translation
from translator.wording import counted, some_of


@dataclass(frozen=True)
class SiteVerdict:
    """An MMA instruction and what became of it. `c` and `d` say how its accumulator arrives and leaves."""

    index: int
    line: int
    opcode: str
    verdicts: tuple[str, ...]
    lowering: Lowering
    partner: int | None
    chained: int | None
    square: tuple[int, ...]
    c: Passage | None
    d: Passage | None


@dataclass(frozen=True)
class Kernel:
    """One kernel under one set of options. LLVM runs once, when its resources or its code are first asked for."""

    module: Module
    name: str
    options: Options
    #: What it is known to be launched with. Not promised.
    block: LaunchedBlock | None = None

    @property
    def sites(self) -> tuple[SiteVerdict, ...]:
        names = [field.name for field in fields(SiteVerdict)]
        return tuple(SiteVerdict(*(getattr(site, name) for name in names)) for site in self.plan.sites)

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return tuple(self.plan.decisions)

    @property
    def conversions(self) -> tuple[Conversion, ...]:
        return tuple(self.plan.conversions)

    @property
    def hazards(self) -> tuple[Hazard, ...]:
        return tuple(self.plan.hazards)

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return tuple(self.translation.lowered.gaps)

    @property
    def resources(self) -> Resources:
        own = self.target.resources(self.translation.code(self._compiled))
        return self.target.when_launched(own, self.block) if self.block else own

    def listing(
        self, stage: Literal["ssa", "ir", "opt-ir", "asm"], *, after: str | None = None, allow_gaps: bool = False
    ) -> str:
        """The kernel at one stage. For "ssa", `after` names the last pass that is to have run."""
        if after is not None and stage != "ssa":
            raise InputError("only the stage 'ssa' can be shown after a pass")
        if not allow_gaps:
            self.refuse_gaps()
        match stage:
            case "ssa":
                return pipeline.print_after(self.module, self.name, self.options, after)
            case "ir":
                return self.translation.lowered.text
            case "opt-ir":
                return self._compiled.optimised_ir
            case "asm":
                return self._compiled.assembly
        raise InputError(f"the stage must be ssa, ir, opt-ir or asm, not {stage!r}")

    def as_json(self) -> dict[str, Any]:
        """An entry of `kernels` in `report --json`. If LLVM fails, `resources` is null and `error` says why."""
        resources = seconds = error = None
        figures = dict.fromkeys(("instructions", "lane_moves", "cycles"))
        try:
            resources, seconds = asdict(self.resources), round(self._compiled.seconds, 3)
            figures = self._figures()
        except CompileError as failure:
            error = str(failure)
        return {
            "name": self.name,
            "sites": list(map(as_json_object, self.sites)),
            "decisions": [_decision_as_json(index, decision) for index, decision in enumerate(self.decisions)],
            "conversions": list(map(as_json_object, self.conversions)),
            "hazards": list(map(as_json_object, self.hazards)),
            "gaps": list(map(as_json_object, self.gaps)),
            "resources": resources,
            **figures,
            "launch_factor": self.target.launch_factor,
            "error": error,
            "seconds": {"front_end": round(self.translation.seconds, 3), "llvm": seconds},
            "module": self.module.name,
        }

    # The rest serves our own commands, and is not promised.

    @cached_property
    def translation(self) -> Translation:
        with blaming(self.module.name, self.module.source):
            return pipeline.translate(self.module, [self.name], self.options)

    @property
    def plan(self) -> Plan:
        return self.translation.plans[0]

    @property
    def target(self) -> Target:
        return self.translation.target

    @property
    def code(self) -> Code:
        self.refuse_gaps()
        return self.translation.code(self._compiled)

    def _figures(self) -> dict[str, int | None]:
        code, reader = self.translation.code(self._compiled), self.target.assembly
        mix = Counter(reader.class_of(line.text) for line in reader.lines(code.text, code.source_map) if line.is_code)
        cycles = self.target.rough_cycles(code, self.resources)
        return {"instructions": mix.total(), "lane_moves": mix["lane moves"], "cycles": cycles}

    def refuse_gaps(self) -> None:
        if gaps := self.gaps:
            first = f"line {gaps[0].line}: {gaps[0].message}"
            raise GapError(f"{self.name} has {counted(len(gaps), 'gap')}, so its code would be wrong; {first}", gaps)

    @cached_property
    def _compiled(self) -> Compiled:
        return self.translation.compilation().run()


def _decision_as_json(index: int, decision: Decision) -> dict[str, Any]:
    entry = {"index": index, **as_json_object(decision), "remedy": decision.remedy}
    del entry["noun"]
    return entry


def translate(module: Module, kernel: str | None = None, options: Options | None = None) -> Kernel:
    """`kernel` is a mangled or a plain name, and may be left out if the module has only one."""
    with blaming(module.name):
        first, *others = names = module.select_kernels(kernel)
        if others:
            raise InputError(f"the module has {len(names)} kernels; name one of: {some_of(names)}")
    translated = Kernel(module, first, options or Options())
    # A fault in the PTX or the options is raised here, and not by some attribute later.
    _ = translated.translation
    return translated
