import re
from pathlib import Path

import pytest

from tests.kernels import CHAINED, mma, mma_kernel, plan_of, verdicts
from translator import mma as planner
from translator.kinds import KINDS, OPTION_OFF, VETOED
from translator.options import Veto


@pytest.mark.parametrize(
    ("rules", "kind", "expected"),
    [
        ("full", "pair", "S:CS S:CS P3:SC P2:SC"),
        ("full", "shadow", "P1:CS P0:CC P3:SC P2:CC"),
        ("full", "wmma", "S:CS E P3:SC P2:CC"),
        ("d4r", "pair", "S:SS S:SS P3:SS P2:SS"),
        ("d4r", "shadow", "S:SS S:CC S:SS S:CC"),
        ("d4r", "wmma", "S:SS E P3:SS P2:SS"),
    ],
)
def test_a_veto_of_site_1(rules, kind, expected):
    plan = plan_of(CHAINED, rules=rules, site_off=[Veto(1, kind)])
    assert verdicts(plan) == expected
    assert all(f"--site-off 1:{kind}" in x.message for x in plan.decisions if x.reason == "vetoed")


@pytest.mark.parametrize("rules", ["full", "d4r"])
@pytest.mark.parametrize("kind", ["pair", "wmma"])
def test_a_veto_leaves_the_other_pairs_as_they_were(rules, kind):
    text = mma_kernel(*(mma(f"c{n}", "a0", f"b{n}") for n in (0, 2, 4, 6)))
    assert [site.partner for site in plan_of(text, rules=rules, site_off=[Veto(0, kind)]).sites] == [None, None, 3, 2]


def test_the_table_of_reasons_has_the_codes_that_the_rules_and_the_docs_have():
    folder = Path(planner.__file__).parent
    rules = "".join(
        path.read_text() for name in ("mma", "optimisations") for path in (folder.parent / name).rglob("*.py")
    )
    table = (folder.parents[1] / "docs/rewrite.md").read_text().partition("## Reasons")[2]
    codes = {OPTION_OFF, VETOED, *(code for kind in KINDS.values() for code in kind.reasons)}
    assert set(re.findall(r"`([\w-]+)`", table)) - KINDS.keys() == codes - KINDS.keys()
    assert set(re.findall(r'"([a-z0-9]+(?:-[a-z0-9]+)+)"', rules)) <= codes
