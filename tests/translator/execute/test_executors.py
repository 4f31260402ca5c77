"""Memory, control flow and the warp's instructions, on both executors; then what only one of them must notice."""

import json
import re

import numpy as np
import pytest

from inspector.samples import sample_files
from tests.executors import EXECUTORS, executed, launch_of, result_of, small_halves
from tests.kernels import kernel, line_of, mma, mma_kernel
from translator.errors import LaunchError, RunError
from translator.execute.launch import Launch
from translator.execute.results import check_expectations, count_instructions

T = np.arange(64)
LANE = T % 32
START = "ld.param.u64 %d0, [out]; mov.u32 %r0, %tid.x; mad.wide.u32 %d1, %r0, 4, %d0;"
START += "and.b32 %r8, %r0, 1; setp.ne.u32 %p0, %r8, 0;"
END = "st.global.u32 [%d1], %r1;"
TILE = ".shared .align 16 .b32 tile[256]; mov.u32 %r7, tile; mad.lo.u32 %r6, %r0, 4, %r7;"
FACTORIAL = """.func (.reg .u32 r) f(.reg .u32 n) { .reg .pred p; .reg .u32 m;
    mov.u32 r, 1; setp.eq.u32 p, n, 0; @p ret;
    sub.u32 m, n, 1; call (r), f, (m); mad.lo.u32 r, r, n, m; }"""
SWAP = """.func (.param .align 4 .b8 r[12]) f(.param .align 4 .b8 a[12]) { .reg .b32 x; ld.param.b32 x, [a+8];
    st.param.b32 [r], x; }"""


def program(body, before=""):
    return kernel(f"{START}\n{body}\n{END}", before)


def run(on, body, before="", threads=64, **options):
    return executed(on, program(body, before), launch_of(np.zeros(64, np.uint32), threads=threads), **options)


def recursion(n):
    return recursion(n - 1) * n + n - 1 if n else 1


PROGRAMS = {
    "shuffle up": (
        "shfl.sync.up.b32 %r1|%p1, %r0, 3, 0x1800, -1; @!%p1 mov.u32 %r1, 99;",
        np.where(T % 8 < 3, 99, T - 3),
    ),
    "shuffle down": ("shfl.sync.down.b32 %r1, %r0, %r8, 31, -1;", np.where(LANE == 31, T, T + T % 2)),
    "shuffle across rows": ("shfl.sync.bfly.b32 %r1, %r0, 16, 31, -1;", T ^ 16),
    "shuffle by index": ("shfl.sync.idx.b32 %r1, %r0, 2, 0x101F, -1;", T // 16 * 16 + 2),
    "ballot": ("vote.sync.ballot.b32 %r1, !%p0, -1;", 0x55555555),
    "a vote after lanes exit": ("@%p0 exit; vote.sync.all.pred %p1, !%p0, -1; selp.u32 %r1, 7, 1, %p1;", 7 - T % 2 * 7),
    "match": ("match.any.sync.b32 %r1, %r8, -1;", np.where(T % 2, 0xAAAAAAAA, 0x55555555)),
    "redux": ("redux.sync.add.u32 %r1, %r0, -1;", 496 + T // 32 * 1024),
    "lanes meet again": (
        "@%p0 bra cold; back: activemask.b32 %r1; bra done; cold: st.global.u32 [%d1], 1; bra back; done:",
        0xFFFFFFFF,
    ),
    "special registers": (
        "mov.u32 %r1, %lanemask_le; mov.u32 %r2, %warpid; mov.u32 %r3, %ntid.x; mad.lo.u32 %r1, %r2, %r3, %r1;",
        ((2 << LANE) - 1 + T // 32 * 64) % 2**32,
    ),
    "a barrier": (
        f"{TILE} st.shared.u32 [%r6], %r0; bar.sync 0; xor.b32 %r6, %r6, 128; ld.shared.u32 %r1, [%r6];",
        T ^ 32,
    ),
    "a counting barrier": ("bar.red.popc.u32 %r1, 0, %p0;", 32),
    "atomics": (
        f"{TILE} st.shared.u32 [tile], 0; bar.sync 0; red.shared.max.u32 [tile], %r0; bar.sync 0;"
        "atom.global.inc.u32 %r2, [%d1], 5; atom.cas.b32 %r2, [%d1], 1, 9;"
        "ld.shared.u32 %r1, [tile]; add.u32 %r1, %r1, %r2;",
        64,
    ),
    "generic addresses": (
        f"{TILE} .local .b32 own[2]; cvta.local.u64 %d2, own; cvt.u64.u32 %d3, %r6; cvta.shared.u64 %d3, %d3;"
        "selp.b64 %d2, %d2, %d3, %p0; st.u32 [%d2], %r0; isspacep.shared %p1, %d2;"
        "ld.u32 %r1, [%d2]; @%p1 neg.s32 %r1, %r1;",
        np.where(T % 2, T, -T) % 2**32,
    ),
    "a narrow load": ("st.global.u8 [%d1+1], 200; ld.global.s8 %r1, [%d1+1];", 2**32 - 56),
    "variables": (
        ".global .s16 t[3] = {5, -6}; .const .u64 p[1] = {generic(t)+2}; ld.const.u64 %d2, [p]; ld.u16 %r1, [%d2];",
        65530,
    ),
    "a copy that fills with zeros": (
        f"{TILE} .global .align 16 .b8 g[4] = {{1, 2, 3, 4}}; and.b32 %r2, %r0, 3;"
        "cp.async.ca.shared.global [%r6], [g], 4, %r2; cp.async.wait_all; ld.shared.u32 %r1, [%r6];",
        np.array([0, 1, 0x201, 0x30201])[T % 4],
    ),
    "a matrix through shared memory, transposed twice": (
        f"{TILE} mad.lo.u32 %r6, %r0, 16, %r7; stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r6], {{%r0}};"
        "bar.warp.sync -1;"
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%r6]; movmatrix.sync.aligned.m8n8.trans.b16 %r1, %r1;",
        T,
    ),
    "a branch table": (
        "to: .branchtargets a, b; brx.idx %r8, to; a: mov.u32 %r1, 10; bra done; b: mov.u32 %r1, 20; done:",
        10 + T % 2 * 10,
    ),
    "recursion": ("and.b32 %r2, %r0, 7; call (%r1), f, (%r2);", [recursion(t % 8) for t in T], FACTORIAL),
    "a struct by value": (
        ".param .align 4 .b8 a[12], r[12]; st.param.b32 [a+8], %r0; call (r), f, (a); ld.param.b32 %r1, [r];",
        T,
        SWAP,
    ),
    "a parameter by its address": (
        "mov.u32 %r2, out; ld.param.u64 %d2, [%r2]; sub.u64 %d2, %d1, %d2; cvt.u32.u64 %r1, %d2;",
        4 * T,
    ),
}


@pytest.mark.parametrize("on", EXECUTORS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(on, name):
    body, expected, *before = PROGRAMS[name]
    assert run(on, body, *before).buffers.contents()["data"].tolist() == np.broadcast_to(expected, 64).tolist()


@pytest.mark.parametrize("on", EXECUTORS)
@pytest.mark.parametrize("path", sample_files(), ids=lambda path: path.stem)
def test_the_samples_give_what_their_launch_files_expect(on, path):
    launch = Launch.read(path.with_suffix(".json"))
    assert json.loads(path.with_suffix(".json").read_text())["expect"]
    text = path.read_text()
    # That one has a race, which the guide mends in this way.
    text = text.replace("bar.warp.sync \t-1", "bar.sync 0") if path.stem == "sharpen" else text
    assert list(check_expectations(launch, executed(on, text, launch).buffers.contents())) == []


@pytest.mark.parametrize("on", EXECUTORS)
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("st.volatile.global.u32 [%d1+4], 1;", "out of bounds: at byte 256 of buffer data"),
        ("ld.volatile.global.u32 %r1, [%d1+-4];", "out of bounds: at byte -4"),
        ("ld.volatile.shared.u32 %r1, [%r6+1024];", "out of bounds: at byte 1024"),
        ("st.volatile.global.u32 [64], 1;", "nothing lies at 0x40"),
        ("@%p0 trap;", "trapped"),
    ],
)
def test_a_fault_is_reported_with_its_line(on, line, message):
    with pytest.raises(RunError, match=message) as caught:
        run(on, f"{TILE}\n{line}")
    assert (caught.value.line, caught.value.is_ours) == (line_of(program(f"{TILE}\n{line}"), line), False)


@pytest.mark.parametrize("on", EXECUTORS)
def test_the_step_limit_says_where_each_warp_stands(on):
    spin = "setp.lt.u32 %p1, %r0, 32; @%p1 bra meet; spin: ld.volatile.global.u32 %r1, [%d1]; setp.eq.u32 %p2, %r1, 0;"
    with pytest.raises(RunError, match=r"(?s)still running after 2000 .*warp 0 .*(bar\.sync|s_barrier).*warp 1 "):
        run(on, f"{spin} @%p2 bra spin; meet: bar.sync 0;", limit=2000)


@pytest.mark.parametrize("on", EXECUTORS)
@pytest.mark.parametrize("store", ["st.global.u32 [%d1], %r0;", "red.global.add.u32 [%d1], 1;"])
def test_the_default_limit_is_for_each_block_and_a_given_one_for_all(on, store, monkeypatch):
    monkeypatch.setattr("translator.execute.grid.DEFAULT_LIMIT", 200)
    launch = launch_of(np.zeros(64, np.uint32), blocks=100)
    assert executed(on, program(store), launch, limit=None).counts.total() > 200
    with pytest.raises(RunError, match="after 200 warp instructions\n"):
        executed(on, program(store), launch, limit=200)
    endless = "again: red.global.add.u32 [%d1], 1; bra again;"
    with pytest.raises(RunError, match="after 200 warp instructions in one block"):
        executed(on, program(endless), launch, limit=None)


@pytest.mark.parametrize("on", EXECUTORS)
def test_counts(on):
    body = "again: add.u32 %r1, %r1, 1; st.volatile.global.u32 [%d1], %r1; setp.lt.u32 %p1, %r1, 50;\n@%p1 bra again;"
    assert count_instructions(run(on, body)).by_line[line_of(program(body), "again:")] >= 2 * 50


@pytest.mark.parametrize("on", EXECUTORS)
def test_too_much_shared_memory_is_refused(on):
    with pytest.raises(LaunchError, match="needs 300000 bytes"):
        executed(on, program(""), launch_of(np.zeros(64, np.uint32), dynamic_shared=300000))


def test_the_reference_finds_a_deadlock():
    body = "@%p0 bra other; bar.warp.sync -1; bra done; other: vote.sync.any.pred %p1, %p0, -1; done:"
    with pytest.raises(RunError, match=r"(?s)deadlock.*0x55555555 at line \d+, bar.warp.sync"):
        run("ptx", body)


@pytest.mark.parametrize("on", EXECUTORS)
def test_the_size_of_dynamic_shared_memory_is_known_with_no_array_there(on):
    before = ".func (.reg .u32 y) size() { mov.u32 y, %dynamic_smem_size; }"
    for text in (program("mov.u32 %r1, %dynamic_smem_size;"), program(f"{TILE} call (%r1), size;", before)):
        assert result_of(on, text, launch_of(np.zeros(32, np.uint32), dynamic_shared=4100)).tolist() == [4100] * 32


def test_in_the_reference_a_copy_arrives_only_when_it_is_waited_for():
    copy = f"{TILE} st.shared.u32 [%r6], 7; cp.async.ca.shared.global [%r6], [%d1], 4; cp.async.commit_group;"
    for pending, expected in ((0, 0), (1, 7)):
        body = f"{copy} cp.async.wait_group {pending}; ld.shared.u32 %r1, [%r6];"
        assert (run("ptx", body).buffers.contents()["data"] == expected).all()


def test_the_reference_refuses_an_mma_by_part_of_a_warp():
    with pytest.raises(RunError, match="all 32 lanes"):
        result_of("ptx", mma_kernel("@%odd ret;", mma("c0", "a0", "b0")), launch_of(small_halves(), 1))


@pytest.mark.parametrize(
    ("before_the_wmma", "message"),
    [
        ("s_mov_b32 exec_lo, 0xffff", "lanes off"),
        ("\n\t".join(f"v_mbcnt_lo_u32_b32 v{index}, -1, 0" for index in range(64)), "do not repeat"),
        ("v_frobnicate_b32 v0, v1", "does not know the instruction v_frobnicate_b32"),
    ],
    ids=["lanes off", "halves differ", "unknown"],
)
def test_gfx11_is_strict(before_the_wmma, message):
    def edit(assembly):
        return assembly.replace("\tv_wmma", f"\ts_waitcnt vmcnt(0) lgkmcnt(0)\n\t{before_the_wmma}\n\tv_wmma")

    with pytest.raises(RunError, match=message):
        result_of("gfx", mma_kernel(mma("c0", "a0", "b0")), launch_of(small_halves(), 1), edit=edit)


def test_a_kernel_that_is_undefined_from_its_start_stops_with_a_reason():
    store_to_nowhere = kernel("st.u32 [%d1], %r1;")
    with pytest.raises(RunError, match="LLVM left no instruction"):
        executed("gfx", store_to_nowhere, launch_of(np.zeros(1, np.uint32)))


def test_a_denormal_mode_that_the_executor_lacks_is_named():
    with pytest.raises(RunError, match="denorm_mode_32 is 1") as caught:
        run("gfx", "", edit=lambda text: re.sub(r"(denorm_mode_32) \d", r"\1 1", text))
    assert caught.value.is_ours


def test_registers_and_lds_start_as_junk():
    from_lds = run("gfx", f"{TILE} ld.volatile.shared.u32 %r1, [%r6];")

    def read_an_unused_register(text):
        return re.sub(r"(\.amdhsa_next_free_vgpr) .*", r"\1 201", text.replace("0x4d", "v200"))

    from_a_register = run("gfx", "mov.u32 %r1, 77;", edit=read_an_unused_register)
    assert all(np.isnan(x.buffers.contents()["data"].view(np.float32)).all() for x in (from_lds, from_a_register))


def test_gfx11_lists_the_exchanges_that_read_an_inactive_lane():
    whole, part = (
        run("gfx", f"{guard} shfl.sync.idx.b32 %r1, %r0, %r8, 31, -1;")
        for guard in ("", "@!%p0 exit; add.u32 %r8, %r8, %r0;")
    )
    assert not whole.inactive_reads
    assert [(part.listing[row].text.split()[0], count) for row, count in part.inactive_reads.items()] == [
        ("ds_bpermute_b32", 2)
    ]
