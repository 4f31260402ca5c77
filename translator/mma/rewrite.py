"""Carries out the full rules' decisions, on a function in SSA form."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from translator.errors import Position
from translator.flow.convergence import Convergence
from translator.flow.dependences import find_dependences, on_demand, schedule
from translator.flow.graph import Block, Graph, Phi
from translator.flow.values import Place, Values
from translator.mma.chaining import join_chains
from translator.mma.elementwise import Work
from translator.mma.insertions import Insertions
from translator.mma.layouts import scheme_for
from translator.mma.operand_rewrite import OperandRewrite
from translator.mma.pairing import shared_operand
from translator.mma.placement import block_to_convert_in, block_to_convert_out
from translator.mma.plan import Decision, Passage, Site
from translator.mma.room import Room
from translator.mma.shadowing import Merge, Web
from translator.mma.steps import (
    LoadRows,
    LoadTile,
    Multiply,
    ReadDescribed,
    Supplying,
    convert_in,
    convert_out,
    multiply,
    new_shadow,
)
from translator.mma.tiles import Couple, Tile, c_tile, couple_as_tile, coupled_words, d_tile
from translator.options import Options
from translator.ptx.matrices import is_mma
from translator.ptx.program import Instruction, Operand, Register, registers_in, renamed_all
from translator.ptx.types import B32


class Rewrite:
    """Replaces sites and merges, and then places the conversions that follow from what is left reading the words."""

    def __init__(self, graph: Graph, convergence: Convergence, values: Values, room: Room, options: Options) -> None:
        self._graph, self._convergence, self._values, self._room = graph, convergence, values, room
        self._scheme, self._wide = scheme_for(options), options.wide_accumulators
        self._shadows: dict[Tile, Register] = {}
        self._causes: dict[Tile, Decision] = {}
        #: The shadows that serve one edge, or the work of one block.
        self._local_shadows: dict[tuple[Tile, Block], Register] = {}
        self._multiplications: list[Place] = []
        self._first_with: dict[tuple[Operand, ...], Multiply] = {}

    def run(
        self, sites: list[Site], webs: list[tuple[Web, Decision]], supplies: list[Decision], chains: list[Decision]
    ) -> None:
        for web, decision in webs:
            for tile in (*web.tiles, *filter(None, [web.converted])):
                self._shadows[tile], self._causes[tile] = self._new_shadow(tile), decision
        by_position = {part: site for site in sites for part in site.parts}
        for block in self._graph.blocks:
            if any(instruction.position in by_position for instruction in block.code):
                block.code = list(self._replace_sites(block, by_position))
        for web, _ in webs:
            tiles = set(web.tiles)
            for tile, merge in web.merges.items():
                self._replace_merge(tile, merge, tiles)
        forwarded = {tile.couples[0]: self._shadows[tile] for web, _ in webs for tile in web.forwarded}
        operands = OperandRewrite(self._scheme, self._values, self._convergence, self._room, forwarded)
        bypassed = operands.run(self._multiplications, supplies)
        join_chains(chains, self._multiplications, self._values)
        self._replace_work({tile: work for web, _ in webs for tile, work in web.work.items()})
        converted = [(web.converted, self._shadows[web.converted]) for web, _ in webs if web.converted]
        self._convert_in(converted + [(tile, shadow) for (tile, _), shadow in self._local_shadows.items()])
        shadowed = [tile for web, _ in webs for tile in web.tiles]
        self._values.prune(set(bypassed) - {word for tile in shadowed for word in tile.words})
        self._convert_out(shadowed)
        for block in self._graph.blocks:
            self._load_on_demand(block)

    def _new_shadow(self, tile: Tile) -> Register:
        return new_shadow(tile.words, tile.fragment, self._wide)

    def _replace_sites(self, block: Block, sites: Mapping[Position, Site]) -> Iterator[Instruction]:
        code = block.code
        site_at = {i: sites[x.position] for i, x in enumerate(code) if x.position in sites and is_mma(x.opcode)}
        where = {site.index: index for index, site in site_at.items()}
        partners = {index: where[site.partner] for index, site in site_at.items() if site.partner is not None}
        pairs = {first: second for first, second in partners.items() if first < second}
        for index in schedule(find_dependences(code), pairs.items()):
            if index not in site_at:
                yield code[index]
            elif index in pairs or index not in partners:
                group = [index, pairs[index]] if index in pairs else [index]
                new = list(self._replace_group([code[x] for x in group], [site_at[x] for x in group]))
                for replaced in group:
                    self._values.drop_uses(code[replaced])
                for step in new:
                    self._values.add(block, step)
                self._multiplications += [Place(block, step) for step in new if isinstance(step, Multiply)]
                yield from new

    def _replace_group(self, group: list[Instruction], sites: list[Site]) -> Iterator[Instruction]:
        inputs, outputs, afterwards = [], [], []
        for mma, site in zip(group, sites, strict=True):
            c, d = c_tile(mma), d_tile(mma)
            inputs.append(self._shadows.get(c) or self._new_shadow(c))
            outputs.append(self._shadows.get(d) or self._new_shadow(d))
            arrives: Passage = "shadowed" if c in self._shadows else "free" if self._is_free(c) else "converted"
            leaves: Passage = (
                "shadowed" if d in self._shadows else "converted" if self._values.uses_of(d.words) else "free"
            )
            site.c, site.d = _costlier(site.c, arrives), _costlier(site.d, leaves)
            if arrives != "shadowed":
                yield convert_in(mma.position, c.fragment, c.words, inputs[-1], (site.index,), arrives == "free")
            if leaves == "converted":
                afterwards.append(convert_out(mma.position, d.fragment, outputs[-1], d.words, (site.index,)))
        shared = shared_operand(*group) if len(group) == 2 else None
        step = multiply(group, tuple(site.index for site in sites), shared, inputs, outputs)
        step.is_repeated = self._first_with.setdefault(step.sources[:2], step) is not step
        yield step
        yield from afterwards

    def _is_free(self, tile: Tile) -> bool:
        return self._convergence.is_uniform(tile.words)

    def _replace_merge(self, tile: Tile, merge: Merge, web: set[Tile]) -> None:
        phi = Phi(self._shadows[tile], {})
        for source, arriving in merge.incoming.items():
            if arriving in web:
                phi.incoming[source] = self._shadows[arriving]
            else:
                phi.incoming[source] = self._local_shadow(arriving, source, tile)
        merge.block.phis.append(phi)
        for replaced in merge.phis:
            merge.block.phis.remove(replaced)
            self._values.drop_uses(replaced)
        self._values.add(merge.block, phi)

    def _local_shadow(self, tile: Tile, block: Block, serving: Tile) -> Register:
        self._causes.setdefault(tile, self._causes[serving])
        return self._local_shadows.setdefault((tile, block), self._new_shadow(tile))

    def _replace_work(self, all_work: Mapping[Tile, Work]) -> None:
        pending, replaced = Insertions(self._values), set[Instruction]()
        for work in all_work.values():
            replaced.update(work.steps, work.steps.values())
        for instruction in replaced:
            self._values.drop_uses(instruction)
        for tile, work in all_work.items():
            before = pending.first_use(work.block, self._values.uses_of((self._shadows[tile], *tile.words)))
            pending.add(work.block, before, *self._work_on_shadows(tile, work))
        pending.apply()
        for block in {work.block for work in all_work.values()}:
            block.code = [instruction for instruction in block.code if instruction not in replaced]

    def _work_on_shadows(self, tile: Tile, work: Work) -> Iterator[Instruction]:
        """Each couple gets a twin: the two words that hold its elements in WMMA layout."""
        twins: dict[Couple, Couple] = {}
        position, sites = next(iter(work.steps)).position, self._causes[tile].sites
        inputs = {source: self._shadows[source] for source in work.sources}
        inputs |= {side: self._local_shadow(side, work.block, tile) for side in map(couple_as_tile, work.side_inputs)}
        for source, shadow in inputs.items():
            unpacked = Tile(tuple(Register(shadow.name, B32) for _ in source.words), source.fragment)
            twins.update(zip(source.couples, unpacked.couples, strict=True))
            yield replace(convert_out(position, source.fragment, shadow, unpacked.words, sites), is_local=True)
        for both in work.steps.items():
            read = [twins.get(couple, couple) for couple in zip(*(x.reads() for x in both), strict=True)]
            copies = [_copy_reading(old, iter([twin[half] for twin in read])) for half, old in enumerate(both)]
            written = (zip(*(x.writes() for x in pair), strict=True) for pair in (both, copies))
            twins.update(zip(*written, strict=True))
            yield from copies
        words: list[Operand] = list(tile.words)
        for (low, high), couple in zip(coupled_words(tile.fragment), tile.couples, strict=True):
            words[low], words[high] = twins[couple]
        yield replace(convert_in(position, tile.fragment, tuple(words), self._shadows[tile], sites), is_local=True)

    def _convert_in(self, wanted: list[tuple[Tile, Register]]) -> None:
        values, pending = self._values, Insertions(self._values)
        for tile, shadow in wanted:
            uses, free = values.uses[shadow], self._is_free(tile)
            homes = [values.definitions[word].block for word in registers_in(tile.words)]
            block = block_to_convert_in(homes, [use.block for use in uses], self._convergence)
            assert block
            before, cause = pending.first_use(block, uses), self._causes[tile]
            step = convert_in(before.position, tile.fragment, tile.words, shadow, cause.sites, free)
            pending.add(block, before, step.serving(cause))
        pending.apply()

    def _convert_out(self, tiles: list[Tile]) -> None:
        values, pending = self._values, Insertions(self._values)
        for tile in tiles:
            if uses := values.uses_of(tile.words):
                shadow = self._shadows[tile]
                home, lives_on = values.definitions[shadow].block, bool(values.uses[shadow])
                block = block_to_convert_out(home, [use.block for use in uses], self._convergence, late=lives_on)
                before, cause = pending.first_use(block, uses), self._causes[tile]
                step = convert_out(before.position, tile.fragment, shadow, tile.words, cause.sites)
                pending.add(block, before, step.serving(cause))
        pending.apply()

    def _load_on_demand(self, block: Block) -> None:
        """A slab takes twice the registers of its couple, so it is read as late as it can be. So is a pointer moved."""
        code = block.code
        if any(isinstance(step, LoadRows | LoadTile | ReadDescribed) for step in code):
            lazy = {index for index, step in enumerate(code) if isinstance(step, Supplying) or _moves_a_pointer(step)}
            eager = [index for index, step in enumerate(code) if isinstance(step, Multiply)]
            block.code = [code[index] for index in on_demand(code, lazy, eager)]


def _moves_a_pointer(instruction: Instruction) -> bool:
    return instruction.opcode.text in ("add.s64", "add.u64")


def _costlier(so_far: Passage | None, of_part: Passage) -> Passage:
    return max(so_far or "free", of_part, key=("free", "shadowed", "converted").index)


def _copy_reading(instruction: Instruction, sources: Iterator[Operand]) -> Instruction:
    copy = instruction.reading(lambda _: next(sources))
    copy.results = renamed_all(copy.results, lambda register: Register(f"{register.name}.w", register.type))
    return copy
