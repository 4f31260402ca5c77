"""What the overview and the workbench both can do."""

import os
import re
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path

from inspector.actions import Action
from inspector.files import refuse_to_replace
from inspector.reports import export
from inspector.screens.prompt import Prompt
from inspector.screens.telling import Telling
from inspector.settings import remember
from inspector.theme import read_palette, theme_files, themed_app
from inspector.widgets.rows import Rows
from translator import InputError
from translator.api.terms import counted


def of_the_app(action: str) -> Callable[[Telling], Awaitable[object]]:
    """Only the app can go from one screen to the other."""
    return lambda screen: screen.app.run_action(action)


def has_two_screens(screen: Telling) -> bool:
    return all(map(screen.app.is_screen_installed, ("kernel", "overview")))


def unused_name(stem: str, suffix: str = "") -> str:
    names = (f"{stem}-{number}{suffix}" if number > 1 else stem + suffix for number in count(1))
    return next(name for name in names if not Path(name).exists())


def typed_path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111  (pathlib's raises on ~nobody)


def _export(screen: Telling) -> None:
    picture, warned_of = export.capture(screen), None

    def accept(text: str) -> None:
        nonlocal warned_of
        export.check_format(path := typed_path(text))
        refuse_to_replace(path, screen.inputs)
        if path.exists() and path != warned_of:
            warned_of = path
            raise InputError(f"{text} exists. Press enter again to replace it.")
        export.save(picture, path)
        screen.tell(f"Saved {text}")

    stem = re.sub(r"\W+", "_", screen.subject)[:60]
    screen.app.push_screen(Prompt(f"Export as {', '.join(export.FORMATS)}", accept, unused_name(stem, ".svg")))


def _copy(screen: Telling) -> None:
    if not (isinstance(screen.focused, Rows) and (text := screen.focused.copied())):
        raise InputError("There is nothing to copy here.")
    screen.app.copy_to_clipboard(text)
    screen.tell(f"Gave {counted(len(text.splitlines()), 'line')} to the terminal's clipboard.")


def _next_theme(screen: Telling) -> None:
    app = themed_app(screen)
    choices = list(dict.fromkeys([*theme_files(), app.first_theme, app.palette.choice]))
    after = choices.index(app.palette.choice) + 1
    for choice in choices[after:] + choices[:after]:
        try:
            app.use_palette(read_palette(choice))
        except InputError as error:
            screen.tell(error.message)
        else:
            screen.tell(f"Theme: {choice}")
            remember(theme=choice)
            return


GENERAL: list[Action[Telling]] = [
    Action("q", "quit", lambda screen: screen.app.exit(), "quit", 1),
    Action("ctrl+p", "command palette", lambda screen: screen.app.action_command_palette()),
    Action("t", "next theme", _next_theme),
]
FILES: list[Action[Telling]] = [
    Action("ctrl+o", "open a file or a sample", of_the_app("pick_file")),
    Action("ctrl+y", "copy what is selected in this pane", _copy, "copy", 7),
    Action("e", "export the screen", _export, "export", 5),
]
