import pytest

from tests.kernels import kernel, line_of, mma, mma_kernel, translated, verdicts


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frobnicate.b32 {%r1, %r2}, [%d1, {%r3, 4}];", "frobnicate is not an instruction"),
        ("add.wobbly.u32 %r1, %r1, 1;", "add with .wobbly"),
        ("add.sat.u32 %r1, %r1, 1;", "no form of add"),
        ("mov.u32 %r1, %smid;", "%smid has no counterpart"),
        ("tex.cube.v4.f32.f32 {%r1, %r2, %r3, %r4}, [%d1, {%f1, %f1, %f1, %f1}];", "tex with .cube"),
        ("call elsewhere;", "not defined in this module"),
        ("@%p1 ld.global.u32 %r1, [far];", "defined in another module"),
    ],
)
def test_a_gap_has_its_line_and_the_rest_still_compiles(line, message):
    body = f"ld.param.u64 %d1, [out];\n{line}\nst.global.u32 [%d1], %r1;"
    text = kernel(body, ".extern .func elsewhere(); .extern .global .u32 far;")
    translation = translated(text)
    (gap,) = translation.lowered.gaps
    assert gap.line == line_of(text, line)
    assert message in gap.message
    assert "global_store_b32" in translation.compilation().run().assembly


def test_sites_around_a_gap_are_still_planned():
    translation = translated(mma_kernel(mma("c0", "a0", "b0"), "frobnicate %b2, %b2;", mma("c2", "a0", "b2")))
    assert len(translation.lowered.gaps) == 1
    assert verdicts(translation.plans[0]) == "P1:CC P0:CC"


def test_a_gap_that_is_found_inside_a_branch_still_compiles():
    fetch = "ld.param.u64 %d1, [out]; tex.1d.v4.u32.s32 {%r1, %r2, %r3, %r4}, [%d1, {%r1}]; st.global.u32 [%d1], %r1;"
    translation = translated(kernel(fetch), arch="gfx942")
    assert "no image instructions" in translation.lowered.gaps[0].message
    assert "global_store_dword" in translation.compilation().run().assembly


def test_32_bit_addressing_is_a_gap():
    assert translated(kernel("ret;").replace("size 64", "size 32")).lowered.gaps[0].opcode == ".address_size"
