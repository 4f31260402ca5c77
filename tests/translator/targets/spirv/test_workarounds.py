"""Kernels that crashed Intel's compiler, or that LLVM's back end got wrong."""

import numpy as np
import pytest

from tests.executors import launch_of, result_of
from tests.kernels import kernel, translated
from tests.translator.targets.spirv.device import skip_without_device

VALUES = np.arange(1, 257, dtype=np.uint32)
#: Each thread has its number in %r0 and its own value in %r1, and stores %r2 in its place.
START = "ld.param.u64 %d0, [out]; mov.u32 %r0, %tid.x; mad.wide.u32 %d1, %r0, 4, %d0; ld.global.u32 %r1, [%d1];"
SHARE = ".shared .b32 all[64]; mov.u32 %r3, all; mad.lo.u32 %r4, %r0, 4, %r3; st.shared.u32 [%r4], %r1; bar.sync 0;"
#: As nvcc unrolls the sum of a layer norm, a tile or a scan: four values at a time, and then the rest.
SCAN = f"""{SHARE}
    mov.u32 %r2, 0; and.b32 %r5, %r0, 3; sub.u32 %r6, %r0, %r5; mov.u32 %r7, 0; mov.u32 %r4, %r3;
    setp.eq.u32 %p0, %r6, 0; @%p0 bra $rest;
$fours:
    {" ".join(f"ld.shared.u32 %r1, [%r4+{offset}]; add.u32 %r2, %r1, %r2;" for offset in (0, 4, 8, 12))}
    add.u32 %r7, %r7, 4; add.u32 %r4, %r4, 16; add.u32 %r6, %r6, -4; setp.ne.u32 %p0, %r6, 0; @%p0 bra $fours;
$rest:
    setp.eq.u32 %p0, %r5, 0; @%p0 bra $done;
    mad.lo.u32 %r4, %r7, 4, %r3;
$ones:
    ld.shared.u32 %r1, [%r4]; add.u32 %r2, %r1, %r2;
    add.u32 %r4, %r4, 4; add.u32 %r5, %r5, -1; setp.ne.u32 %p0, %r5, 0; @%p0 bra $ones;
$done:
"""
#: A loop that runs `thread & 3` times, between shuffles that make the lanes take turns.
REMAINDER = f"""{SHARE}
    setp.gt.u32 %p0, %r0, 31; @%p0 bra $count; shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1;
$count:
    mov.u32 %r2, 0; ld.shared.u32 %r7, [all]; and.b32 %r5, %r0, 3; setp.eq.u32 %p0, %r5, 0; @%p0 bra $done;
$again:
    shl.b32 %r4, %r7, 2; and.b32 %r4, %r4, 252; add.u32 %r4, %r4, %r3; ld.shared.u32 %r6, [%r4]; add.u32 %r2, %r2, %r6;
    add.u32 %r7, %r7, 1; add.u32 %r5, %r5, -1; setp.ne.u32 %p0, %r5, 0; @%p0 bra $again;
$done:
    shfl.sync.bfly.b32 %r2, %r2, 16, 31, -1;
"""
#: An atomic that is a loop of compare-and-swap, under a condition in a loop over 75 more values.
SWAPPING = """
    mov.u32 %r2, %r1; mov.u32 %r3, %r0; setp.ge.s32 %p0, %r3, 75; @%p0 bra $done;
    cvta.to.global.u64 %d3, %d0; and.b32 %r4, %r0, 32;
$stride:
    mad.wide.s32 %d2, %r3, 4, %d0; ld.global.u32 %r5, [%d2+256]; add.u32 %r2, %r5, %r2;
    setp.eq.u32 %p0, %r4, 0; @%p0 bra $next;
    ld.global.u32 %r5, [%d3+1020];
$retry:
    setp.eq.u32 %p0, %r5, 0; selp.b32 %r6, 1, %r5, %p0; atom.global.cas.b32 %r7, [%d3+1020], %r5, %r6;
    setp.ne.u32 %p0, %r7, %r5; mov.u32 %r5, %r7; @%p0 bra $retry;
$next:
    add.u32 %r3, %r3, 64; setp.lt.s32 %p0, %r3, 75; @%p0 bra $stride;
$done:
"""


def on_the_device(body):
    skip_without_device()
    text = kernel(f"{START} {body} st.global.u32 [%d1], %r2;")
    return result_of("gfx", text, launch_of(VALUES, threads=64), arch="spirv")[:64].tolist()


def test_a_thread_sums_shared_memory_in_an_unrolled_loop():
    assert on_the_device(SCAN) == (np.cumsum(VALUES) - VALUES)[:64].tolist()


def test_a_loop_counts_only_the_lowest_bits_of_a_number():
    assert on_the_device(REMAINDER) == [VALUES[1 : 1 + (thread & 3)].sum() for thread in range(64)]


def test_a_loop_of_compare_and_swap_in_a_divergent_loop():
    assert on_the_device(SWAPPING) == [
        VALUES[thread] + VALUES[64 + thread : 64 + 75 : 64].sum() for thread in range(64)
    ]


@pytest.mark.parametrize("size", ["", ", %r1"])
def test_a_copy_of_one_word_is_no_vector(size):
    text = kernel(f"{START} .shared .b32 word; cp.async.ca.shared.global [word], [%d1], 4{size};")
    lowered = translated(text, arch="spirv").lowered
    assert (lowered.gaps, "<1 x" in lowered.text) == ([], False)
