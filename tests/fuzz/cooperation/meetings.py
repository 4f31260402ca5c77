"""The ways in which a team of warps can meet. Each orders all that came before it ahead of all that follows."""

from tests.fuzz.cooperation.blueprint import FIRST_PHASE


def meeting(rng, blueprint):
    label = blueprint.name("$spin")
    code = _WAYS[blueprint.meeting](rng, blueprint, label)
    if blueprint.has_bulk_stores:
        code = f"fence.proxy.async; {code}"
    return f"{{ .reg .b32 %t<2>; .reg .pred %p; .reg .b64 %at; {code} }} add.u32 %phase, %phase, 1;"


def _reduction(rng, blueprint, label):
    return "and.b32 %t0, %hash, 64; setp.eq.u32 %p, %t0, 0; bar.red.popc.u32 %t0, 0, %p; add.u32 %hash, %hash, %t0;"


def _counted(rng, blueprint, label):
    if blueprint.team_warps == blueprint.warps:
        return f"bar.sync 1, {blueprint.team_threads};"
    return f"add.u32 %t0, %team, 1; bar.sync %t0, {blueprint.team_threads};"


def _arrival(rng, blueprint, label):
    """The first warp waits for the others, and then lets them go."""
    threads = blueprint.team_threads
    return (
        f"mad.lo.u32 %t0, %team, 2, 1; add.u32 %t1, %t0, 1; setp.lt.u32 %p, %rank, 32; @%p bra {label};"
        f" bar.arrive %t0, {threads}; bar.sync %t1, {threads}; bra {label}_end;"
        f" {label}: bar.sync %t0, {threads}; bar.arrive %t1, {threads}; {label}_end:"
    )


def _mbarrier(rng, blueprint, label):
    wait = rng.choice(["test_wait.shared.b64 %p, [%t0], %at", "try_wait.parity.shared.b64 %p, [%t0], %t1"])
    return (
        "mad.lo.u32 %t0, %team, 8, %shared; and.b32 %t1, %phase, 1; mbarrier.arrive.shared.b64 %at, [%t0];"
        f" {label}: mbarrier.{wait}; @!%p bra {label}; bar.warp.sync -1;"
    )


def _flag(rng, blueprint, label):
    """One lane of each warp counts it in, and some or all of its lanes wait for the count."""
    space = blueprint.meeting.split()[0]
    scope = rng.choice(["cta", "gpu"])
    place = "mad.wide.u32 %at, %team, 8, %global;"
    if space == "shared":
        place = "mad.lo.u32 %t0, %team, 8, %shared; cvt.u64.u32 %at, %t0;"
    signal = rng.choice(
        [
            f"@%is_first red.release.{scope}.{space}.add.u32 [%at], 1;",
            f"fence.acq_rel.{scope}; @%is_first red.relaxed.{scope}.{space}.add.u32 [%at], 1;",
        ]
    )
    look, fence = rng.choice([(f"ld.acquire.{scope}", ""), (f"ld.relaxed.{scope}", f"fence.acq_rel.{scope};")])
    skip = rng.choice(["", f"@!%is_first bra {label}_end;"])
    return (
        f"{place} sub.u32 %t1, %phase, {FIRST_PHASE - 1}; mul.lo.u32 %t1, %t1, {blueprint.team_warps};"
        f" bar.warp.sync -1; {signal} {skip}"
        f" {label}: {look}.{space}.u32 %t0, [%at]; setp.lt.u32 %p, %t0, %t1; @%p bra {label}; {fence}"
        f" {label}_end: bar.warp.sync -1;"
    )


_WAYS = {
    "bar.sync": lambda *_: "bar.sync 0;",
    "barrier.sync": lambda *_: "barrier.sync 0;",
    "bar.red": _reduction,
    "counted": _counted,
    "arrive": _arrival,
    "mbarrier": _mbarrier,
    "shared flag": _flag,
    "global flag": _flag,
    "warp": lambda *_: "bar.warp.sync -1;",
}
