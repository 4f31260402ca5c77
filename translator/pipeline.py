"""The stages, in order."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from translator.backend.compiler import Compilation
from translator.lower.function import Gap
from translator.lower.module import Lowered, lower_module
from translator.mma.plan import Plan
from translator.mma.planner import plan_rewrite
from translator.options import Options
from translator.ptx.module import Module


@dataclass(frozen=True)
class Translation:
    """All that is known before LLVM runs. There is a plan for each kernel, and one module of IR."""

    kernels: tuple[str, ...]
    options: Options
    plans: list[Plan]
    lowered: Lowered
    seconds: float

    def compilation(self, as_object: bool = False, quick: bool = False) -> Compilation:
        return Compilation(self.lowered.text, self.options, as_object, quick)


def translate(module: Module, kernels: Sequence[str], options: Options) -> Translation:
    start = time.thread_time()
    functions = [module.reachable_from(kernel) for kernel in kernels]
    plans = [plan_rewrite(reached, options) for reached in functions]
    lowered = lower_module(plans, options)
    if module.address_size != 64:
        gap = Gap(functions[0][0].position.line, ".address_size", "only 64-bit addresses are translated")
        lowered = replace(lowered, gaps=[gap, *lowered.gaps])
    return Translation(tuple(kernels), options, plans, lowered, time.thread_time() - start)
