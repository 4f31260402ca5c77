import pytest

from inspector.model.planned import Planned
from inspector.model.survey import Survey, group_by_reason
from tests.inspector.user import inspecting
from tests.kernels import module_of, sample
from translator.options import Options


@pytest.fixture(scope="module")
def network():
    return Planned(module_of(sample("conv_mlp")), "conv_mlp_f16", Options(rules="d4r"))


def test_256_sites_read_as_a_few_findings_with_the_refusals_first(network):
    groups = group_by_reason(network, None, Survey().sites(network, None))
    found = [(group.example.reason, len(group.decision_of_site)) for group in groups]
    assert sorted(found[:3]) == [("c-has-no-shadow", 32), ("different-a", 8), ("not-two-registers", 40)]
    assert sorted(found[3:]) == [("candidate", 216), ("has-wmma", 256), ("shares-a", 216)]


@pytest.mark.parametrize(
    ("words", "count"),
    [("", 256), ("single", 40), ("-paired", 40), ("SINGLE -diff", 32), ("f16 changed", 1), ("in-loop", 0), ("[", 0)],
)
def test_filters(network, words, count):
    assert len(Survey(words).sites(network, None, changed=[5])) == count


async def test_the_table_sorts_and_filters_and_n_follows_it():
    async with inspecting(sample("attention")) as user:
        table, by_site = user.main.sites, user.main.built.by_site
        await user.press("O")
        totals = [sum(by_site[site].values()) for site in table.order]
        assert totals == sorted(totals, reverse=True) != totals[::-1]
        await user.press("n")
        assert user.main.place.site == table.order[1]
        await user.press("f", *"in-loop", "enter")
        assert "6 match in-loop · by instructions" in user.screen
        assert "converted∞" in {text.strip() for text in user.marked("problem")}
        await user.press("f", "x", "enter", "n", "F", "F")
        assert "0 match x" in user.screen


async def test_a_group_leads_to_its_sites_and_their_decisions():
    async with inspecting(sample("attention")) as user:
        await user.press("F", "n")
        assert "4 D converted: other code reads it ∞ in a loop" in user.screen
        assert "The D of site 13" in user.screen
        await user.press("tab", "tab", "tab", "down", "enter", "down", "down")
        assert "through mul from line 436 on to site 17" in user.text_of(user.main.reasons)
        assert "16 619 paired 17 shadowed∞ shadowed" in user.text_of(user.main.sites)
