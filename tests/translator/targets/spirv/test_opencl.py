import shutil
import subprocess

import numpy as np
import pytest

from tests.executors import launch_of, result_of, small_halves, verified
from tests.kernels import PAIR, kernel, line_of, module_of, sample, translated
from tests.translator.lower.ops import test_instructions
from tests.translator.targets.spirv.device import skip_without_device
from tests.translator.targets.warp_work import RIGHT, rows_of, warp_work
from translator import InputError, Options, RunError, run, translate

SPIRV = Options(arch="spirv")
OWN = "ld.param.u64 %d0, [out];"


@pytest.fixture
def device():
    skip_without_device()


def test_a_sub_group_acts_as_a_warp(device):
    launch = launch_of(np.zeros(4096, np.uint32), block=[16, 4])
    assert rows_of(result_of("gfx", warp_work(), launch, arch="spirv")) == RIGHT


def test_known_values(device):
    # Rounding a pair of floats upwards is a gap here.
    known = [each for each in test_instructions.KNOWN if ".rp.f32x2" not in each[0]]
    assert test_instructions.wrong_known_values("gfx", known, arch="spirv") == []


def test_constants_that_fold_to_zero_may_follow_a_call_with_two_results(device):
    two = ".func (.reg .b32 %x, .reg .b32 %y) two() { mov.b32 %x, 5; mov.b32 %y, 6; ret; }"
    zeros = "mov.b32 %r2, 8; and.b32 %r3, %r2, 7; mov.b32 %r4, -1; clz.b32 %r4, %r4; min.u32 %r5, %r2, 0;"
    stores = "st.global.v2.u32 [%d0], {%r0, %r1}; st.global.v4.u32 [%d0+16], {%r2, %r3, %r4, %r5};"
    text = kernel(f"{OWN} call (%r0, %r1), two; {zeros} {stores}", before=two)
    assert list(result_of("gfx", text, launch_of(np.ones(8, np.uint32)), arch="spirv")) == [5, 6, 1, 1, 8, 0, 0, 0]


def test_verify_reads_each_site_from_the_device(device):
    result = verified(PAIR, launch_of(small_halves() / 3, 1), arch="spirv")
    assert (result.verdict, list(result.site_runs)) == ("agree", [1, 1])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("trap;", "trapped"),
        ("mov.u64 %d0, 8; st.global.u32 [%d0], 1;", "crashed the OpenCL runtime"),
        (f"{OWN} $again: st.volatile.global.u32 [%d0], 1; bra $again;", "still running after 1 s"),
    ],
)
def test_a_kernel_that_goes_wrong_takes_only_its_own_process(device, body, message):
    with pytest.raises(RunError, match=message):
        run(translate(module_of(kernel(body)), "k", SPIRV), launch_of(np.zeros(1)), limit=1)


def test_a_device_that_is_not_there_is_named(device):
    with pytest.raises(InputError, match="no --device 99: 0 is"):
        run(translate(module_of(kernel("ret;")), "k", Options(arch="spirv", device=99)), launch_of(np.zeros(1)))


@pytest.mark.parametrize(
    "line",
    [
        "$spin: ld.volatile.global.u32 %r0, [%d0]; setp.eq.u32 %p0, %r0, 0; @%p0 bra $spin;",
        "$lock: atom.global.cas.b32 %r0, [%d0], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra $lock;",
        "mov.u32 %r1, 0; $lock: atom.global.cas.b32 %r0, [%d0], %r1, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra $lock;",
        "bar.sync 1, 64;",
        "$turn: shr.u64 %d0, %d0, 1; setp.gt.u64 %p0, %d0, 9; @%p0 bar.sync 0; @%p0 bra $turn;",
        "add.rz.f64 %d1, %d0, %d0;",
        "mov.u32 %r0, %clock;",
    ],
)
def test_what_opencl_cannot_do_is_a_gap_with_its_line(line):
    text = kernel(f"{OWN}\n{line}")
    assert {gap.line for gap in translated(text, arch="spirv").lowered.gaps} == {line_of(text, line)}


def test_the_listing_has_names_and_lines():
    text = kernel(f"{OWN} ld.global.u32 %r1, [%d0];\nmul.lo.u32 %r2, %r1, 3;\nst.global.u32 [%d0], %r2;")
    translated = translate(module_of(text), "k", SPIRV)
    lines = translated.target.assembly.lines(translated.code.text, translated.code.source_map)
    assert [x.text for x in lines if x.origin and x.origin.line == line_of(text, "mul.lo")] == [
        "  %r2.1 = OpIMul %i32 %r1.2 %i32_3"
    ]
    assert translated.resources.vgprs is None


@pytest.mark.skipif(not shutil.which("spirv-val"), reason="needs spirv-val")
@pytest.mark.parametrize("text", [warp_work(), sample("gemm")], ids=["warp work", "gemm"])
def test_the_binary_is_valid(text):
    binary = translate(module_of(text), options=SPIRV).code.binary
    assert subprocess.run(["spirv-val", "-"], input=binary, capture_output=True).stderr == b""
