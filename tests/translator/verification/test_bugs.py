"""Each bug beside its mended twin. A line that ends in `// here` must be one of the bug's two ends."""

import numpy as np
import pytest

from tests.bugs import FILL, KEEP, NEIGHBOUR, report_on, text_of
from tests.executors import launch_of
from tests.kernels import F32_MMA, mma, module_of
from translator import translate, verify

COPY = "cp.async.ca.shared.global [%r1], [%d1], 4; // here\n cp.async.commit_group;"
MBARRIER = "@%p0 mbarrier.init.shared.b64 [ready], 32; bar.sync 0;"
AWAIT = "$wait: mbarrier.try_wait.parity.shared.b64 %p3, [ready], 0; @!%p3 bra $wait;"
FENCED = "st.shared.u32 [%r1], %r0; fence.proxy.async; bar.sync 0;"
BULK_OUT = "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%d0], [tile], 256; // here\n cp.async.bulk.commit_group;"
WHOLE_TILE = "mad.lo.u32 %r4, %r0, 8, %tile; st.shared.u64 [%r4], 0; // here\n"
WGMMA = (
    "cvt.u64.u32 %d3, %tile; shr.u64 %d3, %d3, 4; mov.b32 %a0, 0; wgmma.fence.sync.aligned;"
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{%f0, %f1, %f2, %f3}}, {{%a0, %a0, %a0, %a0}}, %d3, 0, 1, 1, 0;"
    "wgmma.commit_group.sync.aligned; // here\n"
)
WGMMA_WAIT = "wgmma.wait_group.sync.aligned 0;"


def flagged(before, after):
    """Block 0 stores a word and sets a flag. Block 1 sees the flag and loads the word."""
    return f"""@!%p0 ret; @!%p2 bra $second; st.global.u32 [%d0+4], 7; // here
    {before} atom.global.add.u32 %r3, [%d0], 1; ret;
    $second: ld.volatile.global.u32 %r3, [%d0]; setp.eq.u32 %p3, %r3, 0; @%p3 bra $second; {after}
    ld.global.u32 %r3, [%d0+4]; // here
    mad.wide.u32 %d2, %block, 4, %d0; st.global.u32 [%d2+8], %r3;"""


#: The text has `{}` where its twin has the mend, or else two things in turn.
RACES = {
    "load before the barrier": (
        f"st.shared.u32 [%r1], %r0; // here\n {{}} ld.shared.u32 %r3, [%r2]; {KEEP}",
        "",
        "bar.sync 0;",
    ),
    "store after a load": (
        f"{FILL} ld.shared.u32 %r3, [%r2]; // here\n {{}} st.shared.u32 [%r1], 99; {KEEP}",
        "",
        "bar.sync 0;",
    ),
    "stencil in place": (
        f"{FILL} {NEIGHBOUR} ld.shared.u32 %r3, [%r4]; // here\n"
        "ld.shared.u32 %r5, [%r1]; {} st.shared.u32 [%r1], %r3;" + KEEP,
        "shfl.sync.idx.b32 %r6, %r0, 0, 31, -1;",
        "bar.warp.sync -1;",
    ),
    "volatile lanes in step": (
        f"{NEIGHBOUR} st.volatile.shared.u32 [%r1], %r0; // here\n {{}} ld.volatile.shared.u32 %r3, [%r4]; {KEEP}",
        "",
        "bar.warp.sync -1;",
    ),
    "half of a warp meets": (
        "st.shared.u32 [%r1], %r0; // here\n and.b32 %r5, %r0, 16; shl.b32 %r5, 0xFFFF, %r5; bar.warp.sync %r5;"
        f"xor.b32 %r4, %r0, {{}}; mad.lo.u32 %r4, %r4, 4, %tile; ld.shared.u32 %r3, [%r4]; {KEEP}",
        "16",
        "15",
    ),
    "one word, different values": ("st.shared.u32 [tile], {}; // here\n ld.shared.u32 %r3, [tile];" + KEEP, "%r0", "5"),
    "neighbouring halves": (
        "mad.lo.u32 %r4, %r0, 2, %tile; st.shared.u16 [%r4], %r0; // here\n ld.shared.u{} %r3, [{}];" + KEEP,
        "32 %r1",
        "16 %r4",
    ),
    "counter cleared too late": (
        "@%p0 st.shared.u32 [tile], 0; // here\n {} red.shared.add.u32 [tile], 1;",
        "",
        "bar.sync 0;",
    ),
    "named barrier": (
        "@%p1 st.shared.u32 [%r1], %r0; // here\n @%p1 bar.arrive 1, {}; @%p1 ret; {} ld.shared.u32 %r3, [%r2];" + KEEP,
        "32 ",
        "64 bar.sync\t1,64;",
    ),
    "copy with no wait": (f"{COPY} {{}} bar.sync 0; ld.shared.u32 %r3, [%r2]; {KEEP}", "", "cp.async.wait_all;"),
    "copy with no barrier": (f"{COPY} cp.async.wait_all; {{}} ld.shared.u32 %r3, [%r2]; {KEEP}", "", "bar.sync 0;"),
    "copy over what is being read": (f"{FILL} ld.shared.u32 %r3, [%r2]; {KEEP} {{}} {COPY}", "", "bar.sync 0;"),
    "mbarrier": (
        f"{MBARRIER} @!%p1 bra $take; st.shared.u32 [%r1], %r0; // here\n mbarrier.arrive.shared.b64 _, [ready]; ret;"
        f"$take: {{}} ld.shared.u32 %r3, [%r2]; {KEEP}",
        "",
        AWAIT,
    ),
    "bulk copy that one warp awaits": (
        f"{MBARRIER} @%p0 mbarrier.expect_tx.shared.b64 [ready], 256; @%p1 mbarrier.arrive.shared.b64 _, [ready];"
        "@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%d0], 256, [ready]; // here\n"
        f"{{}} {AWAIT} $go: ld.shared.u32 %r3, [%r1]; st.global.u32 [%d1+256], %r3;",
        "@!%p1 bra $go;",
        "",
    ),
    "bulk store with no wait": (
        f"{FENCED} @%p0 cp.async.bulk.global.shared::cta.bulk_group [%d0], [tile], 256; // here\n"
        "cp.async.bulk.commit_group; {} bar.sync 0; st.shared.u32 [%r1], 99;",
        "",
        "cp.async.bulk.wait_group.read 0;",
    ),
    "flag in shared memory": (
        "@%p0 st.shared.u32 [ready], 0; bar.sync 0; @%p1 bra $spin; st.shared.u32 [%r1], 1; // here\n"
        "{} bar.warp.sync -1; st.volatile.shared.u32 [ready], 1; ret; $spin: ld.volatile.shared.u32 %r5, [ready];"
        f"setp.eq.u32 %p3, %r5, 0; @%p3 bra $spin; membar.cta; ld.shared.u32 %r3, [%r2]; {KEEP}",
        "",
        "membar.cta;",
    ),
    "no proxy fence before a bulk copy overwrites": (
        f"st.shared.u32 [%r1], %r0; // here\n {{}} {MBARRIER} @%p0 mbarrier.expect_tx.shared.b64 [ready], 256;"
        "@%p1 mbarrier.arrive.shared.b64 _, [ready];"
        "@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%d0+512], 256, [ready];"
        f"// here\n {AWAIT} {BULK_OUT.replace('// here', '')}",
        "",
        "fence.proxy.async;",
    ),
    "counter loaded by the thread that happens to come last": (
        "@%p0 st.shared.u32 [tile], 0; bar.sync 0; atom.shared.add.u32 %r3, [tile], 1; // here\n"
        f"setp.gt.u32 %p3, %r3, 5; @%p3 bra $full; {KEEP} $full: {{}} setp.ne.u32 %p4, %r0, 63; @%p4 ret;"
        "ld.shared.u32 %r3, [tile]; // here\n st.global.u32 [%d0+512], %r3;",
        "",
        "bar.sync 0;",
    ),
    "counter loaded after a test of capacity": (
        "atom.global.add.u32 %r3, [%d0+1024], 1; // here\n setp.gt.u32 %p3, %r3, 99; @%p3 ret;"
        "mad.wide.u32 %d2, %r3, 4, %d0; st.global.u32 [%d2], 1; {} setp.ne.u32 %p4, %r0, 63; @%p4 ret;"
        "ld.global.u32 %r5, [%d0+1024]; // here\n st.global.u32 [%d0+512], %r5;",
        "",
        "bar.sync 0;",
    ),
    "value loaded after a compare-and-swap loop": (
        "mov.u32 %r3, 0; $again: add.u32 %r4, %r3, 1; atom.global.cas.b32 %r5, [%d0], %r3, %r4; // here\n"
        "setp.ne.u32 %p3, %r5, %r3; mov.u32 %r3, %r5; @%p3 bra $again; {} setp.ne.u32 %p4, %r0, 63; @%p4 ret;"
        "ld.global.u32 %r6, [%d0]; // here\n st.global.u32 [%d0+512], %r6;",
        "",
        "bar.sync 0;",
    ),
    "counter cleared after a loop that takes work from it": (
        "$more: atom.global.add.u32 %r3, [%d0+1024], 1; // here\n setp.gt.u32 %p3, %r3, 99; @%p3 bra $done;"
        f"{KEEP} bra $more; $done: {{}} setp.eq.u32 %p4, %r0, 63; @%p4 st.global.u32 [%d0+1024], 0; // here",
        "",
        "bar.sync 0;",
    ),
    "third lane that loads": (
        f"{FILL} @!%p1 ret; ld.shared.u32 %r3, [tile]; // here\n {KEEP} setp.lt.u32 %p3, %r0, {{}}; @%p3 ret;"
        "bar.warp.sync -1; setp.eq.u32 %p3, %r0, 31; @%p3 st.shared.u32 [tile], 99;",
        "4",
        "0",
    ),
    "used load before a dropped one": (
        f"{FILL} ld.shared.u32 %r3, [%r2]; // here\n {KEEP} ld.shared.u32 %r5, [%r2]; {{}}"
        "@!%p1 st.shared.u32 [%r1], 99;",
        "",
        "bar.sync 0;",
    ),
    "square of a racing zero": (
        "st.shared.u32 [%r1], 0; bar.sync 0; ld.shared.u32 %r3, [%r2]; // here\n {} @!%p1 st.shared.u32 [%r1], 9;"
        "mul.lo.u32 %r3, %r3, %r3;" + KEEP,
        "",
        "bar.sync 0;",
    ),
    "racing guard that is false": (
        "st.shared.u32 [%r1], 0; bar.sync 0; ld.shared.u32 %r3, [%r2]; // here\n {} @!%p1 st.shared.u32 [%r1], 9;"
        "setp.ne.u32 %p3, %r3, 0; mov.u32 %r3, 1; @%p3 mov.u32 %r3, 2;" + KEEP,
        "",
        "bar.sync 0;",
    ),
    "data by .cg": (
        f"st.global.cg.u32 [%d1+256], %r0; // here\n {{}} xor.b64 %d2, %d1, 128;"
        f"ld.global.cg.u32 %r3, [%d2+256]; {KEEP}",
        "",
        "bar.sync 0;",
    ),
    "own source overwritten": (f"{COPY} {{}} st.global.u32 [%d1], 5;", "", "cp.async.wait_all;"),
    "source overwritten after another's wait": (
        f"{COPY} bar.sync 0; cp.async.wait_all; {{}} @!%p1 st.global.u32 [%d1+-128], 5;",
        "",
        "bar.sync 0;",
    ),
    "source of a copy that an mbarrier tells of": (
        f"{MBARRIER} @!%p1 ret; {COPY} cp.async.mbarrier.arrive.noinc.shared.b64 [ready]; {{}} st.global.u32 [%d1], 5;",
        "",
        AWAIT,
    ),
    "source of a bulk copy overwritten": (
        f"{MBARRIER} @%p0 mbarrier.expect_tx.shared.b64 [ready], 256; @%p1 mbarrier.arrive.shared.b64 _, [ready];"
        "@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%d0], 256, [ready]; // here\n"
        "bar.sync 0; {} st.global.u32 [%d1], 5;",
        "",
        AWAIT,
    ),
    "target of a bulk store loaded early": (
        f"{FENCED} {BULK_OUT} cp.async.bulk.wait_group{{}} 0; bar.sync 0; ld.global.u32 %r3, [%d1];"
        "st.global.u32 [%d1+256], %r3;",
        ".read",
        "",
    ),
    "no proxy fence": (f"st.shared.u32 [%r1], %r0; // here\n {{}} bar.sync 0; {BULK_OUT}", "", "fence.proxy.async;"),
    "proxy fence of the other space": (
        f"st.shared.u32 [%r1], %r0; // here\n fence.proxy.async.{{}}; bar.sync 0; {BULK_OUT}",
        "global",
        "shared::cta",
    ),
    "proxy fence of another thread": (
        f"st.shared.u32 [%r1], %r0; // here\n bar.sync 0; @{{}}%p0 fence.proxy.async; {BULK_OUT}",
        "!",
        "",
    ),
}
OF_FOUR_WARPS = {
    "third warp that loads": (
        "ld.global.u32 %r3, [%d0+1024]; // here\n" + KEEP + "{} bar.sync 1, {}; setp.eq.u32 %p3, %r0, 127;"
        "@%p3 st.global.u32 [%d0+1024], 5;",
        "@!%p1 96",
        " 128",
    ),
    "wgmma with no proxy fence": (f"{WHOLE_TILE} {{}} bar.sync 0; {WGMMA} {WGMMA_WAIT}", "", "fence.proxy.async;"),
    "tile of a wgmma overwritten": (
        f"{WHOLE_TILE.replace('// here', '')} fence.proxy.async; bar.sync 0; {WGMMA} {{}} bar.sync 0;"
        "st.shared.u32 [%r1], 5;",
        "",
        WGMMA_WAIT,
    ),
    "registers of a wgmma overwritten": (
        f"{WHOLE_TILE.replace('// here', '')} fence.proxy.async; bar.sync 0; {WGMMA} {{}} ld.global.u32 %a0, [%d1];",
        "",
        WGMMA_WAIT,
    ),
}
BARRIERS = {
    "one in each arm": (
        "@%p1 bra $other; {} 0; // here\n ret; $other: {} 0; // here",
        "bar.sync bar.sync",
        "barrier.sync barrier.sync",
    ),
    "one that a warp skips": ("{} bar.sync 0; // here\n bar.sync 0; // here", "@%p1", ""),
    "one more for the first warp": ("{} bar.sync 0; // here\n $skip: bar.sync 0; // here", "@!%p1 bra $skip;", ""),
    "a loop in one arm, and one barrier in the other": (
        "mov.u32 %r3, 0; {} $loop: bar.sync 0; // here\n add.u32 %r3, %r3, 1; setp.lt.u32 %p3, %r3, 3; @%p3 bra $loop;"
        "ret; $other: bar.sync 0; // here",
        "@%p1 bra $other;",
        "",
    ),
    "lanes of a warp": (
        "@%p0 bra $other; {} 1, 64; // here\n ret; $other: {} 1, 64; // here",
        "bar.sync bar.sync",
        "barrier.sync barrier.sync",
    ),
}


def increment(load, store, after=""):
    return (
        f"@!%p0 ret; setp.eq.u32 %p4, {{}}, 1; @%p4 bra $atomic; {load}.u32 %r3, [%d0]; {after} add.u32 %r4, %r3, 1;\n"
        f"{store}.u32 [%d0], %r4; // here\n ret; $atomic: red.global.add.u32 [%d0], 1;"
    )


LOCK = "@!%p0 ret; $lock: atom.global.cas.b32 %r3, [%d0], 0, 1; setp.ne.u32 %p3, %r3, 0; @%p3 bra $lock;"
BETWEEN_BLOCKS = {
    "volatile increment": (increment("ld.volatile.global", "st.volatile.global"), "0", "1"),
    "increment by .cg": (increment("ld.global.cg", "st.global.cg"), "0", "1"),
    "relaxed increment": (increment("ld.relaxed.gpu.global", "st.relaxed.gpu.global"), "0", "1"),
    "increment that decides a branch": (
        increment("ld.volatile.global", "st.volatile.global", "setp.gt.u32 %p3, %r3, 9; @%p3 ret;"),
        "0",
        "1",
    ),
    "all load and the last stores": (
        "ld.global.u32 %r3, [%d0+1024]; // here\n mad.wide.u32 %d2, %block, 256, %d1; st.global.u32 [%d2], %r3;"
        "bar.sync 0; setp.eq.and.u32 %p3, %block, 2, %p0; @%p3 st.global.u32 [%d0+{}], 5;",
        "1024",
        "1028",
    ),
    "loads that the ticket does not cover": (
        "ld.global.u32 %r3, [%d0+1024]; // here\n mad.wide.u32 %d2, %block, 256, %d1; st.global.u32 [%d2], %r3;"
        "{} bar.sync 0; @!%p0 ret; membar.gl; atom.global.add.u32 %r3, [%d0+1028], 1; membar.gl;"
        "setp.eq.u32 %p3, %r3, 2; @%p3 st.global.u32 [%d0+1024], 5;",
        "@!%p2",
        "",
    ),
    "lock with no fence after it": (
        f"{LOCK} {{}} ld.global.u32 %r3, [%d0+4]; // here\n add.u32 %r3, %r3, 1; st.global.u32 [%d0+4], %r3;"
        "membar.gl; atom.global.exch.b32 %r3, [%d0], 0;",
        "",
        "membar.gl;",
    ),
    "lock taken with a load and a store": (
        "@!%p0 ret; mad.lo.u32 %r4, %block, {}, 0; add.u32 %r5, %r4, 1; $lock: ld.volatile.global.u32 %r3, [%d0];"
        "setp.ne.u32 %p3, %r3, %r4; @%p3 bra $lock; st.volatile.global.u32 [%d0], 99; // here\n"
        "membar.gl; st.global.u32 [%d0+4], %block; membar.gl; st.volatile.global.u32 [%d0], {};",
        "0 0",
        "1 %r5",
    ),
    "counter cleared by the block with the last number": (
        "@!%p0 ret; atom.global.add.u32 %r3, [%d0], 1; // here\n setp.eq.u32 %p3, %r3, 0;"
        "@%p3 st.global.u32 [%d0+4], 1; setp.eq.u32 %p4, {}, 2; @%p4 st.global.u32 [%d0], 0; // here",
        "%block",
        "%r3",
    ),
    "ticket lock with no fence before its end": (
        "@!%p0 ret; atom.global.add.u32 %r5, [%d0], 1; $turn: ld.volatile.global.u32 %r3, [%d0+8];"
        "setp.ne.u32 %p3, %r3, %r5; @%p3 bra $turn; membar.gl; st.global.u32 [%d0+4], %block; // here\n"
        "{} ld.volatile.global.u32 %r6, [%d0+8]; add.u32 %r6, %r6, 1; st.volatile.global.u32 [%d0+8], %r6;",
        "",
        "membar.gl;",
    ),
    "copy that outlives its ticket": (
        f"@!%p0 ret; {COPY} {{}} membar.gl; atom.global.add.u32 %r3, [%d0+64], 1; membar.gl;"
        "setp.ne.u32 %p3, %r3, 2; @%p3 ret; cp.async.wait_all; st.global.u32 [%d0], 5;",
        "",
        "cp.async.wait_all;",
    ),
    "semaphore by .cg": (
        "mov.u32 %r3, 9; $wait: @!%p0 bra $told; ld.global.cg.u32 %r3, [%d0+{}]; $told: setp.eq.u32 %p3, %r3, %block;"
        "setp.eq.or.u32 %p3, %r3, 0, %p3; bar.red.or.pred %p3, 0, %p3; @!%p3 bra $wait; add.u32 %r4, %block, 1;"
        "@%p0 st.global.cg.u32 [%d0], %r4; // here",
        "4",
        "0",
    ),
    "fences of all threads, and no barrier": (
        "mad.wide.u32 %d2, %block, 256, %d1; st.global.u32 [%d2], 1; // here\n membar.gl; {} @!%p0 ret;"
        "atom.global.add.u32 %r3, [%d0+1024], 1; setp.ne.u32 %p3, %r3, 2; @%p3 ret; membar.gl;"
        "ld.global.u32 %r3, [%d0+252]; st.global.u32 [%d0+1028], %r3; st.global.u32 [%d0+1024], 0;",
        "",
        "bar.sync 0;",
    ),
    "sum": ("{}.u32 [%d1], %block; // here", "st.global", "red.global.add"),
    "atomic of one block": ("red.{}.global.add.u32 [%d1], 1; // here", "cta", "gpu"),
    "no fence before the flag": (flagged("{}", "membar.gl;"), "", "membar.gl;"),
    "no fence after the flag": (flagged("membar.gl;", "{}"), "", "membar.gl;"),
    "fence of one block": (flagged("{}", "membar.gl;"), "membar.cta;", "fence.acq_rel.gpu;"),
    "release and acquire": (
        flagged("", "").replace("atom.", "atom.{}.gpu.").replace("ld.volatile", "ld.acquire.gpu"),
        "relaxed",
        "release",
    ),
}
HALF_FILLED = "@%p1 st.shared.u32 [%r1], %r0; bar.sync 0; ld.shared.u32 %r3, [%r1]; // here\n"
INT8_MMA = "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
UNWRITTEN = {
    "stored": (HALF_FILLED + "{}" + KEEP, "", "selp.b32 %r3, %r3, 0, %p1;"),
    "masked": (HALF_FILLED + "selp.b32 %r4, -1, {}, %p1; and.b32 %r3, %r3, %r4;" + KEEP, "1", "0"),
    "address": (HALF_FILLED + "and.b32 %r4, %r3, {}; ld.shared.u32 %r5, [%r4];", "4", "0"),
    "branch": (HALF_FILLED + "setp.eq.{}; @%p3 bra $end; $end:", "u32 %p3, %r3, 0", "and.u32 %p3, %r3, 0, %p1"),
    "other lane": (
        "@%p0 st.shared.u32 [%r1], 1; @!%p1 ret; ld.shared.u32 %r3, [%r1]; // here\n"
        "shfl.sync.idx.b32 %r3, %r3, {}, 31, -1;" + KEEP,
        "1",
        "0",
    ),
    "upper half": (
        "st.shared.u16 [%r1], %r0; ld.shared.u32 %r3, [%r1]; // here\n {}.b32 %r3, %r3, 16;" + KEEP,
        "shr",
        "shl",
    ),
    "through memory": (
        HALF_FILLED + "st.shared.u32 [%r1+512], %r3; ld.shared.u32 %r3, [%r1+512]; {} " + KEEP,
        "",
        "@%p1",
    ),
    "local": (".local .b32 own[2]; st.local.u32 [own], 1; ld.local.u32 %r3, [own+{}]; // here\n" + KEEP, "4", "0"),
    "register": ("{} mov.u32 %r4, 1;\n add.u32 %r3, %r4, 1; // here\n" + KEEP, "@%p1", ""),
    "result of a call": (
        "@%p1 st.shared.u32 [%r1], %r0; bar.sync 0; .param .b32 at; .param .b32 got; st.param.b32 [at], {};"
        "call (got), get, (at); ld.param.b32 %r3, [got];" + KEEP,
        "%r1",
        "%tile",
    ),
    "argument of a call": (HALF_FILLED + "call (%r3), first, ({}, {});" + KEEP, "%r3 %r0", "%r0 %r3"),
    "across a recursion": (HALF_FILLED + "call (%r3), outer, ({}, 1);" + KEEP, "%r3", "%r0"),
    "stack of an earlier call": ("call (%r3), slot, (1); call (%r3), slot, ({});" + KEEP, "0", "1"),
    "bits that an atomic clears": (
        "red.shared.and.b32 [%r1], 0xFFFFFFFE; ld.shared.u32 %r3, [%r1]; // here\n and.b32 %r3, %r3, {};" + KEEP,
        "2",
        "1",
    ),
    "times a float zero": (HALF_FILLED + "mul.{} %r3, %r3, 0{};" + KEEP, "f32 f00000000", "lo.u32 "),
    "rows of an MMA": (
        "ld.shared.u32 %a1, [%r1]; // here\n mov.b32 %r4, 0;"
        + mma("c0", "r4 a1 r4 r4", "r4 r4", "r4 r4 r4 r4", F32_MMA).replace("{", "{{").replace("}", "}}")
        + "st.global.u32 [%d1], {};",
        "%c2",
        "%c1",
    ),
    "integer MMA with zeros": (
        "ld.shared.u32 %a0, [%r1]; // here\n mov.b32 %r4, 0; mov.b32 %b0, {}; mov.b32 %b1, 1;"
        + mma("c0", "a0 r4 r4 r4", "b0", "r4 r4 r4 r4", INT8_MMA).replace("{", "{{").replace("}", "}}")
        + "st.global.u32 [%d1], %c0;",
        "1",
        "0",
    ),
}


def filled(template, words):
    return text_of(template.format(*(words.split(" ") if template.count("{}") == 2 else [words])))


GROUPS = [
    ("race", 1, 64, RACES),
    ("race", 3, 64, BETWEEN_BLOCKS),
    ("race", 1, 128, OF_FOUR_WARPS),
    ("uninitialised", 1, 64, UNWRITTEN),
    ("barrier", 1, 64, BARRIERS),
]


@pytest.mark.parametrize(
    ("kind", "blocks", "threads", "template", "wrong", "right"),
    [pytest.param(*group, *case, id=name) for *group, cases in GROUPS for name, case in cases.items()],
)
def test_the_bug_is_named_and_its_twin_is_clean(kind, blocks, threads, template, wrong, right):
    text = filled(template, wrong)
    marked = {number for number, line in enumerate(text.splitlines(), 1) if line.endswith("// here")}
    bugs = report_on(text, blocks, threads).bugs
    assert any(bug.kind == kind and marked <= {end.line for end in bug.accesses} for bug in bugs)
    assert report_on(filled(template, right), blocks, threads) == ((), ())


def test_verify_says_who_and_where_and_how_to_mend_it():
    text = filled(".loc 1 7 1\n" + RACES["store after a load"][0], "") + '.file 1 "/src/blur.cu"'
    translated = translate(module_of(text))
    result = verify(translated, launch_of(np.zeros(64, np.uint32), threads=64))
    (bug,) = result.as_json()["bugs"]
    assert (bool(result), result.verdict, bug["place"]) == (False, "the kernel has 1 race", "shared memory")
    assert {(x["source"], x["warp"]) for x in bug["accesses"]} == {("blur.cu:7", 0), ("blur.cu:7", 1)}
    assert "__syncthreads()" in bug["remedy"]


def test_a_made_up_launch_blames_the_kernel_for_nothing():
    result = verify(translate(module_of(filled(UNWRITTEN["stored"][0], ""))))
    assert (result.bugs, [x.kind for x in result.suspicions]) == ((), ["uninitialised"])


def test_a_verification_with_a_race_is_false_though_the_two_sides_agree():
    text = filled(BETWEEN_BLOCKS["volatile increment"][0], "0")
    result = verify(translate(module_of(text)), launch_of(np.zeros(64, np.uint32), threads=64, blocks=2))
    assert (result.outcome, bool(result)) == ("agree", False)
