"""The full rules' pairing: any two independent MMAs of a block that have the same value for an operand."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import reduce
from operator import or_

from translator.errors import Position
from translator.flow.dependences import find_dependences
from translator.flow.graph import Block
from translator.flow.values import Place
from translator.mma.layouts import sharable_operands
from translator.mma.plan import Decision, Site
from translator.ptx.matrices import mma_form
from translator.ptx.program import Instruction, Register, registers_in


def pair_block(block: Block, sites: Mapping[Position, Site], definitions: Mapping[Register, Place]) -> list[Decision]:
    """One decision for each pair and each site left over."""
    members = [index for index, instruction in enumerate(block.code) if instruction.position in sites]
    return _Pairing(block, members, sites, definitions).decide() if members else []


def shared_operand(first: Instruction, second: Instruction) -> str:
    sharable = sharable_operands(mma_form(first.opcode))
    return next(name for name in sharable if _key(first, name) == _key(second, name))


def _key(mma: Instruction, operand: str) -> Hashable:
    """A sparse A is the same only with the same metadata."""
    a, b, _, *sparsity = mma.sources
    return (
        mma_form(mma.opcode),
        mma.opcode.one_of(("satfinite", "xor")),
        operand,
        *((a, *sparsity) if operand == "a" else [b]),
    )


def _names(mma: Instruction) -> tuple[str, ...]:
    return tuple(register.name for register in registers_in(mma.sources[0]))


class _Pairing:
    """MMAs are known by their index in the block, and a set of them is a bit mask over those indices."""

    def __init__(
        self, block: Block, members: list[int], sites: Mapping[Position, Site], definitions: Mapping[Register, Place]
    ) -> None:
        self._code, self._definitions = block.code, definitions
        self._sites = {index: sites[block.code[index].position] for index in members}
        self._bit = {index: 1 << number for number, index in enumerate(members)}
        self._dependences = find_dependences(block.code)
        self._waits_for: list[int] = []
        for earlier in self._dependences:
            mask = 0
            for other in earlier:
                mask |= self._waits_for[other] | self._bit.get(other, 0)
            self._waits_for.append(mask)
        # Partners run at the same moment, so what waits for one waits for both, and for all that both wait for.
        # That is kept for each pair, for as long as it reaches a site that may still be paired.
        self._open_pairs: dict[int, int] = {}
        self._partners: dict[int, int] = {}
        self._sharing = defaultdict(list)
        self._same_names = defaultdict(list)
        for index in members:
            self._same_names[_names(block.code[index])].append(index)
            for operand in "ab":
                self._sharing[_key(block.code[index], operand)].append(index)

    def decide(self) -> list[Decision]:
        decisions = []
        for first in self._sites:
            if first not in self._partners:
                free = (x for x in self._candidates(first) if x > first and x not in self._partners)
                second = next((x for x in free if self._are_independent(first, x)), None)
                if second is not None:
                    decisions.append(self._pair(first, second))
        return decisions + [self._refusal(index) for index in self._sites if index not in self._partners]

    def _candidates(self, index: int, operands: str | None = None) -> list[int]:
        mma = self._code[index]
        operands = operands or sharable_operands(mma_form(mma.opcode))
        return sorted({other for name in operands for other in self._sharing[_key(mma, name)]} - {index})

    def _are_independent(self, first: int, second: int) -> bool:
        return not (self._waits(second) & self._bit[first] or self._waits(first) & self._bit[second])

    def _waits(self, index: int) -> int:
        own = self._waits_for[index]
        return reduce(or_, (before for both, before in self._open_pairs.items() if own & both), own)

    def _pair(self, first: int, second: int) -> Decision:
        self._partners |= {first: second, second: first}
        both = self._bit[first] | self._bit[second]
        before = both | self._waits(first) | self._waits(second)
        still_open = ((pair, mask) for pair, mask in self._open_pairs.items() if mask >= self._bit[first])
        self._open_pairs = {pair: mask | before if mask & both else mask for pair, mask in still_open} | {both: before}
        operand = shared_operand(self._code[first], self._code[second])
        one, other = self._sites[first], self._sites[second]
        why = f"they have the same {operand.upper()}, and neither waits for the other"
        message = f"Sites {one.index} and {other.index} are paired: {why}."
        registers = tuple(dict.fromkeys(one.registers(operand) + other.registers(operand)))
        return Decision("pair", True, f"shares-{operand}", (one.index, other.index), (), message, registers)

    def _refusal(self, index: int) -> Decision:
        site, mma = self._sites[index], self._code[index]

        def refuse(reason: str, other: int | None, line: int, why: str, registers: tuple[str, ...]) -> Decision:
            others = () if other is None else (self._sites[other].index,)
            subject = f"Site {site.index} is not paired{''.join(f' with site {x}' for x in others)}"
            return Decision("pair", False, reason, (site.index, *others), (line,), f"{subject}: {why}.", registers)

        def nearest(indices: list[int]) -> int:
            return min(indices, key=lambda other: abs(other - index))

        if not sharable_operands(site.form):
            return refuse("fills-wmma", None, site.line, "it fills a WMMA by itself", ())
        candidates, own_a = self._candidates(index), site.registers("a")
        if free := [other for other in candidates if other not in self._partners]:
            first, second = sorted((index, other := nearest(free)))
            return refuse("dependent", other, *self._dependence(first, second), self._sites[first].registers("d"))
        if candidates:
            other = nearest(candidates)
            why = f"that one was matched with site {self._sites[self._partners[other]].index} first"
            return refuse("partner-taken", other, self._sites[other].line, why, own_a)
        if namesakes := [x for x in self._same_names[_names(mma)] if self._code[x].sources[0] != mma.sources[0]]:
            other = nearest(namesakes)
            earlier, later = (registers_in(self._code[x].sources[0]) for x in sorted((index, other)))
            if value := next((new for old, new in zip(earlier, later, strict=True) if old is not new), None):
                line = self._definitions[value].line
                why = f"their A registers have the same names, but {value.name} is written at line {line}"
                return refuse("operand-written-between", other, line, why, (value.name,))
        if others := self._candidates(index, "b"):
            other = nearest(others)
            why = f"they share only B. Their two A fill {2 * site.form.shape.m} rows, and a WMMA has 16"
            return refuse("shares-only-b", other, self._sites[other].line, why, site.registers("b"))
        why = f"no other MMA of this form in its block has the same A{' and metadata' * site.form.a.is_sparse}"
        return refuse("nothing-shared", None, site.line, why, own_a)

    def _dependence(self, first: int, second: int) -> tuple[int, str]:
        one, other, bit = self._sites[first], self._sites[second], self._bit[first]
        if first in self._dependences[second]:
            return one.line, f"site {other.index} reads the result of site {one.index}"
        if through := [x for x in self._dependences[second] if self._waits_for[x] & bit]:
            line = self._code[min(through)].line
            return line, f"site {other.index} needs line {line}, which must come after site {one.index}"
        return one.line, "one waits for the other, through a pair that is made already"
