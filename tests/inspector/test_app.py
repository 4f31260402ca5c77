import asyncio
import threading
from contextlib import asynccontextmanager

import pytest
from pygments.token import Error

from inspector.app import Inspector
from inspector.lexers import AssemblyLexer, PtxLexer
from inspector.screens.main import MainScreen
from tests.kernels import F32_MMA, SAMPLES, assembly_of, kernel, line_of, mma, mma_kernel, module_of, verdicts
from translator.backend.compiler import Compilation
from translator.lower.origins import Role
from translator.mma import steps
from translator.options import Options
from translator.ptx.types import F32

GEMM = (SAMPLES / "gemm.ptx").read_text()
REWRITTEN = mma_kernel(mma("c0", "a0", "b0"), "not.b32 %a1, %a1;", mma("c2", "a0", "b2"))
PAIR = mma_kernel(mma("c0", "a0", "b0"), mma("c2", "a0", "b2"))


class User:
    def __init__(self, pilot):
        self.pilot, self.app, self.main = pilot, pilot.app, pilot.app.main

    async def press(self, *keys, wait=True):
        await self.pilot.press(*keys)
        if wait:
            await self.app.settle()
        await self.pilot.pause()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def wmmas(self):
        return sum("v_wmma" in text for text in self.main.panes.assembly.texts)


@asynccontextmanager
async def inspecting(text, size=(200, 50), **arguments):
    module = module_of(text)
    app = Inspector(MainScreen(module, module.first_kernel(None), Options(), ()), **arguments)
    async with app.run_test(size=size) as pilot:
        user = User(pilot)
        await user.press()
        await user.press()
        yield user


@pytest.fixture
def held_llvm(monkeypatch):
    """While `hold` is cleared, compilations wait. `cancelled` lists those that were cancelled as they waited."""
    hold, run, cancel = threading.Event(), Compilation.run, Compilation.cancel
    hold.set()
    hold.cancelled = []
    monkeypatch.setattr(Compilation, "run", lambda self: hold.wait(60) and run(self))
    monkeypatch.setattr(
        Compilation, "cancel", lambda self: (hold.is_set() or hold.cancelled.append(self), cancel(self))
    )
    yield hold
    hold.set()


async def until(user, text):
    async with asyncio.timeout(60):
        while text not in user.screen:
            await user.pilot.pause(0.02)


async def test_toggling_pairing_changes_the_verdicts_and_then_the_assembly(held_llvm):
    async with inspecting(GEMM) as user:
        await user.press("n", "n")
        assert "▶188 ╭PS" in user.screen
        assert (user.wmmas, "16 paired" in user.screen) == (8, True)

        held_llvm.clear()
        await user.press("p", wait=False)
        await until(user, "▶188   S")
        assert (user.wmmas, "16 paired" in user.screen, "stale" in user.screen) == (8, False, True)

        held_llvm.set()
        await user.press()
        assert (user.wmmas, "stale" in user.screen) == (16, False)
        assert "(+" in user.screen.splitlines()[0]


async def test_a_newer_toggle_cancels_the_older(held_llvm):
    async with inspecting(PAIR) as user:
        held_llvm.clear()
        await user.press("p", wait=False)
        await until(user, "single")
        await user.press("w", wait=False)
        await until(user, "2 emulated")
        assert len(held_llvm.cancelled) == 1
        held_llvm.set()
        await user.press()
        assert user.wmmas == 0


async def test_toggling_back_compiles_nothing(monkeypatch):
    async with inspecting(PAIR) as user:
        await user.press("r")
        assert verdicts(user.main.planned.plan) == "P1:SS P0:SS"
        monkeypatch.setattr(Compilation, "run", None)
        await user.press("r")
        assert (verdicts(user.main.planned.plan), user.wmmas) == ("P1:CC P0:CC", 1)


async def test_a_failed_compile_shows_in_its_pane():
    async with inspecting(kernel(".shared .b8 tile[70000]; st.volatile.shared.u32 [tile], 1;")) as user:
        assert "local memory" in " ".join(user.main.panes.assembly.texts)
        assert "store volatile" in user.screen
        await user.press("tab", "tab", "j", "n", "]", "i", "d", "b")
        assert "failed" in user.screen


async def test_the_panes_are_linked_both_ways():
    async with inspecting(REWRITTEN) as user:
        panes = user.main.panes
        await user.press("j")
        assert "v_not_b32" in panes.assembly.texts[panes.assembly.cursor]
        assert "xor" in panes.ir.texts[panes.ir.cursor]

        await user.press("tab", "tab", "G", "slash", *"v_wmma", "enter", "slash", "enter")
        assert panes.assembly.origins[panes.assembly.cursor].role is Role.MULTIPLY
        assert panes.ptx.cursor + 1 == line_of(REWRITTEN, "{%b2")
        assert user.main.sites.table.cursor == 1
        assert "amdgcn.wmma" in panes.ir.texts[panes.ir.cursor]


async def test_the_mouse_selects_a_site():
    async with inspecting(GEMM) as user:
        await user.pilot.click(user.main.sites.table, offset=(3, 4))
        assert "▶194 ╭PS" in user.screen
        await user.pilot.click("#ptx", offset=(20, 1))
        assert user.main.place.selection.line == user.main.panes.ptx.cursor + 1 < 194


async def test_stepping_shows_each_reason_and_the_line_to_blame():
    async with inspecting(REWRITTEN) as user:
        decisions, blamed = user.main.planned.plan.decisions, line_of(REWRITTEN, "not.b32")
        index = next(i for i, decision in enumerate(decisions) if decision.kind == "pair")
        await user.press(*"]" * (index + 1), "[")
        assert f"Decision {index + 1} of {len(decisions)}" in user.screen
        assert f"line {blamed}: not.b32 %a1, %a1;" in user.screen
        await user.press("x")
        assert user.main.panes.ptx.cursor + 1 == blamed


async def test_every_option_can_be_changed_live():
    async with inspecting(PAIR) as user:
        await user.press("o", *["right", "down"] * 12, "escape")
        changed = vars(user.main.options).items() - vars(Options()).items()
        assert len(changed) == len(vars(Options()))
        assert "changes results" in user.screen
        assert "─ gfx1101 ─" in user.screen


async def test_a_number_is_typed_and_checked():
    async with inspecting(PAIR) as user:
        await user.press("o", *["down"] * 5, "enter", "x", "enter")
        assert "must be a number" in user.screen
        await user.press("backspace", "1", "enter", "escape")
        assert verdicts(user.main.planned.plan) == "S:CC E"


async def test_the_picker_opens_another_kernel_and_shows_its_error():
    async with inspecting(PAIR + ".entry _Z6brokenv() { add.u32 %nope, 1, 1; }") as user:
        await user.press("K")
        assert "2 MMAs  k" in user.screen
        await user.press(*"brok", "enter")
        assert "%nope is not declared" in user.screen
        await user.press("K", "up", "enter")
        assert user.wmmas == 1


async def test_with_no_file_the_samples_are_offered():
    async with inspecting(PAIR, offers_samples=True) as user:
        await user.press(*"tf32", "enter")
        assert "1 emulated" in user.screen


async def test_a_gap_is_marked_and_explained():
    text = mma_kernel(mma("c0", "a0", "b0"), "frobnicate %t;")
    async with inspecting(text) as user:
        await user.press("exclamation_mark")
        assert f"▶{line_of(text, 'frobnicate')}!" in user.screen
        assert "Gap: frobnicate is not" in user.screen


async def test_a_narrow_screen_has_tabs_and_zooms():
    async with inspecting(PAIR, size=(80, 24)) as user:
        panes = user.main.panes
        assert [pane.display for pane in panes.all] == [True, False, True]
        await user.press("tab")
        assert [pane.display for pane in panes.all] == [True, True, False]
        await user.press("z")
        assert (panes.ir.size.width, "Decision" in user.screen) == (78, False)


async def test_the_ir_pane_switches_and_details_are_hidden_until_asked_for():
    async with inspecting(PAIR) as user:
        panes = user.main.panes
        await user.press("i")
        assert "optimised" in user.screen
        assert not any("@ptx." in text or "!dbg" in text for text in panes.ir.texts)
        await user.press("d")
        assert any("!dbg" in text for text in panes.ir.texts)
        assert any(".amdhsa_kernel" in text for text in panes.assembly.texts)


async def test_the_export_key_saves_the_screen_without_its_prompt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with inspecting(PAIR) as user:
        await user.press("e", *"s.gif", "enter")
        assert "must end in" in user.screen
        await user.press(*["backspace"] * 3, *"txt", "enter")
    text = (tmp_path / "s.txt").read_text()
    assert "2 paired" in text
    assert "Export as" not in text


async def test_verifying_shows_counts_until_an_option_changes():
    async with inspecting(PAIR) as user:
        await user.press("v")
        assert all(
            part in user.screen for part in ("verified: agree", "operand A", "made up", "╭P C 4×", "▶ 4×  v_wmma")
        )
        await user.press("p")
        assert "4×" not in user.screen
        assert "verified" not in user.screen


async def test_verifying_jumps_to_the_wrong_site(monkeypatch):
    monkeypatch.setattr(steps, "shadow_type", lambda fragment, wide: F32.times(4))
    text = mma_kernel(mma("c4", "a4", "b4", opcode=F32_MMA), mma("c0", "a0", "b0"))
    async with inspecting(text) as user:
        await user.press("v")
        assert user.main.place.selection.site == 1
        assert "Site 1, at line 13, is wrong" in user.screen


async def test_the_screen_answers_while_it_verifies_and_a_toggle_cancels_that(held_llvm):
    async with inspecting(PAIR) as user:
        held_llvm.clear()
        await user.press("v", "n", wait=False)
        assert (user.main.place.selection.site, "verifying" in user.screen) == (1, True)
        await user.press("p", wait=False)
        held_llvm.set()
        await user.press()
        assert (user.main.verified, "verifying" in user.screen) == (None, False)


async def test_help_the_palette_and_themes():
    async with inspecting(PAIR, size=(80, 24)) as user:
        await user.press("question_mark")
        assert "paired: it shares a WMMA" in user.screen
        await user.press("escape", "t")
        assert user.app.theme == "light"
        await user.press("ctrl+p", *"toggle pairing", wait=False)
        await until(user, "Toggle pairing")
        await user.press("enter", wait=False)
        await until(user, "no-pair")


def test_the_lexers_know_all_that_compilers_write():
    for lexer, text in ((PtxLexer(), GEMM), (AssemblyLexer(), assembly_of(GEMM))):
        tokens = [token for line in text.splitlines() for token in lexer.get_tokens_unprocessed(line)]
        assert Error not in {kind for _, kind, _ in tokens}
        assert "".join(piece for *_, piece in tokens) == text.replace("\n", "")
