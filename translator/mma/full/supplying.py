"""The full rules' operands: read from memory straight into WMMA layout, or gathered once for all that use them."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import TypeAlias

from translator.analysis.convergence import Convergence
from translator.analysis.dependences import count_stores_before
from translator.ir.def_use import DefUse, Place
from translator.ir.graph import Block, Phi
from translator.mma.decisions import Group, RefusalError
from translator.mma.full.ldmatrix_rows import read_ahead, rows_of
from translator.mma.full.pairing import shared_operand
from translator.mma.full.placement import block_to_convert_in
from translator.mma.full.register_budget import COMFORTABLE, NEEDED, RegisterBudget
from translator.mma.full.tiles import Couple, has_slabs, slab_couples
from translator.mma.instructions import ReadDescribed, Rows, words_of
from translator.mma.plan import Decision, name_sites
from translator.ptx.matrices import Fragment, is_mma, is_transposed, mma_form
from translator.ptx.opcodes import Opcode
from translator.ptx.program import Instruction, Operand, registers_in
from translator.targets.scheme import Scheme

#: A matrix, its words in a site, a pair or a square, and whether it is a square.
Factor: TypeAlias = tuple[Fragment, tuple[Operand, ...], bool]


@cache
def _as_factor(fragment: Fragment) -> Fragment:
    """n says nothing about an A, and a wgmma's last part may have fewer columns than the others."""
    return fragment._replace(shape=fragment.shape._replace(n=0)) if fragment.matrix == "a" else fragment


def _loads_words(op: Opcode) -> bool:
    return op.facts.kind == "load" and op.name == "ld" and op.space == "shared" and op.type.bits == 32


class Supplies:
    def __init__(
        self, groups: list[Group], scheme: Scheme, values: DefUse, convergence: Convergence, budget: RegisterBudget
    ) -> None:
        self._groups, self._scheme = groups, scheme
        self._values, self._convergence, self._budget = values, convergence, budget
        self._readers = {place.owner for group in groups for _, place in group}
        self._stores_before: dict[Block, Mapping[Instruction, int]] = {}
        self._carried: set[Couple] = set()
        #: The addresses of words that a loop holds.
        self._held = defaultdict[Block, set[Rows]](set)

    def decide(self, forwarded: set[Couple]) -> list[Decision]:
        """One decision for each A and B, except an A that consists of `forwarded` results, which come from shadows."""
        users: dict[Factor, list[Group]] = defaultdict(list)
        for group in self._groups:
            mmas = [place.instruction for _, place in group]
            shared, form = shared_operand(*mmas) if len(mmas) == 2 else None, mma_form(mmas[0].opcode)
            for fragment, words in zip((form.a, form.b), words_of(mmas, shared), strict=True):
                users[_as_factor(fragment), words, len(group) > 2].append(group)
        return [
            self._decide(factor, using)
            for factor, using in users.items()
            if not (has_slabs(factor[0]) and factor[0].matrix == "a" and forwarded.issuperset(slab_couples(*factor)))
        ]

    def _decide(self, factor: Factor, groups: list[Group]) -> Decision:
        fragment = factor[0]
        sites = sorted({site for group in groups for site, _ in group}, key=lambda site: site.index)
        indices, names = (
            tuple(site.index for site in sites),
            tuple(dict.fromkeys(x for site in sites for x in site.registers(fragment.matrix))),
        )
        subject = f"The {fragment.matrix.upper()} of {name_sites(indices)}"

        def take(reason: str, how: str) -> Decision:
            return Decision("direct", True, reason, indices, (), f"{subject} is {how}.", names, fragment.matrix)

        try:
            loads = self._find_loads(factor, sites[0].line)
        except RefusalError as refusal:
            if how := self._how_gathered_once(factor, [group[0][1].block for group in groups]):
                return take("gathered-once", f"gathered {how}. It is not read from memory, since {refusal.why}")
            message = f"{subject} is gathered from NVIDIA's layout: {refusal.why}."
            return Decision("direct", False, refusal.reason, indices, (refusal.line,), message, names, fragment.matrix)
        if isinstance(loads[0], ReadDescribed):
            return take(
                "read-directly", f"read from shared memory straight into {self._scheme.noun} layout, by its descriptor"
            )
        lines = sorted({load.line for load in loads})
        where = f"{'lines' if len(lines) > 1 else 'line'} {', '.join(map(str, lines))}"
        return take(
            "read-directly", f"read from memory straight into {self._scheme.noun} layout, at {where}: only MMAs use it"
        )

    def _how_gathered_once(self, factor: Factor, users: list[Block]) -> str | None:
        fragment, words, _ = factor
        # fp8 is cheaper to widen before it is gathered.
        if not has_slabs(fragment) or self._scheme.input_type(fragment.type) != fragment.type:
            return None
        homes = [self._values.definitions[word].block for word in registers_in(words)]
        block = block_to_convert_in(homes, users, self._convergence)
        if block is None:
            return None
        left = {loop for user in users for loop in user.loops if loop not in block.loops}
        if not self._budget.take(left, sum(map(self._extra, slab_couples(*factor))), COMFORTABLE):
            return None
        return "once, before the loop" if left else f"once for {len(users)} multiplications" if len(users) > 1 else None

    def _extra(self, couple: Couple) -> int:
        """The VGPRs that its slab takes beyond its own."""
        return self._scheme.serving(len(couple) > 2).slab_type.count - len(couple)

    def _find_loads(self, factor: Factor, line: int) -> list[Instruction]:
        if not has_slabs(factor[0]):
            what = "it has to be expanded first" if factor[0].is_sparse else "its form has a layout of its own"
            raise RefusalError("form-needs-moves", line, what)
        loads, phis, pending = list[Instruction](), dict[Couple, Block](), slab_couples(*factor)
        while pending:
            couple = pending.pop()
            places = [self._values.definitions[word] for word in registers_in(couple)]
            if len(places) < len(couple):
                raise RefusalError("not-loaded", line, "it holds a constant")
            merging = [x.owner for x in places if isinstance(x.owner, Phi) and x.block is places[0].block]
            if len(merging) == len(couple):
                if split := self._convergence.joins.get(places[0].block):
                    raise RefusalError(
                        "divergent-merge", split, f"lanes may part at line {split} and bring different values"
                    )
                if couple not in phis:
                    phis[couple] = places[0].block
                    pending += zip(*(phi.incoming.values() for phi in merging), strict=True)
            else:
                loads += self._check_loads(couple, places)
            self._check_readers(couple)
        for couple, block in phis.items():
            if couple in self._carried or block not in block.loops:
                continue
            if read_ahead(couple, self._values, self._convergence):
                self._budget.give(block, len(set(couple)))
            elif not self._budget.take([block], self._extra(couple), NEEDED):
                raise RefusalError(
                    "no-registers", block.line, f"the loop has no VGPRs left to carry it in {self._scheme.noun} layout"
                )
            self._carried.add(couple)
        return loads

    def _check_loads(self, couple: Couple, places: list[Place]) -> list[Instruction]:
        if isinstance(described := places[0].owner, ReadDescribed):
            return [described]
        loads = []
        for place in places:
            load = place.owner
            if isinstance(load, Phi):
                raise RefusalError("not-loaded", place.line, "only a part of it merges with other values")
            op = load.opcode
            if not _loads_words(op) and (load.facts.kind != "matrix_load" or "c" in op):
                raise RefusalError("not-loaded", load.line, f"{op.name} writes it at line {load.line}")
            if load.guard:
                raise RefusalError("not-loaded", load.line, f"the load at line {load.line} has a guard")
            if op.name == "wmma" and (op.type.bits > 16 or (is_transposed(op) and op.type.bits != 16)):
                raise RefusalError(
                    "form-needs-moves", load.line, f"its elements do not lie along k at line {load.line}"
                )
            loads.append(load)
        for other in places[1:]:
            self._check_alike(places[0], other)
        if _loads_words(loads[0].opcode):
            self._check_words(couple, loads, places[0].block)
        return loads

    def _check_words(self, couple: Couple, loads: list[Instruction], block: Block) -> None:
        """A lane needs the address of each of its words, which takes as many moves as the words themselves would."""
        line, (rows, _) = loads[0].line, rows_of(couple, loads, self._values, self._convergence)
        if block in self._convergence.apart or block in self._convergence.out_of_step:
            raise RefusalError("not-loaded", line, f"the lanes may not be together for the load at line {line}")
        homes = [self._values.definitions[value].block for value in registers_in(rows.varying)]
        if not (loops := [loop for loop in block.loops if all(loop not in home.loops for home in homes)]):
            why = f"the load at line {line} is in no loop in which the lanes' addresses keep their distances"
            raise RefusalError("addresses-vary", line, why)
        # A gather has addresses for its permutes, so a loop's first ones for words take no more room.
        crowded = [loop for loop in loops if self._held[loop] and rows not in self._held[loop]]
        if not self._budget.take(crowded, self._extra(couple) + len(couple), NEEDED):
            raise RefusalError("no-registers", line, "the loop has no VGPRs left for the addresses of its words")
        for loop in loops:
            self._held[loop].add(rows)

    def _check_alike(self, *places: Place) -> None:
        (first, second), block = (place.instruction for place in places), places[0].block
        lines = f"lines {first.line} and {second.line}"
        is_alike = (
            first.opcode == second.opcode if first.opcode.name == "wmma" else first.opcode.name == second.opcode.name
        )
        if not is_alike or is_transposed(first.opcode) != is_transposed(second.opcode):
            raise RefusalError("loads-differ", second.line, f"{lines} load its two halves in different ways")
        if first is not second:
            if block not in self._stores_before:
                self._stores_before[block] = count_stores_before(block.code)
            before = self._stores_before[block]
            if block is not places[1].block or before[first] != before[second]:
                raise RefusalError("loads-differ", second.line, f"memory may change between its two loads, at {lines}")

    def _check_readers(self, couple: Couple) -> None:
        for use in self._values.uses_of(couple):
            reader = use.owner
            if isinstance(reader, Instruction) and (
                reader not in self._readers or not set(couple).isdisjoint(registers_in(reader.sources[2:]))
            ):
                what = "the MMA" if is_mma(reader.opcode) else reader.opcode.name
                raise RefusalError(
                    "read-by-other-code", use.line, f"{what} at line {use.line} needs it in NVIDIA's layout"
                )
