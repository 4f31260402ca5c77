"""What each line of a listing reads and writes, and where a lane can go from it."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from translator.analysis.reaching_definitions import Access, Flow, Mention
from translator.llvm.listing import Line
from translator.targets.amd.assembly.isa import Facts, Trait, facts_of
from translator.targets.amd.assembly.syntax import Instruction, parse_instruction, tidied

#: A unit is a number: two for each VGPR and AGPR, since its halves are written apart, and then one for each SGPR.
VGPR_UNITS, FIRST_AGPR = 1024, 256
REGISTER = re.compile(r"(?<![\w.$])(?:([avs])(?:(\d+)\b|\[(\d+):(\d+)\])(?:\.([lh])\b)?|vcc(?:_lo|_hi)?\b)")
_SGPRS_OF_VCC = {"vcc_lo": [106], "vcc_hi": [107], "vcc": [106, 107]}
_VCC = Mention("vcc_lo", frozenset([VGPR_UNITS + 106]))

_LABEL = re.compile(r"([^\s;:]+):")
_UNDEFINED = re.compile(r"implicit-def: (\$vgpr\w+)")
_LONG_BRANCH = re.compile(r"\((\.LBB\w+)-")
_LONG_BRANCH_STEPS = 5
_STEERING = frozenset({Trait.JUMPS, Trait.MAY_JUMP, Trait.JUMPS_INDIRECTLY, Trait.CALLS, Trait.ENDS})
_NARROWS = re.compile(r"v_cmpx|s_and(?:_not1|n2)?_saveexec|s_(?:xor|mov)_b\d+ exec")
_WIDENS = re.compile(r"s_or_b\d+ exec|s_(?:or|and_not1|andn2)_saveexec")


def registers_in(text: str) -> Iterator[tuple[tuple[int, int], frozenset[Hashable]]]:
    return ((found.span(), units_of(found)) for found in REGISTER.finditer(text))


def units_of(register: re.Match[str], half: str | None = None) -> frozenset[Hashable]:
    """`register` is a match of REGISTER."""
    file, number, low, high, own_half = register.groups()
    if not file:
        return frozenset(VGPR_UNITS + number for number in _SGPRS_OF_VCC[register[0]])
    first, last = (int(number or end) + (FIRST_AGPR if file == "a" else 0) for end in (low, high))
    if file == "s":
        return frozenset(range(VGPR_UNITS + first, VGPR_UNITS + last + 1))
    half = own_half or half
    return frozenset([2 * first + (half == "h")] if half else range(2 * first, 2 * last + 2))


@lru_cache(maxsize=2**16)
def _mention(operand: str, half: str | None) -> Mention | None:
    found = REGISTER.search(operand)
    return Mention(found[0], units_of(found, half)) if found else None


@lru_cache(maxsize=2**16)
def access_of(text: str) -> Access:
    instruction = parse_instruction(text)
    writes, reads = _mentions(instruction)
    if instruction.partner:
        more_writes, more_reads = _mentions(instruction.partner)
        return Access((*writes, *more_writes), (*reads, *more_reads))
    return Access(writes, reads)


def _mentions(instruction: Instruction) -> tuple[tuple[Mention, ...], tuple[Mention, ...]]:
    """The registers that it writes, and those that it reads."""
    facts = facts_of(instruction.name)
    results = facts.results_of(instruction)
    mentions = list(map(_mention, instruction.operands, _halves_used(instruction, facts)))
    first_read = 0 if Trait.KEEPS in facts.traits or _leaves_some(instruction, facts) else results
    if Trait.READS_VCC in facts.traits:
        mentions.append(_VCC)
    return tuple(filter(None, mentions[:results])), tuple(filter(None, mentions[first_read:]))


def _leaves_some(instruction: Instruction, facts: Facts) -> bool:
    """DPP leaves a lane as it was if a mask shuts it out, or if its source is missing and there is no bound_ctrl."""
    if Trait.DPP in facts.traits:
        is_masked = instruction.number("row_mask", 15) & instruction.number("bank_mask", 15) != 15
        return is_masked or not instruction.number("bound_ctrl")
    return instruction.modifiers.get("dst_unused") == "UNUSED_PRESERVE"


def _halves_used(instruction: Instruction, facts: Facts) -> list[str | None]:
    """For each operand that names a whole VGPR and uses half of it, which half."""
    name, count = instruction.name, len(instruction.operands)
    halves: list[str | None] = [None] * count
    if Trait.HIGH_HALF in facts.traits or Trait.LOW_HALF in facts.traits:
        halves[facts.data_operand] = "h" if Trait.HIGH_HALF in facts.traits else "l"
    if name.startswith("v_fma_mix"):
        for index, upper, is_half in zip(range(1, count), *_selections(instruction, 0), strict=False):
            halves[index] = "lh"[upper] if is_half else None
    elif name.startswith("v_pk_") and name.endswith("16"):
        for index, low, high in zip(range(1, count), *_selections(instruction, 1), strict=False):
            halves[index] = "lh"[low] if low == high else None
    return halves


def _selections(instruction: Instruction, default_of_upper: int) -> tuple[list[int], list[int]]:
    return instruction.flags("op_sel"), instruction.flags("op_sel_hi", default_of_upper)


def flow_of_assembly(listing: Sequence[Line]) -> Flow:
    flow = Flow([], [], [])
    texts: list[str] = []
    labels: dict[str, int] = {}
    functions: list[int] = []
    for row, line in enumerate(listing):
        if line.is_code:
            texts.append(tidied(line.text))
            flow.accesses.append(access_of(texts[-1]))
            flow.rows.append(row)
        elif undefined := _UNDEFINED.search(line.text):
            # LLVM's mark on a register that some lanes reach unwritten. It ends the search for a value.
            mentions = (_mention(f"v{number}", None) for number in re.findall(r"vgpr(\d+)", undefined[1]))
            texts.append("")
            flow.accesses.append(Access(tuple(filter(None, mentions))))
            flow.rows.append(row)
        elif label := _LABEL.match(line.text):
            labels[label[1]] = len(texts)
            if line.brief and not label[1].startswith(".L"):
                functions.append(len(texts))
        elif line.text.lstrip().startswith(".amdhsa_kernel "):
            functions.pop()
    flow.successors = _successors(texts, labels, functions)
    return flow


def _successors(texts: list[str], labels: dict[str, int], functions: list[int]) -> list[list[int]]:
    jumps = jumps_in(texts, labels, functions)
    successors = [jumps.get(index, [index + 1]) for index in range(len(texts))]
    skipping: list[int] = []
    for index, text in enumerate(texts):
        if text.startswith("s_cbranch"):
            skipping.clear()
        # LLVM drops the branch around a short block, but the lanes that are off still pass it by.
        if skipping and _WIDENS.match(text):
            successors[skipping.pop()].append(index)
        if _NARROWS.match(text):
            skipping.append(index)
    return [[index for index in following if index < len(texts)] for following in successors]


def jumps_in(texts: Sequence[str], labels: Mapping[str, int], functions: list[int]) -> dict[int, list[int]]:
    """Where a wave can go from each instruction that does not simply lead to the next.

    A call leads to every function, and a return to every call: more ways than there are, and never fewer.
    """
    traits = [facts_of(text.partition(" ")[0]).traits for text in texts]
    returns = [index + 1 for index in range(len(texts)) if Trait.CALLS in traits[index]]
    jumps = {}
    for index, text in enumerate(texts):
        if traits[index].isdisjoint(_STEERING):
            continue
        target = text.partition(" ")[2]
        if Trait.JUMPS_INDIRECTLY in traits[index]:
            far = _LONG_BRANCH.search(" ".join(texts[max(0, index - _LONG_BRANCH_STEPS) : index]))
            target = far[1] if far else target
        jumps[index] = [labels[target]] if target in labels else []
        if Trait.MAY_JUMP in traits[index]:
            jumps[index].insert(0, index + 1)
        elif Trait.CALLS in traits[index]:
            jumps[index] = [index + 1, *functions]
        elif Trait.JUMPS_INDIRECTLY in traits[index] and not jumps[index]:
            jumps[index] = returns + functions
    return jumps


def mask_of_units(mentions: Iterable[Mention]) -> int:
    mask = 0
    for mention in mentions:
        mask |= _mask_of(mention)
    return mask


@lru_cache(maxsize=4096)
def _mask_of(mention: Mention) -> int:
    return sum(1 << unit for unit in mention.units if isinstance(unit, int))


@lru_cache(maxsize=2**14)
def mask_of_operand(operand: str) -> int:
    mention = _mention(operand, None)
    return _mask_of(mention) if mention else 0
