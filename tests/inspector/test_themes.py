import json
import tomllib
from itertools import combinations

import numpy as np
import pytest

from inspector.settings import read_settings
from inspector.theme import read_palette, theme_files
from tests.inspector.user import inspecting
from tests.kernels import PAIR
from translator.errors import InputError

OWN = 'base = "light"\n[marks]\npaired = "bold #123456"\n'
# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
DICHROMACIES = {
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.011820, 0.042940, 0.968881]],
}


def linear(colour):
    rgb = np.array(colour.triplet) / 255
    return np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)


def contrast(one, other):
    """As WCAG defines it."""
    dark, light = sorted(linear(colour) @ [0.2126, 0.7152, 0.0722] for colour in (one, other))
    return (light + 0.05) / (dark + 0.05)


def test_our_themes_are_whole():
    tables = [tomllib.loads(path.read_text()) for path in theme_files().values()]
    keys = [{(name, key) for name, table in theme.items() if name != "format" for key in table} for theme in tables]
    assert len(keys) == 5 and all(each == keys[0] for each in keys)


@pytest.mark.parametrize(
    ("name", "least"), [("dark", 4.5), ("light", 4.5), ("colour-blind", 4.5), ("high-contrast", 7)]
)
def test_all_text_can_be_read(name, least):
    palette = read_palette(name)
    for row in ("plain", "cursor", "linked", "blamed") if name == "high-contrast" else ("plain",):
        styles = [palette["plain"] + palette[row] + x for x in (*palette.styles.values(), *palette.syntax.values())]
        assert min(contrast(style.color, style.bgcolor) for style in styles) >= least


@pytest.mark.parametrize("vision", DICHROMACIES.values(), ids=DICHROMACIES)
def test_the_colour_blind_theme_keeps_apart_what_the_dark_one_does_not(vision):
    def least_distance(palette):
        verdicts = combinations(("paired", "shadowed", "converted", "emulated", "problem"), 2)
        pairs = [*verdicts, ("better", "worse"), ("added", "removed"), ("first half", "second half")]
        seen = {name: np.cbrt((vision @ linear(palette[name].color)).clip(0, 1)) for pair in pairs for name in pair}
        return min(np.linalg.norm(seen[one] - seen[other]) for one, other in pairs)

    assert least_distance(read_palette("colour-blind")) > 0.2 > least_distance(read_palette("dark"))


async def test_a_choice_is_remembered_with_the_settings_that_we_do_not_know(config):
    (config / "settings.json").write_text('\ufeff{"theme": "monochrome", "later": [1]}')
    (config / "themes").mkdir()
    (config / "themes/[a] broken.toml").write_text("[")
    (config / "themes/mine [b].toml").write_text("\ufeff" + OWN.replace("\n", "\r\n"))
    async with inspecting(PAIR, size=(100, 30)) as user:
        await user.menu("t", *"broken", "enter")
        await user.sees("cannot read the theme")
        await user.menu("t", *"mine", "enter")
    assert json.loads((config / "settings.json").read_text()) == {"format": 1, "theme": "mine [b]", "later": [1]}
    async with inspecting(PAIR, size=(100, 30)) as user:
        assert (user.app.palette["paired"].color.name, user.app.current_theme.dark) == ("#123456", False)
        assert "2 paired" in user.marked("paired")


@pytest.mark.parametrize("settings", ["{", "[]", '{"theme": "gone.toml"}'])
async def test_settings_that_cannot_be_used_are_named_and_the_inspector_opens(config, settings):
    (config / "settings.json").write_text(settings)
    async with inspecting(PAIR, size=(100, 30)) as user:
        await user.sees("cannot read")
        await user.menu("t", "enter")
    assert ((config / "settings.json").read_text() == settings) == ("gone" not in settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ui]\nprimary = #fff", "line 2"),
        ('[ui]\nprimary = "nope"', "'nope' is not a colour"),
        ("[lines]\ncursor = 3", "must be in quotes"),
        ('[marks]\npared = "red"', "has no pared"),
        ('[marks]\npaired = "link https://example.org"', "is not a style"),
        ('[syntax]\ncomment = "red"', "not a pygments token"),
        ('base = "sepia"', "base must be one of"),
        ("format = 2", "reads format 1"),
        ("marks = 1", "not one of the tables"),
    ],
)
def test_a_wrong_theme_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_palette(str(saved(text, "mine.toml")))


def test_a_theme_and_settings_may_be_saved_as_powershell_saves_them(config):
    (config / "mine.toml").write_bytes(OWN.replace("\n", "\r\n").encode("utf-16"))
    (config / "settings.json").write_bytes('{"theme": "light"}\r\n'.encode("utf-16"))
    assert read_palette(str(config / "mine.toml"))["paired"].color.name == "#123456"
    assert read_settings() == {"theme": "light"}
