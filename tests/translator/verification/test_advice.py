"""The advice is applied to the letter, and the kernel must then have no bug. There is one instruction on each line."""

import re

import pytest

from tests.bugs import KEEP, NEIGHBOUR, report_on, text_of

INSTRUCTIONS = {
    "__syncthreads()": "bar.sync 0;",
    "__syncwarp()": "bar.warp.sync -1;",
    "fence.proxy.async": "fence.proxy.async;",
}
NEXT = "add.u32 %r4, %r0, 1; and.b32 %r4, %r4, 63; mad.lo.u32 %r4, %r4, 4, %tile;"
LOOP = "mov.u32 %r6, 0; $again: {} add.u32 %r6, %r6, 1; setp.lt.u32 %p3, %r6, {}; @%p3 bra $again;"
EXCHANGE = f"st.shared.u32 [%r1], %r6; ld.shared.u32 %r3, [%r2]; {KEEP}"
#: What must be advised, and the kernel.
CASES = {
    "lanes": ("__syncwarp()", f"{NEIGHBOUR} st.shared.u32 [%r1], 1; ld.shared.u32 %r3, [%r4]; {KEEP}"),
    "lanes and warps at once": ("__syncthreads()", f"{NEXT} st.shared.u32 [%r1], 1; ld.shared.u32 %r3, [%r4]; {KEEP}"),
    "lanes of the one warp in a branch": (
        "__syncwarp()",
        f"@!%p1 bra $end; {NEIGHBOUR} st.shared.u32 [%r1], 1; ld.shared.u32 %r3, [%r4]; {KEEP} $end: bar.sync 0;",
    ),
    "both ways round a loop": ("__syncthreads()", LOOP.format(EXCHANGE, 2)),
    "load in a branch": (
        "__syncthreads()",
        f"st.shared.u32 [%r1], 1; @%p1 bra $end; ld.shared.u32 %r3, [%r2]; {KEEP} $end: bar.sync 0;",
    ),
    "load in a loop that threads leave one by one": (
        "__syncthreads()",
        "st.shared.u32 [%r1], 1;" + LOOP.format(f"ld.shared.u32 %r3, [%r2]; {KEEP}", "%r0") + "bar.sync 0;",
    ),
    "proxy": (
        "fence.proxy.async",
        "st.shared.u32 [%r1], 1; bar.sync 0; @%p0 cp.async.bulk.global.shared::cta.bulk_group [%d0], [tile], 256;",
    ),
}


def in_lines(body):
    return text_of(re.sub(r"(;|\$\w+:)", r"\1\n", body))


@pytest.mark.parametrize(("advised", "body"), CASES.values(), ids=CASES)
def test_the_advice_mends_the_bug(advised, body):
    text = in_lines(body)
    (bug,) = report_on(text).bugs
    assert [name for name in INSTRUCTIONS if name in bug.remedy] == [advised]
    lines = text.splitlines()
    for side, number in re.findall(r"(before|after) line (\d+)", bug.remedy):
        parts = [INSTRUCTIONS[advised], lines[int(number) - 1]]
        lines[int(number) - 1] = " ".join(parts if side == "before" else parts[::-1])
    assert report_on("\n".join(lines)) == ((), ())


def test_between_two_arms_one_is_moved_out():
    give, take = "st.shared.u32 [%r1], 1;", f"ld.shared.u32 %r3, [%r2]; {KEEP}"
    text = in_lines(f"@%p1 bra $give; {take} bra $end; $give: {give} $end: add.u32 %r0, 0, 0;")
    (bug,) = report_on(text).bugs
    branch = next(number for number, line in enumerate(text.splitlines(), 1) if "bra $give" in line)
    assert f"branch of line {branch}" in bug.remedy and "__syncthreads()" not in bug.remedy
    assert report_on(in_lines(f"@%p1 {give} bar.sync 0; @%p1 ret; {take}")) == ((), ())


@pytest.mark.parametrize(("guard", "wants_atomic"), [("", True), ("@%p2 ret;", False)])
def test_an_atomic_is_advised_only_if_both_threads_update(guard, wants_atomic):
    body = f"@!%p0 ret; ld.global.u32 %r3, [%d0]; add.u32 %r3, %r3, 1; @%p2 st.global.u32 [%d0+4], %r3; {guard}"
    bugs = report_on(in_lines(f"{body} st.global.u32 [%d0], %r3;"), blocks=2).bugs
    assert {"atomicAdd" in bug.remedy for bug in bugs} == {wants_atomic}
