"""What the commands and the screen say of a verification."""

import json

import numpy as np
import pytest

from tests.inspector.user import inspecting
from tests.kernels import kernel

SQUARE = kernel(
    "mov.u32 %r0, %tid.x; setp.ne.u32 %p0, %r0, 0; @%p0 ret;"
    "ld.param.u64 %d1, [out]; ld.global.f32 %f1, [%d1];\nmul.f32 %f1, %f1, %f1; st.global.f32 [%d1], %f1;",
    before=".entry other() { ret; }",
    directives=".maxntid 128",
)


@pytest.fixture
def launch(saved, tmp_path):
    def save(value=3, **keys):
        np.savez(tmp_path / "l.npz", secret=np.float32([value]), wanted=np.float32([9]))
        description = {"kernel": "k", "grid": [1], "block": [32], "data": "l.npz", "args": [{"buffer": "secret"}]}
        return saved(json.dumps(description | keys), "l.json")

    return save


EXPECT = {"secret": {"array": "wanted"}}


def test_an_unmet_expectation_is_status_1_and_heads_the_text(cli, saved, launch):
    words = "verify", saved(SQUARE), "--launch"
    assert cli(*words, launch(expect=EXPECT)).status == 0
    status, out, _ = cli(*words, launch(111, expect=EXPECT))
    assert (status, out.splitlines()[0], "secret[0] is 12321.0, not 9.0" in out) == (1, "k: not as expected", True)
    status, out, _ = cli(*words, launch(111, expect=EXPECT), "--json")
    report = json.loads(out)
    assert (status, report["outcome"], report["verdict"]) == (1, "agree", "not as expected")
    assert report["mismatches"] == [
        {"buffer": "secret", "count": 1, "first": [{"index": [0], "got": 12321, "expected": 9}]}
    ]


def test_an_overflow_is_in_the_first_line(cli, saved, launch):
    status, out, _ = cli("verify", saved(SQUARE), "--launch", launch(1e30))
    assert (status, out.splitlines()[0]) == (0, "k: agree, but an infinity arises")


async def test_the_heading_follows_the_launch_as_it_is_edited(launch):
    async with inspecting(SQUARE, "--launch", launch(dynamic_shared=32768), size=(160, 30)) as user:
        assert "waves 1 by LDS" in user.screen
        await user.menu("v")
        assert "verified: agree" in user.marked("paired")
        launch(1e30, block=[128], dynamic_shared=32768)
        await user.menu("v")
        assert "verified: agree, but an infinity arises" in user.marked("converted")
        assert "waves 4 by LDS" in user.screen
        launch(4, expect=EXPECT)
        await user.menu("v")
        assert "failed: not as expected" in user.marked("problem")


def test_a_redacted_report_tells_of_an_unmet_expectation_and_of_no_data(cli, saved, launch, tmp_path):
    words = "--launch", launch(111, expect=EXPECT), "--verify", "--redact", "--size", "80x24"
    assert "not as expected" in cli("bug-report", saved(SQUARE), *words, "-o", tmp_path / "r").err
    for text in ((tmp_path / "r" / name).read_text() for name in ("report.md", "screen.txt")):
        assert ("expect is not met in 1 buffer" in text, "secret" in text, "12321" in text) == (True, False, False)


def test_a_report_says_when_verification_cannot_run(cli, saved, launch, tmp_path):
    words = "--launch", launch(args=[]), "--verify", "--size", "80x24"
    status, _, err = cli("bug-report", saved(SQUARE), *words, "-o", tmp_path / "r")
    assert (status, "not verified: k has 1 parameters" in err) == (2, True)
    assert "Not verified" in (tmp_path / "r" / "report.md").read_text()


@pytest.mark.parametrize(
    ("words", "status", "message"), [(["--limit", 1], 4, "inconclusive"), (["--kernel", "other"], 2, "not for other")]
)
def test_a_screenshot_says_so_too(cli, saved, launch, tmp_path, words, status, message):
    words = *words, "--launch", launch(), "--verify", "--size", "80x24"
    outcome = cli("screenshot", saved(SQUARE), *words, "-o", tmp_path / "s.txt")
    assert (outcome.status, message in outcome.err) == (status, True)


@pytest.mark.parametrize("names", [["l.json"], ["l.npz"], ["l.json", "l.npz"]])
def test_a_saved_launch_replaces_nothing(cli, saved, tmp_path, names):
    files = [saved("mine", name) for name in names]
    status, _, err = cli("verify", saved(SQUARE), "--save-launch", tmp_path / "l.json")
    assert (status, "would replace" in err) == (2, True)
    assert {path: path.read_text() for path in tmp_path.glob("l.*")} == dict.fromkeys(files, "mine")
