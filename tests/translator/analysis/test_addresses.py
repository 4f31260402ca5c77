import pytest

from tests.kernels import kernel, module_of
from translator.analysis.addresses import Bases, split_address
from translator.passes.unit import Unit

START = "mov.u32 %r0, %tid.x; mov.u32 %r1, %ctaid.x; cvt.u64.u32 %d0, %r0; mul.lo.u64 %d1, %d0, 4;"


def last_address(body):
    (function,) = module_of(kernel(START + body)).reachable_from("k")
    unit = Unit(function)
    return unit.ssa.blocks[0].code[-1].sources[0], unit


@pytest.mark.parametrize(
    ("body", "base", "offset"),
    [
        ("add.s32 %r2, %r0, 16; add.u32 %r3, %r2, -64; ld.shared.u32 %r4, [%r3+4];", "%r0", -44),
        ("add.s64 %d2, %d1, 16; cvta.to.shared.u64 %d3, %d2; ld.shared.u32 %r4, [%d3];", "%d1", 16),
        ("add.s64 %d2, %d1, 16; cvta.to.local.u64 %d3, %d2; ld.shared.u32 %r4, [%d3];", "%d3", 0),
        ("add.s64 %d2, %d1, 16; cvt.u32.u64 %r3, %d2; ld.shared.u32 %r4, [%r3];", "%r3", 0),
        ("sub.s32 %r2, %r0, 16; ld.shared.u32 %r4, [%r2];", "%r2", 0),
        ("add.sat.s32 %r2, %r0, 16; ld.shared.u32 %r4, [%r2];", "%r2", 0),
        ("setp.eq.u32 %p0, %r0, 0; @%p0 add.s32 %r2, %r0, 16; ld.shared.u32 %r4, [%r2];", "%r2", 0),
        ("add.s32 %r2, %r0, %r1; ld.shared.u32 %r4, [%r2+8];", "%r2", 8),
    ],
)
def test_a_base_is_followed_only_through_what_adds_a_constant(body, base, offset):
    address, unit = last_address(body)
    bases = Bases(unit.def_use, "shared")
    found = bases.of(address)
    assert (found.base.name, found.offset) == (base, offset)
    assert bases.of(address) == found


@pytest.mark.parametrize(
    ("narrowing", "expected"),
    [
        ("cvt.u32.u64 %r3, %d3;", (["%d1"], ["%r1"], 20)),
        ("cvt.sat.u32.u64 %r3, %d3;", (["%r3"], [], 4)),
        ("cvt.u16.u64 %r3, %d3;", (["%r3"], [], 4)),
        ("mov.b64 {%r5, %r3}, %d3;", (["%r3"], [], 4)),
    ],
)
def test_a_sum_is_split_through_what_keeps_its_low_bits(narrowing, expected):
    total = "cvt.u64.u32 %d2, %r1; add.s64 %d3, %d1, %d2; add.s64 %d3, %d3, 16;"
    address, unit = last_address(f"{total} {narrowing} ld.shared.u32 %r4, [%r3+4];")
    varying, uniform, constant = split_address(address, unit.def_use, unit.convergence)
    assert ([term.name for term in varying], [term.name for term in uniform], constant) == expected
