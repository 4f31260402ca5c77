"""The counters of the accesses that a wave has under way, and the instructions that wait for them."""

import re
from enum import StrEnum, auto

from translator.targets.amd.assembly.isa import Trait, facts_of
from translator.targets.amd.assembly.syntax import Instruction


class Counter(StrEnum):
    """The accesses of one counter end in order, except for the scalar ones. gfx12 has each; before it they share."""

    LOAD = auto()
    STORE = auto()
    SAMPLE = auto()
    LDS = auto()
    SCALAR = auto()


_NAMED = {
    "vmcnt": (Counter.LOAD,),
    "vscnt": (Counter.STORE,),
    "lgkmcnt": (Counter.LDS, Counter.SCALAR),
    "loadcnt": (Counter.LOAD,),
    "storecnt": (Counter.STORE,),
    "samplecnt": (Counter.SAMPLE,),
    "dscnt": (Counter.LDS,),
    "kmcnt": (Counter.SCALAR,),
}


def counters_raised(instruction: Instruction, version: int) -> tuple[Counter, ...]:
    """`version` is 9, 11 or 12, as in the name of the GPU."""
    facts = facts_of(instruction.name)
    if Trait.COUNTS_AS_SCALAR in facts.traits:
        return (Counter.SCALAR,)
    of_lds = (Counter.LDS,) if Trait.COUNTS_AS_LDS in facts.traits else ()
    if Trait.COUNTS_AS_MEMORY not in facts.traits:
        return of_lds
    if version >= 12 and Trait.SAMPLES in facts.traits:
        return (Counter.SAMPLE,)
    only_writes = bool(facts.traits & {Trait.STORES, Trait.WRITES_BACK}) and not facts.results_of(instruction)
    return (Counter.STORE if only_writes and version > 9 else Counter.LOAD, *of_lds)


def limits_awaited(instruction: Instruction, version: int) -> dict[Counter, int]:
    """For a wait, how many accesses of each counter may still be under way after it."""
    name, operands = instruction.name, " ".join(instruction.operands)
    if not name.startswith("s_wait"):
        return {}
    limits = {}
    if name == "s_waitcnt" and operands[:1].isdigit():
        limits = _unpacked(int(operands, 0), version)
    elif name == "s_waitcnt":
        limits = {counter: int(most, 0) for counter, most in re.findall(r"(\w+)\(([^)]*)\)", operands)}
    elif name == "s_wait_idle":
        limits = dict.fromkeys(_NAMED, 0)
    elif found := re.fullmatch(r"s_wait(?:cnt)?_([a-z]+cnt)(_dscnt)?", name):
        most = int(instruction.operands[-1], 0)
        limits = {found[1]: most >> 8, "dscnt": most & 0xFF} if found[2] else {found[1]: most}
    return {counter: most for spelt, most in limits.items() for counter in _NAMED.get(spelt, ())}


def _unpacked(fields: int, version: int) -> dict[str, int]:
    if version == 9:
        return {"vmcnt": fields & 0xF | fields >> 10 & 0x30, "lgkmcnt": fields >> 8 & 0xF}
    return {"vmcnt": fields >> 10 & 0x3F, "lgkmcnt": fields >> 4 & 0x3F}
