"""sm_120's MMAs, with `.kind` and `.block_scale`."""

import numpy as np
import pytest

from tests.executors import EXECUTORS, launch_of, result_of, verified
from tests.kernels import HEADER, assembly_of, plan_of
from tests.translator.mma.test_catalogue import statement
from translator.errors import InputError
from translator.ptx.matrices import mma_form
from translator.ptx.opcodes import decode_opcode

DENSE, SPARSE = (
    "mma.sync.aligned.m16n8k{}.row.col.kind::",
    "mma.sp::ordered_metadata.sync.aligned.m16n8k{}.row.col.kind::",
)
FORMS = {
    "plain": DENSE.format(32) + "f8f6f4.f32.e2m3.e3m2.f32",
    "mxfp8": DENSE.format(32) + "mxf8f6f4.block_scale.f32.e5m2.e2m1.f32.ue8m0",
    "mxfp8-sparse": SPARSE.format(64) + "mxf8f6f4.block_scale.f32.e3m2.e4m3.f32.ue8m0",
    "mxfp4": DENSE.format(64) + "mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0",
    "mxfp4-by-16": DENSE.format(64) + "mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue8m0",
    "nvfp4": DENSE.format(64) + "mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3",
    "nvfp4-sparse": SPARSE.format(128) + "mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3",
}
#: The rows of the data, each of which has a word for each lane.
A, B, OTHER_B, C, OTHER_C, SCALES, METADATA = 0, 4, 8, 12, 16, 20, 23


def kernel_of(*lines):
    names = [f"%{name}{index}" for name in "abvcws" for index in range(4)]
    return "\n".join(
        [
            f"{HEADER}.entry k(.param .u64 data) {{ .reg .b32 %a<4>, %b<4>, %v<4>, %c<4>, %w<4>, %s<4>, %t, %row;",
            ".reg .b64 %at; .reg .b16 %one; .shared .align 16 .b8 tile[512];",
            "ld.param.u64 %at, [data]; mov.u32 %t, %tid.x; mad.wide.u32 %at, %t, 4, %at;",
            "mov.u32 %row, %ntid.y; cvt.u16.u32 %one, %row;",
            *(f"ld.global.b32 {name}, [%at+{128 * row}];" for row, name in enumerate(names)),
            *lines,
            *(f"st.global.b32 [%at+{128 * row}], {name};" for row, name in enumerate(names) if C <= row < SCALES),
            "}",
        ]
    )


def pair_and_single(name, scales_of_a="%s0"):
    """The pair's Bs have other scales and selectors. The single's A comes from shared memory."""
    opcode = decode_opcode(FORMS[name])
    byte = mma_form(opcode).scale_selectors("a")[0][-1]
    return kernel_of(
        statement(opcode, "c", "a", "b", "%s3, 0", f"%s0, {{{byte}, %one}}, %s1, {{0, 2}}"),
        statement(opcode, "w", "a", "v", "%s3, 0", f"{scales_of_a}, {{{byte}, %one}}, %s2, {{{byte}, %one}}"),
        "mov.u32 %row, tile; mad.lo.u32 %row, %t, 16, %row; st.shared.v4.b32 [%row], {%b0, %b1, %v0, %v1};",
        "bar.sync 0; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%a0, %a1, %a2, %a3}, [%row];",
        statement(opcode, "c", "a", "v", "%s3, 0", f"%s1, {{0, 0}}, %s0, {{{byte}, 3}}"),
    )


def random_data(name):
    generator = np.random.default_rng(0)
    data = generator.integers(0, 256, (24, 128), np.uint8)
    if "e4m3" in FORMS[name].replace("ue4m3", "") or "e5m2" in FORMS[name]:
        data &= 0xBF  # no NaNs
    data[C:SCALES] = 0
    data[SCALES:METADATA] = generator.integers(*((124, 131) if "ue8m0" in FORMS[name] else (0, 127)), (3, 128))
    low, high = generator.choice([0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b1110], (2, 128))
    data[METADATA] = low | high << 4
    return data


TARGETS = {
    "gfx1100": {},
    "gfx1201": {"arch": "gfx1201"},
    "gfx942": {"arch": "gfx942"},
    "gfx950": {"arch": "gfx950"},
    "emulated": {"wmma": False},
}
#: Each way to widen, to scale and to lay out k, on a target that takes it.
CASES = [
    ("plain", "gfx1201"),
    ("mxfp8", "gfx1100"),
    ("mxfp8-sparse", "gfx950"),
    ("mxfp4", "gfx1201"),
    ("mxfp4", "gfx950"),
    ("mxfp4-by-16", "gfx942"),
    ("nvfp4", "gfx1100"),
    ("nvfp4", "emulated"),
    ("nvfp4-sparse", "gfx942"),
]


@pytest.mark.parametrize(("name", "target"), CASES)
def test_each_kind_is_paired_and_agrees_with_the_reference(name, target):
    text, options = pair_and_single(name), TARGETS[target]
    is_emulated = target == "emulated" or name == "mxfp4-by-16"
    lowerings = [site.lowering for site in plan_of(text, **options).sites]
    assert lowerings == (["emulated"] * 3 if is_emulated else ["paired", "paired", "single"])
    result = verified(text, launch_of(random_data(name)), **options)
    assert result.outcome == "agree", result.message


def test_sites_pair_only_with_the_same_scales_of_a():
    assert {site.lowering for site in plan_of(pair_and_single("nvfp4", scales_of_a="%s1")).sites} == {"single"}


def test_gfx950_applies_the_scales_itself():
    assert assembly_of(pair_and_single("mxfp4"), arch="gfx950").count("v_mfma_scale_f32_16x16x128_f8f6f4") == 4


def one_product(name, data, scales, on, **options):
    """D as a matrix."""
    text = kernel_of(statement(decode_opcode(FORMS[name]), scales=scales))
    words = result_of(on, text, launch_of(data), **options)[C:OTHER_C].view(np.float32)
    return words.reshape(2, 2, 8, 4).transpose(0, 2, 3, 1).reshape(16, 8)


@pytest.mark.parametrize("on", EXECUTORS)
def test_selectors_choose_the_lane_and_the_bytes(on):
    """All elements are 1, and so are all scales but row 9's of the first block and column 3's of the second."""
    data = np.zeros((24, 32, 4), np.uint8)
    data[:C], data[SCALES:] = 0x22, 127
    data[SCALES, 4 * 1 + 2 + 1, 2], data[SCALES + 1, 4 * 3 + 2, 1] = 128, 130
    expected = np.full((16, 8), 64.0)
    expected[9] += 32
    expected[:, 3] += 7 * 32
    found = one_product("mxfp4", data.reshape(24, -1), "%s0, {2, 1}, %s1, {0, 2}", on)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("on", "arch"), [("ptx", "gfx1100"), ("gfx", "gfx1100"), ("gfx", "gfx950")])
def test_scales_keep_their_whole_range(on, arch):
    """No float of 16 or 32 bits holds 57344 times 2^127, or the product of 2^-127 and 2^-30."""
    data = np.zeros((24, 32, 4), np.uint8)
    data[A:B], data[B:C], data[SCALES:] = 0x7B, 0b1000, 127
    data[SCALES, [0, 4, 8], 0], data[SCALES + 1, [0, 4], 0] = (254, 0, 255), (0, 97)
    found = one_product("mxfp8", data.reshape(24, -1), "%s0, {0, 0}, %s1, {0, 0}", on, arch=arch)
    total = 32 * 57344
    expected = [[total, total * 2.0**97, np.inf], [0, total * 2.0**-157, total * 2.0**-127], [np.nan] * 3]
    np.testing.assert_array_equal(found[:3, :3], expected)


def test_a_block_may_overflow_though_the_next_cancels_it():
    data = np.zeros((24, 128), np.uint8)
    data[:C], data[B + 1], data[SCALES], data[SCALES + 1] = 0x22, 0xAA, 254, 127
    text = kernel_of(statement(decode_opcode(FORMS["mxfp4"]), scales="%s0, {0, 0}, %s1, {0, 0}"))
    assert not result_of("ptx", text, launch_of(data))[C].any()
    assert np.isnan(result_of("gfx", text, launch_of(data))[C].view(np.float32)).all()
    assert verified(text, launch_of(data)).outcome == "agree"


@pytest.mark.parametrize(("selectors", "is_right"), [("{0, 1}", True), ("{2, 1}", False), ("{0, 0}", False)])
def test_only_the_chosen_scales_need_be_written(selectors, is_right):
    text = kernel_of(
        "mov.u32 %row, tile; mad.lo.u32 %row, %t, 4, %row; and.b32 %t, %t, 2; .reg .pred %p; setp.ne.u32 %p, %t, 0;",
        "@%p st.shared.u16 [%row], 0x7F7F; ld.shared.u32 %s0, [%row];",
        statement(decode_opcode(FORMS["mxfp4"]), scales=f"%s0, {selectors}, %s1, {{0, 0}}"),
    )
    assert (verified(text, launch_of(random_data("mxfp4"))).verdict == "agree") == is_right


def test_a_selector_out_of_range_is_refused():
    with pytest.raises(InputError, match="the byte-id-b of this form must be 0 or 2"):
        plan_of(kernel_of(statement(decode_opcode(FORMS["mxfp4"]), scales="%s0, {0, 0}, %s1, {1, 0}")))
