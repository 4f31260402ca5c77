"""Carries out the decisions about operands: gives each multiplication slabs in place of NVIDIA's words."""

from collections import defaultdict
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from translator.analysis.addresses import Sum
from translator.analysis.convergence import Convergence
from translator.ir.def_use import DefUse, Place
from translator.ir.graph import Block, Phi
from translator.ir.insertions import Insertions
from translator.mma import instructions
from translator.mma.full.ldmatrix_rows import ReadAhead, read_ahead, register_in, rows_of
from translator.mma.full.placement import block_to_convert_in
from translator.mma.full.register_budget import COMFORTABLE, RegisterBudget
from translator.mma.full.state import FullRewrite
from translator.mma.full.tiles import Couple, has_slabs, slab_couples
from translator.mma.instructions import Multiply, Purpose, ReadDescribed, Rows
from translator.mma.plan import Decision
from translator.ptx.matrices import mma_form
from translator.ptx.program import Instruction, Register, items_of, registers_in
from translator.ptx.types import B32
from translator.targets.scheme import Scheme

#: Addresses that serve so many reads save more than they would cost if they were spilled.
_MANY_READS = 8


class _Key(NamedTuple):
    couple: Couple
    matrix: str
    #: The decision or the step that it is gathered for, unless all may share it.
    owner: object


class _Read(NamedTuple):
    key: _Key
    #: Where it is to stand.
    place: Place
    load: Instruction
    rest: Sum


def supply_operands(rewrite: FullRewrite) -> None:
    """Gives each multiplication its A and B as slabs, where they are read directly, shared or forwarded."""
    unit = rewrite.unit
    forwarded = {tile.couples[0]: rewrite.shadows[tile] for web in rewrite.taken_webs for tile in web.forwarded}
    supplier = _Supplier(rewrite.scheme, unit.def_use, unit.convergence, rewrite.budget, forwarded)
    rewrite.bypassed = supplier.run(rewrite.multiplications, [x for x in rewrite.taken if x.kind == "direct"])


class _Supplier:
    def __init__(
        self,
        scheme: Scheme,
        values: DefUse,
        convergence: Convergence,
        budget: RegisterBudget,
        forwarded: Mapping[Couple, Register],
    ) -> None:
        """`forwarded` has the shadows that some couples of A are to come from."""
        self._values, self._convergence, self._budget, self._forwarded = values, convergence, budget, forwarded
        self._scheme = scheme
        self._slabs: dict[_Key, Register] = {}
        self._purposes: dict[_Key, Purpose] = {}
        self._loaded: list[_Key] = []
        self._read_ahead: dict[_Key, ReadAhead] = {}
        self._merged_rests: dict[tuple[tuple[Block, Sum], ...], Register] = {}
        self._moved: list[_Key] = []
        self._new_phis: list[tuple[Block, Phi]] = []

    def run(self, multiplications: list[Place], supplies: list[Decision]) -> list[Register]:
        """Returns the values that may now be unread."""
        kept = {(site, decision.matrix): decision for decision in supplies for site in decision.sites}
        bypassed = []
        for place in multiplications:
            step = place.owner
            assert isinstance(step, Multiply)
            operands = [self._operand(step, index, kept) for index in (0, 1)]
            if any(operands):
                sources = step.take_slabs(operands)
                bypassed += self._values.set_sources(place, sources)
        for block, phi in self._new_phis:
            block.phis.append(phi)
            self._values.add(block, phi)
        self._place_moves()
        self._place_loads()
        return bypassed

    def _operand(self, step: Multiply, index: int, kept: Mapping[tuple[int, str], Decision]) -> tuple[Register, ...]:
        fragment = mma_form(step.opcode)[1 + index]
        if not has_slabs(fragment):
            return ()
        couples, matrix = slab_couples(fragment, items_of(step.sources[index]), step.is_square), fragment.matrix
        decision = kept.get((step.sites[0], matrix))
        if not (decision or step.is_square) and (matrix == "b" or self._forwarded.keys().isdisjoint(couples)):
            return ()
        purpose = Purpose(matrix, decision.sites if decision else step.sites, step.is_square)
        is_loaded = bool(decision and decision.reason == "read-directly")
        # With no decision to share them, what is not forwarded is gathered for this step alone.
        return tuple(self._slab(couple, purpose, is_loaded, decision or step) for couple in couples)

    def _slab(self, couple: Couple, purpose: Purpose, is_loaded: bool, owner: object) -> Register:
        is_shared = is_loaded or (purpose.matrix == "a" and couple in self._forwarded)
        key = _Key(couple, purpose.matrix, None if is_shared else owner)
        if key not in self._slabs:
            type = self._scheme.serving(purpose.is_square).slab_type
            self._slabs[key], self._purposes[key] = instructions.new_slab(couple, type), purpose
            places = [self._values.definitions[word] for word in registers_in(couple)] if is_loaded else []
            phis = [place.owner for place in places if isinstance(place.owner, Phi)]
            if is_loaded and (ahead := read_ahead(couple, self._values, self._convergence)):
                self._read_ahead[key] = ahead
            elif phis:
                arriving = {x: tuple(phi.incoming[x] for phi in phis) for x in phis[0].incoming}
                phi = Phi(self._slabs[key], {x: self._slab(y, purpose, True, owner) for x, y in arriving.items()})
                self._new_phis.append((places[0].block, phi))
            else:
                (self._loaded if is_loaded else self._moved).append(key)
        return self._slabs[key]

    def _place_moves(self) -> None:
        pending = Insertions(self._values)
        for key in self._moved:
            slab, shadow = self._slabs[key], self._forwarded.get(key.couple) if key.matrix == "a" else None
            homes = [self._values.definitions[word].block for word in registers_in(key.couple)]
            uses = self._values.uses[slab]
            block = uses[0].block if isinstance(key.owner, Multiply) else self._block_for(homes, uses)
            before = pending.first_use(block, uses)
            pending.add(
                block, before, instructions.gather(before.position, self._purposes[key], shadow or key.couple, slab)
            )
        pending.apply()

    def _block_for(self, homes: list[Block], uses: list[Place]) -> Block:
        block = block_to_convert_in(homes, [use.block for use in uses], self._convergence)
        assert block
        return block

    def _place_loads(self) -> None:
        """A slab is read where the later of its two loads stood. Memory is the same at both."""
        pending, by_rows = Insertions(self._values), defaultdict[tuple[Rows, str], list[_Read]](list)
        for key in self._loaded:
            places = [self._values.definitions[word] for word in registers_in(key.couple)]
            loads = [place.owner for place in places if isinstance(place.owner, Instruction)]
            block, last = max(places, key=pending.index)
            assert isinstance(last, Instruction)
            if isinstance(last, ReadDescribed):
                index = slab_couples(last.fragment, items_of(last.results[0])).index(key.couple)
                pending.add(block, last, last.as_slab(index, self._purposes[key], self._slabs[key]))
            elif last.opcode.name == "wmma":
                registers = tuple(map(register_in, loads, key.couple))
                pending.add(
                    block, last, instructions.load_tile(last, self._purposes[key], loads, registers, self._slabs[key])
                )
            else:
                rows, rest = rows_of(key.couple, loads, self._values, self._convergence)
                by_rows[rows, key.matrix].append(_Read(key, Place(block, last), last, rest))
        for key, ahead in self._read_ahead.items():
            top = Place(ahead.block, ahead.block.instructions[0])
            by_rows[ahead.rows, key.matrix].append(_Read(key, top, ahead.load, self._merged_rest(ahead, pending)))
        # The addresses of rows that are read whole take fewest registers, so they get room first.
        for (rows, _), reads in sorted(by_rows.items(), key=lambda item: item[0][0].is_transposed):
            self._read_rows(rows, reads, pending)
        pending.apply()

    def _merged_rest(self, ahead: ReadAhead, pending: Insertions) -> Sum:
        """One phi serves all the slabs that lie at fixed distances from each other."""
        constant = next(iter(ahead.rests.values())).constant
        rests = tuple((x, Sum((), rest.uniform, rest.constant - constant)) for x, rest in ahead.rests.items())
        if rests not in self._merged_rests:
            phi = Phi(self._merged_rests.setdefault(rests, Register("tile", B32)), {})
            for source, rest in rests:
                phi.incoming[source], additions = instructions.added_up(source.terminator.position, rest)
                pending.add(source, source.terminator, *additions)
            ahead.block.phis.append(phi)
            self._values.add(ahead.block, phi)
        return Sum((), (self._merged_rests[rests],), constant)

    def _read_rows(self, rows: Rows, reads: list[_Read], pending: Insertions) -> None:
        """A transposing read is shorter word by word than whole, if their addresses need not be found each time."""
        uses = [read.place for read in reads]
        homes = [self._values.definitions[value].block for value in registers_in(rows.varying)]
        block = block_to_convert_in(homes, [use.block for use in uses], self._convergence)
        left = {loop for use in uses for loop in use.block.loops if block and loop not in block.loops}
        is_reused = bool(left) or len(reads) > 1
        words = self._slabs[reads[0].key].type.count
        # Where several reads add a tile's start to them, the sums are held beside the addresses.
        adding = [read for read in reads if read.place.block.loops and registers_in(read.rest.uniform)]
        held = words * (1 + (len(adding) > 1))
        keeping = COMFORTABLE if len(reads) < _MANY_READS else -inf
        by_word = rows.are_words or (rows.is_transposed and is_reused and self._budget.take(left, held, keeping))
        parts = words if by_word else 1
        for together in [reads] if block else [[read] for read in reads]:
            where, purpose = block or together[0].place.block, self._purposes[together[0].key]
            before = pending.first_use(where, [read.place for read in together])
            addresses = instructions.row_addresses(before.position, purpose, rows, parts)
            pending.add(where, before, addresses)
            for key, place, load, rest in together:
                step = instructions.load_rows(load, self._purposes[key], addresses, rest, self._slabs[key])
                pending.add(place.block, place.instruction, step)
