"""The rules for waits, one by one. In each case the lines in brackets are needed, and are just enough."""

import re

import pytest

from tests.bench.waits import code_and_target, mutants, surroundings, weakened
from tests.kernels import F32_MMA, loop, mma, mma_kernel
from translator.llvm.origins import SourceMap
from translator.options import Options
from translator.targets.interface import Code
from translator.targets.registry import target_for

FRAME = """\t.amdgcn_target "amdgcn-amd-amdhsa--{gpu}"
\t.type f,@function
k: ; -- Begin function k
{body}
\t.amdhsa_kernel k
\t.end_amdhsa_kernel
\t.amdgpu_metadata
amdhsa.kernels:
  - .symbol: k.kd
\t.end_amdgpu_metadata
"""


def missing_in(gpu, text, is_ours=True):
    """`text` has its lines parted by bars."""
    lines = [line.strip() for line in f"{text} | s_endpgm".split("|")]
    body = "\n".join(line if line.endswith(":") else f"\t{line}" for line in lines)
    code = Code(FRAME.format(gpu=gpu, body=body), SourceMap() if is_ours else None, "k")
    return target_for(Options(arch=gpu)).missing_waits(code)


def load(register, modifier=""):
    return f"global_load_b32 {register}, v[20:21], off {modifier}"


def mfma(name, d="v[0:3]", c=None, a="v[40:41]"):
    return f"v_mfma_{name} {d}, {a}, v[42:43], {c or d}"


USE, STORE, SHARE = "v_mov_b32 v30, v0", "global_store_b32 v[20:21], v22, off", "ds_store_b32 v20, v21"
F16, DEEP, OLD = "f32_16x16x16_f16", "f32_16x16x32_f16", "f32_16x16x16f16"
WMMA = "v_wmma_f16_16x16x16_f16 {}, {}, v[40:47], v[48:55]"
DPP = "v_mov_b32_dpp v30, v0 quad_perm:[1,0,3,2] row_mask:0xf bank_mask:0xf bound_ctrl:1"
CASES = [
    # Registers that loads fill
    ("gfx1100", f"{load('v0')} | {load('v1')} | {STORE} | <s_waitcnt vmcnt(1)> | {USE}"),
    ("gfx942", f"{load('v0')} | {load('v1')} | {STORE} | <s_waitcnt vmcnt(2)> | {USE}"),
    ("gfx1100", f"{load('v0')} | <s_waitcnt vmcnt(0)> | v_mov_b32 v0, 1"),
    ("gfx1100", f"{load('v0')} | <s_waitcnt vmcnt(0)> | ds_load_b32 v0, v20"),
    ("gfx1201", f"{load('v0')} | <s_wait_loadcnt 0x0> | {load('v0')}"),
    ("gfx1201", f"image_sample_lz v0, v20, s[0:7], s[8:11] | s_wait_loadcnt 0x0 | <s_wait_samplecnt 0x0> | {USE}"),
    ("gfx1100", "s_load_b32 s4, s[0:1], 0x0 | s_load_b32 s5, s[0:1], 0x4 | <s_waitcnt lgkmcnt(0)> | s_mov_b32 s6, s4"),
    ("gfx1100", f"ds_load_b32 v0, v20 | s_load_b32 s5, s[0:1], 0x4 | <s_waitcnt lgkmcnt(0)> | {USE}"),
    ("gfx1201", f"flat_load_b32 v0, v[20:21] | <s_wait_loadcnt 0x0> | <s_wait_dscnt 0x0> | {USE}"),
    ("gfx942", f"{load('v0')} | flat_load_dword v1, v[20:21] | <s_waitcnt vmcnt(0)> | {USE}"),
    ("gfx1100", f"global_atomic_add_u32 v0, v[20:21], v22, off glc | <s_waitcnt vmcnt(0)> | {USE}"),
    ("gfx1100", f"{load('v0')} | s_cbranch_scc0 .L1 | {load('v1')} | .L1: | <s_waitcnt vmcnt(0)> | {USE}"),
    ("gfx1100", f".L1: | <s_waitcnt vmcnt(1)> | {USE} | {load('v0')} | {load('v1')} | s_cbranch_scc0 .L1"),
    ("gfx1100", f"{load('v0')} | s_swappc_b64 s[30:31], s[0:1] | s_endpgm | f: | <s_waitcnt vmcnt(0)> | {USE}"),
    (
        "gfx1100",
        f"s_swappc_b64 s[30:31], s[0:1] | {USE} | s_endpgm | f: | {load('v0')} | <s_waitcnt vmcnt(0)> | "
        "s_setpc_b64 s[30:31]",
    ),
    # Barriers, releases and acquires
    ("gfx1100", f".L1: | <s_waitcnt lgkmcnt(0)> | s_barrier | {SHARE} | s_cbranch_scc0 .L1"),
    ("gfx1201", f"{SHARE} | <s_wait_dscnt 0x0> | s_barrier_signal -1 | {SHARE} | s_barrier_wait -1"),
    ("gfx942", "ds_read_b32 v0, v20 | <s_waitcnt lgkmcnt(0)> | s_barrier"),
    ("gfx1100", f".L1: | ; release | <s_waitcnt_vscnt null, 0x0> | {STORE} | s_cbranch_scc0 .L1"),
    ("gfx1201", f"{STORE} | ; release | <s_wait_storecnt 0x0> | s_barrier_signal -1"),
    ("gfx942", f"{STORE} | {SHARE} | ; release of LDS | <s_waitcnt lgkmcnt(0)> | {STORE}"),
    ("gfx942", f"buffer_wbl2 sc1 | <s_waitcnt vmcnt(0)> | {STORE}"),
    ("gfx1100", f"{load('v0', 'glc')} | <s_waitcnt vmcnt(0)> | buffer_gl0_inv"),
    ("gfx1201", f"{STORE} | ; release | <s_wait_storecnt 0x0> | global_inv scope:SCOPE_DEV"),
    # RDNA's hazards
    ("gfx1201", f"{WMMA.format('v[0:7]', 'v[8:15]')} | s_nop 7 | <v_nop> | {WMMA.format('v[16:23]', 'v[0:7]')}"),
    ("gfx1151", "v_cmpx_eq_u32 v0, v1 | v_nop | <v_mov_b32 v0, v0> | v_permlanex16_b32 v0, v0, s0, s1"),
    ("gfx1100", f"v_exp_f32 v0, v1 | <s_waitcnt_depctr 0xfff> | {USE}"),
    ("gfx1100", f"v_exp_f32 v0, v1 | {'v_mov_b32 v2, 0 | ' * 5} <v_mov_b32 v2, 0> | {USE}"),
    ("gfx1100", f"v_exp_f32 v0, v1 | v_exp_f32 v2, v1 | <v_exp_f32 v3, v1> | {USE}"),
    ("gfx1201", "v_mov_b32 v0, s3 | s_mov_b32 s2, 0 | <s_wait_alu depctr_sa_sdst(0)> | s_mov_b32 s8, s2"),
    ("gfx1201", ".L1: | v_readfirstlane_b32 s2, v0 | <s_wait_alu 0xf1ff> | v_mov_b32 v0, s2 | s_cbranch_scc0 .L1"),
    (
        "gfx1201",
        "v_mov_b32 v0, vcc_lo | v_cmp_eq_u32 vcc_lo, v0, v1 | <s_wait_alu depctr_va_vcc(0)> | "
        "v_cndmask_b32 v0, v0, v1, vcc_lo",
    ),
    ("gfx1100", f"{STORE} | <s_nop 0> | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"),
    # MFMAs
    ("gfx90a", f"{mfma(OLD)} | <s_nop 10> | {USE}"),
    ("gfx942", f"{mfma(F16)} | <s_nop 6> | {USE}"),
    ("gfx950", f"{mfma(F16)} | <s_nop 7> | ds_write_b32 v20, v0"),
    ("gfx942", f"{mfma(F16)} | s_cbranch_scc0 .L1 | s_nop 7 | .L1: | <s_nop 5> | v_mov_b32 v0, 0"),
    ("gfx942", f"{mfma('f32_32x32x8_f16', 'v[0:15]')} | <s_nop 10> | {USE}"),
    ("gfx942", f"{mfma('f32_16x16x4_4b_f16', 'v[0:15]')} | <s_nop 10> | {USE}"),
    ("gfx942", f"{mfma('f32_16x16x4_f32')} | <s_nop 9> | {USE}"),
    ("gfx942", f"{mfma('f32_4x4x4_16b_f16')} | <s_nop 1> | {mfma('f32_4x4x4_16b_f16')}"),
    ("gfx942", f"{mfma(F16)} | <s_nop 6> | {mfma(F16, 'v[4:7]', a='v[0:1]')}"),
    ("gfx942", f"{mfma(F16)} | <s_nop 4> | {mfma(F16, 'v[2:5]')}"),
    ("gfx942", f"{mfma(F16)} | <s_nop 4> | {mfma('f32_16x16x4_f32')}"),
    ("gfx950", f"{mfma(DEEP)} | <s_nop 5> | {mfma(F16)}"),
    ("gfx942", f"{mfma(F16, 'v[4:7]', 'v[0:3]')} | <s_nop 2> | v_mov_b32 v0, 0"),
    ("gfx942", f"v_mov_b32 v40, 0 | <s_nop 1> | {mfma(F16)}"),
    ("gfx942", f"v_cmpx_eq_u32 vcc, v8, v9 | <s_nop 3> | {mfma(F16)}"),
    ("gfx942", f"{mfma('f64_16x16x4_f64', 'v[0:7]')} | <s_nop 10> | {USE}"),
    ("gfx950", f"{mfma('f64_16x16x4_f64', 'v[0:7]')} | s_nop 9 | <s_nop 8> | {USE}"),
    ("gfx90a", f"{mfma('f64_16x16x4f64', 'v[0:7]')} | s_nop 9 | <s_nop 7> | ds_write_b32 v20, v0"),
    ("gfx90a", f"{mfma('f64_4x4x4f64', 'v[0:1]')} | <s_nop 1> | v_fma_f64 v[8:9], v[8:9], v[8:9], v[8:9]"),
    ("gfx908", f"{mfma(OLD, 'a[0:3]')} | <s_nop 9> | v_accvgpr_read_b32 v0, a0"),
    ("gfx908", f"{mfma(OLD, 'a[0:3]')} | <s_nop 6> | v_accvgpr_write_b32 a0, v0"),
    ("gfx908", f"v_accvgpr_write_b32 a0, v0 | <s_nop 0> | {mfma(OLD, 'a[0:3]')}"),
    ("gfx908", "v_mov_b32 v0, 0 | <s_nop 1> | v_accvgpr_write_b32 a0, v0"),
    ("gfx908", "v_accvgpr_read_b32 v0, a0 | <s_nop 1> | ds_write_b32 v20, v0"),
    # CDNA's other hazards
    ("gfx908", f"v_mov_b32 v0, 0 | <s_nop 1> | {DPP}"),
    ("gfx90a", f"v_cmpx_eq_u32 vcc, v8, v9 | <s_nop 4> | {DPP}"),
    ("gfx90a", "v_readfirstlane_b32 s0, v0 | <s_nop 4> | global_load_dword v1, v0, s[0:1]"),
    ("gfx90a", "v_readfirstlane_b32 s0, v0 | <s_nop 3> | v_readlane_b32 s1, v0, s0"),
    ("gfx90a", "v_div_scale_f32 v0, vcc, v1, v2, v1 | <s_nop 3> | v_div_fmas_f32 v4, v1, v2, v3"),
    ("gfx90a", "global_store_dwordx4 v[20:21], v[0:3], off | <s_nop 0> | v_mov_b32 v3, 0"),
    ("gfx942", "buffer_store_dwordx3 v[0:2], v20, s[0:3], 0 offen | <s_nop 1> | v_mov_b32 v0, 0"),
    ("gfx90a", f"v_dot4_i32_i8 v0, v1, v2, v0 | <s_nop 2> | {USE}"),
    ("gfx942", "v_readfirstlane_b32 s0, v0 | <s_nop 1> | v_mov_b32 v0, s0"),
    ("gfx942", "v_mov_b32 v0, 0 | <s_nop 0> | v_readfirstlane_b32 s0, v0"),
    ("gfx942", f"v_rcp_f32 v0, v1 | <s_nop 0> | {USE}"),
    ("gfx942", f"v_cvt_f16_f32_sdwa v0, v1 dst_sel:WORD_1 | <s_nop 0> | {USE}"),
    ("gfx942", f"v_fma_f16 v0, v1, v2, v3 op_sel:[0,0,0,1] | <s_nop 0> | {USE}"),
    ("gfx950", "v_mov_b32 v0, 0 | <s_nop 1> | v_permlane16_swap_b32 v0, v1"),
    ("gfx942", "s_mov_b32 m0, s0 | <s_nop 0> | buffer_load_dword v0, s[4:7], 0 offen lds"),
    ("gfx908", "s_setreg_b32 hwreg(HW_REG_MODE, 0, 2), s0 | <s_nop 1> | s_getreg_b32 s0, hwreg(HW_REG_MODE)"),
]


@pytest.mark.parametrize(("gpu", "text"), CASES)
def test_each_wait_is_needed_and_is_enough(gpu, text):
    def with_waits(text):
        return re.sub("[<>]", "", text)

    assert missing_in(gpu, with_waits(text)) == []
    for wait in re.finditer("<(.*?)>", text):
        for less in ["", *weakened(f"\t{wait[1]}")]:
            assert missing_in(gpu, with_waits(text[: wait.start()] + less + text[wait.end() :])), less


@pytest.mark.parametrize(
    ("gpu", "text"),
    [
        ("gfx1100", f"{load('v0')} | {load('v0')}"),
        ("gfx942", f"flat_load_dword v0, v[20:21] | s_waitcnt lgkmcnt(0) | {load('v0')}"),
        ("gfx1201", "ds_load_u16_d16_hi v0, v20 | v_mov_b16 v1.l, v0.l"),
        ("gfx942", f"buffer_load_dword v0, s[4:7], 0 offen lds | {USE} | s_barrier"),
        ("gfx942", f"{load('v0')} | ds_read_b32 v1, v20 | s_waitcnt 0x70 | v_add_u32 v0, v0, v1"),
        ("gfx1100", f"{load('v0')} | s_trap 2 | {USE}"),
        ("gfx1100", f"{STORE} | ds_bpermute_b32 v0, v1, v2 | s_barrier"),
        ("gfx1100", "scratch_store_b32 off, v0, off | ; release | s_barrier"),
        ("gfx1151", f"v_exp_f32 v0, v1 | {USE}"),
        ("gfx1201", "s_mov_b32 s2, 0 | v_mov_b32 v0, s2"),
        ("gfx1201", "v_mov_b32 v0, s2 | v_readfirstlane_b32 s2, v0 | s_mov_b32 s8, ttmp9 | v_mov_b32 v0, s2"),
        ("gfx1201", "v_mov_b32 v0, s2 | v_readfirstlane_b32 s2, v0 | s_mov_b32 s8, s2"),
        ("gfx950", f"{mfma(F16)} | {mfma(F16)}"),
        ("gfx942", f"{mfma(F16)} | {mfma('f32_16x16x16_bf16')}"),
        ("gfx942", "buffer_store_dwordx4 v[0:3], v20, s[0:3], s4 offen | v_mov_b32 v0, 0"),
        ("gfx90a", "v_dot4_i32_i8 v0, v1, v2, v0 | v_dot4_i32_i8 v0, v1, v2, v0"),
    ],
)
def test_these_need_no_wait(gpu, text):
    assert missing_in(gpu, text) == []


@pytest.mark.parametrize(
    ("gpu", "text"),
    [
        ("gfx942", "ds_read_b32 v0, v20 | s_barrier"),
        ("gfx942", "v_add_co_u32 v0, vcc, v0, v2 | v_addc_co_u32 v1, vcc, v1, v3, vcc"),
        ("gfx1201", f"v_mov_b32 v0, s2 | s_mov_b32 s2, 0 | {'s_mov_b32 s8, 0 | ' * 10} v_mov_b32 v0, s2"),
        ("gfx1100", f"s_endpgm | f: | {load('v0')} | {USE}"),
    ],
)
def test_other_compilers_answer_only_for_what_the_hardware_needs_of_their_kernel(gpu, text):
    assert missing_in(gpu, text)
    assert missing_in(gpu, text, is_ours=False) == []


def test_a_barrier_that_invalidates_is_taken_to_release_in_other_compilers_code():
    assert missing_in("gfx1100", f"{STORE} | s_barrier", is_ours=False) == []
    assert missing_in("gfx1100", f"{STORE} | s_barrier | buffer_gl0_inv", is_ours=False)


def test_a_finding_names_both_lines():
    (found,) = missing_in("gfx1100", f"{load('v0')} | {load('v1')} | s_waitcnt vmcnt(1) | v_add_f32 v2, v0, v1 | {USE}")
    assert (found.line, found.instruction) == (7, "v_add_f32 v2, v0, v1")
    assert found.message == "v1 is read before the wait for the load at line 5 (global_load_b32)"


#: LLVM parts two loads in case a page fault replays them, and waits for a loop's operands before it enters.
NOT_NEEDED = r"global_load\w+ \| s_nop N \| global_load\w+|.* \| s_wait\w+ N \| \.LBB\w+:"


@pytest.mark.parametrize("arch", ["gfx1100", "gfx1201", "gfx908", "gfx950"])
def test_the_loss_of_any_wait_that_llvm_makes_for_a_loop_of_mmas_is_noticed(arch):
    steps = mma("c0", "a0", "b0", opcode=F32_MMA), "ex2.approx.ftz.f32 %c4, %c0; add.f32 %c5, %c4, %c1;"
    code, target = code_and_target(mma_kernel(loop(*steps)), arch)
    lines = code.text.split("\n")
    outcomes = {row: bool(target.missing_waits(mutant)) for row, mutant in mutants(code)}
    assert len(outcomes) > 5
    unnoticed = [surroundings(lines, row) for row, is_noticed in outcomes.items() if not is_noticed]
    assert [wait for wait in unnoticed if not re.fullmatch(NOT_NEEDED, wait)] == []
