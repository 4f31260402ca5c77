"""Carries out d4r's decisions, on registers and before SSA: a pair of registers lives in its shadow.

An ordinary read converts the pair out, and an ordinary write converts it out and back in, as in d4r. Where lanes may
be missing that would be wrong, so there the pair lives in its registers, and converts at the edges of the region.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import TypeAlias

from translator.errors import Position
from translator.graphs import reachable
from translator.ir.graph import Block
from translator.layouts.fragments import TILE, axis_bits
from translator.mma.instructions import ConvertLayout, Sites, convert_in, convert_out, multiply, new_tile, operand_words
from translator.mma.plan import Decision, Hazard, Site
from translator.mma.rewrite import Rewrite
from translator.mma.tile_kinds import TileKind, accumulator_kind
from translator.options import Options
from translator.passes.unit import Unit
from translator.ptx.facts import Trait
from translator.ptx.matrices import mma_form
from translator.ptx.opcodes import decode_opcode, internal_opcode
from translator.ptx.program import Immediate, Instruction, Operand, Register, items_of, registers_in
from translator.targets.interface import Target
from translator.targets.scheme import Scheme

Pair: TypeAlias = tuple[Register, Register]

#: The only GPUs that the patch is written for.
D4R_FAMILY = "gfx11"
_FRAGMENT = mma_form(decode_opcode("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16")).c


class D4rRewrite(Rewrite):
    def __init__(self, unit: Unit, sites: list[Site], options: Options) -> None:
        super().__init__(unit, sites, options)
        #: The registers that each shadow decision is about.
        self.shadows: dict[Decision, Pair] = {}

    @staticmethod
    @cache
    def scheme_on(target: Target) -> Scheme:
        """d4r keeps rows and columns in their natural order."""
        is_its_own = target.family == D4R_FAMILY
        return target.scheme.reordered(axis_bits("n", TILE), axis_bits("m", TILE)) if is_its_own else target.scheme


def rewrite_as_d4r(rewrite: D4rRewrite) -> None:
    """Replaces the sites, and converts a shadow wherever other code touches its registers: rule 3."""
    rewriter = _Rewriter(rewrite)
    rewriter.run()
    rewrite.hazards = [Hazard(*entry) for entry in sorted(rewriter.hazards.items())]
    rewrite.unit.changed()


class _Rewriter:
    """Rewrites one function, instruction by instruction, so that each shadowed pair is reached through its shadow."""

    def __init__(self, rewrite: D4rRewrite) -> None:
        unit, self._scheme = rewrite.unit, rewrite.scheme
        self._is_wide = rewrite.options.wide_accumulators
        self._graph, convergence = unit.graph, unit.convergence
        self.hazards: dict[int, str] = {}
        self._causes = pairs = {rewrite.shadows[x]: x for x in rewrite.taken if x.kind == "shadow"}
        self._sites = {site.instruction_id: site for site in rewrite.sites if site.lowering != "emulated"}
        self._mmas = {self._sites[x.id].index: x for x in unit.function.instructions if x.id in self._sites}
        self._shadows: dict[Operand, Register] = {pair: self._new_shadow(pair) for pair in pairs}
        self._pair_of = {register: pair for pair in pairs for register in pair}
        self._owners: dict[Operand, tuple[int, ...]] = defaultdict(tuple)
        for index, mma in self._mmas.items():
            self._owners[mma.sources[2]] += (index,)
        self._results: dict[int, Register] = {}
        self._apart = {self._graph.blocks[block.index]: line for block, line in convergence.apart.items()}
        self._lane_guards = {x.id for b in unit.ssa.blocks for x in b.code if not convergence.is_uniform(x.guard)}
        self._reading: dict[Pair, list[Block]] = defaultdict(list)
        self._writing: dict[Pair, list[Block]] = defaultdict(list)

    def run(self) -> None:
        for site in self._sites.values():
            mma = self._mmas[site.index]
            site.c = "shadowed" if mma.sources[2] in self._shadows else "converted"
            site.d = "shadowed" if mma.results[0] in self._shadows else "converted"
        for block in self._graph.blocks:
            if block in self._apart:
                self._note_accesses(block)
            else:
                block.code = [new for old in block.instructions for new in self._rewritten(old)][:-1]
        for pair in self._reading:
            self._convert_around_regions(pair)

    def _pairs_among(self, registers: Iterable[Register]) -> list[Pair]:
        return list(dict.fromkeys(self._pair_of[register] for register in registers if register in self._pair_of))

    def _out(self, pair: Pair, position: Position) -> Instruction:
        step = self._convert_out(position, self._shadows[pair], pair, self._owners[pair])
        return replace(step, cause=self._causes[pair])

    def _in(self, pair: Pair, position: Position) -> Instruction:
        step = self._convert_in(position, pair, self._shadows[pair], self._owners[pair])
        return replace(step, cause=self._causes[pair])

    @cached_property
    def _kind(self) -> TileKind:
        return accumulator_kind(self._scheme, _FRAGMENT, self._is_wide)

    def _new_shadow(self, words: Operand) -> Register:
        return new_tile(words, self._kind)

    def _convert_in(self, position: Position, words: Operand, shadow: Register, sites: Sites) -> ConvertLayout:
        return replace(convert_in(position, self._kind, words, shadow, sites), moves_elements=True)

    def _convert_out(self, position: Position, shadow: Register, words: Operand, sites: Sites) -> ConvertLayout:
        return replace(convert_out(position, self._kind, shadow, words, sites), moves_elements=True)

    def _rewritten(self, instruction: Instruction) -> Iterator[Instruction]:
        if site := self._sites.get(instruction.id):
            if site.partner is None or site.partner > site.index:
                yield from self._multiply(site)
            yield from self._write_result(instruction, site)
            return
        if instruction.id in self._lane_guards:
            for pair in self._pairs_among((*instruction.reads(), *instruction.writes())):
                self._flag(instruction.line, pair, "under a guard that differs between lanes")
        yield from self._ordinary(instruction)

    def _ordinary(self, instruction: Instruction) -> Iterator[Instruction]:
        written = self._pairs_among(instruction.writes())
        for pair in self._pairs_among((*instruction.reads(), *instruction.writes())):
            yield self._out(pair, instruction.position)
        yield instruction
        for pair in written:
            yield self._in(pair, instruction.position)

    def _multiply(self, site: Site) -> Iterator[Instruction]:
        """The WMMA runs at the first site."""
        indices = (site.index,) if site.partner is None else (site.index, site.partner)
        group = [self._mmas[index] for index in indices]
        for pair in self._pairs_among(registers_in(tuple(mma.sources[:2] for mma in group))):
            yield self._out(pair, group[0].position)
        inputs = []
        for index, mma in zip(indices, group, strict=True):
            c = mma.sources[2]
            inputs.append(self._shadows.get(c) or self._new_shadow(c))
            self._results[index] = self._new_shadow(mma.results[0])
            if c not in self._shadows:
                yield from self._ordinary(self._convert_in(mma.position, c, inputs[-1], (index,)))
        outputs = [self._results[index] for index in indices]
        shared = "a" if len(group) == 2 else None
        step = multiply(group, indices, shared, operand_words(group, shared), inputs, outputs)
        a, b, c = step.sources
        padded = b if step.shared else (*items_of(b), Immediate(0), Immediate(0))
        yield replace(step, sources=(a, padded, c), fenced="ab")

    def _write_result(self, mma: Instruction, site: Site) -> Iterator[Instruction]:
        """Each result is written where its own MMA stood."""
        d, result = mma.results[0], self._results[site.index]
        if d in self._shadows:
            yield Instruction(
                mma.position, internal_opcode("mov", "pure", Trait.COPIES), (self._shadows[d],), (result,)
            )
        else:
            yield from self._ordinary(self._convert_out(mma.position, result, d, (site.index,)))

    def _note_accesses(self, block: Block) -> None:
        for instruction in block.instructions:
            for pair in self._pairs_among((*instruction.reads(), *instruction.writes())):
                self._reading[pair].append(block)
                self._flag(instruction.line, pair, f"where lanes may be missing since line {self._apart[block]}")
            for pair in self._pairs_among(instruction.writes()):
                self._writing[pair].append(block)

    def _convert_around_regions(self, pair: Pair) -> None:
        def in_order(blocks: Iterable[Block]) -> list[Block]:
            return sorted((block for block in blocks if block not in self._apart), key=lambda block: block.index)

        rejoined = in_order(reachable(self._writing[pair], lambda x: x.successors if x in self._apart else ()))
        sources = [source for block in (*self._reading[pair], *rejoined) for source in block.predecessors]
        for block in in_order(reachable(sources, lambda x: x.predecessors if x in self._apart else ())):
            block.code.append(self._out(pair, block.terminator.position))
        for block in rejoined:
            block.code.insert(0, self._in(pair, block.instructions[0].position))

    def _flag(self, line: int, pair: Pair, where: str) -> None:
        self.hazards.setdefault(
            line,
            f"{{{pair[0].name}, {pair[1].name}}} has a shadow, and is used {where}. By our reading d4r converts it "
            "here, and gets nothing from lanes that are off. Our code converts where the warp is together.",
        )
