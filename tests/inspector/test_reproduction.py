import json
import re
import shutil

import pytest

from inspector.arguments import _COMMANDS
from tests.kernels import SAMPLES
from translator import __version__
from translator.api.terms import DESCRIPTIONS

OTHER = '.file 1 "/home/someone/k.cu"\n.entry other() {\n.reg .b32 %secret; mov.u32 %secret, 1;\n}\n'


def test_the_reader_of_a_report_sees_the_same_screen_and_no_other_code(cli, saved, tmp_path, monkeypatch):
    source = saved((SAMPLES / "hazard.ptx").read_text() + OTHER, "kernel.ptx")
    report, seen = tmp_path / "report", tmp_path / "seen.txt"
    launch = "--launch", SAMPLES / "hazard.json"
    where = "--no-pair", "--site-off", "0:shadow", "--site", "1", "--view", "lanes"
    assert cli("bug-report", source, "--with-kernel", "-o", report, *launch, *where).status == 0
    assert re.search(rf"{__version__}, LLVM \d+\.\d+.*, Python 3\.", (report / "report.md").read_text())
    assert not re.search("secret|someone", (report / "kernel.ptx").read_text())

    report = shutil.move(report, tmp_path / "elsewhere")
    monkeypatch.setenv("D4R_ZLUDA_WMMA", "0")
    cli("screenshot", report, "-o", seen)
    # The scroll bar is that of a shorter text.
    reported = (report / "screen.txt").read_text().replace("hazard.json", "kernel.json")
    assert seen.read_text().replace("┃", "│") == reported.replace("┃", "│")
    verified = json.loads(cli("verify", report, "--json").out)
    assert (verified["outcome"], verified["launch"]["data"]) == ("agree", "kernel.npz")
    options = json.loads(cli("report", report, "--json", "--pair").out)["options"]
    assert (options["pair"], options["site_off"]) == (True, [{"site": 0, "kind": "shadow"}])


@pytest.mark.parametrize(
    ("name", "contents", "complaint"),
    [
        ("reproduce.json", {"format": 2}, "a later ptx-inspect"),
        ("reproduce.json", {"format": 1, "options": {"output": "x"}}, "is not an option"),
        ("reproduce.json", {"format": 1, "options": {"arch": "z80"}}, "--arch must be"),
        ("reproduce.json", {"format": 1, "site": "1"}, "site must be a whole number"),
        ("kernel.json", {"kernel": "k", "data": "../mine.npz"}, "names other data"),
        ("kernel.npz", None, "is not a plain file"),
    ],
)
def test_a_report_chooses_only_options_and_a_place(cli, tmp_path, name, contents, complaint):
    shutil.copy(SAMPLES / "hazard.ptx", tmp_path / "kernel.ptx")
    (tmp_path / "reproduce.json").write_text('{"format": 1}')
    if contents:
        (tmp_path / name).write_text(json.dumps(contents))
    else:
        (tmp_path / name).symlink_to(SAMPLES / "hazard.npz")
    outcome = cli("report", tmp_path)
    assert (outcome.status, complaint in outcome.err) == (2, True)


@pytest.mark.parametrize("command", [[], *([name] for name in _COMMANDS)])
def test_the_help_has_examples_and_fits_two_screens(cli, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli(*command, "--help").out.splitlines()
    assert "examples:" in lines[:5]
    assert (len(lines) <= 48, max(map(len, lines)) <= 80) == (True, True)


def test_the_longer_help_has_every_option(cli):
    text = cli("--help-all").out
    assert all(option.flag in text for option in DESCRIPTIONS.values()) and "exit status" in text
