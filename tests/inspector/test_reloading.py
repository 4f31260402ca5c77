import re

import pytest

from tests.inspector.user import inspecting
from tests.kernels import CHAINED, PAIR, REWRITTEN, line_of, module_of, sample, verdicts
from translator import translate
from translator.api.edits import LineMap
from translator.options import Options


async def test_the_cursor_and_the_baseline_outlast_an_edit(saved):
    async with inspecting(saved(REWRITTEN), "--site", 1) as user:
        await user.press("b")
        saved("// one\n// two\n" + PAIR)
        await user.sees("2 paired")
        await user.press()
        assert (user.main.place.site, user.main.panes.ptx.cursor + 1) == (1, line_of(PAIR, "{%b2") + 2)
        assert (user.wmmas, list(user.study.comparison.changed)) == (1, [0, 1])


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (PAIR[:-300], "cut short"),
        (PAIR.replace("%b2,", "%x,"), "%x is not declared"),
        ("", "empty"),
        (None, "cannot read"),
    ],
    ids=["half written", "wrong", "empty", "removed"],
)
async def test_a_file_that_cannot_be_used_leaves_the_screen_as_it_was(saved, broken, message):
    async with inspecting(path := saved(PAIR)) as user:
        path.unlink() if broken is None else saved(broken)
        await user.sees(message)
        assert "2 paired" in user.screen
        saved(PAIR)
        await user.sees("not reloaded", gone=True)
        await user.press()
        assert user.wmmas == 1


async def test_vetoes_are_lifted_when_the_sites_are_others(saved):
    async with inspecting(saved(CHAINED), "--site-off", "3", "--site", 3) as user:
        saved(PAIR)
        await user.sees("The sites have changed")
        await user.press()
        assert verdicts(user.study.planned.plan) == "P1:CC P0:CC"


def test_lines_are_followed_though_every_register_has_a_new_number():
    old = sample("gemm")
    new = re.sub(r"%r(\d+)", r"%w\1", old).replace("%r<", "%w<").replace("\tbar.sync", "\t// added\n\tbar.sync")
    lines = LineMap(*(translate(module_of(text), "gemm_f16_acc16", Options()) for text in (old, new)))
    for part in (".entry", "mma.sync", "ldmatrix", "bar.sync", "ret;"):
        assert lines[line_of(old, part)] == line_of(new, part)
