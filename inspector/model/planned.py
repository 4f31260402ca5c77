"""One kernel under one set of options: all that is known before LLVM runs, and what is learnt afterwards."""

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

from inspector.model.listing import Listing
from translator.analysis.reaching_definitions import Flow, flow_of_ptx
from translator.llvm.listing import flow_of_ir, list_ir
from translator.mma.plan import Conversion
from translator.options import Options
from translator.pipeline import translate
from translator.ptx.module import Module
from translator.source import blaming

if TYPE_CHECKING:
    from inspector.model.built import Built
    from inspector.model.verified import Verified
    from translator.errors import CompileError, InputError, RunError


class Planned:
    def __init__(self, module: Module, kernel: str, options: Options) -> None:
        self.module, self.kernel, self.options = module, kernel, options
        with blaming(module.name, module.source):
            self.translation = translate(module, [kernel], options)
        (self.plan,), lowered = self.translation.plans, self.translation.lowered
        self.gaps = lowered.gaps
        self.ir = Listing(list_ir(lowered.text, lowered.source_map), flow_of_ir)
        self._functions = module.reachable_from(kernel)
        self._first_line = next(function for function in self._functions if function.is_kernel).position.line
        self.locations = module.locations_in(self._functions)
        #: Gaps and hazards in words, by their line.
        self.problems: dict[int, list[tuple[str, str]]] = {}
        for gap in self.gaps:
            self.problems.setdefault(gap.line, []).append(("Gap", f"{gap.message}."))
        for hazard in self.plan.hazards:
            self.problems.setdefault(hazard.line, []).append(("Hazard", hazard.message))
        self.conversions_on_line: dict[int, list[Conversion]] = defaultdict(list)
        self.conversions_of_site: dict[int, list[Conversion]] = defaultdict(list)
        for conversion in self.plan.conversions:
            self.conversions_on_line[conversion.line].append(conversion)
            for site in conversion.sites:
                self.conversions_of_site[site].append(conversion)

        self.built: Built | None = None
        self.failure: CompileError | None = None
        self.verified: Verified | None = None
        #: What kept the last verification from running.
        self.why_unverified: InputError | RunError | CompileError | None = None

    @property
    def problems_and_bugs(self) -> dict[int, list[tuple[str, str]]]:
        """A bug stands at both of its ends."""
        found = dict(self.problems)
        for wait in self.built.missing_waits.values() if self.built else ():
            # LLVM's own instructions, such as spills, may come from no line.
            line = wait.ptx_line or self._first_line
            found[line] = [*found.get(line, ()), ("Missing wait", f"{wait.instruction}: {wait.message}.")]
        for bug in self.verified.result.bugs if self.verified else ():
            for line in {end.line for end in bug.accesses}:
                found[line] = [*found.get(line, ()), ("Bug", str(bug))]
        return found

    def directions_in_loops(self, site: int) -> set[str]:
        return {conversion.direction for conversion in self.conversions_of_site[site] if conversion.in_loop}

    @cached_property
    def flow(self) -> Flow:
        return flow_of_ptx(self._functions)
