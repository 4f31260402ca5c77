"""Each fault that the checker knows is planted in a sound graph, and must be named."""

from dataclasses import replace

import pytest

from tests.kernels import SAMPLES, kernel, module_of, plan_of
from translator.ir.checking import faults_in
from translator.ir.graph import link_blocks
from translator.passes.unit import Unit, convert_to_ssa
from translator.ptx.program import Register
from translator.ptx.types import B16

DIAMOND = kernel(
    """ld.param.u64 %d1, [out]; mov.u32 %r1, %tid.x; setp.eq.u32 %p1, %r1, 0; @%p1 bra other;
    add.u32 %r2, %r1, 1; bra join;
    other: sub.u32 %r2, %r1, 1;
    join: mul.lo.u32 %r3, %r2, %r2; @%p1 add.u32 %r3, %r3, 5; st.global.u32 [%d1], %r3;"""
)


class Diamond:
    def __init__(self):
        self.unit = Unit(module_of(DIAMOND).function("k"))
        convert_to_ssa(self.unit)
        self.graph, self.def_use = self.unit.graph, self.unit.def_use
        self.entry, self.left, self.right, self.join = self.graph.blocks
        self.phi = self.join.phis[0]

    def faults(self):
        return "; ".join(faults_in(self.graph, self.def_use))


def skip_an_arm(x):
    x.entry.successors[x.entry.successors.index(x.left)] = x.join
    x.graph.blocks = link_blocks(x.entry)


def swap(items):
    items[0], items[1] = items[1], items[0]


FAULTS = {
    "not just those that can be reached": lambda x: x.graph.blocks.remove(x.left),
    "do not mirror": lambda x: x.join.predecessors.pop(),
    "dominator of join is out of date": lambda x: setattr(x.join, "dominator", x.left),
    "a critical edge leaves": skip_an_arm,
    "may be left before its end": lambda x: x.left.code.append(x.join.terminator.duplicate()),
    "does not fit its successors": lambda x: setattr(x.left, "terminator", x.join.terminator.duplicate()),
    "one value for each predecessor": lambda x: x.phi.incoming.pop(x.left),
    "has the id of": lambda x: x.right.code.append(replace(x.left.code[0])),
    "merges values of different types": lambda x: x.phi.incoming.update({x.left: x.entry.code[0].results[0]}),
    "is no predicate": lambda x: setattr(x.entry.terminator, "sources", x.entry.code[1].results),
    "has the wrong type": lambda x: setattr(x.left.code[0], "results", (Register("%short", B16),)),
    "where its guard is false": lambda x: setattr(x.join.code[1], "otherwise", ()),
    "is written 2 times": lambda x: x.left.code.append(x.left.code[0].duplicate()),
    "does not dominate mul": lambda x: setattr(x.join.code[0], "sources", x.left.code[0].results * 2),
    "does not dominate add": lambda x: swap(x.join.code),
    "does not dominate the phi": lambda x: x.phi.incoming.update({x.right: x.phi.incoming[x.left]}),
    "nothing writes": lambda x: x.left.code.clear(),
    "the definition that is listed": lambda x: x.def_use.definitions.pop(x.phi.result),
    "the uses that are listed": lambda x: x.def_use.uses[x.phi.result].pop(),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named(fault):
    diamond = Diamond()
    assert diamond.faults() == ""
    FAULTS[fault](diamond)
    assert fault in diamond.faults()


@pytest.mark.parametrize(
    ("reader", "fault"),
    [("phi", "merges values of different types"), ("mma", "has the wrong type"), ("mul", "mixes tiles")],
)
def test_a_tile_must_have_the_layout_that_its_reader_takes(reader, fault):
    (graph,) = plan_of((SAMPLES.parent / "docs/scaled_sum.ptx").read_text().replace("scaled_sum", "k")).graphs
    entry, loop, *_ = graph.blocks
    first = {instruction.opcode.name: instruction for instruction in reversed(loop.code)}
    # The shadow and the mirror take the same bits, so only their layouts tell them apart.
    shadow, mirror = loop.phis[-1].result, first["mul"].sources[0]
    assert list(faults_in(graph)) == []
    if reader == "phi":
        loop.phis[-1].incoming[entry] = mirror
    elif reader == "mma":
        first["mma"].sources = (*first["mma"].sources[:2], (mirror,))
    else:
        first["mul"].sources = (shadow, first["mul"].sources[1])
    assert fault in "; ".join(faults_in(graph))
