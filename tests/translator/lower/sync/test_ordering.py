"""The executors' memory is coherent, so a missing fence or cache bit shows only in the assembly and in the plan."""

import re

import numpy as np
import pytest

from tests.executors import launch_of, result_of
from tests.kernels import assembly_of, kernel, mma, mma_kernel, plan_of, verdicts

START = "ld.param.u64 %d0, [out]; mov.u32 %r0, %tid.x; mad.wide.u32 %d1, %r0, 16, %d0;"
ARCHS = ("gfx1100", "gfx1201")
#: For each generation: the wait for earlier stores, and the invalidation of the caches that are not coherent.
RELEASE = {"gfx1100": "s_waitcnt_vscnt null, 0x0", "gfx1201": "s_wait_storecnt 0x0"}
ACQUIRE = {"gfx1100": "buffer_gl1_inv", "gfx1201": "global_inv scope:SCOPE_(DEV|SYS)"}


def code_of(body, **options):
    assembly = assembly_of(kernel(f"{START}\n{body}"), **options)
    return "\n".join(re.findall(r"^\t([a-z].*)", assembly, re.M))


def has_in_order(code, *patterns):
    return re.search(".*".join(patterns), code, re.S)


@pytest.mark.parametrize("arch", ARCHS)
def test_a_release_waits_for_earlier_stores_and_an_acquire_invalidates(arch):
    both = RELEASE[arch], ACQUIRE[arch]
    orders = {
        "membar.gl;": both,
        "fence.acq_rel.gpu;": both,
        "fence.sc.sys;": both,
        "st.release.gpu.global.u32 [%d0], 1;": (RELEASE[arch], "global_store_b32"),
        "st.release.gpu.global.v2.u64 [%d0], {%d0, %d1};": (RELEASE[arch], "global_store_b128"),
        "ld.acquire.gpu.global.u32 %r2, [%d0];": ("global_load_b32", ACQUIRE[arch]),
        "ld.acquire.gpu.global.v2.u64 {%d2, %d3}, [%d0];": ("global_load_b128", ACQUIRE[arch]),
        "atom.acq_rel.gpu.global.exch.b32 %r2, [%d1], 1;": (RELEASE[arch], "global_atomic_swap", ACQUIRE[arch]),
        "atom.acquire.gpu.global.cas.b32 %r2, [%d1], 0, 1;": ("global_atomic_cmpswap", ACQUIRE[arch]),
    }
    # A store of a byte stands before each, and a pause after it.
    code = code_of(
        " ".join(f"st.global.u8 [%d1+{64 * n}], 1; {line} nanosleep.u32 1;" for n, line in enumerate(orders, 1)),
        arch=arch,
    )
    for (line, patterns), part in zip(orders.items(), code.split("s_sleep")[:-1], strict=True):
        assert has_in_order(part, "global_store_b8", *patterns), line


def test_a_barrier_waits_for_earlier_stores():
    code = code_of("st.global.u32 [%d1], 1; bar.sync 0; ld.global.u32 %r1, [%d1+16]; st.global.u32 [%d1], %r1;")
    assert has_in_order(code, "global_store", RELEASE["gfx1100"], "s_barrier", "global_load")


@pytest.mark.parametrize(
    ("meeting", "signal"),
    [
        ("bar.sync 1, 64;", "ds_cmpstore_rtn_b64"),
        (
            "mbarrier.arrive.shared.b64 %d2, [0]; spin: mbarrier.test_wait.shared.b64 %p1, [0], %d2; @!%p1 bra spin;",
            "ds_add_rtn_u64",
        ),
    ],
    ids=["named barrier", "mbarrier"],
)
def test_a_meeting_in_lds_releases_before_it_arrives_and_acquires_after_it_waits(meeting, signal):
    """In WGP mode the waves of a block may be on two CUs, each with a cache of its own."""
    body = f"st.global.u8 [%d1], 1; {meeting} ld.global.u16 %r1, [%d1+16]; st.global.u32 [%d1], %r1;"
    between = code_of(body, cu_mode=False).partition("global_store_b8")[2].partition("global_load_u16")[0]
    assert RELEASE["gfx1100"] in between[: between.index(signal)]
    assert "buffer_gl0_inv" in between[between.rindex("ds_load") :]


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize(("load", "store"), [("relaxed.gpu", "relaxed.gpu"), ("volatile", "volatile"), ("cg", "cg")])
def test_an_ordered_vector_is_one_access_that_passes_the_first_cache(arch, load, store):
    vectors = {"v4.u8": "{%h0, %h1, %h2, %h3}", "v2.f32": "{%f0, %f1}", "v2.u64": "{%d2, %d3}"}
    body = " ".join(
        f"ld.{load}.global.{type} {names}, [%d0+{16 * n}]; st.{store}.global.{type} [%d1+{512 * n}], {names};"
        for n, (type, names) in enumerate(vectors.items(), 1)
    )
    code = code_of(body, arch=arch)
    assert re.findall(r"global_(\w+)", code) == [f"{x}_b{bits}" for bits in (32, 64, 128) for x in ("load", "store")]
    assert len(re.findall(r"global_load.*(glc|SCOPE_DEV|SCOPE_SYS)", code)) == 3


@pytest.mark.parametrize("load", ["ld.global.cg", "ld.global.cv", "ld.volatile.global", "ld.relaxed.gpu.global"])
def test_a_poll_is_made_in_each_turn_of_its_loop(load):
    body = f"spin: {load}.u32 %r1, [%d0]; setp.eq.u32 %p1, %r1, 0; @%p1 bra spin; st.global.u32 [%d1], %r1;"
    assert re.search(
        r"Loop Header(?:(?!s_cbranch).)*(global|flat)_load_b32[^\n]*glc", assembly_of(kernel(START + body)), re.S
    )


@pytest.mark.parametrize(
    "acquire",
    [
        "membar.gl;",
        "ld.acquire.gpu.global.u32 %r2, [%d0];",
        "bar.sync 0;",
        "mbarrier.test_wait.parity.shared.b64 %p1, [%r0], 0;",
    ],
)
def test_a_uniform_load_after_an_acquire_avoids_the_scalar_cache(acquire):
    code = code_of(
        f"ld.global.u32 %r3, [%d0+512]; {acquire} ld.global.u32 %r1, [%d0+1024]; st.global.v2.u32 [%d1], {{%r1, %r3}};"
    )
    assert re.search(r"global_load_b32 .*offset:1024", code)
    assert re.search(r"s_load_b32 .*0x200", code)


@pytest.mark.parametrize(
    "between",
    [
        "membar.gl;",
        "fence.acq_rel.cta;",
        "bar.sync 0;",
        "atom.shared.add.u32 %t, [0], 1;",
        "red.shared.add.u32 [0], 1;",
        "ld.volatile.shared.u32 %t, [0];",
        "ld.acquire.cta.shared.u32 %t, [0];",
        "st.relaxed.cta.shared.u32 [0], 1;",
        "ld.global.cg.u32 %t, [%at];",
    ],
)
def test_pairing_moves_no_load_across_what_orders_memory(between):
    """The second MMA needs a load, and the first one's result is stored before. Only the line between links them."""

    def pairs(line):
        store, load = "st.local.b32 [0], %c0;", "ld.global.b32 %b2, [%at];"
        return "P" in verdicts(plan_of(mma_kernel(mma("c0", "a0", "b0"), store, line, load, mma("c2", "a0", "b2"))))

    assert pairs("")
    assert not pairs(between)


def test_atomics_work_on_the_host_s_memory_unless_they_are_told_not_to():
    body = "red.global.max.u32 [%d1], %r0; red.global.add.f32 [%d1+4], 1.0;"
    assert set(re.findall(r"global_atomic_(\w+)", code_of(body))) == {"cmpswap_b32"}
    assert re.findall(r"global_atomic_(\w+)", code_of(body, device_atomics=True)) == ["max_u32", "add_f32"]


@pytest.mark.parametrize(
    ("on", "options"), [("ptx", {}), ("gfx", {}), ("gfx", {"device_atomics": True}), ("gfx", {"arch": "gfx1201"})]
)
def test_an_atomic_sum_of_floats_flushes_in_global_memory_and_rounds_at_each_step(on, options):
    tiny, least_normal, large = 0x00000001, 0x00800000, 0x4B800000
    body = f"""ld.param.u64 %d0, [out]; .shared .f32 own; st.shared.f32 [own], 0.0; bar.sync 0;
        red.global.add.f32 [%d0], 0f{tiny:08X}; red.sys.add.f32 [%d0+4], 0.0; red.global.add.f32 [%d0+8], 1.0;
        mov.u32 %r0, %tid.x; setp.eq.u32 %p0, %r0, 0; @%p0 atom.add.f32 %f0, [%d0+12], 0f80800001;
        cvta.shared.u64 %d1, own; red.add.f32 [%d1], 0f{tiny:08X}; bar.sync 0;
        ld.shared.f32 %f1, [own]; @%p0 st.global.v2.f32 [%d0+16], {{%f0, %f1}};"""
    data = np.array([0, tiny, large, least_normal, 0, 0], np.uint32)
    got = result_of(on, kernel(body), launch_of(data), **options)
    assert got.tolist() == [0, 0, large, 0x80000000, least_normal, 32 * tiny]
