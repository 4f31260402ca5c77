"""What `run` and `verify` share."""

import math
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from rich.console import Console

from inspector.text import printable
from translator.errors import LaunchError
from translator.ptx.module import Module
from translator.simulate.grid import Limits
from translator.simulate.launch import Launch, read_launch
from translator.simulate.running import check_fit

# A short run shows nothing, and a log gets few lines.
_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 1, 10


def launch_for(module: Module, arguments: Namespace) -> tuple[str, Launch]:
    launch = read_launch(arguments.launch)
    (kernel,) = module.select_kernels(launch.kernel)
    if arguments.kernel and module.select_kernels(arguments.kernel) != [kernel]:
        raise LaunchError(f"the launch is for {launch.kernel}, and --kernel names {arguments.kernel}")
    check_fit(module, kernel, launch, arguments.options)
    return kernel, launch


@contextmanager
def showing_progress(arguments: Namespace) -> Iterator[Limits]:
    console = Console(stderr=True)
    status, due = console.status(""), monotonic() + (_QUIET_SECONDS if console.is_terminal else _SECONDS_BETWEEN_LINES)

    def progress(done: int, blocks: int, instructions: int) -> None:
        nonlocal due
        if monotonic() >= due:
            text = f"running block {done + 1} of {blocks}, {instructions:,} warp instructions so far"
            if console.is_terminal:
                status.update(text)
                status.start()
            else:
                print(text, file=sys.stderr)
                due = monotonic() + _SECONDS_BETWEEN_LINES

    try:
        yield Limits(arguments.limit, progress)
    finally:
        status.stop()


def print_lines(*paragraphs: str) -> None:
    print(*(printable(line) for paragraph in paragraphs for line in paragraph.split("\n")), sep="\n")


def as_json_number(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they are strings."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
