"""What leaves the machine has no source but that beside the PTX or in a named folder, and no absolute path."""

import io
import json
import sys

import pytest

from inspector.text import without_folders
from tests.inspector.user import inspecting
from tests.kernels import kernel, line_of

SECRET = "the_secret_recipe"


@pytest.fixture
def home(tmp_path):
    """The PTX lies in `downloads`."""
    for folder in ("work", "downloads/below"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "own.cu").write_text(f"int {SECRET};\n")
    (tmp_path / "downloads/link.cu").symlink_to(tmp_path / "work/own.cu")
    (tmp_path / "downloads/linked").symlink_to(tmp_path / "work")
    return tmp_path


def naming(home, file):
    """The PTX's path, and the flags that put the cursor on its line from `file`."""
    text = kernel(".loc 1 1 0\nmov.b32 %r1, 7;") + f'.file 1 "{file.replace("HOME", str(home))}"\n'
    (path := home / "downloads/k.ptx").write_text(text)
    return path, "--line", line_of(text, "mov.b32 %r1, 7"), "--view", "cuda"


@pytest.mark.parametrize("file", ["HOME/work/own.cu", "../work/own.cu", "link.cu", "linked/own.cu", "below/own.cu"])
def test_a_screenshot_has_no_source_from_elsewhere(cli, home, file):
    assert cli("screenshot", *naming(home, file), "-o", home / "s.txt").status == 0
    shown = (home / "s.txt").read_text()
    assert (SECRET in shown, "--sources names its folder" in shown) == (False, True)


def test_source_beside_the_ptx_or_in_a_named_folder_is_exported(cli, home):
    words = naming(home, "HOME/work/own.cu")
    cli("screenshot", *words, "--sources", home / "work", "-o", home / "named.txt")
    assert (home / "named.txt").read_text().count(SECRET) == 2
    (home / "downloads/own.cu").write_text("int came_with_it;\n")
    cli("screenshot", *words, "-o", home / "beside.txt")
    shown = (home / "beside.txt").read_text()
    assert (shown.count("came_with_it"), SECRET in shown) == (2, False)


def test_standard_input_has_no_folder_of_its_own(cli, home, monkeypatch):
    path, *words = naming(home, "own.cu")
    monkeypatch.chdir(home / "work")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert cli("screenshot", "-", *words, "-o", home / "s.txt").status == 0
    assert SECRET not in (home / "s.txt").read_text()


async def test_the_screen_shows_what_its_exports_leave_out(home, monkeypatch):
    monkeypatch.chdir(home)
    async with inspecting(*naming(home, "HOME/work/own.cu")) as user:
        user.main.panes.cuda.focus()
        await user.press()
        assert user.screen.count(SECRET) == 3  # in its pane, under the PTX, and under the panes
        await user.press("e", *"s.txt", "enter", "space", "R", "enter", "enter")
        assert user.screen.count(SECRET) == 3
    for name in ("s.txt", "full-report/screen.txt", "full-report/report.md"):
        assert SECRET not in (home / name).read_text()


def test_a_report_has_no_absolute_path(cli, home):
    (launch := home / "work/l.json").write_text(json.dumps({"kernel": "k", "grid": [1], "block": [1], "args": []}))
    words = *naming(home, "HOME/work/own.cu"), "--launch", launch, "--verify"
    cli("bug-report", *words, "-o", home / "report")
    texts = {path.name: path.read_text() for path in (home / "report").iterdir() if path.suffix != ".png"}
    assert [name for name, text in texts.items() if str(home)[:12] in text] == []
    assert "ptx-inspect k.ptx --kernel k --launch l.json" in texts["report.md"]
    assert all('"…/own.cu"' in texts[name] for name in ("screen.txt", "site.ptx"))


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ('.file 1 "/home/al ice/k.cu", 12, 34', '.file 1 "…/k.cu", 12, 34'),
        ('.file 1 "/home/alice" "k.cu"', '.file 1 "…" "k.cu"'),
        (r'.file 1 "C:\\Users\\alice\\k.cu"', r'.file 1 "…\k.cu"'),
        ("///home/alice/k.cu:12 x = a/b/c;", "//…/k.cu:12 x = a/b/c;"),
        ("cannot read /home/alice/l.json: gone", "cannot read …/l.json: gone"),
        ("add /*a*/ b; //x/y https://a.b/c/d src/k.cu (a)/b/c", "add /*a*/ b; //x/y https://a.b/c/d src/k.cu (a)/b/c"),
    ],
)
def test_only_the_folders_of_absolute_paths_are_cut(line, told):
    assert without_folders(line) == told
