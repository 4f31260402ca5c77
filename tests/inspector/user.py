"""Someone at the keyboard of an inspector that has no terminal."""

import asyncio
import os
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from textual import events

from inspector.arguments import parse_arguments
from inspector.commands.inspect import make_app
from inspector.model.profiler import Profiler
from inspector.reports import export
from tests.kernels import module_of
from translator.api.catalogue import Catalogue
from translator.options import DESCRIPTIONS, Options
from translator.targets.registry import target_for


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def main(self):
        return self.app.main

    @property
    def study(self):
        return self.main.study

    async def menu(self, key, *others, wait=True):
        """What `space` and the key do, without the two frames that the menu itself would take."""
        await self.app.run_action(f"perform({key!r})")
        await self.pilot.pause()
        await self.press(*others, wait=wait)

    async def press(self, *keys, wait=True):
        await self.pilot.press(*keys)
        if wait:
            await self.app.settle()
        await self.pilot.pause()

    async def paste(self, text):
        """Each key takes some 50 ms, and a temporary path is long."""
        self.app.post_message(events.Paste(str(text)))
        await self.pilot.pause()

    async def sees(self, text, gone=False):
        async with asyncio.timeout(150):
            while (text in self.screen) == gone:
                await self.pilot.pause(0.02)

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def picture(self):
        """Unlike an export, it has any dialog that is open."""
        return replace(export.capture(self.app.front), rows=self.app.screen._compositor.render_strips())

    def text_of(self, widget):
        """What is in view within its border, as one line."""
        strips = widget.render_lines(widget.outer_size.region)[1:-1]
        return " ".join(" ".join(strip.text[1:-1] for strip in strips).split())

    def marked(self, style):
        """The words on the screen that have the palette's style of that name."""
        wanted = self.app.palette[style]
        segments = (segment for strip in self.app.screen._compositor.render_strips() for segment in strip)
        return {x.text for x in segments if x.style and x.style + wanted == x.style and x.text.strip()}

    @property
    def wmmas(self):
        return sum("v_wmma" in text for text in self.main.panes.assembly.texts)


@asynccontextmanager
async def inspecting(source, *words, size=(200, 50), overview=False, profiles=False):
    """`source` is PTX, its path, or None as with no FILE; `words` are the rest of a command line.

    The profile that starts unasked would slow every test, so it does that only if it `profiles`.
    """
    arguments = parse_arguments(list(map(str, words)), os.environ)
    if isinstance(source, Path):
        arguments.input = Catalogue(str(source))
    module = arguments.input.first(None) if arguments.input else source and module_of(source)
    app = make_app(None if overview else module, arguments)
    with nullcontext() if profiles else patch.object(Profiler, "keep_up"):
        async with app.run_test(size=size) as pilot:
            user = User(pilot)
            await user.press()
            await user.press()
            yield user


def down_to(option):
    """The keys that lead to its row in the options screen, on a Radeon."""
    ignored = target_for(Options()).ignored_options
    return ["down"] * [name for name in DESCRIPTIONS if name not in ignored].index(option)
