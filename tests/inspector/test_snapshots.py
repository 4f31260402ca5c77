"""Whole screens, as text. `pytest --update-snapshots` saves them anew; read the difference before you commit it."""

from pathlib import Path

import pytest

from tests.inspector.user import inspecting
from tests.kernels import SAMPLES
from translator import __version__

SNAPSHOTS = Path(__file__).with_name("snapshots")
#: Each follows on from the one before.
VIEWS = {
    "code": [],
    "menu": ["space"],
    "rewrite": ["escape", "2"],
}


@pytest.mark.parametrize("size", ["80x24", "200x50"])
async def test_snapshots(size, request):
    screens = {}
    async with inspecting(SAMPLES / "attention.ptx", size=tuple(map(int, size.split("x"))), profiles=True) as user:
        for name, keys in VIEWS.items():
            for key in keys:
                await user.press(key)
            await user.press()
            screens[name] = user.screen.replace(__version__, "#" * len(__version__))
    text = "".join(f"{name}\n{screen}\n\n" for name, screen in screens.items())
    path, text = SNAPSHOTS / f"{size}.txt", "".join(f"{line.rstrip()}\n" for line in text.splitlines()[:-1])
    if request.config.getoption("--update-snapshots"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")
