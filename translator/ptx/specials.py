"""The special registers, and what the passes, checkers and executors may assume of each."""

import re
from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple


class Varies(IntEnum):
    """The least that two reads must lie apart to differ. Each implies those before it."""

    BY_BLOCK = auto()
    BY_WARP = auto()
    BY_LANE = auto()
    IN_TIME = auto()


class SpecialFacts(NamedTuple):
    varies: Varies
    #: PTX leaves its value to the GPU.
    is_opaque: bool


_TABLE = {
    r"tid\.[xyz]|laneid|lanemask_(eq|le|lt|ge|gt)": SpecialFacts(Varies.BY_LANE, is_opaque=False),
    r"warpid": SpecialFacts(Varies.BY_WARP, is_opaque=True),
    r"(ntid|n?ctaid|n?clusterid|cluster_n?ctaid)\.[xyz]": SpecialFacts(Varies.BY_BLOCK, is_opaque=False),
    r"cluster_n?ctarank|is_explicit_cluster|dynamic_smem_size": SpecialFacts(Varies.BY_BLOCK, is_opaque=False),
    r"nwarpid|n?smid|gridid|envreg\d\d?|current_graph_exec": SpecialFacts(Varies.BY_BLOCK, is_opaque=True),
    r"(total|aggr)_smem_size|reserved_smem_offset_\w+": SpecialFacts(Varies.BY_BLOCK, is_opaque=True),
    r"clock(_hi|64)?|globaltimer(_lo|_hi)?|pm[0-7](_64)?": SpecialFacts(Varies.IN_TIME, is_opaque=True),
}
_ANY = re.compile("|".join(_TABLE))


def is_special(name: str) -> bool:
    """`name` has no `%`, and that of a vector has its component."""
    return bool(_ANY.fullmatch(name))


@cache
def facts_of_special(name: str) -> SpecialFacts:
    return next(facts for pattern, facts in _TABLE.items() if re.fullmatch(pattern, name))
