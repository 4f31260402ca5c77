"""Chooses a sample, or any file or folder by its path."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widgets import Input

from inspector.samples import describe_sample, sample_files
from inspector.widgets.picker import Picker

_MOST_ENTRIES = 200


class FilePicker(Picker):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "complete", "complete the path", priority=True)]
    PLACEHOLDER = "type a path, or a word of what is listed"
    KEYS = "tab completes · enter opens · esc cancels"

    def __init__(self, title: str, accept: Callable[[str], object], offers_samples: bool = False) -> None:
        samples = sample_files() if offers_samples else []
        super().__init__(title, {str(path): f"{path.stem:16}{describe_sample(path)}" for path in samples}, accept)

    def matching(self, wanted: str) -> Mapping[str, str]:
        """What is typed comes first if it is there, then the samples, and then the paths that start so."""
        typed = os.path.expanduser(wanted)  # noqa: PTH111  (pathlib's raises on ~nobody)
        (folder, start), paths = os.path.split(typed), []
        with suppress(OSError, ValueError), os.scandir(folder or os.curdir) as entries:
            found = (
                entry for entry in entries if entry.name.startswith(start) and (start or not entry.name.startswith("."))
            )
            paths = sorted(
                typed.removesuffix(start) + entry.name + (os.sep if entry.is_dir() else "") for entry in found
            )
        exact = {typed: typed} if os.path.lexists(typed) else {}
        return {**exact, **super().matching(wanted), **{path: path for path in paths[:_MOST_ENTRIES]}}

    def action_complete(self) -> None:
        if path := self.highlighted:
            field = self.query_one(Input)
            field.value, field.cursor_position = path, len(path)
