import pytest

from inspector.model.planned import Planned
from inspector.model.survey import Survey
from tests.inspector.user import inspecting
from tests.kernels import module_of, sample
from translator.options import Options


@pytest.fixture(scope="module")
def network():
    return Planned(module_of(sample("conv_mlp")), "conv_mlp_f16", Options(rules="d4r"))


def test_256_sites_read_as_a_few_findings(network):
    groups = network.costs_in(None).by_reason(Survey().sites(network, None))
    assert {group.example.reason: len(group.decision_of_site) for group in groups} == {
        "c-has-no-shadow": 32,
        "different-a": 8,
        "not-two-registers": 40,
        "candidate": 216,
        "has-wmma": 256,
        "shares-a": 216,
    }


async def test_findings_go_by_their_cost_after_the_refusals():
    async with inspecting(sample("attention"), profiles=True) as user:
        await user.press("2")
        groups = [group for group, _ in user.main.workspaces.findings.rows]
        order = [(group.example.outcome != "refused", -group.cost.cycles) for group in groups]
        assert order == sorted(order)
        assert all(group.cost.cycles or group.cost.instructions for group in groups)


async def test_a_click_on_a_heading_sorts_the_sites_and_another_reverses_them():
    async with inspecting(sample("attention")) as user:
        await user.press("2")
        table = user.main.workspaces.sites
        column = user.screen.splitlines()[table.content_region.y].index(" out ") + 1 - table.region.x
        for is_reversed in (False, True):
            await user.pilot.click(table, (column, 1))
            await user.press()
            counts = [user.study.built.by_site[site]["conversion out"] for site in table.order]
            assert counts == sorted(counts, reverse=not is_reversed) != sorted(counts, reverse=is_reversed)


async def test_a_group_leads_to_its_sites_and_their_decisions():
    guarded = sample("attention").replace("\tmax.f32", "\t@%p1 max.f32")
    async with inspecting(guarded) as user:
        await user.press("2", "g", "enter", "down", "down")
        assert "4 D converted: other code reads it ∞ in a loop" in user.screen
        assert "The D of site 13" in user.text_of(user.main.workspaces.reasons)
        assert user.main.workspaces.sites.cursor == 13
