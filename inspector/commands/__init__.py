"""One module for each command, with a `run` that returns the exit status.

It takes the arguments, and before them the input or one module of it, as the command needs.
"""

import sys
from collections.abc import Iterable

from inspector.status import Status as Status
from inspector.text import describe_error, describe_gap, printable
from translator import InputError
from translator.api.terms import Gap, Source


def print_lines(*paragraphs: str) -> None:
    print(*(printable(line) for paragraph in paragraphs for line in paragraph.split("\n")), sep="\n")


def print_gaps(gaps: Iterable[Gap], source: Source) -> None:
    for gap in gaps:
        print(describe_gap(source.name, gap, source.lines[gap.line - 1]), file=sys.stderr)


def print_error(error: InputError) -> None:
    print(describe_error(error.file or "ptx-inspect", error), file=sys.stderr)
