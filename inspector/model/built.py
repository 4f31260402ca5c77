"""What LLVM made of a translation, and all that is counted in it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from inspector.model.listing import Listing
from translator.errors import MissingWait
from translator.llvm.listing import flow_of_ir, list_ir
from translator.llvm.origins import Origin, Role, SourceMap
from translator.options import Options
from translator.targets.interface import Code
from translator.targets.profiles import Timing
from translator.targets.registry import target_for
from translator.targets.resources import LaunchedBlock


class Built:
    """Instructions are counted as lines of assembly. Those that several sites own are shared out among them."""

    def __init__(
        self,
        options: Options,
        source: Code,
        optimised_ir: str = "",
        is_quick: bool = False,
        missing_waits: Sequence[MissingWait] = (),
    ) -> None:
        """Another compiler's code comes with no IR."""
        self.options, self.source, self.is_quick, self.target = options, source, is_quick, target_for(options)
        reader = self.target.assembly
        self.optimised_ir = Listing(list_ir(optimised_ir, source.source_map or SourceMap()), flow_of_ir)
        self.assembly = Listing(reader.lines(source.text, source.source_map), reader.flow)
        #: By the index of their instruction in the listing.
        self.missing_waits = {wait.line - 1: wait for wait in missing_waits}
        self._own_resources = self.target.resources(source)
        #: Known once it is profiled, with its cycles by where they come from.
        self.timing: Timing | None = None
        self.cycles_by_origin = Counter[Origin]()
        self.assume_launch(None)
        #: The instructions, by their index in the listing.
        self.code = code = {index: line for index, line in enumerate(self.assembly.lines) if line.is_code}
        self.spills = [index for index, line in code.items() if reader.is_spill(line.text)]
        self.mix = Counter(reader.class_of(line.text) for line in code.values())

        live = (
            zip(self.assembly.flow.rows, reader.live_registers(self.assembly.flow), strict=True)
            if reader.live_registers
            else ()
        )
        #: It is empty where the driver allocates registers.
        self.live = {index: count for index, count in live if index in code}
        self.peak = max(self.live, key=self.live.__getitem__, default=0)
        origins = (line.origin for line in code.values() if line.origin)
        self.by_origin = Counter(origin for origin in origins if origin.role)
        self.by_site: dict[int, dict[Role, float]] = defaultdict(lambda: dict.fromkeys(Role, 0.0))
        for (_, owners, role), count in self.by_origin.items():
            assert role
            for site in owners:
                self.by_site[site][role] += count / len(owners)

    def keep_timing(self, timing: Timing) -> None:
        cycles = Counter[Origin]()
        for row, cost in timing.rows.items():
            if origin := self.assembly.lines[row].origin:
                cycles[origin] += round(cost.cycles)
        self.timing, self.cycles_by_origin = timing, cycles

    def assume_launch(self, block: LaunchedBlock | None) -> None:
        self.block, own = block, self._own_resources
        self.resources = self.target.when_launched(own, block) if block else own
        self.limits = self.target.limiting_bounds(self.resources)

    @property
    def figures(self) -> dict[str, int | None]:
        resources = self.resources
        if not self.target.abilities.allocates_registers:
            return {"shared bytes": resources.lds_bytes, "instructions": len(self.code)}
        return {
            "VGPRs": resources.vgprs,
            **({} if resources.agprs is None else {"AGPRs": resources.agprs}),
            "live at peak": self.live.get(self.peak, 0),
            "SGPRs": resources.sgprs,
            "spills": resources.spills,
            "scratch bytes": resources.scratch_bytes,
            "LDS bytes": resources.lds_bytes,
            "waves": resources.occupancy,
            "instructions": len(self.code),
            **({"cycles ≈": self.timing.cycles} if self.timing else {}),
        }
