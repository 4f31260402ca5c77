import re
import shlex
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.inspector.user import inspecting
from tests.kernels import PAIR, REWRITTEN, SAMPLES, kernel
from translator import __version__

NASTY = "[red]<b>&```\x1b[2J"
SHOWN = NASTY.replace("\x1b", "\N{REPLACEMENT CHARACTER}")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def text_in(path):
    if path.suffix == ".svg":
        return "".join(ElementTree.parse(path).getroot().itertext())
    return Page(path.read_text()).text if path.suffix == ".html" else path.read_text()


@pytest.mark.parametrize("suffix", [".svg", ".html", ".txt"])
def test_an_export_has_the_version_and_the_options_and_users_text_stays_text(cli, saved, tmp_path, suffix):
    path, out = saved(kernel(f"frobnicate %r1; // {NASTY}"), f"{NASTY}.ptx"), tmp_path / f"s{suffix}"
    outcome = cli("screenshot", path, "-o", out, "--arch", "gfx1151", "--no-pair", "--size", "120x24")
    assert all(part in text_in(out) for part in (__version__, "gfx1151", "no-pair"))
    assert text_in(out).count(SHOWN) == 3  # in the heading, in its pane, and under the panes
    assert (outcome.status, "\x1b" in outcome.err + out.read_text()) == (3, False)
    assert not re.search(r"https?:|@import|src=|href=", out.read_text().replace("http://www.w3.org/2000/svg", ""))


def test_the_png_draws_its_text_with_the_font_that_we_bring(cli, tmp_path):
    for name, flag in (("a.png", "gfx1100"), ("b.png", "gfx1101")):
        cli("screenshot", SAMPLES / "hazard.ptx", "-o", tmp_path / name, "--size", "40x12", "--arch", flag)
    a, b = ((tmp_path / name).read_bytes() for name in ("a.png", "b.png"))
    assert a.startswith(b"\x89PNG") and a != b


async def test_the_export_key_saves_the_screen_without_its_prompt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with inspecting(PAIR, size=(100, 30)) as user:
        await user.press("e", *"s.gif", "enter")
        assert "must end in" in user.screen
        await user.press(*["backspace"] * 3, *"html", "enter")
    text = text_in(tmp_path / "s.html")
    assert ("2 paired" in text, "Export as" in text) == (True, False)


def test_a_reports_command_shows_the_same_screen_again(cli, saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(REWRITTEN, "-it's a kernel")
    words = "--site", 1, "--decision", 2, "--view", "lanes", "--site-off", "0:shadow", "--wgp-mode"
    assert cli("bug-report", "./-it's a kernel", "-o", "new/report", *words).status == 0
    report = tmp_path / "new/report"
    assert "not.b32" in (report / "site.ptx").read_text()
    assert (report / "site.ll").read_text().count("amdgcn.wmma") == (report / "site.s").read_text().count("v_wmma") == 1
    (command,) = re.findall(r"```sh\nptx-inspect (.*)\n", (report / "report.md").read_text())
    assert cli("screenshot", *shlex.split(command), "-o", "again.txt").status == 0
    assert (tmp_path / "again.txt").read_text() == (report / "screen.txt").read_text()


def test_users_text_stays_text_in_markdown(cli, saved, tmp_path):
    path = saved(PAIR.replace("{%c0, %c1};", f"{{%c0, %c1}}; /* {NASTY}\n```\n# <b>x</b> */"), f"{NASTY}.ptx")
    cli("bug-report", path, "-o", tmp_path / "report")
    page = Page(MarkdownIt().enable("table").render((tmp_path / "report/report.md").read_text()))
    assert (page.tags & {"b", "h1"}, page.text.count(SHOWN)) == (set(), 2)


@pytest.mark.parametrize("extra", ["", "secretop.secret %t; call secret_callee;", ".shared .b8 secret[370000];"])
def test_a_redacted_report_keeps_the_findings_and_nothing_of_the_source(cli, saved, tmp_path, extra):
    uses = "st.volatile.shared.u32 [secret], 1;" * ("370000" in extra)
    text = REWRITTEN.replace("not.b32 %a1, %a1;", f"not.b32 %a1, %a1; {extra} {uses} // secret").replace(
        "%a<8>", "%secret<8>"
    )
    text = re.sub(r"%a(\d)", r"%secret\1", text).replace(
        ".entry k", ".extern .func secret_callee();\n.entry secret_kernel"
    )
    cli("bug-report", saved(text, "secret.ptx"), "-o", tmp_path / "report", "--redact", "--bisect")
    assert sorted(path.name for path in (tmp_path / "report").iterdir()) == ["report.md", "screen.png", "screen.txt"]
    for name in ("report.md", "screen.txt"):
        told = (tmp_path / "report" / name).read_text()
        assert not re.search(rf"secret|%|\bmma\.|\bnot\.|{re.escape(tmp_path.name)}", told)
        assert all(part in told for part in ("2 sites", "an operand is written between", "gfx1100", __version__))
        assert ("LLVM failed" if uses else "VGPRs") in told


def test_a_redacted_report_is_the_same_whatever_the_names(cli, saved, tmp_path):
    """So the picture, which cannot be searched, holds none."""
    for name in ("one", "other"):
        text = REWRITTEN.replace("%a", f"%{name}").replace("entry k", f"entry {name}")
        cli("bug-report", saved(text, f"{name}.ptx"), "-o", tmp_path / name, "--redact")
    assert all(
        path.read_bytes() == (tmp_path / "other" / path.name).read_bytes() for path in (tmp_path / "one").iterdir()
    )


async def test_the_report_key_offers_both_forms_and_wants_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with inspecting(PAIR, size=(100, 30)) as user:
        await user.menu("R", "enter", "enter", "space", "R", "down", "enter", *"full-report", "enter")
        assert "a new or empty folder" in user.screen
        await user.press("2", "enter")
    assert [len(list(folder.iterdir())) for folder in sorted(tmp_path.iterdir())] == [6, 3]
