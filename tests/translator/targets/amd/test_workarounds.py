"""Each case is one that LLVM gets wrong by itself, with the value that the PTX manual gives."""

import re
from typing import NamedTuple

import numpy as np
import pytest

from tests.executors import launch_of, result_of, small_halves
from tests.fuzz.chains import LANES, Input, Kernel, Step
from tests.fuzz.templates import template
from tests.kernels import F32_MMA, assembly_of, kernel, loop, mma, mma_kernel, translated
from translator.errors import CompileError

NAN, MINUS_ZERO, ONE = 0x7FC00000, 0x80000000, 0x3F800000
SCRATCH = ".reg .b8 %e<8>; .reg .b16 %h<4>; .reg .b32 %r<6>; .reg .b64 %d<3>; .reg .pred %p<2>;"


class Case(NamedTuple):
    signature: str
    text: str
    sources: list[int]
    right: int


def words(text, sources, right):
    return Case("b32 " * (len(sources) + 1), text, sources, right)


CASES = {
    "24-bit quotient": words(
        "and.b32 %r0, $0, 0xFFFFFF; and.b32 %r1, $1, 0xFFFFFF; div.u32 $d, %r0, %r1;", [0xE3170D, 0xC32], 4766
    ),
    "24-bit remainder": words(
        "shr.u32 %r0, $0, 8; shr.u32 %r1, $1, 8; rem.u32 $d, %r0, %r1;", [0xE3170D00, 0xC3200], 0xE3170D % 0xC32
    ),
    "widened s16": words("cvt.s32.s16 %r0, $0; cvt.s32.s16 %r1, $1; div.s32 $d, %r0, %r1;", [0x8000, 0xFFFF], 0x8000),
    "widened s32": Case(
        "b64 b32 b32", "cvt.s64.s32 %d0, $0; cvt.s64.s32 %d1, $1; div.s64 $d, %d0, %d1;", [2**31, 2**32 - 1], 2**31
    ),
    "bytes of a shift": Case(
        "b32 b64 b32",
        "shr.s64 %d0, $0, 48; cvt.u32.u64 %r0, %d0; mov.b32 {%e0, %e1, %e2, %e3}, %r0;"
        "mov.b32 {%e4, %e5, %e6, %e7}, $1; mov.b32 $d, {%e2, %e6, %e3, %e7};",
        [0x8123456789ABCDEF, 0x11223344],
        0x11FF22FF,
    ),
    "shift under a shift": words(
        "shr.s32 %r0, $0, 16; shl.b32 %r1, $1, 16; or.b32 $d, %r0, %r1;", [0xFF01007F, 0], 0xFFFFFF01
    ),
    "bytes of an extension": words(
        "mul.lo.u32 %r3, $0, $0; cvt.s32.s8 %r0, %r3; bfe.u32 %r1, %r0, 16, 8; and.b32 %r2, $1, 0xFF00;"
        "or.b32 %r1, %r1, %r2;"
        "and.b32 %r2, %r0, 0xFF0000; or.b32 %r1, %r1, %r2; and.b32 %r2, $1, 0xFF000000; or.b32 $d, %r1, %r2;",
        [0x39, 0x11223344],
        0x11FF33FF,
    ),
    "quotient under a shift": words(
        "div.s32 %r0, $0, 65536; shl.b32 %r1, $1, 16; or.b32 $d, %r0, %r1;", [0xFF010000, 0], 0xFFFFFF01
    ),
    "bytes of a permuted shift": words(
        "shr.u32 %r1, $0, 16; prmt.b32 %r0, %r1, $1, 0x3254;"
        "shr.u32 %r2, $1, 24; shl.b32 %r0, %r0, 8; or.b32 $d, %r0, %r2;",
        [0x81234567, 0x11223344],
        0x00334411,
    ),
    "select below zero": words("setp.lt.f32 %p0, $0, 0f00000000; selp.f32 $d, $0, 0f00000000, %p0;", [MINUS_ZERO], 0),
    "select of a widened -0": words(
        "cvt.u16.u32 %h0, $0; mov.b16 %h1, 0; setp.lt.f16 %p0, %h0, %h1; cvt.f32.f16 %r0, %h0;"
        "selp.f32 $d, 0f00000000, %r0, %p0;",
        [0x8000],
        MINUS_ZERO,
    ),
    "select of a narrowed -0": Case(
        "b32 b64",
        "setp.lt.f64 %p0, $0, 0d0000000000000000; cvt.rn.f32.f64 %r0, $0; selp.f32 $d, 0f00000000, %r0, %p0;",
        [2**63],
        MINUS_ZERO,
    ),
    "select unless equal": words(
        "setp.ne.f32 %p0, $0, 0f42F60000; selp.f32 $d, $1, 0f42F60000, %p0;", [NAN, ONE], 0x42F60000
    ),
    "product to f16": Case("b16 b32 b32", "mul.rn.f32 %r0, $0, $1; cvt.rn.f16.f32 $d, %r0;", [MINUS_ZERO, ONE], 0x8000),
    "fma of -0 to f16x2": words(
        "fma.rn.f32 %r0, $0, $1, 0f80000000; cvt.rn.f16x2.f32 $d, %r0, $1;", [MINUS_ZERO, ONE], 0x80003C00
    ),
    "approximate quotient to f16": Case(
        "b16 b32 b32", "div.approx.f32 %r0, $0, $1; cvt.rn.f16.f32 $d, %r0;", [MINUS_ZERO, ONE], 0x8000
    ),
    "difference from zero": words("sub.rn.f32 %r0, 0f00000000, $0; mul.rn.f32 $d, %r0, $1;", [0, ONE], 0),
    "masked factor": Case(
        "b64 b32 b32 b64",
        "shr.u32 %r0, $0, 16; and.b32 %r1, $1, 0xFFFFFF; mad.wide.u32 $d, %r0, %r1, $2;",
        [0x400000, 0x80000001, 5],
        0x45,
    ),
    "factors of 12 bits": words(
        "and.b32 %r0, $0, 0xFFF; and.b32 %r1, $1, 0xFF; bfe.u32 %r2, $0, 16, 8; bfe.u32 %r3, $1, 8, 8;"
        "mad.lo.u32 $d, %r0, %r1, $2; mad.lo.u32 $d, %r2, %r3, $d;",
        [0x20301, 0x0507, 9],
        0x301 * 7 + 2 * 5 + 9,
    ),
    "dot through a mask": words(
        "and.b32 %r0, $0, 0xFF; mul.lo.u32 %r1, %r0, %r0; and.b32 %r2, %r1, 1; add.u32 $d, %r1, %r2;", [4], 16
    ),
    "-0 beside a half": words("mov.b32 %r0, 0x80800000; cvt.rn.f16x2.f32 $d, %r0, $0;", [ONE], 0x80003C00),
    "-0 from known bits": words(
        "shr.u32 %r0, $0, 24; or.b32 %r0, %r0, 0x80000000; add.ftz.f16x2 $d, %r0, $1;", [0x100, 0x8000FC00], 0x8000FC00
    ),
    "-0 from a widened half": words(
        "cvt.u16.u32 %h0, $0; cvt.rn.f16.u16 %h1, %h0; cvt.u32.u16 %r0, %h1; neg.f16x2 $d, %r0;", [1], 0x8000BC00
    ),
    "integer beyond f16": words(
        "and.b32 %r0, $0, 0x1FE00000; cvt.rn.f16.s32 %h0, %r0; cvt.f32.f16 $d, %h0;", [0x600000], 0x7F800000
    ),
    "cleared byte among others": words(
        "shr.u32 %r0, $0, 8; mov.b32 {%e0, %e1, %e2, %e3}, %r0; mov.b32 $d, {%e1, %e1, %e3, %e2};",
        [0x7E5C2984],
        0x7E005C5C,
    ),
    "bytes of a funnel shift": words(
        "shf.l.wrap.b32 %r0, $0, $1, 24; mov.b32 {%e0, %e1, %e2, %e3}, %r0; mov.b32 %r1, 0;"
        "mov.b32 {%e4, %e5, %e6, %e7}, %r1; mov.b32 $d, {%e2, %e7, %e1, %e0};",
        [0x6D296178, 0xFFFFFFFE],
        0x6129006D,
    ),
    "carry of a sum of sums": Case(
        "b64 b64 b64 b64",
        "mad.lo.s64 %d0, $0, $0, $1; shr.u64 %d1, $2, 48; add.cc.u64 %d2, %d0, %d1; addc.u64 $d, %d2, 0;",
        [0xFFFF00FFFF7FFFFF, 0xFFFF, 0x0A7B2F7E61AC369B],
        0x23E0001010A7B,
    ),
    "reciprocal of a large constant": words("mov.b32 %r0, 0x7F000000; rcp.approx.ftz.f32 $d, %r0;", [], 0),
    "reciprocal of a subnormal constant": words("mov.b32 %r0, 0x00400000; rcp.approx.ftz.f32 $d, %r0;", [], 0x7F800000),
    "quotient by a large constant": words("div.approx.f32 $d, $0, 0f7F000000;", [0x7F000000], 0),
}


def wrong_cases(on, cases=CASES, **options):
    """Each runs with inputs that differ by lane, and with uniform ones."""
    names = {}
    for name, case in cases.items():
        text = template(case.signature, f"{{ {SCRATCH} {case.text} }}")
        for is_uniform in (False, True):
            values = (np.full(LANES, source, np.uint64) for source in case.sources)
            inputs = (Input(type, x, is_uniform) for type, x in zip(text.sources, values, strict=True))
            names[Step(text, tuple(inputs))] = name
    program = Kernel(names)
    results = result_of(on, program.text, program.launch, "results", **options)
    return {
        name: hex(row[0]) for name, row in zip(names.values(), results, strict=True) if (row != CASES[name].right).any()
    }


@pytest.mark.parametrize(("on", "arch"), [("ptx", "gfx1100"), ("gfx", "gfx1100"), ("gfx", "gfx1201")])
def test_the_values_are_right(on, arch):
    assert wrong_cases(on, arch=arch) == {}


def test_llvm_still_gets_each_value_wrong(llvm_by_itself):
    """When this fails with a newer LLVM, the rules for the cases that it names can go."""
    right = CASES.keys() - wrong_cases("gfx").keys() - wrong_cases("gfx", arch="gfx1201").keys()
    # Some faults depend on the code around them.
    assert {name for name in right if not wrong_cases("gfx", {name: CASES[name]})} == set()


OWN_WORD = "ld.param.u64 %d1, [out]; mov.u32 %r1, %tid.x; mad.wide.u32 %d2, %r1, 4, %d1; ld.global.u32 %r2, [%d2];"
MASKED_INDEX = kernel(
    f"{OWN_WORD} shl.b32 %r2, %r2, 5; and.b32 %r3, %r1, %r2; setp.eq.u32 %p1, %r3, 0; @%p1 st.global.u32 [%d2], 7;",
    directives=".reqntid 64",
)
UNIFORM_TRAP = kernel(
    f"ld.param.u32 %r3, [n]; setp.gt.s32 %p1, %r3, 0; @%p1 bra $on; trap; $on: {OWN_WORD}"
    "cvt.u64.u32 %d3, %r3; ld.global.u64 %d4, [%d2]; add.u64 %d3, %d3, %d4; st.global.u64 [%d2], %d3;",
    parameters=".param .u64 out, .param .u32 n",
)
CHOSEN_ADDRESS = kernel(
    f".shared .u32 a[4], b[4]; {OWN_WORD} mov.u32 %r3, a+4; mov.u32 %r4, b+8; setp.eq.u32 %p1, %r2, 0;"
    "selp.b32 %r3, %r3, %r4, %p1; cvt.u64.u32 %d3, %r3; add.u64 %d3, %d3, 4; st.global.u64 [%d2], %d3;"
)
UPPER_TRUTH = kernel(f"{OWN_WORD} set.lt.f16x2.f16x2 %r3, %r1, %r2; shr.u32 %r3, %r3, 16; st.global.u32 [%d2], %r3;")
UNIFORM_SIGN = kernel(
    f"{OWN_WORD} ld.global.nc.b32 %r3, [%d1+512]; copysign.f32 %r3, %r3, 0f00000000; cvt.rn.f16.f32 %h1, %r3;"
    "cvt.rzi.s32.f16 %r3, %h1; st.global.u32 [%d2], %r3;"
)
SUBTRACTED_NEIGHBOUR = kernel(
    f"{OWN_WORD} shfl.sync.bfly.b32 %r3, %r2, 1, 31, -1; sub.u32 %r2, %r1, %r3; st.global.u32 [%d2], %r2;"
)


def masks_each_lane():
    data = np.arange(64, dtype=np.uint32) % 2
    return result_of("gfx", MASKED_INDEX, launch_of(data, threads=64)).tolist() == [7] * 32 + [7, 1] * 16


def compiles(text):
    try:
        return bool(translated(text).compilation(as_object=True).run().object)
    except CompileError:
        return False


def compiles_a_uniform_trap():
    return compiles(UNIFORM_TRAP)


def compiles_a_choice_of_addresses():
    return compiles(CHOSEN_ADDRESS)


def compiles_half_of_a_packed_comparison():
    return compiles(UPPER_TRUTH)


def compiles_a_uniform_sign():
    return compiles(UNIFORM_SIGN)


def keeps_dpp_out_of_subrev():
    """The executor follows the manual here, and GPUs do not, so only the assembly can tell."""
    assembly = assembly_of(SUBTRACTED_NEIGHBOUR)
    return "_dpp" in assembly and not re.search(r"v_subrev\w+_dpp", assembly)


def keeps_a_load_after_a_fence_out_of_the_scalar_cache():
    body = "ld.param.u64 %d0, [out]; membar.gl; ld.global.u32 %r1, [%d0+1024]; st.global.u32 [%d0], %r1;"
    return bool(re.search(r"global_load_b32 .*offset:1024", assembly_of(kernel(body))))


def keeps_a_uniform_half_through_a_select():
    body = f"""{OWN_WORD} ld.global.nc.f32 %f1, [%d1+8]; cvt.rn.f16x2.f32 %r3, %f1, %r2; mul.rn.f32 %f2, %r3, 2.0;
        setp.gt.f32 %p1, %f2, 3.0; setp.gt.u32 %p2, %r1, 5; selp.u32 %r4, 1, 0, %p1; selp.u32 %r4, 7, %r4, %p2;
        setp.ne.u32 %p3, %r4, 0; selp.b32 %r4, 1, 2, %p3; st.global.u32 [%d2], %r4;"""
    data = np.array([1, 1, 2], np.float32).view(np.uint32)
    return result_of("gfx", kernel(body), launch_of(data, threads=2))[:2].tolist() == [1, 1]


def rounds_a_double_down_on_cdna():
    body = "ld.param.u64 %d0, [out]; ld.global.v2.u64 {%d1, %d2}, [%d0]; add.rm.f64 %d1, %d1, %d2;"
    text, launch = kernel(f"{body} st.global.u64 [%d0], %d1;"), launch_of(np.array([1, -(2.0**-80)]), threads=1)
    return result_of("gfx", text, launch, arch="gfx942")[0] == 1 - 2.0**-53


def carries_each_element_of_an_accumulator_on_gfx908():
    pair = mma("c0", "a0", "b0", opcode=F32_MMA), mma("c4", "a0", "b2", opcode=F32_MMA)
    text = mma_kernel(*pair, "st.global.b32 [%at], %c6;", loop("bar.sync 0;"), loop(*pair))
    ours, right = (result_of(on, text, launch_of(small_halves(), 3), arch="gfx908") for on in ("gfx", "ptx"))
    return np.allclose(ours.view(np.float32)[512:], right.view(np.float32)[512:], atol=1e-3)


def merges_operations_that_share_an_operand_on_gfx950():
    body = f"""{OWN_WORD} ld.global.u32 %r3, [%d2+4]; and.b32 %r4, %r2, 7; xor.b32 %r3, %r4, %r3; xor.b32 %r4, %r4, 7;
        or.b32 %r3, %r3, %r4; st.global.u32 [%d2], %r3;"""
    launch = launch_of(np.array([0xF5, 0x100], np.uint32), threads=1)
    return result_of("gfx", kernel(body), launch, arch="gfx950")[0] == 0x107


def compiled_anyhow(text, arch):
    return translated(text, arch=arch).compilation(allow_missing_waits=True).run()


def has_all_its_waits(text, arch):
    return not compiled_anyhow(text, arch).missing_waits


def in_a_loop(*lines):
    start = f".shared .u32 tile[64]; .reg .pred %more; .reg .b32 %n0; {OWN_WORD} mov.u32 %r3, tile;"
    return kernel(f"{start} mad.lo.u32 %r3, %r1, 4, %r3; {loop(*lines, count='%r2')}")


def waits_for_lds_at_the_head_of_a_loop():
    text = in_a_loop("bar.sync 0; ld.shared.u32 %r4, [%r3+4]; st.shared.u32 [%r3], %r4;")
    outcomes = {has_all_its_waits(text, arch) for arch in ("gfx1100", "gfx1201", "gfx942")}
    assert len(outcomes) == 1
    return outcomes.pop()


def waits_for_stores_at_the_head_of_a_loop():
    """Without the workarounds there are no marks, so the checks cannot tell."""
    text = in_a_loop("fence.acq_rel.gpu; st.global.u32 [%d2], %n0; add.u64 %d2, %d2, 256;")
    waits = {"gfx1100": "s_waitcnt_vscnt null, 0x0", "gfx1201": "s_wait_storecnt 0x0", "gfx942": "vmcnt(0)"}
    loops = {arch: compiled_anyhow(text, arch).assembly.partition("Loop Header")[2] for arch in waits}
    outcomes = {wait in loops[arch] for arch, wait in waits.items()}
    assert len(outcomes) == 1
    return outcomes.pop()


def waits_for_the_cache_to_be_written_back():
    return has_all_its_waits(kernel("ld.param.u64 %d1, [out]; st.release.gpu.global.u32 [%d1], 1;"), "gfx942")


def separates_two_kinds_of_mfma_on_one_accumulator():
    opcodes = F32_MMA, F32_MMA.replace("f16", "bf16")
    steps = [mma("c0", "a0", "b0", opcode=opcode) for opcode in opcodes]
    return has_all_its_waits(mma_kernel(steps[0], loop(steps[1], steps[0])), "gfx950")


def waits_for_an_mfma_where_a_short_arm_is_skipped():
    work = "ld.shared.v4.b32 {%a0, %a1, %a2, %a3}, [0];", mma("c0", "a0", "b0", opcode=F32_MMA)
    signal = "@%odd red.shared.add.u32 [0], 1;"
    wait = "spin: ld.volatile.shared.u32 %t, [0]; setp.eq.u32 %always, %t, 0; @%always bra spin;"
    return has_all_its_waits(mma_kernel(loop(*work, signal, wait, "st.shared.b32 [64], %c0;")), "gfx942")


def waits_for_lds_at_a_barrier_whose_release_two_arms_share():
    first, second = "bar.sync 0; st.shared.u32 [%r1], 1;", "bar.red.popc.u32 %r2, 0, %p1; st.shared.u32 [%r1+4], %r2;"
    arms = f"setp.lt.u32 %p1, %r1, 32; @%p1 bra other; {first} bra join; other: {second} join:"
    return has_all_its_waits(kernel(f"{OWN_WORD} {arms}"), "gfx1100")


PROPERTIES = [
    waits_for_an_mfma_where_a_short_arm_is_skipped,
    waits_for_lds_at_a_barrier_whose_release_two_arms_share,
    waits_for_lds_at_the_head_of_a_loop,
    waits_for_stores_at_the_head_of_a_loop,
    waits_for_the_cache_to_be_written_back,
    separates_two_kinds_of_mfma_on_one_accumulator,
    merges_operations_that_share_an_operand_on_gfx950,
    carries_each_element_of_an_accumulator_on_gfx908,
    rounds_a_double_down_on_cdna,
    keeps_a_uniform_half_through_a_select,
    keeps_a_load_after_a_fence_out_of_the_scalar_cache,
    masks_each_lane,
    compiles_a_uniform_trap,
    compiles_a_uniform_sign,
    compiles_a_choice_of_addresses,
    compiles_half_of_a_packed_comparison,
    keeps_dpp_out_of_subrev,
]


@pytest.mark.parametrize("holds", PROPERTIES)
def test_the_code_is_right(holds):
    assert holds()


@pytest.mark.parametrize("holds", PROPERTIES)
def test_llvm_still_gets_the_code_wrong(holds, llvm_by_itself):
    assert not holds()


@pytest.mark.parametrize(
    ("lines", "right"),
    [
        ("cvt.u64.u32 %d5, %r2; rem.u64 %d5, %d4, %d5; cvt.u32.u64 %r3, %d5;", [2, 6]),
        ("selp.b64 %d5, %d3, %d4, %p1; cvt.u32.u64 %r3, %d5; and.b32 %r3, %r3, 15;", [0, 6]),
        ("selp.b64 %d5, %d3, %d4, %p1; ld.global.u8 %r3, [%d5];", [10, 16]),
        ("selp.b64 %d5, 6, %d4, %p1; cvt.u32.u64 %r3, %d5; and.b32 %r3, %r3, 15;", [6, 6]),
    ],
)
def test_an_operand_may_be_an_expression_on_an_address(lines, right):
    text = kernel(
        f"{OWN_WORD} mov.u64 %d3, table; add.u64 %d4, %d3, 6; setp.eq.u32 %p1, %r2, 4;"
        f"{lines} st.global.u32 [%d2], %r3;",
        before=".visible .global .align 16 .b8 table[8] = {10, 11, 12, 13, 14, 15, 16};",
    )
    assert result_of("gfx", text, launch_of(np.array([4, 16], np.uint32), threads=2)).tolist() == right
