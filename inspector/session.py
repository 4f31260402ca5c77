"""Translates and compiles for the UI, off its thread, and remembers what it has made."""

import asyncio
from collections import Counter, OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

from translator.backend.compiler import Compilation
from translator.backend.listing import Line, is_instruction, list_assembly, list_ir, moves_lanes
from translator.backend.resources import read_resources
from translator.mma.plan import Plan
from translator.options import Options
from translator.pipeline import Translation, translate
from translator.ptx.module import Module

_REMEMBERED = 16


@dataclass(frozen=True)
class Built:
    """What LLVM made of a translation."""

    optimised_ir: list[Line]
    assembly: list[Line]
    #: The resources, with `lane_moves` and `instructions`.
    figures: dict[str, int | None]
    #: Instructions that several sites own are shared out among them.
    instructions_by_site: dict[int, int]


@dataclass
class Planned:
    translation: Translation
    ir: list[Line]
    built: Built | None = None

    @property
    def plan(self) -> Plan:
        return self.translation.plans[0]

    @property
    def problem_lines(self) -> list[int]:
        return sorted([x.line for x in self.plan.hazards] + [x.line for x in self.translation.lowered.gaps])


class Session:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._remembered: OrderedDict[tuple[str, Options], Planned] = OrderedDict()
        # One thread, so that a request that is overtaken while it waits is never started.
        self._front_end = ThreadPoolExecutor(1)

    async def plan(self, kernel: str, options: Options) -> Planned:
        key = kernel, options
        if key not in self._remembered:
            self._remembered[key] = await asyncio.wrap_future(self._front_end.submit(self._plan, kernel, options))
        self._remembered.move_to_end(key)
        if len(self._remembered) > _REMEMBERED:
            self._remembered.popitem(last=False)
        return self._remembered[key]

    async def build(self, planned: Planned) -> Built:
        """Cancelling this kills LLVM."""
        if planned.built is None:
            compilation = planned.translation.compilation()
            try:
                planned.built = await asyncio.to_thread(_build, planned.translation, compilation)
            finally:
                compilation.cancel()
        return planned.built

    def _plan(self, kernel: str, options: Options) -> Planned:
        translation = translate(self.module, [kernel], options)
        return Planned(translation, list_ir(translation.lowered.text, translation.lowered.source_map))


def _build(translation: Translation, compilation: Compilation) -> Built:
    compiled, source_map = compilation.run(), translation.lowered.source_map
    assembly = list_assembly(compiled.assembly, source_map)
    code = [line for line in assembly if line.brief and is_instruction(line.text)]
    figures = asdict(read_resources(compiled.assembly))
    figures |= {"lane_moves": sum(moves_lanes(line.text) for line in code), "instructions": len(code)}
    shares: dict[int, float] = {}
    for owners, count in Counter(line.origin.sites for line in code if line.origin).items():
        for site in owners:
            shares[site] = shares.get(site, 0) + count / len(owners)
    by_site = {site: round(share) for site, share in shares.items()}
    return Built(list_ir(compiled.optimised_ir, source_map), assembly, figures, by_site)
