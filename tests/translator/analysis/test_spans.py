"""Spans hold every value that the reference computes, and are tight enough for rings and swizzles."""

import random

import numpy as np
import pytest

from tests.executors import launch_of, result_of
from tests.kernels import kernel, module_of
from translator.analysis.spans import Spans
from translator.passes.unit import Unit

STEPS = 40
CONSTANTS = (0, 1, 2, 3, 5, 16, 31, 112, 4080, 2**16, 2**30, -1, -16, -(2**31))
BINARY = "add.s32 sub.u32 mul.lo.s32 and.b32 or.b32 xor.b32 min.s32 max.u32 min.u32 max.s32".split()  # noqa: SIM905


def spans_of_stores(text):
    (function,) = module_of(text).reachable_from("k")
    graph = Unit(function).ssa
    stored = [each.sources[1] for block in graph.blocks for each in block.code if each.opcode.name == "st"]
    spans = Spans(graph, stored, {}, threads=32)
    return [spans.of(value, 32) for value in stored]


def random_step(rng, index):
    def value():
        return f"%v{rng.randrange(index)}"

    def operand():
        return rng.choice([value(), rng.choice(CONSTANTS)])

    own, held, sign = f"%v{index}", value(), rng.choice("su")
    test = f"setp.{rng.choice(['lt', 'le', 'gt', 'ge', 'eq', 'ne'])}.{sign}32 %p1, {held}, {rng.choice(CONSTANTS)};"
    return rng.choice(
        [
            *(f"{rng.choice(BINARY)} {own}, {value()}, {operand()};" for _ in range(5)),
            f"{rng.choice(['shl.b32', 'shr.u32', 'shr.s32'])} {own}, {value()}, {rng.choice([0, 1, 4, 27, 31, 40])};",
            f"bfe.{sign}32 {own}, {value()}, {rng.randrange(34)}, {rng.randrange(9)};",
            f"rem.{sign}32 {own}, {value()}, {rng.choice([3, 16])};",
            f"{test} selp.b32 {own}, {held}, {operand()}, %p1;",
            f"{test} selp.b32 {own}, {operand()}, {held}, %p1;",
            f"{test} mad.lo.s32 %r1, {held}, {operand()}, {operand()}; selp.b32 {own}, 0, %r1, %p1;",
            f"{test} mov.b32 {own}, {operand()}; @%p1 add.s32 {own}, {value()}, 7;",
            f"mul.wide.{sign}32 %d3, {value()}, {operand()}; shr.s64 %d3, %d3, 9; cvt.u32.u64 {own}, %d3;",
            f"cvt.u16.u32 %h1, {value()}; cvt.{sign}32.{sign}16 {own}, %h1;",
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_no_value_lies_outside_its_span(seed):
    rng = random.Random(seed)
    lines = [
        f".reg .b32 %v<{STEPS}>; ld.param.u64 %d1, [out]; mov.u32 %v0, %tid.x; sub.s32 %v1, %v0, 16;",
        "mad.wide.u32 %d1, %v0, 4, %d1;",
        *(random_step(rng, index) for index in range(2, STEPS)),
        *(f"st.global.b32 [%d1+{128 * index}], %v{index};" for index in range(STEPS)),
    ]
    text = kernel("\n".join(lines))
    computed = result_of("ptx", text, launch_of(np.zeros((STEPS, 32), np.int32)))
    for span, row in zip(spans_of_stores(text), computed.tolist(), strict=True):
        assert all(span.low <= number <= span.high and not number & ~span.ones for number in row)


@pytest.mark.parametrize(
    ("step", "bounds"),
    [
        ("setp.gt.s32 %p1, %r1, 3; selp.b32 %r1, 0, %r1, %p1;", (0, 3)),
        ("setp.ne.u32 %p1, %r1, 5; selp.b32 %r1, %r1, 0, %p1;", (0, 4)),
        ("setp.ge.u32 %p1, %r1, 4; add.u32 %r3, %r1, 1; selp.b32 %r1, 0, %r3, %p1;", (0, 4)),
        ("rem.u32 %r1, %r1, 3;", (0, 2)),
        ("and.b32 %r1, %r1, 7;", (0, 7)),
        ("", (-(2**31), 2**31 - 1)),
    ],
)
def test_a_counter_is_bounded_by_what_wraps_it_round(step, bounds):
    body = f"mov.u32 %r1, 0; again: add.s32 %r1, %r1, 1; {step} st.u32 [%d1], %r1; ld.u32 %r2, [%d1];"
    (span,) = spans_of_stores(kernel(f"{body} setp.ne.u32 %p2, %r2, 0; @%p2 bra again;"))
    assert (span.low, span.high) == bounds
