"""What the passes of the full rules hand on to each other."""

from functools import cached_property

from translator.ir.def_use import Place
from translator.ir.graph import Block
from translator.kinds import KINDS
from translator.mma.full.register_budget import RegisterBudget
from translator.mma.full.tiles import Tile
from translator.mma.full.webs import Web
from translator.mma.plan import Decision, Site
from translator.mma.rewrite import Rewrite
from translator.options import Options
from translator.passes.unit import Unit
from translator.ptx.matrices import is_mma
from translator.ptx.program import Register


class FullRewrite(Rewrite):
    """The convergence is that of the function before it is rewritten. No pass of these rules changes a branch."""

    def __init__(self, unit: Unit, sites: list[Site], options: Options) -> None:
        super().__init__(unit, sites, options)
        #: What each shadow decision would keep in WMMA layout.
        self.webs: dict[Decision, list[Web]] = {}
        #: The first sites of the pairs that go into their WMMA the other way round.
        self.turned: set[int] = set()

        # These are filled as the decisions are carried out.
        self.shadows: dict[Tile, Register] = {}
        #: The decision that each tile's conversions serve.
        self.causes: dict[Tile, Decision] = {}
        #: Shadows of tiles that are in no web: each serves one edge into a merge.
        self.local_shadows: dict[tuple[Tile, Block], Register] = {}
        self.multiplications: list[Place] = []
        #: Words of operands that the multiplications no longer read.
        self.bypassed: list[Register] = []

    def decisions_in_order(self) -> list[Decision]:
        """A decision follows the last of its sites, so that it never comes before a WMMA that it needs."""
        order = [kind for kind in KINDS if kind != "shape"]
        order.insert(order.index("direct"), "shape")
        return sorted(self.decisions, key=lambda decision: (max(decision.sites), order.index(decision.kind)))

    @cached_property
    def mmas(self) -> dict[int, Place]:
        """Those that can be reached, by their ids and in the order of the code."""
        return {x.id: Place(block, x) for block in self.unit.graph.blocks for x in block.code if is_mma(x.opcode)}

    @cached_property
    def budget(self) -> RegisterBudget:
        return RegisterBudget(self.unit.graph, self.unit.def_use, self.unit.convergence, self.options)

    @cached_property
    def taken_webs(self) -> list[Web]:
        return [web for decision in self.taken for web in self.webs.get(decision, ())]

    def local_shadow(self, tile: Tile, block: Block, serving: Tile) -> Register:
        self.causes.setdefault(tile, self.causes[serving])
        shadow = self.local_shadows.setdefault((tile, block), self.new_shadow(*tile))
        self.unit.graph.pending.add(shadow)
        return shadow
