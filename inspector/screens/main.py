"""The main screen's keys, and what each does. The help and the command palette are made from `BINDINGS`."""

import asyncio
import os
import re
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from textual.binding import Binding, BindingType

from inspector import export
from inspector.samples import describe_sample, sample_files
from inspector.screens import navigation
from inspector.screens.help import HelpScreen
from inspector.screens.options import OptionsScreen
from inspector.screens.picker import Picker
from inspector.screens.prompt import Prompt
from inspector.screens.verifying import VerifyingWorkbench
from inspector.text import counted, printable
from inspector.theme import palettes
from inspector.widgets.rows import Rows, palette_of
from translator import __version__
from translator.errors import InputError
from translator.options import DESCRIPTIONS
from translator.ptx.module import Module
from translator.ptx.names import plain_name
from translator.source import read_file


def _key(key: str, action: str, purpose: str, footer: str = "") -> Binding:
    return Binding(key, action, footer or purpose, show=bool(footer), tooltip=purpose)


class MainScreen(VerifyingWorkbench):
    BINDINGS: ClassVar[list[BindingType]] = [
        _key("question_mark", "help", "help and legend", "help"),
        _key("n", "site(1)", "next site", "site"),
        _key("N", "site(-1)", "previous site"),
        _key("right_square_bracket", "decision(1)", "next decision", "reason"),
        _key("left_square_bracket", "decision(-1)", "previous decision"),
        _key("w", "cycle('wmma')", "toggle WMMA", "wmma"),
        _key("p", "cycle('pair')", "toggle pairing", "pair"),
        _key("s", "cycle('shadow')", "toggle shadowing", "shadow"),
        _key("r", "cycle('rules')", "switch rules: full or d4r", "rules"),
        _key("o", "options", "all options", "options"),
        _key("q", "app.quit", "quit", "quit"),
        _key("v", "verify", "verify on the CPU", "verify"),
        _key("e", "export", "export the screen", "export"),
        _key("K", "pick_kernel", "choose a kernel", "kernel"),
        _key("slash", "search", "search this pane", "search"),
        _key("z", "zoom", "zoom this pane", "zoom"),
        _key("i", "switch_ir", "lowered or optimised IR", "IR"),
        _key("b", "baseline", "pin or unpin a baseline", "baseline"),
        _key("colon", "line", "go to a line of the PTX"),
        _key("x", "blamed_line", "go to the line to blame"),
        _key("exclamation_mark", "problem", "next gap or hazard"),
        _key("tab", "pane(1)", "next pane"),
        _key("shift+tab", "pane(-1)", "previous pane"),
        _key("d", "details", "show metadata and directives"),
        _key("t", "theme", "next theme"),
        _key("S", "pick_sample", "open a sample"),
        _key("ctrl+p", "app.command_palette", "command palette"),
    ]
    _last_search = ""

    def capture(self) -> export.Capture:
        title = " · ".join([f"ptx-inspect {__version__}", *self.heading.options])
        return export.capture(self, title, palette_of(self))

    # Moving

    def action_site(self, direction: int) -> None:
        if self.planned:
            self.go(navigation.next_site(self.planned.plan, self.place, direction))

    def action_decision(self, direction: int) -> None:
        if self.planned:
            self.go(navigation.next_decision(self.planned.plan, self.place, direction))

    def action_blamed_line(self) -> None:
        decision = self.place.decision
        for row in list(self.panes.ptx.blamed)[:1]:
            self.go_to_line(row + 1)
            self.go(replace(self.place, decision=decision))

    def action_problem(self) -> None:
        lines = self.planned.problem_lines if self.planned else []
        if lines:
            self.go_to_line(next((line for line in lines if line > self.place.selection.line), lines[0]))

    def action_line(self) -> None:
        last = self.panes.ptx.count

        def accept(text: str) -> None:
            if not re.fullmatch(r"\d{1,10}", text) or not 1 <= int(text) <= last:
                raise InputError(f"the lines are 1 to {last}")
            self.go_to_line(int(text))

        self.app.push_screen(Prompt("Go to line", accept))

    def action_search(self) -> None:
        def accept(text: str) -> None:
            self._last_search = text
            if not self.panes.current.find(text):
                raise InputError("not found in this pane")

        self.app.push_screen(Prompt("Search", accept, self._last_search))

    # The view

    def action_pane(self, direction: int) -> None:
        stops = [*self.panes.all, *([] if self.panes.is_zoomed else [self.sites.table, self.reasons])]
        index = ((stops.index(self.focused) if self.focused in stops else 0) + direction) % len(stops)
        if index < len(self.panes.all):
            self.action_show_pane(index)
        else:
            stops[index].focus()

    def action_show_pane(self, index: int) -> None:
        self.panes.switch_to(self.panes.all[index])

    def action_zoom(self) -> None:
        self.panes.is_zoomed = not self.panes.is_zoomed
        self.set_class(self.panes.is_zoomed, "zoomed")
        self.panes.switch_to(self.panes.current)

    def action_switch_ir(self) -> None:
        self.panes.shows_optimised = not self.panes.shows_optimised
        self.panes.fill()
        if not self.panes.ir.display:
            self.panes.switch_to(self.panes.ir)

    def action_details(self) -> None:
        self.panes.shows_details = not self.panes.shows_details
        self.panes.fill()

    def action_theme(self) -> None:
        names = list(palettes())
        self.app.theme = names[(names.index(self.app.theme) + 1) % len(names)]

    def action_help(self) -> None:
        self.app.push_screen(HelpScreen([*self.BINDINGS, *Rows.BINDINGS]))

    # The translation

    def action_cycle(self, name: str) -> None:
        values: tuple[Any, ...] = DESCRIPTIONS[name].choices or (False, True)
        self.set_options(replace(self.options, **{name: values[values.index(getattr(self.options, name)) - 1]}))

    def action_options(self) -> None:
        def count_decisions() -> int:
            return self.planned.plan.decisions_made if self.planned else 0

        self.app.push_screen(OptionsScreen(self.options, count_decisions, self.set_options))

    def action_baseline(self) -> None:
        heading = self.heading
        if heading.is_pinned or (heading.figures and not heading.is_stale):
            heading.is_pinned, heading.reference = not heading.is_pinned, heading.figures
            heading.refresh(layout=True)
        else:
            self.notify("There are no figures to pin until a compile has finished.")

    async def action_pick_kernel(self) -> None:
        module = self.session.module

        def label(name: str) -> str:
            mangled = f"  {name}" * (plain_name(name) != name)
            return f"{counted(module.count_mmas(name), 'MMA'):>10}  {plain_name(name)}{mangled}"

        def chosen(name: str | None) -> None:
            if name:
                self.open(module, name)

        labels = await asyncio.to_thread(lambda: {name: label(name) for name in module.kernels})
        self.app.push_screen(Picker("Kernels", labels, self.kernel), chosen)

    def action_pick_sample(self) -> None:
        def chosen(path: str | None) -> None:
            if path:
                module = Module(read_file(Path(path)))
                self.open(module, module.first_kernel(None))

        labels = {str(path): f"{path.stem:16}{describe_sample(path)}" for path in sample_files()}
        self.app.push_screen(Picker("Samples", labels), chosen)

    def action_export(self) -> None:
        picture, stem = self.capture(), re.sub(r"\W+", "_", plain_name(self.kernel))[:60]
        unused = next(name for n in count(1) if not Path(name := f"{stem}{f'-{n}' * (n > 1)}.svg").exists())

        def accept(text: str) -> None:
            export.save(picture, Path(os.path.expanduser(text)))  # noqa: PTH111  (pathlib's raises on ~nobody)
            self.notify(printable(f"Saved {text}"), markup=False)

        self.app.push_screen(Prompt("Export as .svg, .png or .txt", accept, unused))
