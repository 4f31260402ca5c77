"""Kernels whose lanes wait for each other, as PTX allows from sm_70 on."""

import random

import numpy as np
import pytest

from tests.executors import EXECUTORS, launch_of, result_of, small_halves, verified
from tests.kernels import kernel, mma, mma_kernel, translated, verdicts

T = np.arange(64)
LANE, ODD = T % 32, T % 2 == 1
START = """ld.param.u64 %d0, [out]; mov.u32 %r0, %tid.x; mad.wide.u32 %d1, %r0, 4, %d0; mov.u32 %r7, %laneid;
    and.b32 %r8, %r0, 1; setp.ne.u32 %p0, %r8, 0; .global .u32 lock, total; .shared .u32 box[64];
    mov.u32 %r6, box; mad.lo.u32 %r6, %r0, 4, %r6;"""
COUNT = "ld.volatile.global.u32 %r2, [total]; add.u32 %r2, %r2, 1; st.volatile.global.u32 [total], %r2;"
TOTAL = "bar.sync 0; ld.volatile.global.u32 %r1, [total];"
AWAIT_BOX = "{ wait: ld.volatile.shared.u32 %r1, [%r6]; setp.eq.u32 %p1, %r1, 0; @%p1 bra wait; }"
SWAP = """.func (.param .b32 y) swap(.param .b32 x) { .reg .b32 v; ld.param.b32 v, [x];
    shfl.sync.bfly.b32 v, v, 1, 31, -1; st.param.b32 [y], v; }"""
ACQUIRE = """.func acquire(.reg .b64 at) { .reg .b32 old; .reg .pred p;
    again: atom.acquire.gpu.exch.b32 old, [at], 1; setp.ne.u32 p, old, 0; @p bra again; }"""


def arms(odd, even):
    return f"{{ @%p0 bra odd; {even} bra join; odd: {odd} join: }}"


def swap(value):
    return f"shfl.sync.bfly.b32 %r1, {value}, 1, 31, -1;"


def call_swap(value):
    return f"{{ .param .b32 a, r; st.param.b32 [a], {value}; call (r), swap, (a); ld.param.b32 %r1, [r]; }}"


def through_box(sync, partner):
    def arm(addend):
        store = f"add.u32 %r2, %r0, {addend}; st.shared.u32 [%r6], %r2;"
        return f"{store} {sync} xor.b32 %r3, %r6, {4 * partner}; ld.shared.u32 %r1, [%r3];"

    return arms(arm(100), arm(200)), (T ^ partner) + np.where(ODD, 200, 100)


def program(body, before=""):
    return kernel(f"{START}\n{body}\nst.global.u32 [%d1], %r1;", before)


WAITING = {
    "a shuffle in both arms": (arms(swap("%r0"), swap(100)), np.where(ODD, 100, T + 1)),
    "a shuffle under each guard": (f"@%p0 {swap('%r0')} @!%p0 {swap(100)}", np.where(ODD, 100, T + 1)),
    "a shuffle in a function": (arms(call_swap("%r0"), call_swap(100)), np.where(ODD, 100, T + 1), SWAP),
    "a ballot and a sum": (
        arms(
            "vote.sync.ballot.b32 %r2, 1, -1; redux.sync.add.u32 %r1, 3, -1; add.u32 %r1, %r1, %r2;",
            "vote.sync.ballot.b32 %r3, 0, -1; redux.sync.add.u32 %r1, 1, -1; sub.u32 %r1, %r3, %r1;",
        ),
        0xAAAAAAAA + np.where(ODD, 64, -64),
    ),
    "half warps, each with its own mask": (
        "setp.lt.u32 %p1, %r7, 16; selp.b32 %r5, 0xFFFF, 0xFFFF0000, %p1;"
        + arms("redux.sync.max.u32 %r1, %r0, %r5;", "redux.sync.max.u32 %r1, 0, %r5;"),
        T | 15,
    ),
    "a warp barrier in both arms": through_box("bar.warp.sync -1;", 1),
    "a block barrier in both arms": through_box("barrier.sync 0;", 33),
    "loops whose iterations add up": (
        """mov.u32 %r1, 0; add.u32 %r2, %r8, 1; sub.u32 %r3, 3, %r2;
        first: redux.sync.add.u32 %r4, %r2, -1; add.u32 %r1, %r1, %r4;
        sub.u32 %r2, %r2, 1; setp.ne.u32 %p1, %r2, 0; @%p1 bra first;
        second: redux.sync.add.u32 %r4, 100, -1; add.u32 %r1, %r1, %r4;
        sub.u32 %r3, %r3, 1; setp.ne.u32 %p1, %r3, 0; @%p1 bra second;""",
        48 + 1616 + 3200,
    ),
    "arms that each go round the loop": (
        """mov.u32 %r1, 0; mov.u32 %r2, 0;
        top: redux.sync.add.u32 %r4, 1, -1; add.u32 %r1, %r1, %r4; add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 3;
        @%p0 bra odd; st.volatile.shared.u32 [%r6], %r1; @%p1 bra top; bra done;
        odd: st.volatile.global.u32 [%d1], %r1; @%p1 bra top; done:""",
        96,
    ),
    "one shuffle, in different iterations of a loop": (
        f"""mov.u32 %r2, 0; again: setp.ne.u32 %p1, %r2, %r8; add.u32 %r2, %r2, 1; @%p1 bra next; {swap("%r2")}
        next: setp.lt.u32 %p1, %r2, 2; @%p1 bra again;""",
        np.where(ODD, 1, 2),
    ),
    "members that exit": (
        arms(f"{swap(1)} {swap(2)} exit;", f"{swap(3)} {swap(4)} redux.sync.add.u32 %r1, %r1, -1;"),
        np.where(ODD, 0, 32),
    ),
    "a lock": (
        f"""take: atom.global.cas.b32 %r2, [lock], 0, 1; setp.ne.u32 %p1, %r2, 0; @%p1 bra take; {COUNT}
        atom.global.exch.b32 %r2, [lock], 0; {TOTAL}""",
        64,
    ),
    "a lock that is released inside its loop": (
        f"""take: atom.global.cas.b32 %r3, [lock], 0, 1; setp.ne.u32 %p1, %r3, 0; @%p1 bra next; {COUNT}
        st.volatile.global.u32 [lock], 0; next: @%p1 bra take; {TOTAL}""",
        64,
    ),
    "a lock in a function": (
        f"cvta.global.u64 %d2, lock; call acquire, (%d2); {COUNT} st.release.gpu.global.u32 [lock], 0; {TOTAL}",
        64,
        ACQUIRE,
    ),
    "tickets, from the last lane down": (
        f"""xor.b32 %r3, %r0, 31; wait: ld.acquire.gpu.global.u32 %r1, [total]; setp.ne.u32 %p1, %r1, %r3;
        @%p1 bra wait; {COUNT}""",
        T ^ 31,
    ),
    "each arm waits for the other": (
        "st.shared.u32 [%r6], 0; bar.sync 0; xor.b32 %r3, %r6, 4;"
        + arms(
            f"st.volatile.shared.u32 [%r3], 5; {AWAIT_BOX}",
            f"{AWAIT_BOX} red.shared.add.u32 [%r3], 7;",
        ),
        np.where(ODD, 7, 5),
    ),
    "an mbarrier in both arms": (
        ".shared .b64 gate; setp.eq.u32 %p1, %r0, 0; @%p1 mbarrier.init.shared.b64 [gate], 64; bar.sync 0;"
        + arms(
            *(
                f"""mbarrier.arrive.shared.b64 %d2, [gate]; {name}: mbarrier.test_wait.shared.b64 %p1, [gate], %d2;
                @!%p1 bra {name}; mov.u32 %r1, {value};"""
                for name, value in (("a", 1), ("b", 2))
            )
        ),
        np.where(ODD, 1, 2),
    ),
}
NOT_WAITING = {
    "the first warp reduces": f"setp.lt.u32 %p1, %r0, 32; @!%p1 bra end; {swap(1)} end: bar.sync 0; {swap(2)}",
    "a shuffle after the arms meet": arms("mov.u32 %r2, 1;", "ld.global.u32 %r2, [%d1];") + swap("%r2"),
    "a shuffle after some lanes return": arms("setp.gt.u32 %p1, %r0, 40; @%p1 ret;", "") + swap("%r0"),
    "arms with masks of their own": arms(*(f"redux.sync.add.u32 %r1, 1, {x};" for x in (0xAAAAAAAA, 0x55555555))),
    "arms that ask who is there": arms(*["activemask.b32 %r2; redux.sync.add.u32 %r1, 1, %r2;"] * 2),
    "a compare-and-swap that is tried again": """ld.global.u32 %r1, [total]; again: mov.u32 %r2, %r1;
        mul.lo.u32 %r3, %r2, 3; atom.global.cas.b32 %r1, [total], %r2, %r3;
        setp.ne.u32 %p1, %r1, %r2; @%p1 bra again;""",
    "one thread waits for another block": """setp.ne.u32 %p1, %r0, 0; @%p1 bra done;
        wait: ld.acquire.gpu.global.u32 %r1, [lock]; setp.eq.u32 %p1, %r1, 0; @%p1 bra wait; done: bar.sync 0;""",
    "a look-back": """wait: ld.volatile.global.u32 %r1, [%d1+-256]; setp.eq.u32 %p1, %r1, 0; @%p1 bra wait;
        redux.sync.add.u32 %r1, %r1, -1;""",
}


def is_interleaved(text):
    lowered = translated(text).lowered
    assert not lowered.gaps
    return "\ndispatch." in lowered.text


@pytest.mark.parametrize("on", EXECUTORS)
@pytest.mark.parametrize("name", WAITING)
def test_lanes_that_wait_for_each_other(on, name):
    body, expected, *before = WAITING[name]
    got = result_of(on, program(body, *before), launch_of(np.zeros(64, np.uint32), threads=64), limit=50_000)
    assert got.tolist() == np.broadcast_to(expected, 64).tolist()


def test_arms_that_go_round_a_loop_apart_are_interleaved_however_llvm_nests_them():
    assert is_interleaved(program(WAITING["arms that each go round the loop"][0]))


@pytest.mark.parametrize("name", NOT_WAITING)
def test_lanes_that_cannot_wait_for_each_other_are_not_interleaved(name):
    assert not is_interleaved(program(NOT_WAITING[name]))


def scattered(steps, choose, depth=0):
    """Code in which every lane runs `steps` in order, on a way of its own through arms, guards and loops."""
    test = f"shr.u32 %r3, %r0, {choose.randrange(6)}; and.b32 %r3, %r3, 1; setp.ne.u32 %p0, %r3, 0;"
    shape = choose.randrange(4) if depth < 4 else None
    if shape == 0:
        return test + arms(*(scattered(steps, choose, depth + 1) for _ in range(2)))
    if shape == 1:
        own = f"{{ .reg .pred first; .reg .b32 turn; {test} mov.pred first, %p0; mov.u32 turn, 0;"
        body = f"again: @!first bra next; {scattered(steps, choose, depth + 1)} next: not.pred first, first;"
        return f"{own} {body} add.u32 turn, turn, 1; setp.lt.u32 %p1, turn, 2; @%p1 bra again; }}"
    if shape is None or len(steps) < 2:
        return " ".join(steps)
    cut = choose.randrange(1, len(steps))
    return scattered(steps[:cut], choose, depth + 1) + scattered(steps[cut:], choose, depth + 1)


@pytest.mark.parametrize("seed", range(4))
def test_the_way_that_each_lane_takes_makes_no_difference(seed):
    choose = random.Random(seed)
    syncs = ["shfl.sync.bfly.b32 %r2, %r1, 5, 31, -1;", "shfl.sync.up.b32 %r2|%p2, %r1, 3, 0, -1;"]
    syncs += ["redux.sync.xor.b32 %r2, %r1, -1;", "setp.lt.s32 %p2, %r1, 0; vote.sync.ballot.b32 %r2, %p2, -1;"]
    steps = [f"{choose.choice(syncs)} mad.lo.u32 %r1, %r1, {choose.getrandbits(31)}, %r2;" for _ in range(5)]
    launch = launch_of(np.zeros(64, np.uint32), threads=64)
    expected = result_of("ptx", program("mov.u32 %r1, %r0;" + " ".join(steps)), launch).tolist()
    text = program("mov.u32 %r1, %r0;" + arms(scattered(steps, choose), scattered(steps, choose)))
    assert [result_of(on, text, launch).tolist() for on in EXECUTORS] == [expected] * 2


@pytest.mark.parametrize("rules", ["full", "d4r"])
def test_the_lanes_are_together_again_for_an_mma(rules):
    exchange = [f"@{guard} shfl.sync.bfly.b32 %a0, %a{n}, 1, 31, -1;" for n, guard in enumerate(("%odd", "!%odd"))]
    pair = mma("c0", "a0", "b0"), mma("c2", "a0", "b2")
    text = mma_kernel(
        "again:",
        *pair,
        *exchange,
        *pair,
        "sub.u32 %rounds, %rounds, 1;",
        "setp.ne.u32 %more, %rounds, 0; @%more bra again;",
    )
    assert is_interleaved(text)
    assert verdicts(translated(text, rules=rules).plans[0]).count("P") == 4
    assert verified(text, launch_of(small_halves(), 2), rules=rules).outcome == "agree"


def test_a_wait_across_a_recursive_call_is_a_gap():
    before = f""".func down(.reg .b32 n) {{ .reg .pred p; .reg .b32 %r1; setp.eq.u32 p, n, 0; @p ret;
        {swap("n")} sub.u32 n, n, 1; call down, (n); }}"""
    gaps = translated(program(arms("call down, (1);", swap(1)), before)).lowered.gaps
    assert gaps
    assert all("recursive" in gap.message for gap in gaps)
