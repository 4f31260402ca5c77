import numpy as np
import pytest

from tests.executors import executed
from tests.kernels import kernel, module_of, translated
from translator import InputError, Launch, RunError, translate, verify

FOUR = "{%r0, %r1, %r2, %r3}"
#: Texel (z, y, x) holds 100 z + 10 y + x, and its second channel the negative.
VOLUME = (np.tensordot([100, 10, 1], np.indices((3, 4, 8)), 1)[..., None] * [1, -1]).astype(np.float32)
PLANE, ROW = VOLUME[0].copy(), VOLUME[0, 0].copy()
BYTES = np.arange(128, dtype=np.uint8).reshape(2, 64)
EXECUTIONS = [("ptx", "gfx1100"), ("gfx", "gfx1100"), ("gfx", "gfx1201"), ("gfx", "gfx908")]
everywhere = pytest.mark.parametrize(("on", "arch"), EXECUTIONS)


def image_kernel(statement):
    """%r4 is the thread, and %f0 that as a float. Its four words go to `out`."""
    start = "ld.param.u64 %d2, [image]; ld.param.u64 %d1, [out]; mov.u32 %r4, %tid.x; cvt.rn.f32.u32 %f0, %r4;"
    end = f"mad.wide.u32 %d1, %r4, 16, %d1; st.global.v4.u32 [%d1], {FOUR};"
    clear = "".join(f"mov.b32 %r{index}, 0;" for index in range(4))
    return kernel(f"{start}{clear}\n{statement};\n{end}", parameters=".param .u64 image, .param .u64 out")


def buffers_after(on, arch, statement, image, threads=1):
    launch = Launch.of(grid=1, block=threads, args={"image": image, "out": np.zeros((threads, 4), np.float32)})
    launch.kernel = "k"
    return executed(on, image_kernel(statement), launch, arch=arch).buffers.contents()


def tex(form, coordinates, more=""):
    return f"{form} {FOUR}, [%d2, {{{coordinates}}}]{more}"


POINT = "tex.2d.v4.f32.f32"
REPEATING = {"normalized_coordinates": True}
FETCHES = {
    "just short of a texel": (tex(POINT, "2.999, 1.0"), PLANE, {}, [12, -12, 0, 0]),
    "clamped": (tex(POINT, "-3.0, 9.0"), PLANE, {}, [30, -30, 0, 0]),
    "border": (tex(POINT, "8.0, 1.0"), PLANE, {"address": "border"}, [0, 0, 0, 0]),
    "wrapped": (tex(POINT, "1.249, -0.1"), PLANE, REPEATING | {"address": "wrap"}, [31, -31, 0, 0]),
    "mirrored": (tex(POINT, "1.2, -0.1"), PLANE, REPEATING | {"address": "mirror"}, [6, -6, 0, 0]),
    "filtered": (tex(POINT, "2.75, 2.0"), PLANE, {"filter": "linear"}, [17.25, -17.25, 0, 0]),
    "integers": (tex("tex.2d.v4.f32.s32", "7, 2"), PLANE, {"filter": "linear"}, [27, -27, 0, 0]),
    "integers outside": (tex("tex.2d.v4.f32.s32", "8, 2"), PLANE, {}, [0, 0, 0, 0]),
    "offsets": (tex("tex.level.2d.v4.f32.f32", "2.5, 1.5", ", 0.0, {1, -1}"), PLANE, {}, [3, -3, 0, 0]),
    "gradients": (tex("tex.grad.2d.v4.f32.f32", "2.5, 1.5", ", {%f0, %f0}, {%f0, %f0}"), PLANE, {}, [12, -12, 0, 0]),
    "gathered": (tex("tld4.g.2d.v4.f32.f32", "2.0, 1.0"), PLANE, {}, [-11, -12, -2, -1]),
    "3D": (tex("tex.3d.v4.f32.f32", "1.5, 2.5, 2.0, 0.0"), VOLUME, {"filter": "linear"}, [171, -171, 0, 0]),
    "layered": (tex("tex.a2d.v4.f32.f32", "7, 0f3FC00000, 0f40200000, 0"), VOLUME, {}, [221, -221, 0, 0]),
    "layered 1D": (tex("tex.a1d.v4.f32.s32", "2, 5"), PLANE, {}, [25, -25, 0, 0]),
    "1D": (tex("tex.1d.v4.f32.f32", "2.0"), ROW, {"filter": "linear"}, [1.5, -1.5, 0, 0]),
    "linear memory": (tex("tex.1d.v4.f32.s32", "7"), ROW, {}, [7, -7, 0, 0]),
    "past linear memory": (tex("tex.1d.v4.f32.s32", "8"), ROW, {}, [0, 0, 0, 0]),
    "read as float": (
        tex(POINT, "0.0, 0.0"),
        np.int8([[[-128, 127, 0, -127]]]),
        {"read_as_float": True},
        [-1, 1, 0, -1],
    ),
    "signed": (
        tex("tex.2d.v4.s32.f32", "0.0, 0.0") + "; cvt.rn.f32.s32 %r0, %r0; mov.b32 %r3, 0",
        np.int16([[[-5]]]),
        {},
        [-5, 0, 0, 0],
    ),
    "halves": (
        "tex.2d.v2.f16x2.f32 {%r5, %r6}, [%d2, {3.0, 1.0}]; mov.b32 {%h0, %h1}, %r5; cvt.f32.f16 %r0, %h1",
        PLANE.astype(np.float16),
        {},
        [-13, 0, 0, 0],
    ),
    "size": ("txq.height.b32 %r5, [%d2]; cvt.rn.f32.u32 %r0, %r5", PLANE, {}, [4, 0, 0, 0]),
}


@everywhere
@pytest.mark.parametrize(("statement", "array", "settings", "right"), FETCHES.values(), ids=FETCHES)
def test_fetches(on, arch, statement, array, settings, right):
    assert buffers_after(on, arch, statement, {"texture": {"array": array} | settings})["out"].tolist() == [right]


@everywhere
@pytest.mark.parametrize("fetch", ["filtered", "gathered", "linear memory", "halves"])
def test_a_texture_object_of_0_reads_as_zeros(on, arch, fetch):
    """The second thread alone has one."""
    statement, array, settings, right = FETCHES[fetch]
    nulled = f"setp.eq.u32 %p1, %r4, 1; selp.b64 %d2, 0, %d2, %p1; {statement}"
    out = buffers_after(on, arch, nulled, {"texture": {"array": array} | settings}, threads=2)["out"]
    assert out.tolist() == [right, [0, 0, 0, 0]]


@everywhere
@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("f2", 1), ("u2", 4), ("f4", 4)])
def test_a_surface_counts_bytes_whatever_its_texels(on, arch, dtype, channels):
    """Each lane copies a word of the first row to the second, which it reverses."""
    statement = """shl.b32 %r5, %r4, 2; suld.b.2d.b32.trap {%r0}, [%d2, {%r5, 0}];
        sub.u32 %r5, 60, %r5; sust.b.2d.b32.trap [%d2, {%r5, 1}], {%r0}"""
    surface = BYTES.view(dtype).reshape(2, -1, channels)
    words = (
        buffers_after(on, arch, statement, {"surface": surface}, threads=16)["image.surface"].reshape(2, -1).view("u4")
    )
    assert words.tolist() == [first := BYTES.view("u4")[0].tolist(), first[::-1]]


@everywhere
def test_the_edges_of_a_surface(on, arch):
    def loaded(edge):
        statement = f"suld.b.2d.b16.{edge} {{%h0}}, [%d2, {{64, 0}}]; cvt.rn.f32.u16 %r0, %h0"
        return buffers_after(on, arch, statement, {"surface": BYTES.reshape(2, 16, 4)})["out"][0, 0]

    assert (loaded("zero"), loaded("clamp")) == (0, 63 << 8 | 62)
    with pytest.raises(RunError, match="trap"):
        loaded("trap")


def test_verify_makes_up_images_and_finds_a_race_on_a_surface():
    assert verify(translate(module_of(image_kernel(tex(POINT, "%f0, 1.0")))))
    racing = translate(module_of(image_kernel("sust.b.2d.b32.trap [%d2, {0, 0}], {%r4}")))
    launch = Launch.of(grid=1, block=2, args=[{"surface": PLANE}, np.zeros(8, np.float32)])
    assert [bug.kind for bug in verify(racing, launch).bugs] == ["race"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [(f"{POINT} {FOUR}, [old, {{%r4, %r5}}]", "not references"), (tex(POINT, "%r4, %r5", ", %r6"), "depth")],
)
def test_what_has_no_translation_is_a_gap(statement, message):
    (gap,) = translated(image_kernel(statement).replace(".entry", ".global .texref old; .entry")).lowered.gaps
    assert message in gap.message


@pytest.mark.parametrize(
    ("texture", "message"),
    [
        ({"array": PLANE, "filter": "cubic"}, "one of point, linear"),
        ({"array": BYTES}, "1, 2 or 4 channels"),
        ({"array": np.zeros((2, 2, 1), np.uint8), "filter": "linear"}, "needs floats"),
    ],
)
def test_a_texture_that_cannot_be_is_refused(texture, message):
    with pytest.raises(InputError, match=message):
        Launch.of(grid=1, block=1, args=[{"texture": texture}])


def test_gfx90a_has_only_plain_sampling_and_gfx942_none():
    statement, array, settings, right = FETCHES["filtered"]
    assert buffers_after("gfx", "gfx90a", statement, {"texture": {"array": array} | settings})["out"].tolist() == [
        right
    ]
    (gap,) = translated(image_kernel(FETCHES["gathered"][0]), arch="gfx90a").lowered.gaps
    assert "does not gather" in gap.message
    assert "no image instructions" in translated(image_kernel(statement), arch="gfx942").lowered.gaps[0].message
