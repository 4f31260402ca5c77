import json

import numpy as np
import pytest

from tests.executors import launch_of
from tests.inspector.user import down_to, inspecting
from tests.kernels import (
    CHAINED,
    FORGET_OPERANDS,
    K8_MMA,
    PAIR,
    REWRITTEN,
    TILE,
    ldmatrix,
    line_of,
    mma,
    mma_kernel,
    plan_of,
    sample,
    verdicts,
)
from translator.llvm.origins import Role
from translator.options import Options


async def test_a_decision_says_what_why_its_cost_and_its_remedy_and_lights_them():
    async with inspecting(REWRITTEN) as user:
        decisions, blamed = user.study.planned.plan.decisions, line_of(REWRITTEN, "not.b32")
        index = next(i for i, decision in enumerate(decisions) if decision.kind == "pair")
        await user.press(*"]" * (index + 1 - user.main.place.decision), "[")
        assert f"Decision {index + 1} of {len(decisions)}" in user.screen
        text, site = user.text_of(user.main.workspaces.reasons), user.study.built.by_site[0]
        own = round(sum(count for role, count in site.items() if "conversion" not in role))
        assert "Refused: Site 0 is not paired with site 1" in text
        assert f"line {blamed}: not.b32 %a1, %a1;" in text
        assert f"Cost: Half of its WMMA is wasted. It takes {own} instructions" in text
        assert "To be faster: Move that write" in text
        assert user.marked("register") == {"%a1"}
        assert f"×{blamed}" in user.screen
        assert f"›{blamed + 1}" in user.screen
        await user.menu("x")
        assert user.main.panes.ptx.cursor + 1 == blamed


async def test_rebuilding_as_of_a_decision_and_stepping_on_past_it():
    async with inspecting(PAIR, "--decision", 1) as user:
        await user.menu("a")
        assert (user.main.options.stop_after, verdicts(user.study.planned.plan)) == (1, "S:CC E")
        await user.press(*"]]]")
        assert "Dropped: Site 1 is computed by WMMA" in user.screen
        await user.menu("a")
        assert (user.wmmas, "4 kept" in user.screen) == (2, True)
        await user.menu("a")
        assert (user.main.options, user.wmmas) == (Options(), 1)


async def test_a_veto_is_made_and_lifted_from_either_partner():
    async with inspecting(CHAINED) as user:
        await user.menu("P")
        assert (verdicts(user.study.planned.plan), user.wmmas) == ("S:CS S:CS P3:SC P2:SC", 3)
        assert "pair · vetoed" in user.screen
        await user.press("n", "space", "P")
        assert user.main.options == Options()
        await user.menu("S")
        await user.menu("W")
        assert "site-off 1:shadow,1:wmma" in user.screen
        await user.menu("A")
        assert user.wmmas == 2


async def test_a_chain_is_vetoed_and_turned_off_by_key():
    async with inspecting(mma_kernel(*(mma("c0", f"a{k}", f"b{k}", opcode=K8_MMA) for k in (0, 2)))) as user:
        await user.press("b")
        await user.menu("c")
        await user.menu("plus")
        await user.sees("k chained → half used")
        await user.menu("plus")
        assert user.study.planned.plan.sites[0].chained == 1
        user.main.change_option("chain", False)
        await user.press()
        assert (user.study.planned.plan.sites[0].chained, "no-chain" in user.screen) == (None, True)


async def test_a_veto_that_cannot_apply_says_so():
    async with inspecting(REWRITTEN) as user:
        await user.menu("P")
        await user.sees("nothing to veto")
        await user.press("o", *down_to("site_off"), "enter", "9", "enter")
        assert ("there is no site 9" in user.screen, user.main.options) == (True, Options())


@pytest.fixture
def inexact(saved, tmp_path):
    """A kernel and a launch beside it whose sums are not f16 values, so that --wide-accumulators changes them."""
    launch = launch_of(np.random.default_rng(0).normal(size=24 * 64).astype(np.float16), 1)
    np.savez(tmp_path / "k.npz", **launch.arrays)
    saved(json.dumps(launch.description | {"data": "k.npz"}), "k.json")
    return saved(CHAINED)


async def test_bisecting_goes_to_the_decision_and_a_veto_of_it_mends_the_site(inexact):
    async with inspecting(inexact, "--wide-accumulators") as user:
        await user.menu("B")
        blamed = user.study.planned.plan.decisions[user.main.place.decision]
        assert (blamed.kind, blamed.sites) == ("shadow", (0, 2))
        assert f"Decision {user.main.place.decision + 1} is to blame" in user.screen
        await user.menu("S")
        assert "Site 3, at line" in user.screen


def test_verify_bisects(cli, inexact):
    words = "verify", inexact, "--launch", inexact.with_suffix(".json"), "--wide-accumulators"
    status, out, _ = cli(*words, "--bisect", "--json")
    count = json.loads(out)["bisection"]["decision"]
    assert (status, cli(*words, "--stop-after", count).status, cli(*words, "--stop-after", count + 1).status) == (
        1,
        0,
        1,
    )
    assert "nothing to bisect" in cli(*words[:-1], "--bisect").out


async def test_the_baseline_shows_figures_sites_and_instructions_that_changed():
    async with inspecting(CHAINED) as user:
        await user.press("b", "space", "D")
        assert "No instruction differs" in user.screen
        await user.menu("P")
        signed = [text.split()[:2] for text in user.main.panes.diff.texts]
        assert signed.count(["+", "v_wmma_f32_16x16x16_f16"]) == 1
        await user.press("2")
        assert user.screen.count("Δ") == 2
        await user.menu("c")
        figures = user.text_of(user.main.panes.figures)
        assert "2 sites changed paired → single: sites 0 and 1" in figures
        assert "WMMA 2 3 +1" in figures
        await user.press("b")
        assert "Baseline" not in user.screen
        await user.press("2")
        assert "Δ" not in user.screen


async def test_a_direct_load_says_its_cost_and_can_be_vetoed_or_turned_off():
    text = mma_kernel(TILE, ldmatrix("a0", 4), mma("c0", "a0", "b0"), FORGET_OPERANDS)
    index = next(i for i, decision in enumerate(plan_of(text).decisions) if decision.reason == "read-directly")
    async with inspecting(text, "--decision", index + 1) as user:
        own = round(user.study.built.by_site[0][Role.OPERAND_A])
        assert f"Bringing A into WMMA layout takes {own} instructions" in user.text_of(user.main.workspaces.reasons)
        await user.menu("Y")
        assert user.study.planned.plan.decisions[index].reason == "vetoed"
        await user.menu("Y")
        user.main.change_option("direct", False)
        await user.press()
        assert user.study.planned.plan.decisions[index].reason == "option-off"


async def test_the_newer_generation_is_compared_with_a_baseline():
    async with inspecting(CHAINED) as user:
        moves = user.study.built.mix["lane moves"]
        await user.press("b")
        await user.menu("T", *"120", "enter")
        await user.menu("c")
        saved = moves - user.study.built.mix["lane moves"]
        assert (user.main.options.arch, saved > 0) == ("gfx1200", True)
        assert f"lane moves {moves} {moves - saved}" in user.text_of(user.main.panes.figures)


async def test_a_wgmma_has_its_decisions_and_its_lane_map():
    async with inspecting(sample("gemm_hopper")) as user:
        await user.menu("m")
        assert "m64n128k16" in user.screen
        assert "in LDS, by %rd" in user.screen
        assert "by its descriptor" in user.text_of(user.main.workspaces.reasons)
