"""The outline of loops, the main loop alone, following a branch, and the way back."""

from tests.inspector.user import inspecting
from tests.kernels import kernel, line_of, module_of, sample
from translator import translate
from translator.api.outline import loops_in

NESTED = kernel(
    """ld.param.u64 %d1, [out]; ld.global.u32 %r1, [%d1]; setp.eq.u32 %p0, %r1, 7; @%p0 bra $cold;
$outer:
mov.u32 %r2, 3;
$inner:
sub.s32 %r2, %r2, 1; setp.gt.s32 %p0, %r2, 0;
@%p0 bra $inner;
sub.s32 %r1, %r1, 1; setp.gt.s32 %p0, %r1, 0;
@%p0 bra $outer;
$done:
st.global.u32 [%d1], %r1; ret;
$cold:
mov.u32 %r1, 0; bra $done;"""
)


def test_loops_nest_and_a_jump_back_from_cold_code_is_no_loop():
    loops = loops_in(translate(module_of(NESTED)).flow)
    assert [(nest.depth, nest.span.stop) for nest in loops] == [
        (1, line_of(NESTED, "bra $outer")),
        (2, line_of(NESTED, "bra $inner")),
    ]


async def test_enter_follows_a_branch_and_escape_leads_back():
    start = line_of(NESTED, "bra $outer")
    async with inspecting(NESTED, "--line", start) as user:
        await user.press("enter")
        assert user.main.place.line == line_of(NESTED, "$outer:")
        await user.menu("L", "down", "enter")
        assert user.main.place.line == line_of(NESTED, "sub.s32 %r2")
        await user.press("escape", "escape")
        assert user.main.place.line == start


async def test_the_main_loop_is_shown_alone_in_every_pane():
    async with inspecting(sample("gemm")) as user:
        ptx, assembly = user.main.panes.ptx, user.main.panes.assembly
        await user.menu("Z")
        await user.press("G")
        assert "bra" in ptx.texts[ptx.cursor]
        await user.press("enter")
        assert (ptx.cursor, bool(user.main.panes.loop)) == (ptx.span.start, True)
        shown = [assembly.texts[row] for row in assembly.span]
        assert (sum("v_wmma" in text for text in shown), "global_store" in "".join(shown)) == (user.wmmas, False)
        await user.press("escape", "G")
        assert ptx.cursor > line_of(sample("gemm"), "ret;") - 1
