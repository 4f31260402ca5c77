import re

from tests.inspector.user import inspecting
from tests.kernels import PAIR, REWRITTEN, kernel, line_of, sample

WITH_LOCATIONS = (
    kernel(
        """.loc 1 2 1
ld.param.u64 %d1, [out];
.loc 1 3 1
.loc 2 7 1, function_name $name, inlined_at 1 3 1
st.global.u32 [%d1], 7;
.loc 3 1 1
st.global.u32 [%d1+4], 8;"""
    )
    + '.file 1 "C:\\\\elsewhere\\\\k.cu"\n.file 2 "missing.h"\n.file 3 "notes.txt"\n'
)


async def test_search_marks_counts_and_goes_both_ways():
    async with inspecting(REWRITTEN) as user:
        await user.press("slash", *"MMA.", "enter")
        assert ("MMA.: 2 of 2" in user.screen, user.main.place.site, user.marked("match")) == (True, 1, {"mma."})
        await user.press("N")
        assert user.main.place.site == 0
        await user.press("escape", "colon", "3", "enter")
        assert (user.marked("match"), user.main.place.line) == (set(), 3)


async def test_a_register_of_the_ptx_leads_to_the_write_that_reaches_it_and_its_uses():
    async with inspecting(REWRITTEN, "--site", 1) as user:
        await user.press(*["full_stop"] * 4)
        assert "%a1: 1 definition, 2 uses" in user.screen
        await user.press("enter")
        assert user.main.place.line == line_of(REWRITTEN, "not.b32")
        await user.press("n", "n")
        assert user.main.place.line == line_of(REWRITTEN, "st.global")


async def test_registers_are_followed_in_the_ir_and_the_assembly():
    async with inspecting(PAIR) as user:
        ir, assembly = user.main.panes.ir, user.main.panes.assembly
        await user.press("tab", "full_stop", "n")
        assert "llvm.fma" in ir.texts[ir.cursor]
        await user.press("enter")
        assert "amdgcn.wmma" in ir.texts[ir.cursor]
        await user.press("tab", "enter")
        assert "8 definitions, 1 use" in user.screen
        assert "ds_bpermute" in assembly.texts[assembly.cursor]


async def test_the_peak_and_the_spills_are_a_key_away():
    async with inspecting(sample("attention"), "--max-block", "off", size=(80, 24)) as user:
        await user.menu("m", "space", "circumflex_accent")
        assert re.search(rf"▶{max(user.study.built.live.values())}", user.screen)
        assert "limited by LDS" in " ".join(user.screen.split())
        await user.menu("dollar_sign")
        await user.sees("No VGPR is spilled")
    async with inspecting(sample("attention").replace(".maxntid 128", ".maxntid 1024")) as user:
        await user.menu("dollar_sign")
        assembly = user.main.panes.assembly
        assert re.match(r"\s*scratch_\w+ .*(Spill|Reload)$", assembly.texts[assembly.cursor])
        assert len(user.study.built.spills) == user.study.built.mix["scratch"]


async def test_the_cuda_line_shows_and_is_linked_both_ways(saved):
    saved("// first\nint *p = out;\nput(p, 7);\n", "k.cu")
    saved("a secret\n", "notes.txt")
    async with inspecting(saved(WITH_LOCATIONS), "--line", line_of(WITH_LOCATIONS, "st.global")) as user:
        assert "k.cu:3 put(p, 7);" in user.screen
        await user.menu("C", "tab", "tab", "k")
        assert user.main.place.line == line_of(WITH_LOCATIONS, "ld.param")
        await user.press("colon", *str(line_of(WITH_LOCATIONS, "+4]")), "enter")
        assert ("notes.txt:1" in user.screen, "secret" in user.screen) == (True, False)
