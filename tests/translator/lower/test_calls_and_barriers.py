"""Each kernel has a result that is known beforehand, so the two executors cannot be wrong alike."""

import numpy as np
import pytest

from tests.executors import EXECUTORS, launch_of, result_of
from tests.kernels import assembly_of, kernel
from translator.errors import RunError

pytestmark = pytest.mark.parametrize("on", EXECUTORS)
THREADS = np.arange(128)


def results(on, body, before="", directives="", **launch):
    """`%r1` is the thread, `%r2` its warp, and `%r0` what it stores."""
    start = "ld.param.u64 %d1, [out]; mov.u32 %r1, %tid.x; shr.u32 %r2, %r1, 5; mad.wide.u32 %d1, %r1, 4, %d1;"
    text = kernel(f"{start}\n{body}\nst.global.u32 [%d1], %r0;", before, directives=directives)
    return result_of(on, text, launch_of(np.full(128, -1, np.int32), threads=128, **launch))


def function(name, body):
    return f".func (.reg .b32 y) {name}(.reg .b32 x) {{ .reg .pred p; {body} ret; }}\n"


POINTED_TO = function("twice", "shl.b32 y, x, 1;") + function("negated", "neg.s32 y, x;") + ".func other() { trap; }\n"
PROTOTYPE = "shape: .callprototype (.reg .b32 _) _ (.reg .b32 _);"


def test_each_lane_calls_the_function_that_it_points_to(on):
    body = f"""and.b32 %r3, %r1, 1; mov.u64 %d2, table; mad.wide.u32 %d2, %r3, 8, %d2; ld.global.u64 %d2, [%d2];
        setp.lt.u32 %p1, %r1, 100; mov.u32 %r0, 7; {PROTOTYPE} @%p1 call (%r0), %d2, (%r1), shape;"""
    got = results(on, body, POINTED_TO + ".global .u64 table[3] = {twice, negated, other};")
    assert (got == np.where(THREADS < 100, np.where(THREADS % 2, -THREADS, 2 * THREADS), 7)).all()


def test_a_call_through_a_wild_pointer_traps(on):
    body = f"mov.u64 %d2, twice; add.u64 %d2, %d2, %d1; {PROTOTYPE} call (%r0), %d2, (%r1), shape;"
    with pytest.raises(RunError, match="trapped"):
        results(on, body, POINTED_TO)


def test_exit_in_a_function_ends_just_that_thread(on):
    before = function("inner", "setp.gt.u32 p, x, 40; @p exit; mov.u32 y, x;")
    before += function("outer", "call (y), inner, (x); add.u32 y, y, 1;")
    assert (results(on, "call (%r0), outer, (%r1);", before) == np.where(THREADS > 40, -1, THREADS + 1)).all()


def test_the_stack_grows_by_what_each_lane_asks_and_is_given_back(on):
    body = """mov.u32 %r0, 0; mov.u32 %r5, 60; and.b32 %r3, %r1, 7; mad.lo.u32 %r3, %r3, 64, 64; cvt.u64.u32 %d2, %r3;
        again: stacksave.u64 %d5; alloca.u64 %d3, %d2, 16; alloca.u64 %d4, %d2; add.u64 %d3, %d3, %d2;
        st.volatile.local.u32 [%d3-4], %r1; st.volatile.local.u32 [%d4], 1; ld.volatile.local.u32 %r4, [%d3-4];
        add.u32 %r0, %r0, %r4; stackrestore.u64 %d5; sub.u32 %r5, %r5, 1; setp.ne.u32 %p1, %r5, 0; @%p1 bra again;"""
    assert (results(on, body, stack=2048) == 60 * THREADS).all()


@pytest.mark.parametrize("directives", ["", ".reqntid 128"])
def test_producers_and_consumers_meet_at_named_barriers(on, directives):
    """The later warps produce, so that the consumers run first and must wait."""
    body = """.shared .u32 box[64]; mov.u32 %r3, box; and.b32 %r4, %r1, 63; mad.lo.u32 %r3, %r4, 4, %r3;
        mov.u32 %r0, 0; mov.u32 %r5, 1; setp.lt.u32 %p1, %r2, 2;
        again: @%p1 bra consume;
        mul.lo.u32 %r6, %r1, %r5; st.shared.u32 [%r3], %r6; bar.arrive 1, 128; bar.sync 2, 128; bra next;
        consume: bar.sync 1; ld.shared.u32 %r6, [%r3]; add.u32 %r0, %r0, %r6; bar.arrive 2, 128;
        next: add.u32 %r5, %r5, 1; setp.le.u32 %p2, %r5, 3; @%p2 bra again;"""
    assert (results(on, body, directives=directives) == np.where(THREADS < 64, 6 * (THREADS + 64), 0)).all()


def test_two_halves_of_a_block_each_reduce_at_their_own_barrier(on):
    body = """shr.u32 %r3, %r2, 1; setp.lt.u32 %p1, %r1, 70; bar.red.popc.u32 %r0, %r3, 64, %p1;
        bar.red.and.pred %p2, %r3, 64, %p1; @%p2 add.u32 %r0, %r0, 1000;"""
    assert (results(on, body) == np.where(THREADS < 64, 1064, 6)).all()


@pytest.mark.parametrize("leaving", ["setp.lt.u32 %p1, %r2, 2;", "setp.gt.u32 %p1, %r1, 40;"])
def test_a_barrier_in_lds_does_not_wait_for_warps_that_exit(on, leaving):
    """They exit before the others arrive, or after."""
    got = results(on, f"bar.sync 0, 128; {leaving} @%p1 ret; bar.red.popc.u32 %r0, 0, 1;")
    assert set(got) == {-1, (got >= 0).sum()}


def test_a_warp_that_arrives_and_exits_counts_once(on):
    body = """.shared .u32 box; setp.eq.u32 %p1, %r2, 0; @%p1 bar.arrive 1, 128; @%p1 ret;
        setp.eq.u32 %p1, %r2, 3; @%p1 nanosleep.u32 1; @%p1 st.shared.u32 [box], 7;
        bar.sync 1; ld.shared.u32 %r0, [box];"""
    assert (results(on, body) == np.where(THREADS < 32, -1, 7)).all()


def test_a_barrier_with_no_count_meets_one_with_the_block_s(on):
    body = """mov.u32 %r3, 2; setp.lt.u32 %p1, %r2, 2; @%p1 bar.red.popc.u32 %r0, %r3, 1;
        @!%p1 bar.red.popc.u32 %r0, 2, 128, 1;"""
    assert (results(on, body) == 128).all()


def test_a_warp_may_wait_for_another_inside_the_cluster_s_barrier(on):
    body = """.shared .u32 box; st.shared.u32 [box], 0; bar.sync 0; setp.eq.u32 %p1, %r2, 3;
        barrier.cluster.arrive.aligned; @%p1 bra last;
        spin: nanosleep.u32 1; ld.volatile.shared.u32 %r0, [box]; setp.eq.u32 %p2, %r0, 0; @%p2 bra spin;
        last: barrier.cluster.wait.aligned; @%p1 st.volatile.shared.u32 [box], 7;"""
    assert (results(on, body) == np.where(THREADS < 96, 7, 0)).all()


def test_a_guard_may_put_off_the_wait_at_the_cluster_s_barrier(on):
    body = """.shared .u32 box; st.shared.u32 [box], 0; bar.sync 0; setp.eq.u32 %p1, %r2, 3;
        barrier.cluster.arrive.aligned; @%p1 barrier.cluster.wait.aligned; @%p1 st.volatile.shared.u32 [box], 7;
        spin: nanosleep.u32 1; ld.volatile.shared.u32 %r0, [box]; setp.eq.u32 %p2, %r0, 0; @%p2 bra spin;
        @!%p1 barrier.cluster.wait.aligned;"""
    assert (results(on, body) == 7).all()


def test_a_barrier_for_exactly_the_required_block_is_the_hardware_s(on):
    assert (results(on, "bar.red.popc.u32 %r0, 1, 128, 1;", directives=".reqntid 128") == 128).all()
    assert "ds_" not in assembly_of(kernel("bar.sync 1, 64;", directives=".reqntid 64"))


@pytest.mark.parametrize(
    "wait", ["test_wait.shared.b64 %p2, [gate], %d2", "try_wait.parity.shared.b64 %p2, [gate], %r6"]
)
def test_an_mbarrier_orders_phases_and_waits_for_copies(on, wait):
    """In each round a thread takes its neighbour's value from the next warp, by way of an asynchronous copy."""
    body = f""".shared .b64 gate; .shared .u32 box[256]; setp.eq.u32 %p1, %r1, 0;
        @%p1 mbarrier.init.shared.b64 [gate], 256; bar.sync 0; mov.u32 %r0, %r1; mov.u32 %r5, 0; mov.u32 %r7, box;
        again: and.b32 %r6, %r5, 1; mad.lo.u32 %r8, %r6, 512, %r7; st.global.u32 [%d1], %r0;
        mad.lo.u32 %r3, %r1, 4, %r8; cp.async.ca.shared.global [%r3], [%d1], 4;
        cp.async.mbarrier.arrive.noinc.shared.b64 [gate]; mbarrier.arrive.shared.b64 %d2, [gate];
        spin: mbarrier.{wait}; @!%p2 bra spin;
        add.u32 %r4, %r1, 32; and.b32 %r4, %r4, 127; mad.lo.u32 %r4, %r4, 4, %r8; ld.shared.u32 %r0, [%r4];
        add.u32 %r5, %r5, 1; setp.lt.u32 %p3, %r5, 3; @%p3 bra again;"""
    assert (results(on, body) == (THREADS + 96) % 128).all()


def test_an_mbarrier_counts_drops_and_bytes(on):
    def complete(bit):
        return f"mbarrier.test_wait.parity.b64 %p2, [%d3], {bit}; shl.b32 %r0, %r0, 1; @%p2 or.b32 %r0, %r0, 1;"

    body = f""".shared .b64 gates[128]; cvta.shared.u64 %d3, gates; mad.wide.u32 %d3, %r1, 8, %d3;
        mbarrier.init.b64 [%d3], 5; mbarrier.arrive_drop.noComplete.b64 %d2, [%d3], 4;
        mbarrier.pending_count.b64 %r0, %d2; {complete(0)} mbarrier.arrive.expect_tx.b64 _, [%d3], 16; {complete(0)}
        mbarrier.complete_tx.b64 [%d3], 16; {complete(0)} {complete(1)} mbarrier.arrive.b64 _, [%d3]; {complete(1)}"""
    assert (results(on, body) == 0b101_00101).all()


def test_the_scratch_memory_of_cooperative_groups_starts_as_zeros(on):
    body = "mov.u32 %r3, %reserved_smem_offset_1; red.shared.add.u32 [%r3+284], 1; bar.sync 0;"
    assert (results(on, body + "ld.shared.u32 %r0, [%r3+284];") == 128).all()
