"""Folding, shortening, wrapping and arranging the panes, and what stands under them."""

import json

import pytest

from inspector.abbreviations import abbreviated
from inspector.settings import Layout, read_layout
from tests.inspector.user import inspecting
from tests.kernels import PAIR, SAMPLES, kernel, sample
from translator.errors import InputError

CLUTTERED = kernel("mov.u32 %r1, 11;\n\n// begin inline asm\n.loc 1 2 3\n$L__tmp4:\nmov.u32 %r1, 22;\n// mine\nret;")
FIRST = CLUTTERED.splitlines().index(next(line for line in CLUTTERED.splitlines() if "%r1, 11" in line)) + 1


def shown(user):
    return [pane.id for pane in user.main.panes.all if pane.display]


@pytest.mark.parametrize(
    ("line", "short"),
    [
        ("{%f1, %f2, %f3, %f4}, {%r9,%r10}", "{%f1…%f4}, {%r9,%r10}"),
        ("{%f4,%f3,%f2,%f7,%r8,%r9,%r10}", "{%f4…%f2,%f7,%r8…%r10}"),
        ("{%f1,%f2,%f1,%f2}", None),
        ("{%f1,%f3,%f5}", None),
        ("{%f1,%r2,%f3}", None),
        ("fma.rn.f32 %f1, %f2, %f3, %f4;", None),
        ("[_ZN7cutlass6KernelINS_4gemm6kernel4GemmEEEvNT_6ParamsE_param_0+8]", "[Kernel…_param_0+8]"),
        ("mov.u32 %r1, _ZZ15flash_attentionPK6__halfS1_E6k_tile;", "mov.u32 %r1, flash_attention…k_tile;"),
        ("call _Z5shortv;", None),
    ],
)
def test_abbreviations(line, short):
    assert abbreviated(line) == (short or line)


async def test_clutter_is_folded_and_the_lines_keep_their_numbers():
    async with inspecting(CLUTTERED, "--line", FIRST) as user:
        ptx = user.main.panes.ptx
        assert f"{FIRST} mov.u32 %r1, 11; {FIRST + 5} mov.u32 %r1, 22; {FIRST + 6} // mine" in user.text_of(ptx)
        await user.press("down")
        assert user.main.place.line == FIRST + 5
        await user.pilot.click(ptx, (9, 1 + sum(map(ptx.height_of, range(FIRST - 1)))))
        assert user.main.place.line == FIRST
        await user.press("slash", *"begin", "enter")
        assert (user.main.place.line, "begin inline asm" in user.text_of(ptx)) == (FIRST + 2, True)
        await user.press("down", "space", "d")
        assert f"{FIRST + 1} {FIRST + 2} // begin inline asm {FIRST + 3} .loc 1 2 3" in user.text_of(ptx)


async def test_a_search_shows_a_register_that_a_run_would_hide():
    async with inspecting(kernel("st.v4.u32 [%d1], {%r4,%r5,%r6,%r7};")) as user:
        assert "{%r4…%r7}" in user.text_of(user.main.panes.ptx)
        await user.press("slash", *"%r5", "enter")
        assert "{%r4,%r5,%r6,%r7}" in user.text_of(user.main.panes.ptx)


@pytest.mark.parametrize("size", [(120, 35), (200, 50)])
async def test_the_cursors_line_is_whole(size):
    async with inspecting(sample("gemm"), size=size) as user:
        assert all(x in user.screen for x in (".f16.f16.f16  D {", "16×16 f16", "D = A × B + C, by the whole warp"))
        assert user.main.panes.ptx.size.width >= 55
        await user.press("tab", "tab")
        assert "D = A × B + C, by the whole wave" in user.screen


async def test_wrapping_shows_all_of_each_line_and_the_end_of_the_file():
    async with inspecting(PAIR, size=(100, 30)) as user:
        ptx = user.main.panes.ptx
        whole = abbreviated(ptx.texts[ptx.cursor]).replace(" ", "")
        await user.menu("backslash")
        assert whole in user.text_of(ptx).replace("→", "").replace("│", "").replace(" ", "")
        await user.press("G")
        assert user.text_of(ptx).endswith(ptx.texts[ptx.cursor].strip())


async def test_the_layout_is_remembered(config):
    async with inspecting(PAIR) as user:
        width = user.main.panes.ptx.size.width
        await user.menu("greater_than_sign")
        assert user.main.panes.ptx.size.width > width
        await user.press("tab", "space", "minus", "space", "backslash")
        assert shown(user) == ["ptx", "assembly"]
        await user.press("tab", "space", "minus")
        assert not user.main.workspaces.reasons.display
    assert read_layout() == Layout((120, 100, 110), ("middle", "details"), wraps=True)
    async with inspecting(PAIR) as user:
        assert (shown(user), user.main.workspaces.reasons.display, user.main.panes.ptx.wraps) == (
            ["ptx", "assembly"],
            False,
            True,
        )
        await user.menu("i")
        assert shown(user) == ["ptx", "ir"]
        await user.press("tab", "shift+tab", "space", "minus", "space", "minus")
        assert (shown(user), "This is the last pane" in user.screen) == (["assembly"], True)
    async with inspecting(PAIR) as user:
        assert (shown(user), user.main.focused.id) == (["assembly"], "assembly")
        await user.menu("underscore")
        assert shown(user) == ["ptx", "ir", "assembly"]
    assert read_layout() == Layout()


async def test_a_border_can_be_dragged():
    async with inspecting(PAIR) as user:
        ir, assembly = user.main.panes.ir, user.main.panes.assembly
        start, other = ir.region.x, assembly.region.x
        await user.pilot.mouse_down(offset=(start, 9))
        await user.pilot.hover(offset=(start + 20, 9))
        await user.pilot.mouse_up(offset=(start + 20, 9))
        await user.press()
        assert (ir.region.x, assembly.region.x) == (pytest.approx(start + 20, abs=1), other)
    assert read_layout().weights[0] > Layout().weights[0]


@pytest.mark.parametrize(
    "layout", [[], {"weights": [0, 1, 2]}, {"hidden": ["ptx", "middle", "assembly"]}, {"wraps": 1}]
)
def test_a_layout_that_cannot_be_used_is_refused(config, layout):
    (config / "settings.json").write_text(json.dumps({"format": 1, "layout": layout}))
    with pytest.raises(InputError, match="cannot be used"):
        read_layout()


async def test_what_is_selected_can_be_copied():
    async with inspecting(sample("gemm")) as user:
        await user.press("ctrl+y")
        site = user.study.planned.plan.sites[0]
        assert user.app.clipboard.splitlines()[0] == user.main.panes.ptx.texts[site.line - 1]
        await user.press("2", "tab", "ctrl+y")
        assert len(user.app.clipboard.splitlines()) == 1 + len(user.study.planned.plan.sites)


@pytest.mark.parametrize("arch", ["gfx1100", "gfx942", "spirv"])
async def test_the_heading_gives_the_kernels_own_bound(arch):
    async with inspecting(kernel("ret;", directives=".maxntid 128"), "--max-block", 256, "--arch", arch) as user:
        assert "block ≤ 128" in user.screen


async def test_options_that_mean_nothing_for_the_target_are_not_offered():
    async with inspecting(SAMPLES / "hazard.ptx", "--arch", "spirv") as user:
        assert not any(x in user.screen for x in ("rules", "p pair", "VGPR", "cycles"))
        await user.press("p")
        assert "--pair changes nothing for spirv" in user.screen
        await user.press("o")
        assert ("--device " in user.screen, "--sched" in user.screen) == (True, False)
